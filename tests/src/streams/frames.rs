//! Streaming DataFrames.

use std::sync::{Arc, Mutex};

use tributary::functions::{col, expr};
use tributary::lineage::MemoryListener;
use tributary::plan::parse_schema;
use tributary::stream::{MemoryTable, StreamSetup, StreamingQuery, Trigger};
use tributary::{DataFrame, Error, Result, Session};

use super::{Crash, Project, SCHEMA, event};
use crate::support::{session, sorted_lines};

impl Project {
    pub(super) fn events(&self, session: &Session) -> DataFrame {
        let reader = session
            .read()
            .format("json")
            .schema(parse_schema(SCHEMA).unwrap());
        let reader = reader.option("maxFilesPerTrigger", self.files_per_batch);
        reader
            .option("path", self.folder.path("in"))
            .load_stream()
            .unwrap()
    }

    fn setup(&self) -> StreamSetup {
        StreamSetup {
            trigger: Trigger::AvailableNow,
            checkpoint: Some(self.folder.path("checkpoint").into()),
            ..StreamSetup::default()
        }
    }

    fn run_frame(&self, query: impl Fn(DataFrame) -> Result<DataFrame>) -> Result<u64> {
        let session = session();
        session.register_format("memory", self.memory.clone());
        let writer = query(self.events(&session))?.write().format("memory");
        Ok(StreamingQuery::open(self.setup(), writer)?
            .run(&mut |_| ())?
            .late_rows)
    }

    /// Gives the number and the rows of each batch that a function got. It fails at batch `failing`.
    pub(super) fn run_function(&self, failing: Option<u64>) -> Result<Vec<String>> {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let own = seen.clone();
        let function = Box::new(move |rows: &DataFrame, epoch| {
            own.lock()
                .unwrap()
                .push(format!("{epoch}: {}", sorted_lines(rows).join(" ")));
            match failing == Some(epoch) {
                true => Err(Error::plain("failed")),
                false => Ok(()),
            }
        });
        let numbers = self.events(&session()).select(["n"])?;
        let outcome =
            StreamingQuery::for_each_batch(self.setup(), &numbers, function)?.run(&mut |_| ());
        assert_eq!(outcome.is_err(), failing.is_some(), "{outcome:?}");
        Ok(seen.lock().unwrap().clone())
    }
}

#[test]
fn a_key_is_remembered_until_the_watermark_passes_its_first_row_by_the_delay() {
    let project = Project::new("", "");
    let query = |events: DataFrame| {
        let marked = events
            .with_column("at", col("ts"))?
            .with_watermark("at", "10 seconds")?;
        marked
            .drop_duplicates_within_watermark(["k"])?
            .select(["k", "n"])
    };
    project.arrive(&[event(0, "a", 1), event(1, "a", 2), event(19, "b", 3)]);
    project.run_frame(query).unwrap();
    project.arrive(&[event(20, "a", 4), event(9, "late", 5)]);
    *project.memory.crash.lock().unwrap() = Some(Crash::BeforeCommit);
    project.run_frame(query).unwrap_err();
    assert_eq!(project.run_frame(query).unwrap(), 1);
    project.arrive(&[event(21, "a", 6), event(21, "b", 7)]);
    project.run_frame(query).unwrap();
    assert_eq!(project.memory.batches(), [vec!["a 1", "b 3"], vec!["a 6"]]);
}

#[test]
fn duplicates_are_dropped_without_a_watermark_in_a_state_that_has_an_index() {
    let project = Project::new("", "");
    project.arrive(&Vec::from_iter((0..5000).map(|n| event(0, "a", n))));
    (0..12).for_each(|n| project.arrive(&[event(0, "b", n * 400), event(0, "b", 9000 + n / 2)]));
    project
        .run_frame(|events| events.drop_duplicates(["n"])?.select(["n"]))
        .unwrap();
    assert_eq!(
        project.memory.batches()[1..].concat(),
        ["9000", "9001", "9002", "9003", "9004", "9005"]
    );
}

#[test]
fn each_batch_has_its_own_time_and_random_values_even_behind_a_view() {
    let (project, session) = (Project::new("", ""), session());
    (0..2).for_each(|n| project.arrive(&[event(0, "a", n)]));
    let items = [
        "now() AS at",
        "rand(1) AS r",
        "uniform(0, 1e9) AS u",
        "input_file_name() AS f",
    ];
    project
        .events(&session)
        .select_expr(items)
        .unwrap()
        .create_temp_view("v")
        .unwrap();
    let table = MemoryTable::new("t", &session.sql("SELECT * FROM v").unwrap());
    let counts = ["at", "r", "u", "f"].map(|name| expr(&format!("count(DISTINCT {name})")));
    let counts = table.rows().unwrap().agg(counts).unwrap();
    StreamingQuery::open(project.setup(), table.writer())
        .unwrap()
        .run(&mut |_| ())
        .unwrap();
    assert_eq!(sorted_lines(&counts), ["2 2 2 2"]);
}

#[test]
fn a_function_gets_the_same_batch_again_after_a_failure() {
    let mut project = Project::new("", "");
    project.files_per_batch = 10;
    project.arrive(&[event(0, "a", 1)]);
    assert_eq!(project.run_function(None).unwrap(), ["0: 1"]);
    for number in [2, 3] {
        project.arrive(&[event(0, "a", number)]);
        assert_eq!(project.run_function(Some(1)).unwrap(), ["1: 2"]);
    }
    assert_eq!(project.run_function(None).unwrap(), ["1: 2", "2: 3"]);
    assert!(project.run_function(None).unwrap().is_empty());
}

#[test]
fn a_file_that_never_reached_the_function_may_be_mended() {
    let project = Project::new("", "");
    project.arrive(&["{\"n\": \"one\"}".into()]);
    assert!(project.run_function(Some(0)).unwrap().is_empty());
    project.folder.write("in/0000.json", &event(0, "a", 1));
    assert_eq!(project.run_function(None).unwrap(), ["0: 1"]);
}

#[test]
fn what_a_function_writes_leads_back_to_the_input() {
    let (project, session, listener) = (Project::new("", ""), session(), MemoryListener::default());
    session.add_listener(listener.clone());
    project.arrive(&[event(0, "a", 1)]);
    let out = project.folder.path("out");
    let rows = project.events(&session).drop_duplicates(["k"]).unwrap();
    let save =
        Box::new(move |rows: &DataFrame, _| rows.select(["n"])?.write().parquet(&out).map(drop));
    StreamingQuery::for_each_batch(project.setup(), &rows, save)
        .unwrap()
        .run(&mut |_| ())
        .unwrap();
    let events = listener.events();
    let write = events
        .iter()
        .find(|it| it.outputs[0].name.ends_with("/out"))
        .unwrap();
    assert!(write.inputs[0].name.ends_with("/in"));
}

#[test]
fn misuse_is_refused_by_name() {
    let project = Project::new("", "");
    let events = project.events(&session());
    let refusals = [
        (events.count().map(drop), "writeStream.start()"),
        (
            events.with_watermark("n", "1 minute").map(drop),
            "needs a timestamp",
        ),
        (events.drop_duplicates(["key"]).map(drop), "no column `key`"),
        (
            project
                .run_frame(|it| it.drop_duplicates_within_watermark(["k"]))
                .map(drop),
            "have no watermark",
        ),
        (
            project.run_frame(|it| it.session().range(0..1)).map(drop),
            "needs a frame that reads a stream",
        ),
    ];
    for (outcome, wanted) in refusals {
        let error = outcome.unwrap_err().to_string();
        assert!(error.contains(wanted), "{error}");
    }
}
