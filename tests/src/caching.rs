//! `CACHE TABLE` and `persist` keep their rows.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tributary::functions::{col, expr};
use tributary::lineage::MemoryListener;
use tributary::plan::SourceText;
use tributary::stream::{Stream, StreamSetup, Trigger};
use tributary::{Action, DataFrame, ExplainMode, JoinType, Session, Transaction, Value};

use crate::support::{Folder, sorted_lines};

/// A session whose function `counted` gives its argument back, and counts its calls.
fn counting_session() -> (Session, impl Fn() -> usize) {
    let (session, calls) = (Session::new().unwrap(), Arc::new(AtomicUsize::new(0)));
    let counter = calls.clone();
    session.register_function("counted", move |id: i64| {
        counter.fetch_add(1, Relaxed);
        id
    });
    (session, move || calls.load(Relaxed))
}

fn rows(session: &Session, sql: &str) -> String {
    sorted_lines(&session.sql(sql).unwrap()).join(", ")
}

fn warehouse_session(folder: &Folder) -> Session {
    let builder = Session::builder().config("spark.sql.warehouse.dir", folder.path("w"));
    builder.build().unwrap()
}

#[test]
fn a_cached_view_is_computed_once_until_it_is_uncached() {
    let (session, calls) = counting_session();
    let cache = "CACHE TABLE v AS SELECT counted(id) AS n, -id AS m FROM range(4)";
    session.sql(cache).unwrap();
    assert_eq!(calls(), 4);
    assert_eq!(rows(&session, "SELECT m FROM v WHERE n > 1"), "-2, -3");
    session
        .sql("CREATE TEMP VIEW top AS SELECT max(n) FROM v")
        .unwrap();
    assert_eq!(
        rows(
            &session,
            "SELECT id FROM range(9) WHERE id = (SELECT * FROM top)"
        ),
        "3"
    );
    assert_eq!(calls(), 4);
    assert_eq!(rows(&session, "UNCACHE TABLE v; SELECT sum(n) FROM v"), "6");
    assert_eq!(calls(), 8);
}

#[test]
fn a_lazy_cache_is_filled_by_its_first_query() {
    let (session, calls) = counting_session();
    let cache = "CACHE LAZY TABLE v AS SELECT counted(id) AS n FROM range(4)";
    session.sql(cache).unwrap();
    assert_eq!(calls(), 0);
    for _ in 0..2 {
        assert_eq!(rows(&session, "SELECT sum(n) FROM v"), "6");
    }
    assert_eq!(calls(), 4);
    assert_eq!(rows(&session, "CLEAR CACHE; SELECT sum(n) FROM v"), "6");
    assert_eq!(calls(), 8);
}

#[test]
fn a_persisted_frame_serves_the_frames_that_are_made_from_it() {
    let (session, calls) = counting_session();
    let numbers = session.range(0..4).unwrap();
    let numbers = numbers.select([expr("counted(id) AS n")]).unwrap();
    let kept = numbers.persist();
    let large = kept.filter(numbers.col("n").gt(1)).unwrap();
    assert_eq!(large.count().unwrap(), 2);
    let joined = kept.join_using(&large, ["n"], JoinType::Inner).unwrap();
    assert_eq!(sorted_lines(&joined), ["2", "3"]);
    assert_eq!(calls(), 4);
    let plan = large.explain(ExplainMode::default()).unwrap();
    assert!(plan.contains("cached frame"), "{plan}");
    kept.unpersist();
    assert_eq!(sorted_lines(&kept).len(), 4);
    assert_eq!(calls(), 8);
}

#[test]
fn cached_rows_that_do_not_fit_in_memory_go_to_disk() {
    let folder = Folder::new();
    let session = |spill_folder: &str| {
        let builder = Session::builder().memory_limit(1 << 20);
        builder
            .config("spark.local.dir", spill_folder)
            .build()
            .unwrap()
    };
    let cache = "CACHE TABLE v AS SELECT id, repeat('x', 30) || id AS s FROM range(200000)";
    // The limit is kept: with no folder to spill to, the rows cannot be cached.
    assert!(session(&folder.write("file", "")).sql(cache).is_err());
    let session = session(&folder.path(""));
    session.sql(cache).unwrap();
    let sql = "SELECT count(*) FROM v WHERE s = repeat('x', 30) || id";
    assert_eq!(rows(&session, sql), "200000");
}

