//! The relations that begin a frame: files, tables, and rows that the client has sent.

use std::io::Write;

use tributary::plan::{Batch, Flow, from_arrow_field, parse_schema};
use tributary::{DataFrame, DataFrameReader, DataType, Error, Field, Result, Schema, Value};
use tributary_connect_proto::common::EncodedRelation;
use tributary_connect_proto::relations::{
    ChunkedCachedLocalRelation, DataSource, LocalRelation, NamedTable, Parse, ParseFormat, Read,
};

use super::Planner;
use super::build::cast;
use crate::server::errors::{decode, malformed};
use crate::server::frames::sources;
use crate::types::{read_ipc_stream, schema_of, schema_of_json};

impl Planner<'_> {
    pub(super) fn read(
        &mut self,
        read: Read,
        id: Option<u32>,
        encoded: &EncodedRelation,
    ) -> Result<DataFrame> {
        let source = match (read.named_table, read.data_source) {
            (Some(table), _) => {
                return self.bound_to_views(id, encoded, |planner| planner.named_table(&table));
            }
            (_, source) => source.ok_or_else(|| malformed("a read has no source"))?,
        };
        self.note_options(&source.options);
        let earlier = self.client.frames().reads.get(id, encoded).cloned();
        // In classic Spark a frame keeps the files that it found. A program that appends to a folder
        // what that lacks, and then uses the same rows again, relies on it.
        let keeps_its_files = self.client.shared.program.is_some();
        let is_current = |frame: &DataFrame| {
            sources(frame).iter().all(|source| {
                let is_unchanged = || source.changed_files().is_ok_and(|it| it.is_empty());
                let is_plain = source.version().is_none() && !source.files().is_empty();
                is_plain && (keeps_its_files || is_unchanged())
            })
        };
        if let Some(frame) = earlier.filter(is_current) {
            return Ok(self.adopted(&frame));
        }
        if !source.predicates.is_empty() {
            return Err(
                Error::unsupported("the `predicates` of a JDBC read").with_help(
                    "give `partitionColumn`, its bounds and `numPartitions`, or a `query`",
                ),
            );
        }
        let frame = self
            .reader(&source)?
            .load_all(source.paths.iter().map(String::as_str))?;
        if !self.is_in_subquery {
            let kept = self.client.engine.adopt(&frame);
            self.client.frames().reads.cache(id, encoded, kept);
        }
        Ok(frame)
    }

    /// A reader with the source's format, options and schema.
    pub(super) fn reader(&self, source: &DataSource) -> Result<DataFrameReader> {
        let mut reader = self.session.read().options(source.options.clone());
        if let Some(format) = source.format.as_deref().filter(|it| !it.is_empty()) {
            reader = reader.format(format);
        }
        if let Some(schema) = source.schema.as_deref().filter(|it| !it.is_empty()) {
            reader = reader.schema(schema_of_text(schema)?);
        }
        Ok(reader)
    }

    fn named_table(&mut self, table: &NamedTable) -> Result<DataFrame> {
        let name = &table.unparsed_identifier;
        if table.options.is_empty() {
            return self.session.table(name);
        }
        let options = Vec::from_iter(&table.options);
        match options[..] {
            [(key, value)] if let Some(clause) = time_travel(key) => {
                self.table_as_of(name, clause, value)
            }
            _ => {
                let keys = Vec::from_iter(table.options.keys().map(String::as_str)).join("`, `");
                Err(Error::unsupported(format!(
                    "reading a table by its name with `{keys}`"
                )))
            }
        }
    }

    pub(super) fn cached_local(&mut self, hash: &str) -> Result<DataFrame> {
        let relation: LocalRelation = decode(&self.client.artifacts.cached(hash)?.into())?;
        self.local(relation.data.as_deref(), relation.schema.as_deref())
    }

    pub(super) fn chunked_local(&mut self, it: &ChunkedCachedLocalRelation) -> Result<DataFrame> {
        let artifacts = &self.client.artifacts;
        let schema = it
            .schema_hash
            .as_deref()
            .map(|hash| artifacts.cached(hash))
            .transpose()?;
        let schema = schema
            .map(String::from_utf8)
            .transpose()
            .map_err(malformed)?;
        let chunks = it
            .data_hashes
            .iter()
            .map(|hash| decoded(&artifacts.cached(hash)?));
        self.of_chunks(chunks.collect::<Result<_>>()?, schema.as_deref())
    }

    pub(super) fn local(&mut self, rows: Option<&[u8]>, schema: Option<&str>) -> Result<DataFrame> {
        self.of_chunks(
            rows.map(decoded).into_iter().collect::<Result<_>>()?,
            schema,
        )
    }

    /// A declared schema names the columns, and says what Arrow's types cannot.
    fn of_chunks(
        &self,
        chunks: Vec<(Schema, Vec<Batch>)>,
        declared: Option<&str>,
    ) -> Result<DataFrame> {
        let declared = declared.map(schema_of_text).transpose()?;
        let found = chunks
            .first()
            .map(|(schema, _)| schema)
            .or(declared.as_ref())
            .cloned();
        let found =
            found.ok_or_else(|| malformed("a local relation has neither rows nor a schema"))?;
        let schema = declared.unwrap_or_else(|| found.clone());
        if schema.len() != found.len() || chunks.iter().any(|(other, _)| *other != found) {
            return Err(malformed("a local relation's rows do not have its columns"));
        }
        let batches = Vec::from_iter(chunks.into_iter().flat_map(|(_, batches)| batches));
        for (position, field) in schema.iter().enumerate().filter(|(_, it)| !it.nullable) {
            if batches.iter().any(|it| {
                it.columns[position]
                    .nulls()
                    .is_some_and(|it| it.null_count() > 0)
            }) {
                let message = format!("`{}` is not nullable, and has a null", field.name);
                return Err(Error::new("NOT_NULL_ASSERT_VIOLATION", message));
            }
        }
        let mut pairs = schema.iter().zip(&*found);
        if pairs.all(|(declared, found)| has_same_layout(&declared.data_type, &found.data_type)) {
            return self.session.from_batches(schema, batches);
        }
        let frame = self.session.from_batches(found, batches)?;
        let columns = frame.fields().into_iter().zip(&*schema);
        frame.select(columns.map(|((_, column), to)| cast(column, &to.data_type).alias(&to.name)))
    }

    /// Reads a frame's strings as the lines of a file. They are written to one in the session's
    /// folder, so that the format's own reader infers their types and applies its options.
    pub(super) fn parse(&mut self, it: &Parse) -> Result<DataFrame> {
        let format = match it.format() {
            ParseFormat::Unspecified => return Err(malformed("the format to parse is missing")),
            known => format!("{known:?}").to_lowercase(),
        };
        let input = self.frame(&it.input)?;
        let lines = match &input.fields()[..] {
            [(field, column), ..] if field.data_type.is_string() => {
                input.select([column.clone()])?
            }
            _ => {
                return Err(Error::new(
                    "DATAFRAME_INPUT_NOT_STRING_TYPE",
                    "the frame to parse must begin with a column of strings",
                ));
            }
        };
        let (file, path) = self
            .client
            .artifacts
            .new_file()?
            .keep()
            .map_err(|it| Error::plain(it.to_string()))?;
        let failed = |error| Error::plain(format!("cannot write {}: {error}", path.display()));
        let mut file = std::io::BufWriter::new(file);
        self.session.compute(&lines.plan(), |batch| {
            for row in 0..batch.rows {
                if let Value::String(line) = batch.columns[0].value(row, &DataType::String) {
                    writeln!(file, "{line}").map_err(failed)?;
                }
            }
            Ok(Flow::Continue)
        })?;
        file.flush().map_err(failed)?;
        let mut reader = self
            .session
            .read()
            .format(&format)
            .options(it.options.clone());
        if let Some(schema) = &it.schema {
            reader = reader.schema(schema_of(schema)?);
        }
        reader.load(&path.to_string_lossy())
    }
}

