//! `cleanSource`: a file goes only once its rows are in the output.

use std::fs;

use super::{Crash, Project, event};
use crate::support::session;

fn project() -> Project {
    let project = Project::new("SELECT n FROM events", "append");
    (1..=3).for_each(|n| project.arrive(&[event(0, "a", n)]));
    project
}

impl Project {
    fn job_with(&self, options: &str) -> String {
        let own = format!("{options}, maxFilesPerTrigger");
        self.job().replace("maxFilesPerTrigger", &own)
    }

    /// Runs the job with these input options, and gives its error if it fails.
    fn run_with(&self, options: &str) -> Option<String> {
        let outcome = self.run_in(&session(), &self.job_with(options));
        outcome.err().map(|error| error.summary())
    }

    fn names_in(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.folder.path(folder)).unwrap();
        let names = entries.map(|it| it.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<_> = names.collect();
        names.sort();
        names
    }
}

#[test]
fn no_file_goes_before_its_batch_is_committed_and_none_stays_after() {
    for crash in [Crash::BeforeCommit, Crash::AfterCommit] {
        let project = project();
        *project.memory.crash.lock().unwrap() = Some(crash);
        assert!(project.run_with("cleanSource: delete").is_some());
        assert_eq!(project.names_in("in").len(), 3);
        assert_eq!(project.run_with("cleanSource: delete"), None);
        assert_eq!(project.memory.batches(), [["1"], ["2"], ["3"]]);
        assert!(project.names_in("in").is_empty());
    }
}

#[test]
fn a_bad_file_stays() {
    let project = project();
    project.arrive(&["{\"n\": \"four\"}\n".into()]);
    assert!(project.run_with("cleanSource: delete").is_some());
    assert_eq!(project.names_in("in"), ["0003.json"]);
}

#[test]
fn a_name_may_come_again_and_the_archive_keeps_both_files() {
    let (project, options) = (
        project(),
        "cleanSource: Archive, sourceArchiveDir: '${DIR}/in/_done'",
    );
    assert_eq!(project.run_with(options), None);
    project.folder.write("in/0000.json", &event(0, "a", 40));
    assert_eq!(project.run_with(options), None);
    assert_eq!(project.memory.batches(), [["1"], ["2"], ["3"], ["40"]]);
    assert_eq!(project.names_in("in"), ["_done"]);
    assert_eq!(
        project.names_in(&format!("in/_done{}", project.folder.path("in"))),
        ["0000.json", "0001.json", "0002.json", "2-0000.json"]
    );
}

#[test]
fn files_read_before_it_was_set_go_too_unless_they_have_changed() {
    let project = project();
    project.run().unwrap();
    project.folder.write("in/0001.json", &event(0, "a", 20));
    let error = project.run_with("cleanSource: delete").unwrap();
    assert!(error.contains("0001.json has changed"), "{error}");
    fs::remove_file(project.folder.path("in/0001.json")).unwrap();
    assert_eq!(project.run_with("cleanSource: delete"), None);
    assert_eq!(project.memory.batches(), [["1"], ["2"], ["3"]]);
    assert!(project.names_in("in").is_empty());
}

#[test]
fn the_checkpoint_forgets_the_files_that_it_has_cleaned() {
    let project = project();
    (4..=250).for_each(|n| project.arrive(&[event(0, "a", n)]));
    assert_eq!(project.run_with("cleanSource: delete"), None);
    assert_eq!(project.memory.batches().len(), 250);
    let [log] = &project.names_in("checkpoint/inputs/0")[..] else {
        panic!("an old log is left");
    };
    let log = fs::read_to_string(project.folder.path(&format!("checkpoint/inputs/0/{log}")));
    assert!(log.unwrap().lines().count() < 110);
}

#[test]
fn what_would_lose_or_repeat_files_is_refused() {
    let project = project();
    for (options, cause) in [
        (
            "cleanSource: archive",
            "needs the option `sourceArchiveDir`",
        ),
        (
            "cleanSource: archive, sourceArchiveDir: '${DIR}/in/done'",
            "`sourceArchiveDir` is inside",
        ),
        ("cleanSource: move", "cleanSource"),
    ] {
        let error = project.run_with(options).unwrap();
        assert!(error.contains(cause), "{error}");
    }
    let second = "  - {id: events, kind: stream, format: console, trigger: once}\n";
    let job = project.job_with("cleanSource: delete") + second;
    let error = project.run_in(&session(), &job).unwrap_err().summary();
    assert!(error.contains("another stream has yet to read"), "{error}");
    assert_eq!(project.names_in("in").len(), 3);
}
