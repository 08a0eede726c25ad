//! A stream's input: its source, its watermark, and the view that a query reads it through.

use std::sync::Arc;

use tributary_io::StreamSource;
use tributary_plan::{DataType, Error, Field, Plan, Result, Source, View};

use super::checkpoint::InputName;
use super::incremental::InputView;
use crate::backend::ReadElsewhere;
use crate::memory::MemorySource;
use crate::{DataFrame, Session};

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

#[derive(Clone, Copy)]
pub(super) struct Watermark {
    pub column: usize,
    /// How far the watermark stays behind the latest event time, in microseconds.
    pub delay: i64,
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

    pub(crate) fn on_backend(session: &Session, format: &str, source: Arc<dyn Source>) -> Self {
        Self {
            empty: view_of(Plan::scan(source.clone())),
            backend_source: Some(source.clone()),
            ..Self::new(session, format, Box::new(ReadElsewhere(source)))
        }
    }

    pub(crate) fn found_at(mut self, path: Option<&str>) -> Self {
        let is_relative = |path: &&str| !path.starts_with('/') && !path.contains(':');
        self.name.path = path.filter(is_relative).map(String::from);
        self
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
        if let (Some(backend), Some(source)) = (self.session.backend(), &self.backend_source) {
            let marked = || backend.with_watermark(&self.session, source, column, delay);
            self.empty = view_of(Plan::scan(self.session.runtime().install(marked)?));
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
            time: self.watermark.map(|watermark| watermark.column),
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
        if let Some(backend) = self.backend() {
            let source = || backend.stream_table(self, &crate::names::name_parts(name));
            return Ok(StreamInput::on_backend(
                self,
                "table",
                self.runtime().install(source)?,
            ));
        }
        let place = self.place(&crate::names::name_parts(name), &self.database())?;
        let table = self.definition(&place)?;
        let request = place.source_request(&table.ok_or_else(|| self.no_such_table(&place))?)?;
        let input = StreamInput::new(self, &request.format, self.open_stream(&request)?);
        Ok(input.found_at(Some(&place.name)))
    }
}
