//! A stream's input: its source, its watermark, and the view that a query reads it through.

use std::sync::Arc;

use tributary_io::{Offset, StreamSource};
use tributary_plan::{DataType, DatasetName, Error, Field, Plan, Result, Schema, Source, View};

use super::checkpoint::InputName;
use super::event_time::Watermark;
use super::incremental::InputView;
use crate::formats::memory::MemorySource;
use crate::frame::DataFrame;
use crate::frame::DataFrameReader;
use crate::session::Session;
use crate::session::backend::Input;
use crate::session::catalog::{self, OpenedStream, RemoteCatalog, StreamReader};
use crate::session::names::name_parts;

/// An input of a stream, as [`crate::DataFrameReader::stream`] makes it. Each [`super::Stream`]
/// needs inputs of its own.
pub struct StreamInput {
    pub(super) source: Box<dyn StreamSource>,
    pub(super) name: InputName,
    pub(super) watermark: Option<Watermark>,
    session: Session,
    /// A view with the source's name and columns, and no rows.
    empty: Arc<View>,
    /// What a backend reads, if it is the backend that runs the stream.
    backend_source: Option<Arc<dyn Source>>,
}

fn view_of(plan: Plan) -> Arc<View> {
    Arc::new(View {
        name: "stream".into(),
        plan,
    })
}

impl StreamInput {
    /// Wraps a source. The checkpoint stores `format`, so that the source is never given another
    /// format's offsets.
    pub fn new(session: &Session, format: &str, source: Box<dyn StreamSource>) -> Self {
        let (format, dataset) = (format.to_lowercase(), source.dataset());
        let name = InputName {
            format,
            dataset: dataset.as_ref().map(|dataset| dataset.name.clone()),
            path: None,
        };
        let description = format!("{name}, as a stream");
        let empty = MemorySource::for_stream(source.schema().clone(), description, dataset);
        Self {
            empty: view_of(Plan::scan(Arc::new(empty))),
            source,
            name,
            watermark: None,
            backend_source: None,
            session: session.clone(),
        }
    }

    pub(super) fn opened(session: &Session, stream: OpenedStream) -> Self {
        let mut input = match stream.reader {
            StreamReader::Local(source) => Self::new(session, &stream.format, source),
            StreamReader::Backend(source) => Self {
                empty: view_of(Plan::scan(source.clone())),
                backend_source: Some(source.clone()),
                ..Self::new(session, &stream.format, Box::new(BackendSource(source)))
            },
        };
        let is_relative = |path: &String| !path.starts_with('/') && !path.contains(':');
        input.name.path = stream.written.filter(is_relative);
        input
    }

    /// Sets a watermark. A group is closed once a row arrives whose `event_time` is at least
    /// `delay`, such as `10 minutes`, past the group's time.
    pub fn with_watermark(mut self, event_time: &str, delay: &str) -> Result<Self> {
        let schema = self.source.schema();
        let is_it = |field: &Field| field.name.eq_ignore_ascii_case(event_time);
        let column = schema.iter().position(is_it).ok_or_else(|| {
            let message = format!("the input has no column `{event_time}` for its watermark");
            let names = schema.iter().map(|field| &*field.name);
            Error::new("UNRESOLVED_COLUMN", message).suggesting(event_time, names)
        })?;
        let found = &schema[column].data_type;
        if *found != DataType::Timestamp {
            let message = format!("a watermark needs a timestamp, and `{event_time}` is {found}");
            return Err(Error::new("EVENT_TIME_IS_NOT_ON_TIMESTAMP_TYPE", message));
        }
        if let Some(source) = &self.backend_source {
            let marked = Input::Watermarked {
                source,
                column,
                delay,
            };
            self.empty = view_of(Plan::scan(
                RemoteCatalog::needed(&self.session)?.open(marked)?,
            ));
        }
        let delay = tributary_sql::parse_duration(delay)?;
        if delay < 0 {
            return Err(Error::plain("a watermark's delay cannot be negative"));
        }
        self.watermark = Some(Watermark { column, delay });
        Ok(self)
    }

    /// The input with no rows, to plan a query on before its stream starts.
    pub fn frame(&self) -> DataFrame {
        DataFrame::new(&self.session, &Plan::reference(&self.empty).into())
    }

    /// The view of a batch that has nothing from this input.
    pub(super) fn empty_view(&self) -> InputView {
        InputView {
            view: self.empty.clone(),
            watermark: self.watermark,
        }
    }

    /// Makes the view of one batch's rows. Columns are matched by name, because a file source moves
    /// a column to the end once it finds partition folders for it.
    pub(super) fn view(&self, rows: &Arc<dyn Source>) -> Result<InputView> {
        let (scan, wanted) = (Plan::scan(rows.clone()), self.source.schema());
        let find = |field: &Field| {
            scan.columns()
                .iter()
                .find(|it| it.field() == *field)
                .cloned()
        };
        let columns: Option<Vec<_>> = wanted.iter().map(find).collect();
        let Some(columns) = columns.filter(|it| it.len() == scan.columns().len()) else {
            let [wanted, found] = [wanted.clone(), scan.schema()].map(DataType::Struct);
            let message = format!(
                "the stream of {} began as {wanted}, and is now {found}",
                self.name
            );
            return Err(Error::plain(message).with_help("declare all its columns in its schema"));
        };
        Ok(InputView {
            view: view_of(scan.keep(&columns)),
            ..self.empty_view()
        })
    }
}

impl Session {
    /// Reads a table of the warehouse as a stream: first the files that it has, and then those that
    /// are added.
    pub fn stream_table(&self, name: &str) -> Result<StreamInput> {
        let stream = catalog::of(self).table_stream(&name_parts(name))?;
        Ok(StreamInput::opened(self, stream))
    }
}

impl DataFrameReader {
    /// The rows that keep arriving, for a [`crate::stream::Stream`] to read.
    pub fn stream(self) -> Result<StreamInput> {
        let Self { session, request } = self;
        let stream = catalog::of(&session).stream(&request)?;
        Ok(StreamInput::opened(&session, stream))
    }
}

/// Stands for an input that a backend reads. It gives the planner a schema and a name, and refuses
/// to give rows, since the backend keeps the offsets.
struct BackendSource(Arc<dyn Source>);

impl BackendSource {
    fn refusal<T>(&self) -> Result<T> {
        Err(Error::plain(format!(
            "only a `BackendStream` can read {}",
            self.0.describe()
        )))
    }
}

impl StreamSource for BackendSource {
    fn schema(&self) -> &Schema {
        self.0.schema()
    }

    fn dataset(&self) -> Option<DatasetName> {
        self.0.dataset()
    }

    fn start(&mut self) -> Result<Offset> {
        self.refusal()
    }

    fn freeze(&mut self, _: &Offset) -> Result<()> {
        self.refusal()
    }

    fn next_end(&mut self, _: &Offset) -> Result<Offset> {
        self.refusal()
    }

    fn batch(&mut self, _: &Offset, _: &Offset) -> Result<Arc<dyn Source>> {
        self.refusal()
    }

    fn lag(&self, _: &Offset) -> u64 {
        0
    }
}
