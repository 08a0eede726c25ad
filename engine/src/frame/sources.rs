//! The ways in which a session begins a DataFrame.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use tributary_plan::{DataType, Origin, Plan, Result, Source, SourceText};
use tributary_sql::ast::{Kind, Name};

use super::DataFrame;
use super::reader::DataFrameReader;
use crate::formats::memory::MemorySource;
use crate::session::names::{name_parts, qualified};
use crate::session::{Session, lookup};

impl Session {
    /// Reads files, tables and topics, as Parquet unless told otherwise.
    pub fn read(&self) -> DataFrameReader {
        DataFrameReader::new(self)
    }

    /// A temporary view, or else the warehouse's table `name` or `database.name`.
    pub fn table(&self, name: &str) -> Result<DataFrame> {
        let is_view = self.views().contains(name);
        match is_view {
            true => named_table(self, &[name.into()]),
            false => named_table(self, &name_parts(name)),
        }
    }

    /// The warehouse's table, even where a temporary view has its name.
    pub fn stored_table(&self, name: &str) -> Result<DataFrame> {
        let mut parts = name_parts(name);
        if parts.len() == 1 {
            parts.insert(0, self.database().into());
        }
        named_table(self, &parts)
    }

    /// The rows of any source, such as one that the program implements.
    pub fn from_source(&self, source: Arc<dyn Source>) -> Result<DataFrame> {
        DataFrame::of_plan(self, Plan::scan(source))
    }

    /// The numbers in one bigint column, `id`.
    pub fn range(&self, range: std::ops::Range<i64>) -> Result<DataFrame> {
        let bounds = [range.start, range.end].map(|it| Kind::integer(it, DataType::BigInt).into());
        DataFrame::resolved(self, |resolver| resolver.table_function("range", &bounds))
    }

    /// Rows that the program holds. Each batch must have the given schema's types.
    pub fn from_arrow(&self, schema: &SchemaRef, batches: &[RecordBatch]) -> Result<DataFrame> {
        let source = self.install(|| MemorySource::new(schema, batches))?;
        self.from_source(Arc::new(source))
    }

    /// The rows of another session's frame, as a frame of this session.
    pub fn adopt(&self, frame: &DataFrame) -> DataFrame {
        DataFrame::new(self, frame.relation())
    }
}

fn named_table(session: &Session, name: &[Name]) -> Result<DataFrame> {
    let text = || {
        let query = SourceText::new(format!("SELECT * FROM {}", qualified(name)));
        Origin::new(&query, 0..query.text.len())
    };
    let relation = lookup::resolve_query(session, text, |resolver| resolver.named_table(name))?;
    Ok(DataFrame::new(session, &relation))
}
