//! Reads and writes real files through the crate's public interface.

mod csv;
mod folders;
mod json;
mod output;
mod parquet;
mod round_trips;
mod support;
