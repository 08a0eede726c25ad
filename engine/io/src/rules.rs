//! The readers' rules, for a backend that has another engine read the files and must get our answers.

pub use crate::csv::{
    PointEvidence, TOTAL_WORDS, ambiguous_backslashes, check_header_positions,
    columns_with_ambiguous_points,
};
pub use crate::files::{SPARK_METADATA, infer_partition_type, parse_folder, spark_stream_output};
pub use crate::format::{FILE_FORMATS, format_of_name};
pub use crate::values::{TypeSummary, features};
