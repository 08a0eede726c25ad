//! Spark's JSON writer.

use super::{DEFAULT, Format, TIMESTAMP_MICROS, TIMESTAMP_NTZ_MICROS};

pub(super) const FORMAT: Format = Format {
    name: "json",
    write_defaults: &[TIMESTAMP_MICROS, TIMESTAMP_NTZ_MICROS],
    ..DEFAULT
};
