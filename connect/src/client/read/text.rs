//! Reads lines of text on Spark, which takes every file for UTF-8.

use tributary::Result;
use tributary_connect_proto::common::EncodedRelation;

use super::{Files, Reader};
use crate::client::connection::SparkConnection;

pub(super) const READER: Reader = Reader {
    format: "text",
    read,
    guess_options: None,
};

fn read(spark: &SparkConnection, files: Files) -> Result<EncodedRelation> {
    if files.can_check_lines() {
        // With no tests of its own, this only checks that the lines are UTF-8.
        spark.find_files_where(&spark.text_of(&files, false)?, [])?;
    } else {
        files.refuse_options(&["encoding", "charset"])?;
    }
    Ok(files.relation())
}
