//! When joins of two streams and sessions write their rows, and how long they keep them.

use super::{Project, event};

const CLICKS: &str = "SELECT a.n, b.n FROM (SELECT * FROM events WHERE k = 'ad') a \
    LEFT JOIN (SELECT * FROM events WHERE k = 'click') b \
    ON a.n = b.n AND b.ts BETWEEN a.ts AND a.ts + INTERVAL 2 MINUTES";

#[test]
fn a_row_without_a_match_is_written_once_none_can_come() {
    let project = Project::new(CLICKS, "append");
    project.arrive(&[
        event(0, "ad", 1),
        event(0, "ad", 2),
        event(0, "ad", 3),
        event(5, "click", 1),
    ]);
    // The watermark reaches the last moment at which a click would still count.
    project.arrive(&[event(180, "click", 2), event(120, "click", 3)]);
    project.run().unwrap();
    assert_eq!(project.memory.batches(), [["1 1"], ["3 3"]]);
    project.arrive(&[event(181, "click", 9), event(100, "click", 2)]);
    let progress = project.run().unwrap();
    assert_eq!(project.memory.batches()[2..], [["2 NULL"]]);
    assert_eq!(progress.late_rows, 1);
}

#[test]
fn a_row_without_a_time_is_not_kept_waiting() {
    let project = Project::new(CLICKS, "append");
    project.arrive(&["{\"k\": \"ad\", \"n\": 1}\n".into()]);
    assert_eq!(project.run().unwrap().state_rows, 0);
    assert_eq!(project.memory.batches(), [["1 NULL"]]);
}

#[test]
fn state_stays_within_the_watermark() {
    let in_filter = "SELECT a.n FROM events a JOIN events b USING (n) \
        WHERE a.k < b.k AND b.ts BETWEEN a.ts AND a.ts + INTERVAL 2 MINUTES";
    let sessions = "SELECT count(*) FROM events GROUP BY n, session_window(ts, '1 minute')";
    for query in [CLICKS, in_filter, sessions] {
        let project = Project::new(query, "append");
        for step in 0..15 {
            project.arrive(&[
                event(step * 200, "ad", step),
                event(step * 200 + 1, "click", step),
            ]);
        }
        let progress = project.run().unwrap();
        assert!(
            progress.rows_written >= 14 && progress.state_rows <= 8,
            "{query}: {progress:?}"
        );
    }
}

#[test]
fn a_row_between_two_sessions_joins_them() {
    let query = "SELECT second(session_window.start), second(session_window.end), collect_list(n) \
        FROM events GROUP BY k, session_window(ts, '10 seconds')";
    let project = Project::new(query, "append");
    project.arrive(&[event(0, "a", 1), event(20, "a", 3), event(31, "a", 4)]);
    project.arrive(&[event(10, "a", 2), event(90, "b", 0)]);
    project.run().unwrap();
    assert_eq!(project.memory.batches(), [["0 30 [1, 2, 3]"]]);
    project.arrive(&[event(20, "a", 5), event(21, "a", 6), event(200, "b", 0)]);
    assert_eq!(project.run().unwrap().late_rows, 1);
    assert_eq!(project.memory.batches()[1], ["21 41 [6, 4]", "30 40 [0]"]);
}

#[test]
fn a_join_or_a_session_whose_state_means_something_else_is_refused() {
    let sessions = "SELECT count(*) FROM events GROUP BY session_window(ts, '2 MINUTES')";
    for (query, old, new) in [
        (CLICKS, "2 MIN", "3 MIN"),
        (CLICKS, "LEFT", ""),
        (sessions, "2 MIN", "3 MIN"),
    ] {
        let mut project = Project::new(query, "append");
        project.arrive(&[event(0, "ad", 1)]);
        project.run().unwrap();
        project.query = query.replace(old, new);
        assert!(project.refusal().contains("does not fit the checkpoint"));
    }
}
