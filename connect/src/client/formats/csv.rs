//! Spark's CSV writer, which by default escapes quotes with a backslash and trims values.

use super::{DEFAULT, Format, TIMESTAMP_MICROS, TIMESTAMP_NTZ_MICROS};

pub(super) const FORMAT: Format = Format {
    name: "csv",
    write_defaults: &[
        ("escape", "\""),
        ("ignoreLeadingWhiteSpace", "false"),
        ("ignoreTrailingWhiteSpace", "false"),
        TIMESTAMP_MICROS,
        TIMESTAMP_NTZ_MICROS,
    ],
    drops_lone_null: true,
    ..DEFAULT
};
