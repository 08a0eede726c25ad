//! Spark's Cassandra connector, which registers no short name.

use super::{DEFAULT, Format};

pub(super) const FORMAT: Format = Format {
    name: "org.apache.spark.sql.cassandra",
    alias: Some("cassandra"),
    ..DEFAULT
};
