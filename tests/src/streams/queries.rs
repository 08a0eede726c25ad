//! What a stream's batches hold, and which queries are refused.

use tributary::lineage::facets::StreamProgress;
use tributary::lineage::{EventType, MemoryListener};

use super::{Project, event};
use crate::support::session;

const COUNTS: &str = "SELECT minute(window.start) AS start, count(*) AS n FROM events GROUP BY window(ts, '1 minute')";

#[test]
fn a_window_is_written_when_the_watermark_passes_it_and_later_rows_are_counted() {
    let project = Project::new(COUNTS, "append");
    project.arrive(&[event(10, "a", 1), event(119, "a", 1)]);
    project.run().unwrap();
    assert!(project.memory.batches().is_empty());
    project.arrive(&[event(59, "a", 1), event(120, "a", 1)]);
    let progress = project.run().unwrap();
    assert_eq!(project.memory.batches(), [["0 2"]]);
    assert_eq!(progress.watermark.unwrap(), "2026-05-01T12:01:00Z");
    project.arrive(&[
        event(1, "a", 1),
        event(2, "a", 1),
        event(60, "a", 1),
        event(300, "a", 1),
    ]);
    let progress = project.run().unwrap();
    assert_eq!(project.memory.batches()[1], ["1 2", "2 1"]);
    assert_eq!((progress.late_rows, progress.inputs[0].rows), (2, 4));
}

/// As in Spark, a row is late by the last batch's watermark, and not by its own batch's.
#[test]
fn the_batch_that_closes_a_window_still_adds_to_it() {
    let project = Project::new(COUNTS, "append");
    project.arrive(&[event(10, "a", 1), event(500, "a", 1)]);
    project.arrive(&[event(20, "a", 1)]);
    project.arrive(&[event(30, "a", 1)]);
    assert_eq!(project.run().unwrap().late_rows, 1);
    assert_eq!(project.memory.batches(), [["0 2"]]);
}

#[test]
fn a_row_that_a_filter_drops_does_not_move_the_watermark() {
    let project = Project::new(&COUNTS.replace("events", "events WHERE k = 'a'"), "append");
    project.arrive(&[event(10, "a", 1), event(90_000, "broken clock", 1)]);
    project.run().unwrap();
    project.arrive(&[event(20, "a", 1), event(200, "a", 1)]);
    project.run().unwrap();
    assert_eq!(project.memory.batches(), [["0 2"]]);
}

#[test]
fn update_writes_only_the_groups_that_changed() {
    let project = Project::new("SELECT k, sum(n) FROM events GROUP BY k", "update");
    project.arrive(&[event(0, "a", 1), event(0, "b", 2)]);
    project.arrive(&[event(0, "b", 3)]);
    project.run().unwrap();
    assert_eq!(project.memory.batches(), [vec!["a 1", "b 2"], vec!["b 5"]]);
}

#[test]
fn state_stays_within_the_watermark_even_after_a_burst() {
    let project = Project::new("SELECT DISTINCT ts, n FROM events", "append");
    project.arrive(&Vec::from_iter((0..10_000).map(|n| event(0, "a", n))));
    project.arrive(&[event(0, "a", 7), event(1, "a", 7)]);
    let progress = project.run().unwrap();
    assert_eq!(
        (progress.rows_written, progress.state_rows),
        (10_001, 10_002)
    );
    (1..40).for_each(|step| project.arrive(&[event(step * 30, "a", 0)]));
    assert!(project.run().unwrap().state_rows <= 4);
    let segments = std::fs::read_dir(project.folder.path("checkpoint/state")).unwrap();
    assert_eq!(segments.count(), 1);
}

#[test]
fn each_batch_has_its_own_random_values_and_sees_the_table_as_it_is() {
    let project = Project::new(
        "SELECT name, uuid() FROM events JOIN names USING (k)",
        "append",
    );
    project.arrive(&[event(0, "a", 1)]);
    project.arrive(&[event(0, "a", 1)]);
    project.run().unwrap();
    project.folder.write("names.csv", "k,name\na,Al\n");
    project.arrive(&[event(0, "a", 1)]);
    project.run().unwrap();
    let rows = project.memory.batches().concat();
    assert!(rows[0].starts_with("Ada ") && rows[0] != rows[1] && rows[2].starts_with("Al "));
}

