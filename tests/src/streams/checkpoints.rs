//! What a checkpoint lets go on, and what it refuses.

use std::fs;
use std::path::Path;

use super::{Project, event};
use crate::support::session;

const SUMS: &str = "SELECT minute(window.start), k, sum(n), first(n) FROM events \
    GROUP BY window(ts, '1 minute'), k";

/// It has one open window, with `a` summed to 3.
fn started() -> Project {
    let project = Project::new(SUMS, "append");
    project.arrive(&[event(0, "a", 1), event(1, "a", 2)]);
    project.run().unwrap();
    project
}

pub(super) fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

#[test]
fn a_changed_query_goes_on_if_its_state_fits() {
    let mut project = started();
    project.query = "SELECT first(amount) AS earliest, upper(key), 10 * sum(amount) \
        FROM (SELECT ts, k AS key, n AS amount FROM events WHERE n < 50) \
        GROUP BY key, window(ts, '1 minute')"
        .into();
    project.arrive(&[event(2, "a", 4), event(3, "a", 100), event(200, "b", 1)]);
    project.run().unwrap();
    assert_eq!(project.memory.batches(), [["1 A 70"]]);
}

#[test]
fn a_query_whose_state_means_something_else_is_refused() {
    let mut project = started();
    let changes = [
        ("1 minute", "2 minutes"),
        ("sum(n)", "max(n)"),
        ("sum(n)", "sum(n), count(*)"),
        (
            "FROM events",
            "FROM (SELECT ts, n, string(n) AS k FROM events)",
        ),
        (SUMS, "SELECT * FROM events"),
    ];
    for (old, new) in changes {
        project.query = SUMS.replace(old, new);
        let refusal = project.refusal();
        assert!(refusal.contains("does not fit the checkpoint"), "{refusal}");
        assert!(refusal.contains("sum(n): struct"), "{refusal}");
    }
    project.query = SUMS.into();
    fs::create_dir(project.folder.path("other")).unwrap();
    let error = project.run_in(&session(), &project.job().replace("/in'", "/other'"));
    assert!(
        error
            .unwrap_err()
            .detail()
            .unwrap()
            .contains("has been reading json")
    );
    project.run().unwrap();
}

#[test]
fn a_changed_formula_is_refused_wherever_it_stands() {
    let query = "SELECT upper(k), sum(m * 2), count(*) FILTER (WHERE n > 5), \
        max(transform(array(n), x -> x + 1)[0]) \
        FROM (SELECT k, n, n + 1 AS m FROM events) GROUP BY 1";
    let mut project = Project::new(query, "complete");
    project.arrive(&[event(0, "a", 6)]);
    project.run().unwrap();
    for (old, new) in [
        ("m * 2", "m * 200"),
        ("m * 2", "m + 2"),
        ("n + 1", "n - 1"),
        ("n > 5", "n > 6"),
        ("upper", "lower"),
        ("x + 1", "x + 2"),
    ] {
        project.query = query.replace(old, new);
        let refusal = project.refusal();
        assert!(refusal.contains("another formula"), "{new}: {refusal}");
    }
    project.query = query.replace("m * 2", "(M*2)").replace("x -> x", "y -> y");
    project.arrive(&[event(0, "a", 1)]);
    project.run().unwrap();
    assert_eq!(project.memory.batches(), [["A 14 1 7"], ["A 18 1 7"]]);
}

#[test]
fn a_clock_a_seed_and_a_wider_json_schema_change_no_formula() {
    let query = "SELECT count(*) FILTER (WHERE ts < current_timestamp AND rand() < 2), \
        max(least(n, unix_timestamp(), datediff(current_date, ts) + 9999)), \
        sum(from_json(concat('{\"a\":', n, '}'), 'a INT').a) FROM events";
    let mut project = Project::new(query, "complete");
    for day in ["2027-01-01", "2027-02-02"] {
        project.arrive(&[event(0, "a", 3)]);
        let session = session();
        session.set_wall_clock(day).unwrap();
        project.run_in(&session, &project.job()).unwrap();
        project.query = query.replace("'a INT'", "'b STRING, a INT'");
    }
    assert_eq!(project.memory.batches(), [["1 3 3"], ["2 3 6"]]);
}

#[test]
fn counts_under_other_conditions_never_trade_states() {
    let counts = |a, b| {
        format!(
            "SELECT count(*) FILTER (WHERE n > {a}), count(*) FILTER (WHERE n > {b}) FROM events"
        )
    };
    let mut project = Project::new(&counts(5, 7), "complete");
    project.arrive(&[event(0, "a", 6)]);
    project.run().unwrap();
    project.query = counts(9, 7);
    assert!(project.refusal().contains("does not fit"));
    project.query = counts(7, 5);
    project.arrive(&[event(0, "a", 8)]);
    project.run().unwrap();
    assert_eq!(project.memory.batches(), [["1 0"], ["1 2"]]);
}

