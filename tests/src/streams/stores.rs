//! Checkpoints in the layout for object stores, which a local folder may have too.

use std::fs;

use tributary::stream::{StreamSetup, StreamingQuery, Trigger};

use super::{Crash, Project, event};
use crate::support::session;

fn in_store() -> Project {
    let project = Project::new("SELECT k, sum(n) FROM events GROUP BY k", "update");
    fs::create_dir(project.folder.path("checkpoint")).unwrap();
    project
        .folder
        .write("checkpoint/stream.json", r#"{"version":3}"#);
    project
}

fn files(project: &Project, folder: &str) -> Vec<std::path::PathBuf> {
    let entries = fs::read_dir(project.folder.path(&format!("checkpoint/{folder}")));
    entries.unwrap().map(|it| it.unwrap().path()).collect()
}

#[test]
fn state_and_offsets_survive_crashes_and_nothing_piles_up() {
    let project = in_store();
    for crash in [
        None,
        Some(Crash::BeforeCommit),
        Some(Crash::AfterCommit),
        None,
    ] {
        project.arrive(&[event(0, "a", 1)]);
        *project.memory.crash.lock().unwrap() = crash;
        assert_eq!(project.run().is_err(), crash.is_some());
    }
    assert_eq!(
        project.memory.batches(),
        [["a 1"], ["a 2"], ["a 3"], ["a 4"]]
    );
    project.folder.write("checkpoint/parts/orphan", "");
    project.run().unwrap();
    project.run().unwrap();
    assert_eq!(
        (
            files(&project, "records").len(),
            files(&project, "parts").len()
        ),
        (1, 2)
    );

    fs::write(&files(&project, "parts")[0], "other").unwrap();
    assert!(project.refusal().contains("its checksum is wrong"));
}

#[test]
fn a_process_whose_checkpoint_was_taken_over_writes_nothing() {
    let (project, session) = (in_store(), session());
    session.register_format("memory", project.memory.clone());
    project.arrive(&[event(0, "a", 1)]);
    let open = || {
        let setup = StreamSetup {
            trigger: Trigger::AvailableNow,
            checkpoint: Some(project.folder.path("checkpoint").into()),
            ..StreamSetup::default()
        };
        let numbers = project.events(&session).select(["n"]).unwrap();
        StreamingQuery::open(setup, numbers.write().format("memory")).unwrap()
    };
    let (first, second) = (open(), open());
    second.run(&mut |_| ()).unwrap();
    let error = first.run(&mut |_| ()).unwrap_err();
    assert_eq!(error.class(), Some("CONCURRENT_STREAM_LOG_UPDATE"));
    open().run(&mut |_| ()).unwrap();
    assert_eq!(project.memory.batches(), [["1"]]);
}
