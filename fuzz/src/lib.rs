//! What each fuzz target does with its input. An error is a right answer; a panic, a hang or a huge allocation is not.
//!
//! No input may make a target reach for the network, so text with a URL in it is passed over.

mod hdfs;
#[path = "../../hdfs-mini/tests/cluster/raw.rs"]
mod raw;

use std::path::PathBuf;
use std::sync::LazyLock;

use tempfile::TempDir;
use tributary::names::ddl;
use tributary::plan::text::{self, DatetimePattern};
use tributary::plan::{Flow, Settings, SourceText, parse_data_type, parse_schema};
use tributary::{ExplainMode, Result, Session, StatementKind};
use tributary_etl::{Job, Variables};

pub use hdfs::hdfs_wire;

static SESSION: LazyLock<Session> = LazyLock::new(|| {
    let session = Session::builder().threads(1).build().unwrap();
    let table =
        "CREATE TEMP VIEW t AS SELECT id AS a, string(id) AS s, array(id) AS xs FROM range(3)";
    session.sql(table).unwrap();
    session
});

fn stored(name: &str, contents: &[u8]) -> PathBuf {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());
    let path = FOLDER.path().join(name);
    std::fs::write(&path, contents).unwrap();
    path
}

/// The engine turns a panic into an error of this class. Any error must also be able to show its place.
fn check<T>(outcome: Result<T>) -> Option<T> {
    let inspect = |error: &tributary::Error| {
        assert!(!error.to_string().contains("[INTERNAL_ERROR]"), "{error}")
    };
    outcome.inspect_err(inspect).ok()
}

/// Parses a script, and resolves and optimizes its queries.
pub fn sql(input: &[u8]) {
    let script = String::from_utf8_lossy(input);
    if script.contains("://") || script.contains("`/") {
        return;
    }
    for statement in check(SESSION.parse(&SourceText::new(script))).unwrap_or_default() {
        if matches!(statement.kind, StatementKind::Query(_)) {
            check(SESSION.explain(&statement, ExplainMode::default()));
        }
    }
}

/// Loads the input as each kind of job.
pub fn job_file(input: &[u8]) {
    // Only these kinds of schema are fetched. An escape or a variable could spell them, or a URL, in another way.
    let text = String::from_utf8_lossy(input).to_lowercase();
    let can_spell = text.contains(['\\', '$']) && text.contains("schemas");
    if can_spell
        || ["://", "uri", "registry", "/dev/", "/proc/"]
            .iter()
            .any(|it| text.contains(it))
    {
        return;
    }
    for name in ["job.yaml", "job.conf", "job.sql"] {
        check(Job::load(&stored(name, input), &Variables::default()));
    }
}

/// The first line is a type or a date pattern, and the rest a value.
pub fn patterns(input: &[u8]) {
    let input = String::from_utf8_lossy(input);
    let (first, value) = input.split_once('\n').unwrap_or((&input, ""));
    let (value, zone) = (value.as_bytes(), Settings::default().time_zone);
    check(parse_schema(first));
    if let Some(data_type) = check(parse_data_type(first)) {
        assert_eq!(parse_data_type(&ddl(&data_type)).ok(), Some(data_type));
    }
    text::parse_date(value);
    text::parse_decimal(value, 38, 10);
    let zone = check(text::parse_time_zone(first)).unwrap_or(zone);
    let moment = text::parse_timestamp(value, &zone);
    if let Some(pattern) = check(DatetimePattern::new(first)) {
        let is_readable = check(pattern.check_readable()).is_some();
        let read = is_readable.then(|| {
            (
                pattern.parse_date(value),
                pattern.parse_timestamp(value, &zone),
            )
        });
        let moment = read.and_then(|(_, moment)| moment).or(moment);
        pattern.write_timestamp(&mut Vec::new(), moment.unwrap_or(0), &zone);
    }
}

/// Reads all of a file, in the format that its first bytes suggest.
pub fn data_file(input: &[u8]) {
    let name = match input {
        [b'P', b'A', b'R', b'1', ..] => "data.parquet",
        [b'O', b'R', b'C', ..] => "data.orc",
        [b'O', b'b', b'j', ..] => "data.avro",
        [b'{' | b'[', ..] => "data.json",
        _ => "data.csv",
    };
    let path = stored(name, input);
    let frame = SESSION
        .register_table("file", &path.to_string_lossy())
        .and_then(|()| SESSION.table("file"));
    check(frame.and_then(|frame| frame.stream(|_| Ok(Flow::Continue))));
}
