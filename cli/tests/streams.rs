//! Streams in a process of their own: kills, signals and the shutdown file.

use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

const FILES: usize = 60;
const ROWS_A_FILE: usize = 50;

/// Two streams: the rows as they are, in partitions, and their sums by the minute.
fn project(trigger: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let job = format!(
        "schemas: [{{id: s, options: {{value: 'id LONG, ts TIMESTAMP'}}}}]
inputs:
  - {{id: events, kind: stream, format: json, schema: s, options: {{path: in, maxFilesPerTrigger: 1}},
     watermark: {{eventTime: ts, delayThreshold: 0 seconds}}}}
steps:
  - {{id: rows, options: {{query: 'SELECT id, id % 3 AS part FROM events'}}}}
  - {{id: sums, options: {{query: \"SELECT sum(id) AS total FROM events GROUP BY window(ts, '1 minute')\"}}}}
outputs:
  - {{id: rows, kind: stream, format: parquet, partitionBy: [part], trigger: '{trigger}',
     options: {{path: rows, checkpointLocation: rows/_checkpoint, gracefulShutdownPath: stop, gracefulShutdownDelay: 0.05}}}}
  - {{id: sums, kind: stream, format: parquet, trigger: '{trigger}',
     options: {{path: sums, checkpointLocation: checkpoint, gracefulShutdownPath: stop, gracefulShutdownDelay: 0.05}}}}
"
    );
    fs::write(folder.path().join("job.yaml"), job).unwrap();
    fs::create_dir(folder.path().join("in")).unwrap();
    folder
}

fn arrive(folder: &Path, file: usize) {
    let ids = (file * ROWS_A_FILE..).take(ROWS_A_FILE);
    let lines = ids.map(|id| format!("{{\"id\": {id}, \"ts\": {id}}}\n"));
    fs::write(folder.join("arriving"), lines.collect::<String>()).unwrap();
    fs::rename(
        folder.join("arriving"),
        folder.join(format!("in/{file:03}.json")),
    )
    .unwrap();
}

fn etl(folder: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_etl"));
    command.args(args).current_dir(folder).stdin(Stdio::null());
    command
}

/// A running job, which is killed if the test ends before it does.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn start(folder: &Path) -> Running {
    Running(
        etl(folder, &["run", "job.yaml"])
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    )
}

/// The one row of a query, or nothing if it fails.
fn answer(folder: &Path, query: &str) -> String {
    let done = etl(folder, &["sql", "--format", "csv", query])
        .output()
        .unwrap();
    String::from_utf8(done.stdout)
        .unwrap()
        .lines()
        .skip(1)
        .collect()
}

fn count_rows(folder: &Path) -> String {
    answer(
        folder,
        "SELECT count(*), count(DISTINCT id) FROM parquet.`rows`",
    )
}

fn wait_for(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "nothing happened in a minute");
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn last_events(folder: &Path) -> Vec<String> {
    let log = fs::read_to_string(folder.join(".tributary/lineage.jsonl")).unwrap();
    let kind = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["eventType"].take();
    let kinds = log.lines().map(kind).filter(|it| it != "RUNNING");
    kinds.map(|it| it.as_str().unwrap().to_owned()).collect()
}

#[test]
fn every_row_and_every_sum_is_there_once_after_many_kills() {
    let project = project("availableNow");
    let folder = project.path();
    (0..FILES).for_each(|file| arrive(folder, file));
    let record = || fs::read(folder.join("checkpoint/stream.json")).ok();
    for round in 0..25 {
        // We kill the run once it is under way, at a different moment of a batch each time.
        let (before, mut run) = (record(), start(folder));
        wait_for(|| record() != before || run.0.try_wait().unwrap().is_some());
        std::thread::sleep(Duration::from_micros(round * 613));
    }
    assert!(start(folder).0.wait().unwrap().success());
    let rows = FILES * ROWS_A_FILE;
    assert_eq!(count_rows(folder), format!("{rows},{rows}"));
    // The last minute is still open.
    let closed = rows - 60;
    let sums = answer(folder, "SELECT count(*), sum(total) FROM parquet.`sums`");
    assert_eq!(
        sums,
        format!("{},{}", closed / 60, (0..closed).sum::<usize>())
    );
}

#[test]
fn a_signal_ends_the_streams_well_and_a_second_process_is_refused() {
    let project = project("processingTime(10)");
    let (folder, mut run) = (project.path(), start(project.path()));
    arrive(folder, 0);
    wait_for(|| count_rows(folder) == "50,50");
    let second = etl(folder, &["run", "job.yaml", "--lineage", "second"])
        .output()
        .unwrap();
    let error = String::from_utf8(second.stderr).unwrap();
    assert!(
        error.contains("another stream is using the checkpoint"),
        "{error}"
    );
    let signal = Command::new("sh")
        .args(["-c", &format!("kill -TERM {}", run.0.id())])
        .status();
    assert!(signal.unwrap().success() && run.0.wait().unwrap().success());
    assert_eq!(
        last_events(folder),
        ["START", "START", "COMPLETE", "COMPLETE"]
    );
    assert_eq!(fs::read_dir(folder.join("stop")).unwrap().count(), 0);
}

#[test]
fn each_stream_ends_when_its_marker_is_deleted() {
    let project = project("processingTime(10)");
    let (folder, mut run) = (project.path(), start(project.path()));
    arrive(folder, 0);
    wait_for(|| count_rows(folder) == "50,50");
    fs::remove_file(folder.join("stop/job-sums-1.running")).unwrap();
    arrive(folder, 1);
    wait_for(|| count_rows(folder) == "100,100");
    fs::remove_file(folder.join("stop/job-rows-0.running")).unwrap();
    assert!(run.0.wait().unwrap().success());
}

#[test]
fn the_console_and_tracking_show_each_batch() {
    let project = project("availableNow");
    let folder = project.path();
    (0..2).for_each(|file| arrive(folder, file));
    let job = fs::read_to_string(folder.join("job.yaml")).unwrap();
    let console =
        "outputs: [{id: sums, kind: stream, format: console, mode: update, trigger: availableNow}]";
    let job = job.split("outputs:").next().unwrap().to_owned() + console;
    fs::write(folder.join("job.yaml"), job).unwrap();
    let done = etl(folder, &["run", "job.yaml", "--track", "id=70"])
        .output()
        .unwrap();
    let out = String::from_utf8(done.stdout).unwrap();
    let (first, second) = out.split_once("1225").unwrap();
    assert!(first.contains("Batch: 0") && first.contains("[rows] Dataset contains 0 matching"));
    assert!(second.contains("| id -> 70 | part -> 1 |") && second.contains("1770"));
}

#[test]
fn a_checkpoint_of_format_version_2_goes_on() {
    let project = tempfile::tempdir().unwrap();
    let (folder, stored) = (
        project.path(),
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/checkpoint-2/."),
    );
    assert!(
        Command::new("cp")
            .arg("-R")
            .arg(stored)
            .arg(folder)
            .status()
            .unwrap()
            .success()
    );
    let again = r#"{"ts": 1, "k": "a", "n": 1, "price": 1.5}
        {"ts": 2, "k": "a", "n": 3, "price": 2}
        {"ts": 500, "k": "b"}"#;
    fs::write(folder.join("in/1.json"), again).unwrap();
    assert!(start(folder).0.wait().unwrap().success());
    let wanted = "a,2,4,3.50,2.0,1.750000,1,a,1.0,1,3,1+3,2,2.0,2,true";
    assert_eq!(answer(folder, "SELECT * FROM csv.`out`"), wanted);
}
