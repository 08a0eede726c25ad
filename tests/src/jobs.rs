//! YAML jobs.

use tributary::Result;
use tributary::lineage::{EventType, MemoryListener};
use tributary_etl::run_file;

use crate::support::{Folder, lines, session};

const JOB: &str = "\
app: {name: totals, sparkConf: {spark.master: local}}
schemas:
  - {id: order, kind: inline, format: spark-ddl, options: {value: 'id INT, city STRING'}}
inputs:
  - &csv {id: orders, format: csv, schema: order, options: {path: '${DIR}/in.csv', nullValue: 007}}
  - {<<: *csv, id: again}
steps:
  - id: orders
    kind: sql
    options:
      query: |
        SELECT id,
               concat(city, '${SALT:-!}') AS city
        FROM orders
outputs:
  - {id: again, format: json, options: {path: '${DIR}/first'}}
  - {id: orders, format: parquet, mode: Overwrite, coalesce: 1, options: {path: '${DIR}/second'}}
";

fn run(job: &str) -> (Result<()>, Folder, MemoryListener) {
    let (session, folder, listener) = (session(), Folder::new(), MemoryListener::default());
    session.add_listener(listener.clone());
    folder.write("in.csv", "1,Oslo\n2,007\n");
    let path = folder.write("job.yaml", job);
    let variables = [
        ("DIR".into(), folder.path("")),
        ("SALT".into(), "-pepper".into()),
    ];
    let outcome = run_file(
        &session,
        path.as_ref(),
        &variables.into_iter().collect(),
        None,
    );
    (outcome.map(drop), folder, listener)
}

#[test]
fn a_job_runs_and_its_events_hold_no_variable() -> Result<()> {
    let (outcome, folder, listener) = run(&format!("\u{feff}{}", JOB.replace('\n', "\r\n")));
    outcome?;
    let written = session().read().parquet(&folder.path("second"))?;
    assert_eq!(lines(&written), ["1 Oslo-pepper", "2 NULL"]);
    let events = format!("{:?}", listener.events());
    assert!(events.contains("${SALT:-!}") && !events.contains("pepper"));
    Ok(())
}

#[test]
fn a_mistake_has_its_line_and_leaves_only_a_failed_run() {
    let mistakes = [
        (
            "concat(city",
            "concat(ctiy",
            "job.yaml:13, step `orders`); did you mean `city`?",
        ),
        (
            "coalesce: 1",
            "coalesec: 1",
            "job.yaml:17); did you mean `coalesce`?",
        ),
        (
            "schema: order,",
            "schema: ordr,",
            "job.yaml:5); did you mean `order`?",
        ),
        (
            "nullValue",
            "nulValue",
            "job.yaml:5); did you mean `nullValue`?",
        ),
        (
            "mode: Overwrite",
            "mode: overwirte",
            "job.yaml:17); did you mean `overwrite`?",
        ),
        (
            "id: orders, format: parquet",
            "id: order, format: parquet",
            "did you mean `orders`?",
        ),
        ("${SALT:-!}", "${PEPPER_}", "`PEPPER_` is not set"),
        ("in.csv", "missing.csv", "missing.csv"),
        ("kind: sql", "kind: from-avor", "did you mean `from-avro`?"),
        (
            "FROM orders\n",
            "FROM orders; DROP VIEW again\n",
            "exactly one query",
        ),
        (
            "spark.master: local",
            "spark.sql.caseSensitive: true",
            "job.yaml:1",
        ),
        ("SELECT id,", "SELECT 1 / (id - 2) AS id,", "DIVIDE_BY_ZERO"),
        ("outputs:", "outputs: [", "not a valid job file"),
    ];
    for (right, wrong, wanted) in mistakes {
        let (outcome, folder, listener) = run(&JOB.replace(right, wrong));
        let error = outcome.unwrap_err().to_string();
        assert!(error.contains(wanted), "{wrong}: {error}");
        assert!(!folder.has("first") && !folder.has("second"), "{wrong}");
        let states: Vec<_> = listener.events().iter().map(|it| it.event_type).collect();
        assert_eq!(states, [EventType::Start, EventType::Fail], "{wrong}");
    }
}

#[test]
fn an_unquoted_null_is_kept_as_typed() -> Result<()> {
    let job = JOB.replace(
        "format: json, options: {",
        "format: csv, options: {nullValue: NULL, ",
    );
    let (outcome, folder, _) = run(&job);
    outcome?;
    let written = session().read().text(&folder.path("first"))?;
    assert_eq!(lines(&written), ["1,Oslo", "2,NULL"]);
    Ok(())
}
