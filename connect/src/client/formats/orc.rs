//! ORC, which Spark writes and we only read.

use super::{DEFAULT, Format};

pub(super) const FORMAT: Format = Format {
    name: "orc",
    lacks_local_writer: true,
    ..DEFAULT
};
