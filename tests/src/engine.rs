//! Tests of the whole engine, through the library. They share one binary, to keep linking short.

mod rules;
mod sql_files;
