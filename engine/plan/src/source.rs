//! Where rows come from.
//!
//! A [`Source`] is a dataset with a known schema. A [`Scan`] is one reading of it, cut into
//! numbered morsels that threads read in parallel, each with a [`MorselReader`] of its own.

use std::fmt;
use std::sync::Arc;

use arrow_buffer::BooleanBuffer;

use crate::{Batch, FileColumn, Flow, Predicate, Result, Schema, Settings, Value};

/// A dataset's name in lineage, by OpenLineage's conventions. It holds no credentials.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DatasetName {
    /// Such as `file` or `s3://bucket`.
    pub namespace: String,
    /// Such as an absolute path.
    pub name: String,
}

impl DatasetName {
    /// Such as `file:///data/orders` or `s3://bucket/orders`.
    pub fn url(&self) -> String {
        match self.namespace.as_str() {
            "file" => format!("file://{}", self.name),
            namespace => format!("{namespace}/{}", self.name.trim_start_matches('/')),
        }
    }
}

pub trait Source: std::any::Any + Send + Sync {
    fn schema(&self) -> &Schema;

    /// Whether a field that the schema says is not nullable is sure to hold no null. That is not so
    /// for plain files, which are read with any schema that the user gives.
    fn enforces_not_null(&self) -> bool {
        false
    }

    /// How `explain` names it, such as `parquet data/orders`.
    fn describe(&self) -> String;

    /// The dataset's name in lineage. It is `None` for rows that a program has made, which have no
    /// name.
    fn dataset(&self) -> Option<DatasetName>;

    /// The dataset and the column that a column is a plain copy of, if that is not the column of the
    /// same name in [`Source::dataset`]. A database's query may rename columns and join tables.
    fn column_origin(&self, _column: usize) -> Option<(DatasetName, Arc<str>)> {
        None
    }

    /// Which version of the dataset this is, if it numbers them.
    fn version(&self) -> Option<u64> {
        None
    }

    /// Whether this is a placeholder for a stream in a plan, and has no rows itself.
    fn is_stream(&self) -> bool {
        false
    }

    /// Whether the user asked for [`Source::version`], rather than for the latest version.
    fn is_time_travel(&self) -> bool {
        false
    }

    /// The number of rows, or a fair guess.
    fn estimated_rows(&self) -> f64;

    /// Whether it holds its rows itself, as it does those that a program gave.
    fn is_in_memory(&self) -> bool {
        false
    }

    fn column_statistics(&self, _column: usize) -> ColumnStatistics {
        ColumnStatistics::default()
    }

    /// Whether reading the source again for each use costs less than reading it once and caching
    /// the rows. That holds for a columnar file, but not for text or a database.
    fn is_cheap_to_read_again(&self) -> bool {
        true
    }

    /// The same rows with two more columns at the end: `_file`, the URL of the file that a row is
    /// in, and `_row`, its number there from 1. `None` unless the rows come from files.
    fn with_positions(&self) -> Option<Arc<dyn Source>> {
        None
    }

    /// The same rows with one more column at the end. `None` unless the rows come from files.
    fn with_file_column(&self, _column: FileColumn) -> Option<Arc<dyn Source>> {
        None
    }

    /// The files that were listed when the source was opened, including those that a scan prunes.
    fn files(&self) -> Vec<FileIdentity> {
        Vec::new()
    }

    /// The files by which the dataset differs from what it was when this was opened. A source
    /// that is not a listing of files gives none.
    fn changed_files(&self) -> Result<Vec<ChangedFile>> {
        Ok(Vec::new())
    }

    /// Returns the same source with only some fields of its structs, if the format can then read
    /// less (nested column pruning).
    fn narrowed(&self, _schema: Schema) -> Option<Arc<dyn Source>> {
        None
    }

    fn scan(&self, request: ScanRequest) -> Result<Box<dyn Scan>>;

    /// As [`Source::scan`], for a source that can save work by knowing what the rows are for.
    fn scan_for(&self, request: ScanRequest, _purpose: ScanPurpose) -> Result<Box<dyn Scan>> {
        self.scan(request)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScanPurpose {
    AllRows,
    /// The scan will be stopped after a few rows, so it should not prepare for the others.
    FirstRows,
    /// Only the number of rows, and each column's least and greatest value, matter. The scan may
    /// give any rows that have the same.
    Extremes,
}

impl fmt::Debug for dyn Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe())
    }
}