/// The keyword of SQL's clause for an option that asks for an earlier version.
fn time_travel(option: &str) -> Option<&'static str> {
    match option.to_lowercase().as_str() {
        "versionasof" => Some("VERSION"),
        "timestampasof" => Some("TIMESTAMP"),
        _ => None,
    }
}

/// Reads a schema that is written as JSON or as DDL.
pub(super) fn schema_of_text(text: &str) -> Result<Schema> {
    match serde_json::from_str::<serde_json::Value>(text) {
        Ok(json) if json["type"] == "struct" => schema_of_json(&json),
        // A frame of plain values has them in one column.
        Ok(json) if json.is_string() || json.is_object() => {
            schema_of_json(&serde_json::json!({"fields": [{"name": "value", "type": json}]}))
        }
        _ => parse_schema(text),
    }
}

fn decoded(stream: &[u8]) -> Result<(Schema, Vec<Batch>)> {
    let (schema, batches) = read_ipc_stream(stream)?;
    let fields = schema.fields().iter().map(|it| from_arrow_field(it));
    Ok((fields.collect::<Result<_>>()?, batches))
}

/// Whether values that came as `found` are values of the type `declared` as they are.
fn has_same_layout(declared: &DataType, found: &DataType) -> bool {
    use DataType as T;
    match (declared, found) {
        (T::Array(a), T::Array(b)) => has_same_layout(a, b),
        (T::Map(a, x), T::Map(b, y)) => has_same_layout(a, b) && has_same_layout(x, y),
        (T::Struct(a), T::Struct(b)) => {
            let is_same = |(a, b): (&Field, &Field)| has_same_layout(&a.data_type, &b.data_type);
            a.len() == b.len() && a.iter().zip(&**b).all(is_same)
        }
        (T::Collated(_), T::String)
        | (T::Time(_), T::Time(_))
        | (T::DayTimeInterval(..), T::DayTimeInterval(..))
        | (T::YearMonthInterval(..), T::YearMonthInterval(..)) => true,
        _ => declared == found,
    }
}