#[test]
fn a_cached_table_follows_this_session_s_writes_and_a_refresh() {
    let folder = Folder::new();
    let (session, other) = (warehouse_session(&folder), warehouse_session(&folder));
    let script = "CREATE TABLE t AS SELECT 1 AS n; CACHE TABLE t;
                  CACHE TABLE twice AS SELECT 2 * n FROM t";
    session.sql(script).unwrap();
    other.sql("INSERT OVERWRITE t VALUES 2").unwrap();
    assert_eq!(rows(&session, "SELECT * FROM t"), "1");
    assert_eq!(rows(&session, "SELECT * FROM twice"), "2");
    assert_eq!(rows(&session, "REFRESH TABLE t; SELECT * FROM t"), "2");
    assert_eq!(
        rows(&session, "INSERT INTO t VALUES 3; SELECT * FROM t"),
        "2, 3"
    );
    assert_eq!(rows(&session, "SELECT * FROM twice"), "4, 6");
}

#[test]
fn an_overwrite_from_a_stale_cache_loses_no_other_writer_s_rows() {
    let folder = Folder::new();
    let (session, other) = (warehouse_session(&folder), warehouse_session(&folder));
    session
        .sql("CREATE TABLE t AS SELECT 1 AS n; CACHE TABLE t")
        .unwrap();
    other.sql("INSERT INTO t VALUES 2").unwrap();
    let error = session
        .sql("INSERT OVERWRITE t SELECT n * 10 FROM t")
        .unwrap_err();
    assert_eq!(error.class(), Some("CONCURRENT_WRITE"));
    assert_eq!(rows(&other, "SELECT * FROM t"), "1, 2");
}

#[test]
fn lineage_leads_through_a_cache_to_the_inputs() {
    let (folder, session, listener) = (
        Folder::new(),
        Session::new().unwrap(),
        MemoryListener::default(),
    );
    let input = folder.write("in.csv", "7\n8\n");
    session.add_listener(listener.clone());
    let kept = session.read().csv(&input).unwrap().persist();
    assert_eq!(kept.count().unwrap(), 2);
    let eight = kept.filter(col("_c0").eq("8")).unwrap();
    assert_eq!(eight.rows().unwrap(), [[Value::from("8")]]);
    assert_eq!(listener.events().last().unwrap().inputs[0].name, input);
    assert_eq!(eight.why().unwrap()[0].row, 2);
}

#[test]
fn a_write_that_waits_reads_the_rows_that_were_cached_at_its_statement() {
    for release in ["UNCACHE TABLE v", "CLEAR CACHE", "DROP VIEW v"] {
        let folder = Folder::new();
        let session = warehouse_session(&folder);
        session.sql("CACHE TABLE v AS SELECT uuid() AS id").unwrap();
        let cached = rows(&session, "SELECT * FROM v");
        let script = SourceText::new(format!("CREATE TABLE t AS SELECT * FROM v; {release}"));
        let transaction = Transaction::deferred(&session, Action::default());
        for statement in session.parse(&script).unwrap() {
            transaction.execute(&statement).unwrap();
        }
        transaction.commit().unwrap();
        assert_eq!(rows(&session, "SELECT * FROM t"), cached, "{release}");
    }
}

#[test]
fn a_view_follows_a_write_to_what_its_cte_reads() {
    for create in ["CREATE TEMP VIEW", "CACHE TABLE"] {
        let folder = Folder::new();
        let script = format!(
            "CREATE TABLE t AS SELECT 1 AS n;
             {create} v AS WITH c AS (SELECT * FROM t) SELECT sum(n) FROM c;
             INSERT INTO t VALUES 2; SELECT * FROM v"
        );
        assert_eq!(rows(&warehouse_session(&folder), &script), "3", "{create}");
    }
}

