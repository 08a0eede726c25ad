//! The `etl` binary, as a user meets it.

use std::path::Path;
use std::process::{Command, Stdio};

/// The exit status, standard output and standard error.
fn etl(folder: &Path, args: &[&str]) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_etl"));
    let done = command
        .args(args)
        .current_dir(folder)
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let [out, err] = [done.stdout, done.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
    (done.status.code().unwrap(), out, err)
}

#[test]
fn prints_each_result_and_records_nothing_unasked() {
    let folder = tempfile::tempdir().unwrap();
    let print = |format| {
        etl(
            folder.path(),
            &[
                "sql",
                "SELECT 'x,y' AS a; SELECT 2 AS b",
                "--format",
                format,
            ],
        )
        .1
    };
    assert_eq!(print("csv"), "a\n\"x,y\"\nb\n2\n");
    assert_eq!(print("json"), "{\"a\":\"x,y\"}\n{\"b\":2}\n");
    assert!(!print("arrow").contains("x,y"));
    assert!(!folder.path().join(".tributary").exists());
}

#[test]
fn an_error_points_into_the_sql() {
    let folder = tempfile::tempdir().unwrap();
    let wanted = "\
error: [UNRESOLVED_COLUMN.WITH_SUGGESTION] there is no column `di`
  --> line 2, column 8
   |   1.5, di FROM range(3)
   |        ^^
help: did you mean `id`?
";
    let failed = etl(folder.path(), &["sql", "SELECT\n  1.5, di FROM range(3)"]);
    assert_eq!(failed, (1, String::new(), wanted.to_owned()));
    assert_eq!(
        etl(folder.path(), &["sql", "--threads", "0", "SELECT 1"]).0,
        2
    );
}

#[test]
fn explain_writes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let write = "INSERT OVERWRITE DIRECTORY 'out' USING csv SELECT id FROM range(3) WHERE 1 = 1";
    let script = format!("{write}; {write}");
    let (status, plan, _) = etl(
        folder.path(),
        &["explain", "--extended", "--analyze", &script],
    );
    assert_eq!(status, 0);
    for part in [
        "== Resolved plan ==",
        "== After ",
        "== Optimized plan ==",
        "Write csv",
    ] {
        assert!(plan.contains(part), "{plan}");
    }
    assert!(!folder.path().join("out").exists());
}

#[test]
fn a_run_ends_with_a_summary_and_leaves_its_lineage() {
    let folder = tempfile::tempdir().unwrap();
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/characters");
    let (job, data) = (format!("{example}/job.yaml"), format!("DATA={example}"));
    let (status, _, summary) = etl(folder.path(), &["run", &job, "--var", &data]);
    assert_eq!(status, 0, "{summary}");
    assert!(
        summary.starts_with("homes -> parquet out/homes: 7 rows, "),
        "{summary}"
    );
    let log = std::fs::read_to_string(folder.path().join(".tributary/lineage.jsonl")).unwrap();
    let state =
        |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["eventType"].clone();
    assert_eq!(
        log.lines().map(state).collect::<Vec<_>>(),
        ["START", "COMPLETE"]
    );
}

#[test]
fn now_is_in_the_time_zone_that_the_script_sets() {
    let folder = tempfile::tempdir().unwrap();
    let script = "SET TIME ZONE 'America/Lima'; SET unit=DAY;
        SELECT current_date() - INTERVAL 1 ${unit} AS day";
    let arguments = ["sql", "--now", "2024-03-01", "--format", "csv", script];
    assert_eq!(etl(folder.path(), &arguments).1, "day\n2024-02-29\n");
    assert_eq!(
        etl(folder.path(), &["sql", "--now", "soon", "SELECT 1"]).0,
        2
    );
}

#[test]
fn an_excerpt_shows_no_password() {
    let folder = tempfile::tempdir().unwrap();
    for (name, job) in [
        (
            "a.yaml",
            "inputs: [{options: {password: hunter2, url: 'x://u:hunter2@h'}, bad: 1}]",
        ),
        (
            "a.conf",
            "connectors {readers {\"password\": \"a\\\"hunter2\", url = \"?password=hunter2\"}}",
        ),
        (
            "a.sql",
            "CREATE TEMP VIEW v USING jdbc OPTIONS (password 'hunter2')",
        ),
    ] {
        std::fs::write(folder.path().join(name), job).unwrap();
        let (status, _, error) = etl(folder.path(), &["run", name]);
        assert!(
            status == 1 && error.contains("*******") && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn prints_a_schema_and_completions_and_never_overwrites_a_job() {
    let folder = tempfile::tempdir().unwrap();
    let schema: serde_json::Value =
        serde_json::from_str(&etl(folder.path(), &["schema"]).1).unwrap();
    assert!(schema["definitions"]["CheckEntry"]["properties"]["isUnique"].is_object());
    assert!(
        etl(folder.path(), &["completions", "bash"])
            .1
            .contains("why-not")
    );
    std::fs::write(folder.path().join("a.csv"), "n\n1\n").unwrap();
    assert_eq!(
        [0, 1].map(|_| etl(folder.path(), &["init", "a.csv"]).0),
        [0, 1]
    );
}

#[test]
fn a_terminated_run_fails_and_leaves_nothing_staged() {
    let folder = tempfile::tempdir().unwrap();
    let endless = "INSERT OVERWRITE DIRECTORY 'out' USING parquet \
        SELECT max(hash(id)) AS most FROM range(100000000000)";
    let mut command = Command::new(env!("CARGO_BIN_EXE_etl"));
    command
        .args(["sql", "--lineage", "log", endless])
        .current_dir(&folder)
        .stderr(Stdio::null());
    let mut run = command.spawn().unwrap();
    let log = || std::fs::read_to_string(folder.path().join("log")).unwrap_or_default();
    while !log().contains("START") {
        assert!(run.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    let kill = Command::new("sh")
        .args(["-c", &format!("kill {}", run.id())])
        .status();
    assert!(kill.unwrap().success());
    assert_eq!(run.wait().unwrap().code(), Some(1));
    assert!(log().contains("FAIL") && log().contains("cancelled"));
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
}
