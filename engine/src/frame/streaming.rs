//! Streaming DataFrames, whose rows only a [`crate::stream::StreamingQuery`] computes.

use std::sync::Arc;

use tributary_io::SourceRequest;
use tributary_plan::{Column, DataType, Error, Result};
use tributary_sql::ast::same_name;

use super::DataFrame;
use super::reader::DataFrameReader;
use crate::session::names::name_parts;
use crate::session::streaming::{DeclaredStream, StreamStep};
use crate::session::{Session, catalog};

impl DataFrameReader {
    /// A frame of the rows that keep arriving at the option `path`, or wherever else the format's
    /// options say.
    pub fn load_stream(self) -> Result<DataFrame> {
        let written = self.request.options.get("path").map(String::from);
        declare(&self.session, self.request, written)
    }

    /// A frame of the rows that a table has and those that are added to it. The reader's options
    /// count, and its format and schema do not.
    pub fn load_table_stream(self, name: &str) -> Result<DataFrame> {
        let session = &self.session;
        if session.views().contains(name) {
            let view = Some(session.table(name)?).filter(DataFrame::is_streaming);
            let refusal =
                || Error::unsupported(format!("a stream of the view `{name}`, which reads none"));
            return view.ok_or_else(refusal);
        }
        let (written, mut request) = catalog::table_stream_request(session, &name_parts(name))?;
        for (key, value) in self.request.options.iter() {
            request.options.set(key, value);
        }
        Ok(declare(session, request, Some(written))?
            .alias(name_parts(name).last().map_or(name, |it| it)))
    }
}

fn declare(
    session: &Session,
    mut request: SourceRequest,
    written: Option<String>,
) -> Result<DataFrame> {
    if session.backend().is_some() {
        return Err(Error::unsupported("a streaming DataFrame on a backend"));
    }
    let formats = session.formats();
    let source = session.install(|| formats.stream(&request, &session.settings()))?;
    // Columns that were inferred from files must not change by the time that a query starts.
    if formats.connector(&request.format)?.is_none() {
        request.schema = Some(source.schema().clone());
    }
    session.from_source(Arc::new(DeclaredStream {
        request,
        written,
        schema: source.schema().clone(),
        dataset: source.dataset(),
    }))
}

impl DataFrame {
    /// Whether it reads a stream from [`DataFrameReader::load_stream`].
    pub fn is_streaming(&self) -> bool {
        let mut is_streaming = false;
        (self.plan()).walk_with_views(&mut |plan| {
            is_streaming |= DeclaredStream::scanned_by(plan).is_some()
        });
        is_streaming
    }

    /// Says that no row comes more than `delay`, such as `10 minutes`, behind the latest
    /// `event_time` so far. It changes nothing in a frame that reads no stream.
    pub fn with_watermark(&self, event_time: &str, delay: &str) -> Result<Self> {
        let name = match &name_parts(event_time)[..] {
            [name] => name.to_string(),
            _ => event_time.to_owned(),
        };
        let time = match &self.columns_named(&name)?[..] {
            [time] => time.expr(),
            _ => {
                let message = format!("several columns are named `{name}`");
                return Err(Error::new("AMBIGUOUS_REFERENCE", message));
            }
        };
        let delay = tributary_sql::parse_duration(delay)?;
        if delay < 0 {
            return Err(Error::plain("a watermark's delay cannot be negative"));
        }
        if !self.is_streaming() {
            return Ok(self.clone());
        }
        if *time.data_type() != DataType::Timestamp {
            let message = format!(
                "a watermark needs a timestamp, and `{name}` is {}",
                time.data_type()
            );
            return Err(Error::new("EVENT_TIME_IS_NOT_ON_TIMESTAMP_TYPE", message));
        }
        self.with_stream_step(StreamStep::Watermark { time, delay })
    }

    /// The first row of a stream for each value of these columns. A value is forgotten once the
    /// watermark has passed that row's event time by the watermark's delay.
    pub fn drop_duplicates_within_watermark<'a>(
        &self,
        keys: impl IntoIterator<Item = &'a str>,
    ) -> Result<Self> {
        if !self.is_streaming() {
            return Err(Error::unsupported(
                "dropDuplicatesWithinWatermark on a frame that reads no stream",
            ));
        }
        self.deduplicate_stream(keys, true)
    }

    pub(super) fn deduplicate_stream<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
        is_within_watermark: bool,
    ) -> Result<Self> {
        let mut keys = Vec::new();
        for name in names {
            for key in self.columns_named(name)? {
                let is_unequatable = |part: &DataType| {
                    matches!(
                        part,
                        DataType::Map(..) | DataType::Collated(_) | DataType::Variant
                    )
                };
                if key.data_type.contains(&is_unequatable) {
                    let what = format!(
                        "dropping a stream's duplicates by `{name}`, which is {}",
                        key.data_type
                    );
                    return Err(Error::unsupported(what));
                }
                if !keys.contains(&key.expr()) {
                    keys.push(key.expr());
                }
            }
        }
        self.with_stream_step(StreamStep::Deduplicate {
            keys,
            is_within_watermark,
        })
    }

    /// The columns of this name, of which there is at least one.
    fn columns_named(&self, name: &str) -> Result<Vec<&Column>> {
        let named = self
            .relation
            .plan_columns()
            .filter(|(own, _)| same_name(own, name));
        let found = Vec::from_iter(named.map(|(_, column)| column));
        if found.is_empty() {
            let names = self.relation.plan_columns().map(|(own, _)| &**own);
            let error = Error::new("UNRESOLVED_COLUMN", format!("there is no column `{name}`"));
            return Err(error.suggesting(name, names));
        }
        Ok(found)
    }

    fn with_stream_step(&self, step: StreamStep) -> Result<Self> {
        self.derive(|_, input| Ok(input.filtered(step.into_condition())))
    }
}
