//! However the input is cut into batches, and wherever the stream crashes or restarts, it gives the
//! rows of the same query in batch.

use std::collections::BTreeMap;

use fastrand::Rng;
use tributary::plan::parse_schema;

use super::{Crash, Project, SCHEMA, event};
use crate::support::{session, sorted_lines};

/// How many random splits into batches each query is tried with. `STREAM_CUTS=200` makes a long
/// run.
const CUTS: u64 = 2;

/// A time at which every window has closed. The batch query does not see its row.
const END: i64 = 1_000_000;

const MEASURES: &str = "count(*), count(n), sum(n), avg(CAST(n AS DECIMAL(9, 2))), min(k), max(n), \
    first(n), last(n, true), collect_list(n), sort_array(collect_set(n)), max_by(n, ts), median(n), \
    approx_count_distinct(n), count_if(n > 3), sum(n) FILTER (WHERE n % 2 = 0), bool_or(n = 1)";

/// In the mode `update`, the first column is the group's key.
fn queries() -> Vec<(&'static str, String)> {
    let windows = "window(ts, '2 minutes')";
    let soon = "a.n = b.n AND b.ts > a.ts AND b.ts <= a.ts + INTERVAL 90 SECONDS";
    let sessions = "session_window(ts, CASE WHEN n = 1 THEN '45 seconds' ELSE '20 seconds' END)";
    let unordered = "count(*), sum(n), min(ts), sort_array(collect_list(n)), median(n)";
    let queries = [
        ("append", "SELECT k, n * 2, explode(array(1, n)) FROM events WHERE n <> 3".into()),
        ("append", "SELECT n, name FROM events LEFT JOIN names USING (k)".into()),
        ("append", "SELECT n FROM events WHERE k NOT IN (SELECT k FROM names WHERE name = 'Bo')".into()),
        ("append", "SELECT DISTINCT k, ts FROM events".into()),
        ("append", format!("SELECT window.start, k, {MEASURES} FROM events GROUP BY {windows}, k")),
        ("append", "SELECT window.end, sum(n) FROM events GROUP BY window(ts, '3 minutes', '70 seconds') HAVING count(*) > 1".into()),
        ("append", format!("SELECT window, count(*) FROM (SELECT DISTINCT ts, k FROM events) GROUP BY {windows}")),
        ("append", format!("SELECT window.start, max(total) FROM (SELECT window, k, sum(n) AS total FROM events GROUP BY {windows}, k) GROUP BY window(window, '6 minutes')")),
        ("append", format!("WITH both AS (SELECT ts, n FROM events UNION ALL SELECT ts, -1 FROM events) SELECT window.start, sum(n) FROM both GROUP BY {windows}")),
        ("append", "SELECT ts, name, count(*) FROM names JOIN events USING (k) GROUP BY ts, name".into()),
        ("update", format!("SELECT k, {MEASURES} FROM events GROUP BY k")),
        ("update", "SELECT 'all', count(*), sum(n) FROM events".into()),
        ("update", format!("SELECT concat(unix_seconds(window.start), '/', nvl(n, -1)), count(*) FROM events GROUP BY {windows}, n")),
        ("complete", format!("SELECT k, {MEASURES} FROM events GROUP BY k")),
        ("complete", "SELECT k, n, count(*) FROM events GROUP BY ROLLUP (k, n)".into()),
        ("complete", "SELECT k, sum(n) AS s, rank() OVER (ORDER BY sum(n)) FROM events GROUP BY k ORDER BY s, k LIMIT 2".into()),
        ("complete", "SELECT size, count(*) FROM (SELECT array(k) AS key, count(*) AS size FROM events GROUP BY 1) GROUP BY size".into()),
        ("append", "SELECT a.ts, b.ts, k FROM events a JOIN events b USING (k, n)".into()),
        ("append", format!("SELECT * FROM events a, events b WHERE {soon}")),
        ("append", format!("SELECT * FROM events a LEFT JOIN events b ON {soon} AND a.k = 'a'")),
        ("append", format!("SELECT * FROM events a RIGHT JOIN events b ON {soon}")),
        ("append", format!("SELECT * FROM events a FULL JOIN events b ON {soon}")),
        ("append", format!("SELECT * FROM events a LEFT SEMI JOIN events b ON {soon}")),
        ("append", format!("SELECT a.ts, b.ts, c.ts FROM events a LEFT JOIN events b ON {soon} LEFT JOIN events c ON a.ts = c.ts AND a.n < c.n")),
        ("append", format!("SELECT window.start, count(*), count(b.n) FROM events a LEFT JOIN events b ON {soon} GROUP BY window(a.ts, '1 minute')")),
        ("append", format!("WITH sums AS (SELECT window, k, sum(n) AS n FROM events GROUP BY {windows}, k) SELECT * FROM sums a LEFT JOIN sums b ON a.window = b.window AND a.n < b.n")),
        ("append", format!("SELECT session_window, k, {unordered} FROM events GROUP BY k, {sessions}")),
        ("complete", format!("SELECT session_window.end, {unordered} FROM events WHERE n > 2 GROUP BY {sessions}")),
    ];
    queries.into()
}

