//! Commits in a store whose requests come late, twice and out of order, and readers beside them.

use std::sync::Arc;

use tributary::SaveMode;

use crate::stand_in::StandIn;
use crate::support::{Place, Request};

/// Writes three rows that all have the value `n`, each in a partition of its own.
fn write(place: &Place, n: usize, mode: SaveMode, how: &str) -> String {
    let query = format!("SELECT {n} AS n, id AS part FROM range(3)");
    let writer = place.writer(&query, "parquet", mode).partition_by(["part"]);
    place.save(writer.option("partitionOverwriteMode", how), "t")
}

/// Each value, with how many rows have it.
fn counts(place: &Place, path: &str) -> String {
    place.sql(&format!(
        "SELECT n, count(*) FROM parquet.`~/{path}` GROUP BY n ORDER BY n"
    ))
}

fn is_listing(request: &Request) -> bool {
    request.method == "GET" && request.target.contains("list-type")
}

/// Every change that an earlier run asked for arrives once more, at some step of a later run's commit.
#[test]
fn a_request_that_arrives_again_during_a_later_commit_loses_nothing() {
    let store = StandIn::start();
    let place = store.s3();
    for first_mode in [SaveMode::Overwrite, SaveMode::Append] {
        for step in 0.. {
            *store.state() = Default::default();
            assert_eq!(write(&place, 1, first_mode, "static"), "");
            let earlier = std::mem::take(&mut store.state().changes);
            store.state().late = Some((step, earlier));
            assert_eq!(write(&place, 2, SaveMode::Append, "static"), "");
            let is_past_the_end = store.deliver_late_requests();
            assert_eq!(counts(&place, "t"), "1 3, 2 3", "at step {step}");
            assert_eq!(write(&place, 3, SaveMode::Append, "static"), "");
            assert_eq!(counts(&place, "t"), "1 3, 2 3, 3 3", "at step {step}");
            if is_past_the_end {
                assert!(step > 10);
                break;
            }
        }
    }
}

/// Appends the row `n` to `t`. Gives the error, if there is one.
fn append(place: &Place, format: &str, n: usize) -> String {
    let query = format!("SELECT {n} AS n");
    place.save(place.writer(&query, format, SaveMode::Append), "t")
}

/// A Delta entry that is committed twice shows in the log alone, since both name the same files.
#[track_caller]
fn assert_has_two_commits(place: &Place, format: &str) {
    let rows = place.sql(&format!("SELECT n FROM {format}.`~/t` ORDER BY n"));
    assert_eq!(rows, "1, 2");
    if format == "delta" {
        assert_eq!(place.names("t/_delta_log").len(), 2);
    }
}

/// The client retries after a 503. After a 400 it does not, nor after a reset or a timeout.
#[test]
fn a_commit_whose_reply_is_lost_succeeds_once() {
    let store = StandIn::start();
    let place = store.s3();
    let is_completion = |it: &Request| it.method == "POST" && it.target.contains("uploadId");
    for format in ["parquet", "delta"] {
        let append_twice = |lost_reply| {
            *store.state() = Default::default();
            assert_eq!(append(&place, format, 1), "");
            store.state().changes.clear();
            store.state().lost_reply = lost_reply;
            assert_eq!(append(&place, format, 2), "", "{format}, {lost_reply:?}");
            assert_has_two_commits(&place, format);
            std::mem::take(&mut store.state().changes)
        };
        let changes = append_twice(None);
        let record = changes.iter().position(Request::is_conditional).unwrap();
        let completion = changes.iter().position(is_completion).unwrap();
        for status in [503, 400] {
            append_twice(Some((record, status)));
            append_twice(Some((completion, status)));
        }
    }
}

#[test]
fn a_commit_that_conflicts_with_its_own_first_attempt_succeeds_once() {
    for format in ["parquet", "delta"] {
        let store = StandIn::start();
        let place = store.azure();
        assert_eq!(append(&place, format, 1), "");
        store.state().conflicts = 1;
        assert_eq!(append(&place, format, 2), "");
        assert_eq!(store.state().conflicts, 0);
        assert_has_two_commits(&place, format);
    }
}

#[test]
fn a_new_dataset_that_is_cut_short_beside_another_programs_file_ends_up_whole_or_absent() {
    let store = StandIn::start();
    let place = store.s3();
    for steps in 0.. {
        *store.state() = Default::default();
        store.state().changes_left = Some(steps);
        if write(&place, 1, SaveMode::ErrorIfExists, "static").is_empty() {
            break;
        }
        store.state().changes_left = None;
        place.put("t/_README", "text");
        assert_eq!(write(&place, 2, SaveMode::Append, "static"), "");
        let found = counts(&place, "t");
        assert!(
            ["2 3", "1 3, 2 3"].contains(&&*found),
            "after {steps} steps: {found}"
        );
    }
}