/// What is known of a column, in a whole source or in a part of it, without reading its values.
#[derive(Clone, Debug, Default)]
pub struct ColumnStatistics {
    /// No value is outside these bounds, by [`Value::compare`]. They need not be tight.
    pub range: Option<(Value, Value)>,
    /// Exact, where given.
    pub nulls: Option<u64>,
    /// An estimate, for planning only.
    pub distinct: Option<f64>,
}

#[derive(Clone)]
pub struct ScanRequest {
    /// The schema's columns to put in each batch, in this order.
    pub columns: Vec<usize>,
    /// Only rows that pass all of these may be emitted.
    pub filters: Vec<Arc<dyn ScanFilter>>,
    pub settings: Arc<Settings>,
}

/// One condition that a scan applies as it reads.
pub trait ScanFilter: Send + Sync {
    /// The schema's columns that it reads, which need not be among those emitted.
    fn columns(&self) -> &[usize];

    /// A filter that can fail must see only rows that passed all the filters before it in the
    /// request. Others may be applied in any order.
    fn can_fail(&self) -> bool;

    /// Whether the filter only saves work, as one made from the keys of a join does. A scan may
    /// stop applying such a filter if it rejects few rows.
    fn is_optional(&self) -> bool;

    /// False only if no row of a part can pass, given its `rows` and the statistics of
    /// [`ScanFilter::columns`].
    fn may_match(&self, rows: u64, statistics: &[ColumnStatistics]) -> bool;

    /// The filter in a form that can be pushed down to a database, so that it sends fewer rows.
    fn predicate(&self) -> Option<Predicate> {
        None
    }

    /// Makes a test for one thread.
    fn test(&self) -> Result<Box<dyn RowTest>>;
}

pub trait RowTest: Send {
    /// Which rows pass. The batch holds [`ScanFilter::columns`], in that order. A dictionary that
    /// comes again under the same `Arc` is tested once, and its codes looked up after that.
    fn matches(&mut self, batch: &Batch) -> Result<BooleanBuffer>;
}

pub trait Scan: Send + Sync {
    /// Morsels are numbered from 0 in row order, and handed out in that order.
    fn morsels(&self) -> usize;

    /// Makes a reader for one thread.
    fn reader(&self) -> Result<Box<dyn MorselReader + '_>>;

    /// What has been read so far.
    fn facts(&self) -> ReadFacts {
        ReadFacts::default()
    }
}

/// Takes the batches that a reader or an operator makes.
pub type Emit<'a> = &'a mut dyn FnMut(Batch) -> Result<Flow>;

pub trait MorselReader: Send {
    /// Emits a morsel's rows in order, in batches that are not empty, until `emit` says to stop.
    fn read(&mut self, morsel: usize, emit: Emit) -> Result<Flow>;
}

#[derive(Clone, Debug, Default)]
pub struct ReadFacts {
    /// The number of rows read, before any filter.
    pub rows: u64,
    pub bytes: u64,
    pub files: Vec<FileIdentity>,
}

/// Enough to tell later whether a file is still the one that a run saw.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileIdentity {
    pub path: String,
    pub bytes: u64,
    /// Nanoseconds since 1970.
    pub modified: i64,
}

impl ScanRequest {
    /// Conditions that every wanted row meets. None is an [`Predicate::And`].
    pub fn predicates(&self) -> Vec<Predicate> {
        let mut pending: Vec<_> = self
            .filters
            .iter()
            .rev()
            .filter_map(|it| it.predicate())
            .collect();
        let mut found = Vec::new();
        while let Some(predicate) = pending.pop() {
            match predicate {
                Predicate::And(terms) => pending.extend(terms.into_iter().rev()),
                other => found.push(other),
            }
        }
        found
    }
}

/// A file by which a dataset now differs from a [`Source`] that was opened on it.
pub struct ChangedFile {
    pub path: String,
    /// Otherwise it was removed, or written again.
    pub is_added: bool,
    /// The names and values of its partition columns, as far as they are known.
    pub partition: Vec<(Arc<str>, Value)>,
}