/// Makes events that are out of order, but by less than the watermark's delay of a minute.
fn events(random: &mut Rng) -> Vec<String> {
    let event = |at: i64| {
        let key = ["a", "b", "a-long-key-that-is-stored-apart"][random.usize(..3)];
        let event = event((at - random.i64(0..5)) * 10, key, random.i64(0..6));
        event.replace("\"n\": 0", "\"n\": null")
    };
    (0..80).map(event).collect()
}

fn in_batch(project: &Project, query: &str) -> Vec<String> {
    let (session, path) = (session(), |name| project.folder.path(name));
    let events = session.read().schema(parse_schema(SCHEMA).unwrap());
    let names = session
        .read()
        .option("header", true)
        .csv(&path("names.csv"));
    events
        .json(&path("in"))
        .unwrap()
        .create_temp_view("events")
        .unwrap();
    names.unwrap().create_temp_view("names").unwrap();
    sorted_lines(&session.sql(query).unwrap())
}

fn as_stream(project: &mut Project, random: &mut Rng) {
    let mut events = &events(random)[..];
    while !events.is_empty() {
        let (file, rest) = events.split_at(random.usize(1..=events.len().min(20)));
        project.arrive(file);
        events = rest;
        if random.bool() {
            project.files_per_batch = random.usize(1..4);
            project.trigger = ["availableNow", "once"][random.usize(..2)];
            let crash =
                [None, Some(Crash::BeforeCommit), Some(Crash::AfterCommit)][random.usize(..3)];
            *project.memory.crash.lock().unwrap() = crash;
            assert_eq!(
                project.run().err().map(|it| it.summary()),
                crash.map(|_| "crashed".into())
            );
        }
    }
    assert_eq!(project.run().unwrap().late_rows, 0);
}

#[test]
fn any_cut_gives_the_batch_result() {
    let cuts = std::env::var("STREAM_CUTS").map_or(CUTS, |it| it.parse().unwrap());
    for (number, (mode, query)) in (0..).zip(queries()) {
        for seed in (0..cuts).map(|cut| cut * 100 + number) {
            let mut project = Project::new(&query, mode);
            as_stream(&mut project, &mut Rng::with_seed(seed));
            let wanted = in_batch(&project, &query);
            if mode == "append" && ["GROUP BY", "INTERVAL"].iter().any(|it| query.contains(it)) {
                project.arrive(&[event(END, "a", 1)]);
                project.run().unwrap();
            }
            let batches = project.memory.batches();
            let mut rows = match mode {
                "append" => batches.concat(),
                "complete" => batches.last().unwrap().clone(),
                _ => {
                    let key = |row: &String| row.split(' ').next().map(String::from);
                    let latest = batches.concat().into_iter().map(|row| (key(&row), row));
                    BTreeMap::from_iter(latest).into_values().collect()
                }
            };
            rows.sort();
            assert!(!wanted.is_empty());
            assert_eq!(rows, wanted, "seed {seed}, {mode}: {query}");
        }
    }
}
