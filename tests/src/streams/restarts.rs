//! A stream with a new checkpoint, and an output that already has rows.

use std::fs;
use std::path::Path;

use super::checkpoints::copy;
use super::{Project, event};
use crate::support::{session, sorted_lines};

const FORMATS: &[&str] = &[
    "parquet",
    #[cfg(feature = "full")]
    "delta",
];

/// A stream that has copied the numbers 1 and 2 to its output.
fn started(format: &'static str) -> Project {
    let mut project = Project::new("SELECT n FROM events WHERE n < 10", "append");
    project.format = format;
    project.arrive(&[event(0, "a", 1), event(0, "a", 2), event(0, "a", 30)]);
    project.run().unwrap();
    project
}

fn written(project: &Project) -> String {
    let reader = session().read().format(project.format);
    sorted_lines(&reader.load(&project.folder.path("out")).unwrap()).join(" ")
}

fn with_new_checkpoint(project: &Project) -> String {
    project.job().replace("/checkpoint'", "/new'")
}

#[test]
fn a_new_checkpoint_may_not_add_the_same_rows_again() {
    for format in FORMATS {
        let project = started(format);
        let job = with_new_checkpoint(&project);
        let (renamed, changed) = (job.replace("result", "other"), job.replace("10", "20"));
        for job in [&job, &job, &renamed, &changed] {
            let error = project.run_in(&session(), job).unwrap_err().to_string();
            assert!(error.contains("write those rows twice"), "{error}");
        }
        assert_eq!(written(&project), "1 2");
        let allowed = job.replace("/new'", "/new', allowNewCheckpoint: true");
        project.run_in(&session(), &allowed).unwrap();
        project.run_in(&session(), &job).unwrap();
        assert_eq!(written(&project), "1 1 2 2");
    }
}

#[test]
fn different_streams_share_an_output() {
    for format in FORMATS {
        let project = started(format);
        let other_rows = with_new_checkpoint(&project).replace("result", "large");
        let other_rows = other_rows.replace("n < 10", "n >= 10");
        project.run_in(&session(), &other_rows).unwrap();
        fs::create_dir(project.folder.path("more")).unwrap();
        project.folder.write("more/0.json", &event(0, "a", 4));
        let other_input = project.job().replace("/in'", "/more'");
        let other_input = other_input.replace("/checkpoint'", "/third'");
        project.run_in(&session(), &other_input).unwrap();
        assert_eq!(written(&project), "1 2 30 4");
    }
}

#[test]
fn a_stream_starts_on_the_rows_of_a_batch_job_or_on_an_emptied_folder() {
    let mut project = Project::new("SELECT n FROM events", "append");
    project.format = "parquet";
    let earlier = session().sql("SELECT 7 AS n").unwrap();
    earlier
        .write()
        .parquet(&project.folder.path("out"))
        .unwrap();
    project.arrive(&[event(0, "a", 1)]);
    project.run().unwrap();
    assert_eq!(written(&project), "1 7");
    for file in glob::glob(&project.folder.path("out/part-*")).unwrap() {
        fs::remove_file(file.unwrap()).unwrap();
    }
    let job = with_new_checkpoint(&project);
    project.run_in(&session(), &job).unwrap();
    assert_eq!(written(&project), "1");
}

/// The fixture is the checkpoint and the output that release 0.1.0 left after three runs of its job.
/// The first minute has been written, and the state holds the first half of the second.
#[test]
fn what_the_first_release_stored_goes_on() {
    let project = Project::new("", "append");
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/streams/release-0.1.0");
    copy(&fixture, project.folder.path("").as_ref());
    let job = fs::read_to_string(fixture.join("job.yaml")).unwrap();
    for _ in 0..2 {
        project.run_in(&session(), &job).unwrap();
    }
    assert_eq!(
        project.parquet("out"),
        ["0 0 12 0", "0 1 16 1", "1 0 44 8", "1 1 48 9"]
    );
    let changed = job.replace("sum(value)", "sum(value * 100)");
    let error = project.run_in(&session(), &changed).unwrap_err();
    assert!(error.detail().unwrap().contains("another formula"));
}