#[test]
fn damage_to_any_file_is_found() {
    let project = started();
    let segments = fs::read_dir(project.folder.path("checkpoint/state")).unwrap();
    let others = ["stream.json", "inputs/0/files-0.jsonl"];
    let others = others.map(|name| project.folder.path(&format!("checkpoint/{name}")).into());
    for path in segments.map(|it| it.unwrap().path()).chain(others) {
        let whole = fs::read(&path).unwrap();
        let mut flipped = whole.clone();
        flipped[whole.len() * 2 / 3] ^= 1;
        for damaged in [&flipped, &whole[..whole.len() / 2], &[]] {
            fs::write(&path, damaged).unwrap();
            assert!(
                project.refusal().contains("checkpoint is damaged"),
                "{path:?}"
            );
        }
        fs::remove_file(&path).unwrap();
        assert!(project.refusal().contains("checkpoint"), "{path:?}");
        fs::write(&path, whole).unwrap();
    }
    project.run().unwrap();
    for version in [1, 4] {
        let record = format!(r#"{{"version": {version}}}"#);
        project.folder.write("checkpoint/stream.json", &record);
        assert!(
            project
                .refusal()
                .contains(&format!("format version {version}"))
        );
    }
}

#[test]
fn a_checkpoint_that_is_behind_its_output_is_refused() {
    let project = started();
    let [now, old] = ["checkpoint", "old"].map(|name| project.folder.path(name));
    copy(now.as_ref(), old.as_ref());
    project.arrive(&[event(2, "a", 1)]);
    project.run().unwrap();
    fs::remove_dir_all(&now).unwrap();
    fs::rename(old, now).unwrap();
    assert!(project.refusal().contains("would write rows twice"));
}

#[test]
fn a_file_that_grows_after_it_was_read_is_an_error() {
    let project = started();
    let longer = [event(0, "a", 1), event(1, "a", 2), event(2, "a", 3)];
    project.folder.write("in/0000.json", &longer.concat());
    assert!(project.refusal().contains("when the stream read it"));
    let job = project
        .job()
        .replace("maxFilesPerTrigger: 1", "ignoreChanges: true");
    assert_eq!(project.run_in(&session(), &job).unwrap()[0].batches, 0);
}

#[test]
fn a_file_that_is_replaced_by_one_of_its_size_is_an_error() {
    let project = started();
    let rewrite = |last_number| {
        let events = [event(0, "a", 1), event(1, "a", last_number)];
        let path = project.folder.write("in/0000.json", &events.concat());
        let file = fs::File::open(path).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
    };
    rewrite(2);
    assert_eq!(project.run().unwrap().batches, 0);
    rewrite(9);
    assert!(project.refusal().contains("has been replaced"));
}

#[test]
fn a_large_file_that_is_changed_in_its_middle_is_an_error() {
    let project = Project::new("SELECT n FROM events", "append");
    let mut events = vec![event(0, "a", 1); 5000];
    project.arrive(&events);
    project.run().unwrap();
    events[2500] = event(0, "a", 2);
    let path = project.folder.write("in/0000.json", &events.concat());
    let file = fs::File::open(path).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
    assert!(project.refusal().contains("may have been replaced"));
}

#[test]
fn a_bad_file_can_be_mended_or_taken_away() {
    let project = Project::new("SELECT n FROM events", "append");
    project.arrive(&[event(0, "a", 1)]);
    project.arrive(&["{\"n\": \"two\"}\n".into()]);
    assert!(project.refusal().contains("0001.json"));
    project.folder.write("in/0001.json", &event(0, "a", 2));
    project.run().unwrap();
    assert_eq!(project.memory.batches(), [["1"], ["2"]]);
}

#[test]
fn the_names_of_files_that_have_gone_are_forgotten_in_time() {
    let mut project = Project::new("SELECT n FROM events", "append");
    project.trigger = "once";
    let job = project
        .job()
        .replace("maxFilesPerTrigger: 1", "maxFileAge: 0s");
    let run = || project.run_in(&session(), &job).unwrap()[0].rows_written;
    (0..1100).for_each(|n| project.arrive(&[event(0, "a", n)]));
    assert_eq!(run(), 1100);
    (1..1100)
        .for_each(|n| fs::remove_file(project.folder.path(&format!("in/{n:04}.json"))).unwrap());
    for _ in 0..2 {
        project.arrive(&[event(0, "a", 0)]);
        assert_eq!(run(), 1);
    }
    let logs = fs::read_dir(project.folder.path("checkpoint/inputs/0")).unwrap();
    let logs = logs.map(|it| fs::read_to_string(it.unwrap().path()).unwrap());
    assert_eq!(logs.collect::<String>().lines().count(), 3);
}

#[test]
fn partition_folders_may_appear_after_the_stream_has_started() {
    let project = Project::new("SELECT * FROM events", "append");
    project.run().unwrap();
    fs::create_dir(project.folder.path("in/k=x")).unwrap();
    project.folder.write("in/k=x/0.json", "{\"n\": 1}");
    project.run().unwrap();
    assert_eq!(project.memory.batches(), [["NULL 1 x"]]);
}
