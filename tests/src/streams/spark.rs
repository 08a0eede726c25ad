//! A first start from the offsets in Spark's own checkpoint.

use super::{Project, event};

/// Three files, of which Spark has read the first two in a batch each.
fn left_by_spark() -> Project {
    let project = Project::new("SELECT n FROM events", "append");
    for (batch, name) in ["a b.json", "c.json"].into_iter().enumerate() {
        let path = project
            .folder
            .write(&format!("in/{name}"), &event(0, "a", batch as i64));
        let entry = format!(
            r#"{{"path":"file://{}","timestamp":1,"batchId":{batch}}}"#,
            path.replace(' ', "%20")
        );
        let offsets = format!("{{\"batchWatermarkMs\":0}}\n{{\"logOffset\":{batch}}}");
        for (folder, text) in [
            ("sources/0", &*entry),
            ("offsets", &offsets),
            ("commits", "{}"),
        ] {
            project.put(&format!("{folder}/{batch}"), &format!("v1\n{text}"));
        }
    }
    project.put(
        "metadata",
        r#"{"id":"3f0c1a52-7a4e-4b51-9a35-0d9f2f0e6c11"}"#,
    );
    project.arrive(&[event(0, "a", 2)]);
    project
}

impl Project {
    fn put(&self, name: &str, text: &str) {
        let path = std::path::PathBuf::from(self.folder.path("checkpoint")).join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
}

#[test]
fn the_stream_goes_on_with_the_next_file_and_the_next_number() {
    let project = left_by_spark();
    assert_eq!(project.run_function(Some(2)).unwrap(), ["2: 2"]);
    project.arrive(&[event(0, "a", 3)]);
    assert_eq!(project.run_function(None).unwrap(), ["2: 2", "3: 3"]);
    project.put("offsets/2", "v1");
    assert!(
        project
            .run_function(None)
            .unwrap_err()
            .to_string()
            .contains("since we took it over")
    );

    let mut project = left_by_spark();
    project.format = "parquet";
    for _ in 0..2 {
        project.run().unwrap();
    }
    assert_eq!(project.parquet("out"), ["2"]);
}

#[test]
fn what_could_lose_or_repeat_rows_is_refused() {
    let elsewhere = "v1\n{\"path\":\"file:///other/c.json\",\"batchId\":1}";
    for (name, text, wanted) in [
        ("state/0/0/1.delta", "", "of Spark's with state"),
        (
            "offsets/2",
            "v1\n{}\n{\"logOffset\":2}",
            "batch 2 was begun and not committed",
        ),
        ("offsets/1", "v2\n{}", "not in the format v1"),
        ("offsets/1", "v1\n{}\n{\"logOffset\":1}\n-", "had 2 inputs"),
        (
            "offsets/1",
            "v1\n{}\n{\"topic\":{\"0\":5}}",
            "did not read files",
        ),
        (
            "offsets/1",
            "v1\n{}\n{\"logOffset\":2}",
            "batch 2 is missing",
        ),
        ("sources/0/1", elsewhere, "read /other/c.json"),
    ] {
        let project = left_by_spark();
        project.put(name, text);
        for _ in 0..2 {
            assert!(project.refusal().contains(wanted), "{}", project.refusal());
        }
    }
    let mut project = left_by_spark();
    project.query = "SELECT DISTINCT ts FROM events".into();
    assert!(project.refusal().contains("the query has state"));
}
