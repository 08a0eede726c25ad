//! Logs written by hand, as other producers write them and as our own runs leave them.

use std::path::Path;

use serde_json::{Value, json};

use super::history::History;
use super::*;

const OURS: &str = "urn:tributary:0";

fn dataset(name: &str) -> Value {
    json!({"namespace": "file", "name": name})
}

/// An output whose column `a` is a copy of the input's.
fn copy(input: &str, output: &str, replaces: bool) -> Value {
    let how = json!([{"type": "DIRECT", "subtype": "IDENTITY", "masking": null}]);
    let field = json!({"namespace": "file", "name": input, "field": "a", "transformations": how});
    let mut facets = json!({"columnLineage": {"fields": {"a": {"inputFields": [field]}}}});
    facets["schema"] = json!({"fields": [{"name": "a", "type": null}]});
    if replaces {
        facets["lifecycleStateChange"] = json!({"lifecycleStateChange": "OVERWRITE"});
    }
    json!({"namespace": "file", "name": output, "facets": facets})
}

/// A run's id is its second.
fn event(state: &str, job: &str, second: i64, inputs: Value, outputs: Value) -> Value {
    json!({
        "eventType": state,
        "eventTime": jiff::Timestamp::from_second(second).unwrap().to_string(),
        "producer": OURS,
        "run": {"runId": format!("run{second}")},
        "job": {"namespace": "tests", "name": job},
        "inputs": inputs,
        "outputs": outputs,
    })
}

fn copied(job: &str, second: i64, input: &str, output: &str, replaces: bool) -> Value {
    event(
        "COMPLETE",
        job,
        second,
        json!([dataset(input)]),
        json!([copy(input, output, replaces)]),
    )
}

fn foreign(mut event: Value) -> Value {
    event["producer"] = "https://example.org/other".into();
    event
}

fn log(events: &[Value]) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        events
            .iter()
            .map(|it| format!("{it}\r\n"))
            .collect::<String>(),
    )
    .unwrap();
    file
}

fn graph(events: &[Value]) -> Graph {
    Graph::read(&[log(events).path().into()], Path::new("/")).unwrap()
}

fn reached(graph: &Graph, subject: &str, direction: Direction) -> String {
    let trace = graph.trace(
        graph.find(subject, Path::new("/")).unwrap(),
        direction,
        true,
    );
    let lines = trace
        .reached
        .iter()
        .map(|it| format!("{} {}", graph.label(it.node), it.relation.name()));
    let mut lines: Vec<_> = lines.collect();
    lines.sort();
    lines.join(", ")
}

#[test]
fn an_output_holds_what_was_written_since_it_was_last_replaced_in_any_order() {
    let mut events = [
        copied("job", 1, "/old", "/out", false),
        copied("job", 2, "/whole", "/out", true),
        copied("job", 3, "/added", "/out", false),
        event(
            "FAIL",
            "job",
            4,
            json!([]),
            json!([copy("/failed", "/out", true)]),
        ),
    ];
    for _ in 0..2 {
        let graph = graph(&events);
        assert_eq!(
            reached(&graph, "out:a", Direction::Upstream),
            "added:a direct, whole:a direct"
        );
        assert_eq!(graph.jobs[0].runs[0].state, "FAIL");
        events.reverse();
    }
}

#[test]
fn what_is_kept_does_not_grow_with_the_log() {
    let run = |second| {
        [
            copied("job", second, "/in", "/out", false),
            event("START", "job", -second, json!([]), json!([])),
        ]
    };
    let events: Vec<_> = (1..=500).flat_map(run).collect();
    let history = History::read(&[log(&events).path().into()], &mut |_, _| {}).unwrap();
    let job = &history.jobs[0];
    assert_eq!(
        (
            job.run_count,
            job.runs().len(),
            job.writes[0].appended.len()
        ),
        (1000, 20, 1)
    );
}