#[test]
fn what_cannot_stream_is_refused_before_anything_is_written() {
    let sums = "(SELECT k, sum(n) AS n FROM events GROUP BY k)";
    let cases = [
        (
            "append",
            "SELECT k, count(*) FROM events GROUP BY k",
            "none of its keys has a watermark",
        ),
        (
            "append",
            "SELECT DISTINCT k FROM events",
            "remember every row",
        ),
        (
            "append",
            "SELECT count(*) FROM events GROUP BY window(ts + INTERVAL 1 DAY, '1 hour')",
            "watermark",
        ),
        (
            "append",
            "SELECT * FROM events ORDER BY n",
            "ORDER BY needs all",
        ),
        ("append", "SELECT * FROM events LIMIT 1", "LIMIT needs all"),
        (
            "append",
            "SELECT lag(n) OVER (ORDER BY ts) FROM events",
            "OVER",
        ),
        (
            "append",
            "SELECT a.n FROM events a LEFT JOIN events b USING (k)",
            "a left row could wait for a match for ever",
        ),
        (
            "append",
            "SELECT a.n FROM events a FULL JOIN events b ON b.ts < a.ts",
            "a right row could wait",
        ),
        (
            "append",
            "SELECT a.n FROM events a ANTI JOIN events b USING (ts)",
            "anti join",
        ),
        (
            "append",
            "SELECT count(*) FROM events a JOIN events b USING (k) GROUP BY a.ts",
            "none of its keys has a watermark",
        ),
        (
            "update",
            "SELECT count(*) FROM events GROUP BY session_window(ts, '1 minute')",
            "sessions merge",
        ),
        (
            "append",
            "SELECT name FROM names LEFT JOIN events USING (k)",
            "may yet arrive",
        ),
        (
            "append",
            "SELECT name FROM events FULL JOIN names USING (k)",
            "may yet arrive",
        ),
        (
            "append",
            "SELECT name FROM names WHERE k IN (SELECT k FROM events)",
            "subquery",
        ),
        (
            "append",
            "SELECT k FROM events UNION ALL SELECT k FROM names",
            "every batch",
        ),
        (
            "append",
            "SELECT k FROM events EXCEPT SELECT k FROM names",
            "EXCEPT",
        ),
        ("append", "SELECT * FROM names", "must read a stream"),
        (
            "update",
            "SELECT count(DISTINCT k) FROM events",
            "has DISTINCT",
        ),
        (
            "update",
            &format!("SELECT sum(n) FROM {sums}"),
            "changing groups",
        ),
        ("complete", "SELECT * FROM events", "needs an aggregate"),
        (
            "complete",
            &format!("SELECT k FROM events JOIN {sums} USING (k)"),
            "two streams",
        ),
    ];
    for (mode, query, wanted) in cases {
        let project = Project::new(query, mode);
        let refusal = project.refusal();
        assert!(refusal.contains(wanted), "{query}: {refusal}");
        assert!(!project.folder.has("checkpoint"));
    }
    let mut project = Project::new(&sums[1..sums.len() - 1], "update");
    project.format = "parquet";
    assert!(
        project
            .refusal()
            .contains("parquet cannot take the mode `update`")
    );
}

#[test]
fn mistakes_in_the_job_are_named() {
    let project = Project::new("SELECT * FROM events", "append");
    let cases = [
        (
            ", checkpointLocation: '${DIR}/checkpoint'",
            "",
            "needs the option `checkpointLocation`",
        ),
        ("${DIR}/checkpoint", "${DIR}/in/checkpoint", "read as data"),
        ("${DIR}/checkpoint", "${DIR}", "is not a checkpoint"),
        (
            "${DIR}/checkpoint",
            "ftp://127.0.0.1/checkpoint",
            "file system `ftp:`",
        ),
        ("schema: event,", "", "needs a `schema`"),
        ("eventTime: ts", "eventTime: n", "needs a timestamp"),
        ("1 minute", "soon", "not a duration"),
        ("availableNow", "hourly", "unknown trigger"),
        ("mode: append", "mode: overwrite", "no mode `overwrite`"),
        ("maxFilesPerTrigger", "maxFilePerTrigger", "unknown option"),
        (
            "result, kind: stream",
            "result, kind: batch",
            "has a `trigger`",
        ),
    ];
    for (old, new, wanted) in cases {
        let error = project.run_in(&session(), &project.job().replace(old, new));
        let error = error.unwrap_err().summary();
        assert!(error.contains(wanted), "{new}: {error}");
    }
    let job = project
        .job()
        .replace("format: memory", "format: json")
        .replace("/out", "/in");
    let error = project.run_in(&session(), &job).unwrap_err().summary();
    assert!(error.contains("its own output"), "{error}");
}

const MIXED: &str = "
app: {name: mixed, streamingPolicy: default}
schemas: [{id: event, options: {value: 'ts TIMESTAMP, k STRING, n INT'}}]
inputs:
  - {id: events, kind: stream, format: json, schema: event, options: {path: '${DIR}/in', maxFilesPerTrigger: 1}}
  - {id: names, format: csv, options: {path: '${DIR}/names.csv', header: true}}
