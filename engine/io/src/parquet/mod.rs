//! Parquet. The `parquet` crate reads and writes footers; the pages are ours, in both directions.

mod bits;
mod codec;
mod footer_bytes;
mod header;
mod read;
mod snappy;
mod thrift;
mod write;

use tributary_plan::Error;

pub(crate) use read::ParquetTable;
pub(crate) use write::{LOGGED_MARK, ParquetEncoder, named_fields};

/// How a footer names us.
const WRITER: &str = "tributary";

fn damaged(problem: impl std::fmt::Display) -> Error {
    Error::new("FAILED_READ_FILE", format!("damaged Parquet: {problem}"))
}

fn too_few_values() -> Error {
    damaged("a page has fewer values than its header says")
}