#[test]
fn another_producers_events_add_up_and_missing_columns_are_unknown() {
    let graph = graph(&[
        foreign(event(
            "START",
            "spark",
            1,
            json!([dataset("/raw")]),
            json!([copy("/raw", "/mid/", false)]),
        )),
        foreign(event("COMPLETE", "spark", 1, Value::Null, json!([]))),
        foreign(event(
            "COMPLETE",
            "script",
            2,
            json!([dataset("/mid")]),
            json!([dataset("/late")]),
        )),
        copied("job", 3, "/late", "/end", true),
        json!({"eventType": "COMP"}),
    ]);
    assert_eq!(
        reached(&graph, "raw:a", Direction::Downstream),
        "end:a unknown, late unknown, late:a unknown, mid:a direct"
    );
    assert_eq!(graph.skipped_lines, 1);
}

#[test]
fn a_part_or_a_pattern_of_an_output_is_that_output() {
    let reads = [
        "/out/x/day=1",
        "/out/x/*.parquet",
        "/out/*",
        "/out/{x,y}",
        "/out",
        "/out/xx",
        "/out/y*",
    ];
    let mut events = vec![copied("first", 0, "/raw", "/out/x", true)];
    events.extend(
        reads
            .iter()
            .zip(1..)
            .map(|(read, n)| copied(read, n, read, &format!("/r{n}"), true)),
    );
    assert_eq!(
        reached(&graph(&events), "x:a", Direction::Downstream),
        "r1:a direct, r2:a direct, r3:a direct, r4:a direct, r5:a direct"
    );
}

#[test]
fn a_cycle_ends_and_a_name_must_be_unambiguous() {
    let graph = graph(&[
        copied("there", 1, "/a/t", "/b:c/t", true),
        copied("back", 2, "/b:c/t", "/a/t", true),
    ]);
    assert_eq!(
        reached(&graph, "file:///b:c/t:a", Direction::Upstream),
        "a/t:a direct"
    );
    let error = graph.find("t:a", Path::new("/")).unwrap_err();
    assert_eq!(error.message, "`t` could be any of a/t, b:c/t");
}

#[test]
fn a_moved_output_breaks_only_a_job_that_reads_it_by_name() {
    for (read, breaks) in [("/out/1", true), ("/out/*", false)] {
        let log = log(&[
            copied("daily", 1, "/in/1", "/out/1", true),
            copied("reader", 2, read, "/end", true),
            copied("daily", 3, "/in/2", "/out/2", true),
        ]);
        let comparison = Comparison::Runs {
            job: "daily",
            runs: &["n1".into()],
        };
        let diff = Diff::read(&[log.path().into()], Path::new("/"), &comparison).unwrap();
        let kinds: Vec<_> = diff.changes.iter().map(|it| it.kind).collect();
        assert_eq!(
            (&kinds[..], diff.breaking),
            (&[ChangeKind::Output, ChangeKind::Input][..], breaks)
        );
    }
}

#[test]
fn quality_results_reach_the_datasets_and_the_run() {
    use crate::quality::{Assertion, DataQualityMetrics, Metric, QualityLog, QualityResult};
    let mut event = crate::RunEvent::start("tests", "job");
    event
        .outputs
        .push(serde_json::from_value(dataset("/out")).unwrap());
    let size = |value, filtered| Metric {
        entity: "Dataset".into(),
        instance: "*".into(),
        name: "Size".into(),
        value: Some(value),
        filtered,
    };
    let results = QualityLog::default();
    results.add(QualityResult {
        view: "out".into(),
        dataset: Some(event.outputs[0].id()),
        metrics: vec![size(7.0, false), size(2.0, true)],
        assertions: vec![Assertion {
            assertion: "isUnique".into(),
            ..Assertion::default()
        }],
    });
    results.write_to(&mut event);
    let metrics: DataQualityMetrics = event.outputs[0].facets.get().unwrap();
    assert_eq!(metrics.row_count, Some(7));
    let graph = graph(&[serde_json::to_value(&event).unwrap()]);
    assert_eq!(
        graph.jobs[0].runs[0].checks[0].assertion.assertion,
        "isUnique"
    );
}
