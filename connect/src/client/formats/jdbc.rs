//! Spark's JDBC source, whose reader and writer name a table with the same options.

use super::{DEFAULT, Format};

pub(super) const FORMAT: Format = Format {
    name: "jdbc",
    exists_if_readable: true,
    ..DEFAULT
};
