//! Files: reading them as a [`tributary_plan::Source`], and writing them through a [`tributary_plan::Sink`].
//!
//! - `files` finds a dataset's files and partitions, on the local disk or in a `store`.
//! - `scan` turns any format into a source, and filters rows while they are decoded.
//! - `parquet`, `avro`, `orc`, `excel`, `csv`, `json`, `xml` and `text` are the formats. The last
//!   also holds what all text shares.
//! - `values` parses single values and infers their types, for text formats and partition folders.
//! - `open` puts these together, and `encode` is what a format implements to be written.
//! - `output` stages a dataset and commits it whole.
//! - `logged` does both for tables whose files a log names.
//!
//! Opening a source reads footers or infers types on rayon's current pool.

mod avro;
mod calendar;
mod capabilities;
mod connector;
mod constraints;
mod csv;
mod encode;
mod excel;
mod file_stream;
mod files;
mod format;
mod hive_text;
mod json;
pub mod logged;
mod memory;
mod not_null;
mod open;
mod options;
mod orc;
mod output;
mod parquet;
pub mod rules;
#[cfg(feature = "runtime")]
mod runtime;
mod scan;
mod simd;
mod spark;
mod storable;
mod store;
mod text;
mod values;
mod varint;
mod xml;
mod zstd_frame;

pub use avro::{AvroResolution, AvroSchema};
pub use capabilities::{Capabilities, HiveStorage};
pub use connector::{Connector, Offset, SourceRequest, StreamSource};
pub use constraints::{Constraints, Violation, as_stored};
pub use file_stream::open_file_stream;
pub use files::names::{parse_folder, partition_folder};
pub use files::{Location, dataset_at};
pub use open::{file_capabilities, guess_format, open_source, open_table};
pub use options::{OptionReader, Options};
pub use output::{
    EarlySync, FolderChange, LogEntry, NewTable, PreparedOutput, Removal, SinkRequest, TextEncoder,
    check_none_is_behind, check_overwrites, commit_together, open_sink, shared_transaction,
};
#[cfg(feature = "runtime")]
pub use runtime::{block_on, runtime_handle};