#[test]
fn runs_side_by_side_keep_their_rows_among_slow_and_repeated_requests() {
    const RUNS: usize = 4;
    for seed in 0..3 {
        let store = StandIn::start();
        store.state().disorder = Some(fastrand::Rng::with_seed(seed));
        std::thread::scope(|threads| {
            for run in 0..RUNS {
                let place = store.s3();
                threads.spawn(move || {
                    for n in [run, RUNS + run] {
                        assert_eq!(write(&place, n, SaveMode::Append, "static"), "");
                        let found = counts(&place, "t");
                        assert!(found.split(", ").all(|it| it.ends_with(" 3")), "{found}");
                    }
                });
            }
        });
        let all = Vec::from_iter((0..2 * RUNS).map(|n| format!("{n} 3")));
        assert_eq!(
            counts(&store.s3(), "t"),
            all.join(", "),
            "with the seed {seed}"
        );
    }
}

/// A whole commit happens between two pages of the reader's listing.
#[test]
fn a_listing_of_several_pages_gives_the_old_rows_or_the_new() {
    let store = StandIn::start();
    let (reader, writer) = (store.s3(), Arc::new(store.s3()));
    for (mode, how, new) in [
        (SaveMode::Overwrite, "static", "2 3"),
        (SaveMode::Overwrite, "dynamic", "2 3"),
        (SaveMode::Append, "static", "1 3, 2 3"),
    ] {
        for (path, page) in ["t", "t/part=*"]
            .iter()
            .flat_map(|it| (0..6).map(move |page| (it, page)))
        {
            *store.state() = Default::default();
            assert_eq!(write(&writer, 1, SaveMode::Overwrite, "static"), "");
            store.state().page_keys = Some(2);
            let writer = writer.clone();
            store.before_request(page, is_listing, move || {
                assert_eq!(write(&writer, 2, mode, how), "");
            });
            let found = counts(&reader, path);
            // A commit after the listing may remove files that the query has yet to read.
            let is_too_late = found.contains("cannot read") && mode == SaveMode::Overwrite;
            assert!(
                [new, "1 3"].contains(&&*found) || is_too_late,
                "{path} at page {page}: {found}"
            );
        }
    }
}

#[test]
fn a_reader_beside_appends_that_never_pause_finds_each_whole() {
    let store = StandIn::start();
    let (reader, writer) = (store.s3(), Arc::new(store.s3()));
    assert_eq!(write(&writer, 0, SaveMode::Append, "static"), "");
    store.state().page_keys = Some(40);
    store.before_every_request(is_listing, move |n| {
        assert_eq!(write(&writer, n + 1, SaveMode::Append, "static"), "");
    });
    let found = counts(&reader, "t");
    assert!(found.split(", ").all(|it| it.ends_with(" 3")), "{found}");
}

#[test]
fn a_commit_that_the_first_release_began_is_read_and_finished() {
    let store = StandIn::start();
    let place = store.s3();
    place.put("t/old.csv", "1\n");
    place.put("t/new.csv", "2\n");
    let file = serde_json::json!({"path": "/a b/t/new.csv", "upload": "done", "is_parked": false, "parts": ["1"]});
    let record = serde_json::json!({
        "version": 1, "id": "abc", "target": place.url("t"), "began": 0, "keep": "Nothing",
        "files": [file], "replaced": [], "notes": [["_SUCCESS", ""]], "is_pledged": false,
    });
    place.put("t/_tributary/commit", record.to_string());
    let rows = || place.sql("SELECT * FROM csv.`~/t` ORDER BY 1");
    assert_eq!(rows(), "2");
    assert_eq!(
        place.save(place.writer("SELECT 3", "csv", SaveMode::Append), "t"),
        ""
    );
    assert_eq!(rows(), "2, 3");
    assert!(!place.at("t/old.csv").exists().unwrap());
    assert!(!place.at("t/_tributary/commit").exists().unwrap());
}

#[test]
fn a_dropped_table_leaves_nothing_in_a_store() {
    let store = StandIn::start();
    let place = store.s3();
    place
        .session
        .set("spark.sql.warehouse.dir", &place.url("w"))
        .unwrap();
    for format in ["parquet", "delta", "delta", "parquet"] {
        let script = format!(
            "DROP TABLE IF EXISTS t; CREATE TABLE t (f STRING) USING {format};
             INSERT INTO t VALUES ('{format}'); SELECT * FROM t"
        );
        assert_eq!(place.sql(&script), format);
    }
    assert_eq!(place.sql("DROP TABLE t"), "");
    assert_eq!(store.state().objects.len(), 0);
}