#[test]
fn a_view_follows_a_table_that_is_at_a_location() {
    let folder = Folder::new();
    let (session, other) = (warehouse_session(&folder), warehouse_session(&folder));
    let [a, b] = ["a", "b"].map(|it| format!("USING parquet LOCATION '{}'", folder.path(it)));
    let script = format!("CREATE TABLE t {a} AS SELECT 1 AS n; CACHE TABLE v AS SELECT * FROM t");
    session.sql(&script).unwrap();
    other.sql("INSERT INTO t VALUES 2").unwrap();
    assert_eq!(rows(&session, "REFRESH TABLE t; SELECT * FROM v"), "1, 2");
    let script = format!("CREATE OR REPLACE TABLE t {b} AS SELECT 3 AS n; SELECT * FROM v");
    assert_eq!(rows(&session, &script), "3");
    let script = format!("CREATE OR REPLACE TABLE t {a}; SELECT * FROM v");
    assert_eq!(rows(&session, &script), "1, 2");
}

#[test]
fn caching_a_table_leaves_the_rows_of_a_cached_view_of_it() {
    let folder = Folder::new();
    let session = warehouse_session(&folder);
    let script = "CREATE TABLE t AS SELECT 1 AS n; CACHE TABLE v AS SELECT uuid() FROM t";
    session.sql(script).unwrap();
    let cached = rows(&session, "SELECT * FROM v");
    assert_eq!(rows(&session, "CACHE TABLE t; SELECT * FROM v"), cached);
}

#[test]
fn dropping_a_view_frees_its_rows_though_a_frame_still_reads_it() {
    let (session, calls) = counting_session();
    let cache = "CACHE TABLE v AS SELECT counted(id) AS n FROM range(4)";
    session.sql(cache).unwrap();
    let frame = session.table("v").unwrap();
    session.sql("DROP VIEW v").unwrap();
    assert_eq!(sorted_lines(&frame).len(), 4);
    assert_eq!(calls(), 8);
}

#[test]
fn files_that_are_named_by_their_path_may_be_cached() {
    let folder = Folder::new();
    let files = format!("csv.`{}`", folder.write("in.csv", "7\n"));
    let script = format!("CACHE TABLE {files}; UNCACHE TABLE {files}; SELECT * FROM {files}");
    assert_eq!(rows(&Session::new().unwrap(), &script), "7");
}

#[test]
fn a_stream_computes_its_persisted_static_side_once() {
    let (folder, (session, calls)) = (Folder::new(), counting_session());
    let known = "SELECT CAST(counted(id) AS STRING) AS value FROM range(4)";
    let known = session.sql(known).unwrap().persist();
    std::fs::create_dir(folder.path("in")).unwrap();
    for (name, line) in [("in/a.txt", "1"), ("in/b.txt", "9"), ("in/c.txt", "3")] {
        folder.write(name, line);
    }
    let reader = session
        .read()
        .format("text")
        .option("maxFilesPerTrigger", 1);
    let lines = reader.option("path", folder.path("in")).stream().unwrap();
    let query = |lines: DataFrame| lines.join_using(&known, ["value"], JoinType::Inner);
    let writer = query(lines.frame()).unwrap().write();
    let setup = StreamSetup {
        inputs: vec![lines],
        trigger: Trigger::AvailableNow,
        checkpoint: Some(folder.path("checkpoint").into()),
        ..StreamSetup::default()
    };
    let stream = Stream::open(setup, writer.option("path", folder.path("out"))).unwrap();
    let progress = stream.run(|batch| {
        let frame = query(batch.input(0))?;
        batch.plan(&frame)?.commit(Vec::new())
    });
    assert_eq!((progress.unwrap().batches, calls()), (3, 4));
    let written = session.read().parquet(&folder.path("out")).unwrap();
    assert_eq!(sorted_lines(&written), ["1", "3"]);
}
