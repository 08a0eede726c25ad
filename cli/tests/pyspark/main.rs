//! `etl serve` and `etl run job.py`, tested with PySpark's own client.
//!
//! The tests are the `test_*.py` files of this folder. They run in `PYSPARK_PYTHON`, else in
//! `python3`, which must have `pyspark[connect]`. `SCENARIO` picks some by a part of their names.

use std::process::Command;

#[test]
#[ignore = "needs PySpark"]
fn with_pyspark() {
    let python = std::env::var("PYSPARK_PYTHON").unwrap_or_else(|_| "python3".into());
    let mut tests = Command::new(python);
    tests.args(["-m", "unittest", "discover"]);
    if let Ok(chosen) = std::env::var("SCENARIO") {
        tests.args(["-k", &chosen]);
    }
    tests
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/pyspark"))
        .env("ETL", env!("CARGO_BIN_EXE_etl"))
        .env("PYTHONDONTWRITEBYTECODE", "1");
    assert!(tests.status().unwrap().success());
}
