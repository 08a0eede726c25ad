//! The hot operators on a million rows, and what lineage adds to a run: `cargo bench -p tributary-benches`.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use tributary::Session;
use tributary::lineage::FileListener;
use tributary::plan::Flow;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROWS: u64 = 1_000_000;

/// Keys of each kind that has a path of its own: close, far apart, skewed, with nulls, and text.
const COLUMNS: &str = "id, id % 7 AS few, xxhash64(id) AS far, \
    if(id % 2 = 0, 0, id) AS skewed, nullif(id % 1000, 0) AS sparse, \
    concat('https://example.org/pages/', pmod(xxhash64(id), 200000)) AS url, \
    CAST(id % 10000 / 100 AS DECIMAL(12, 2)) AS price";

const OPERATORS: [(&str, &str); 14] = [
    (
        "scan/filtered",
        "SELECT url FROM file WHERE few = 3 AND price < 10",
    ),
    (
        "join/close_keys",
        "SELECT b.price FROM t a JOIN t b ON a.id = b.id",
    ),
    (
        "join/far_keys",
        "SELECT b.price FROM t a JOIN t b ON a.far = b.far",
    ),
    (
        "join/skewed",
        "SELECT b.price FROM t a JOIN t b ON a.id = b.skewed",
    ),
    (
        "join/long_strings",
        "SELECT id FROM t a SEMI JOIN t b ON a.url = b.url",
    ),
    (
        "aggregate/few_groups",
        "SELECT few, sum(price), count(*) FROM t GROUP BY few",
    ),
    (
        "aggregate/null_keys",
        "SELECT sparse, max(price) FROM t GROUP BY sparse",
    ),
    (
        "aggregate/all_distinct",
        "SELECT far, sum(price) FROM t GROUP BY far",
    ),
    (
        "aggregate/long_strings",
        "SELECT url, count(*) FROM t GROUP BY url",
    ),
    ("sort/numbers", "SELECT id FROM t ORDER BY few, far"),
    ("sort/long_strings", "SELECT id FROM t ORDER BY url"),
    ("sort/top", "SELECT url FROM t ORDER BY far LIMIT 100"),
    (
        "window/rank",
        "SELECT rank() OVER (PARTITION BY sparse ORDER BY far) FROM t",
    ),
    (
        "window/sliding",
        "SELECT max(price) OVER (PARTITION BY few ORDER BY id ROWS 500 PRECEDING) FROM t",
    ),
];

/// With the rows in memory as `t`, and in Parquet as `file`.
fn session(folder: &tempfile::TempDir) -> tributary::Result<Session> {
    let session = Session::new()?;
    let rows = session.sql(&format!("SELECT {COLUMNS} FROM range({ROWS})"))?;
    session
        .from_arrow(&rows.arrow_schema(), &rows.collect()?)?
        .create_temp_view("t")?;
    let path = folder.path().join("file").display().to_string();
    rows.write().parquet(&path)?;
    session.register_table("file", &path)?;
    Ok(session)
}

fn run(session: &Session, query: &str) {
    session
        .sql(query)
        .unwrap()
        .stream(|_| Ok(Flow::Continue))
        .unwrap();
}

fn operators(criterion: &mut Criterion) {
    let folder = tempfile::tempdir().unwrap();
    let session = session(&folder).unwrap();
    let mut group = criterion.benchmark_group("operators");
    group.sample_size(10).throughput(Throughput::Elements(ROWS));
    for (name, query) in OPERATORS {
        group.bench_function(name, |bencher| bencher.iter(|| run(&session, query)));
    }
}

/// The cost is the difference between the two. It depends on the plan and not on the rows, so the
/// query reads next to none.
fn lineage(criterion: &mut Criterion) {
    let folder = tempfile::tempdir().unwrap();
    let session = session(&folder).unwrap();
    let query = "SELECT a.*, upper(b.url) AS loud, sum(b.price) OVER (PARTITION BY a.few) AS total \
        FROM file a JOIN file b USING (id) WHERE id < 0";
    let mut group = criterion.benchmark_group("lineage");
    group.bench_function("off", |bencher| bencher.iter(|| run(&session, query)));
    session.add_listener(FileListener::new(folder.path().join("lineage.jsonl")));
    group.bench_function("to_file", |bencher| bencher.iter(|| run(&session, query)));
}

criterion_group!(benches, operators, lineage);
criterion_main!(benches);