steps:
  - {id: sums, options: {query: 'SELECT k, sum(n) AS total FROM events GROUP BY k'},
     dq: {verification: {checks: [{description: small, satisfies: {predicate: total < 10}}]}}}
outputs:
  - {id: sums, kind: stream, format: parquet, mode: complete, trigger: availableNow,
     options: {path: '${DIR}/sums', checkpointLocation: '${DIR}/checkpoints/sums'}}
  - {id: names, format: parquet, mode: overwrite, options: {path: '${DIR}/names'}}
";

#[test]
fn batch_outputs_come_first_and_a_check_sees_the_running_aggregate() {
    let (project, session, listener) = (Project::new("", ""), session(), MemoryListener::default());
    session.add_listener(listener.clone());
    project.arrive(&[event(0, "a", 6)]);
    project.arrive(&[event(0, "a", 6)]);
    let error = project.run_in(&session, MIXED).unwrap_err();
    assert!(error.summary().contains("small") && error.detail().unwrap().contains("12"));
    assert_eq!(project.parquet("sums"), ["a 6"]);
    assert_eq!(project.parquet("names").len(), 3);

    use EventType::{Complete, Fail, Running, Start};
    let events = listener.events();
    let types: Vec<_> = events.iter().map(|it| it.event_type).collect();
    assert_eq!(types, [Start, Complete, Start, Running, Fail]);
    let progress: StreamProgress = events[3].run.facets.get().unwrap();
    let input = &progress.inputs[0];
    assert_eq!((progress.epoch, input.lag, input.rows), (Some(0), 1, 1));
    assert_eq!(input.offset["files"], 1);
    assert!(
        events[3].inputs[0].name.ends_with("/in") && events[3].outputs[0].name.ends_with("/sums")
    );
}

#[test]
fn failfast_ends_the_other_streams_with_the_first() {
    let project = Project::new("", "");
    let endless = "  - {id: events, kind: stream, format: memory, options: {checkpointLocation: '${DIR}/c'}}\n";
    project.arrive(&[event(0, "a", 1)]);
    let job = MIXED.replace("default", "failfast") + endless;
    assert_eq!(project.run_in(&session(), &job).unwrap().len(), 2);
    assert_eq!(project.parquet("sums"), ["a 1"]);
}

#[test]
fn made_rows_go_on_where_they_stopped() {
    let project = Project::new("", "");
    let job = "
schemas: [{id: person, options: {value: 'id BIGINT, digit INT'}}]
inputs:
  - {id: numbers, kind: stream, format: rate-micro-batch, options: {rowsPerBatch: 2}}
  - {id: people, kind: stream, format: mock, schema: person, options: {numRows: 3, seed: 1, fakers: 'digit:Number.digit'}}
app: {sparkConf: {spark.sql.streaming.checkpointLocation: '${DIR}/checkpoints', spark.sql.warehouse.dir: '${DIR}/tables'}}
outputs:
  - {id: numbers, kind: stream, format: parquet, trigger: once, options: {path: '${DIR}/numbers'}}
  - {id: people, kind: stream, subtype: table, trigger: once, partitionBy: [id], options: {tableName: people}}
";
    project.run_in(&session(), job).unwrap();
    let session = session();
    project.run_in(&session, job).unwrap();
    let numbers =
        [(0, 0), (0, 1), (1, 2), (1, 3)].map(|(s, n)| format!("1970-01-01 00:00:0{s} {n}"));
    assert_eq!(project.parquet("numbers"), numbers);
    let people = session
        .sql("SELECT DISTINCT id FROM people WHERE digit < 10")
        .unwrap();
    assert_eq!(people.count().unwrap(), 6);
}

#[test]
fn a_hocon_job_streams_with_the_prefix_ss() {
    let project = Project::new("", "");
    project.arrive(&[event(0, "a", 1), event(0, "a", 2)]);
    let job = r#"connectors: [
      {readers: [{format: "ss.json", path: ${DIR}"/in", schema: "k STRING, n INT", outputTable: events}]},
      {transformers: [{format: sql, sql: "SELECT k, sum(n) AS n FROM events GROUP BY k", outputTable: sums}]},
      {writers: [{format: "ss.parquet", path: ${DIR}"/out", checkpointLocation: ${DIR}"/c",
                  outputMode: complete, trigger: once, inputTable: sums}]}
    ]"#;
    let path = project.folder.write("job.conf", job);
    let variables = [("DIR".into(), project.folder.path(""))]
        .into_iter()
        .collect();
    tributary_etl::run_file(&session(), path.as_ref(), &variables, None).unwrap();
    assert_eq!(project.parquet("out"), ["a 3"]);
}
