//! What the tests of the library share.

use tributary::plan::text::format_value;
use tributary::{DataFrame, Session};

/// Each row as its values, joined by blanks.
pub fn lines(frame: &DataFrame) -> Vec<String> {
    let (schema, settings) = (frame.schema(), frame.session().settings());
    let line = |row: Vec<_>| {
        let values = row.iter().zip(schema.iter());
        let texts =
            values.map(|(it, field)| format_value(it, &field.data_type, &settings.time_zone));
        texts.collect::<Vec<_>>().join(" ")
    };
    frame.rows().unwrap().into_iter().map(line).collect()
}

pub fn sorted_lines(frame: &DataFrame) -> Vec<String> {
    let mut lines = lines(frame);
    lines.sort();
    lines
}

pub fn session() -> Session {
    Session::builder().threads(2).build().unwrap()
}

/// An empty folder that is removed at the end of the test.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    pub fn write(&self, name: &str, text: &str) -> String {
        std::fs::write(self.path(name), text).unwrap();
        self.path(name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.path().join(name).exists()
    }
}
