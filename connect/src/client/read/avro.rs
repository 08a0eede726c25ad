//! Reads Avro on Spark, which takes the schema of one file and drops the other files' extra fields.

use tributary::Result;
use tributary_connect_proto::common::EncodedRelation;

use super::{Files, Reader};
use crate::client::connection::SparkConnection;
use crate::client::errors::cannot_run;

pub(super) const READER: Reader = Reader {
    format: "avro",
    read,
    guess_options: None,
};

fn read(_: &SparkConnection, files: Files) -> Result<EncodedRelation> {
    let has_schema = files.declared.is_some() || files.option("avroschema").is_some();
    if !has_schema && files.listed.len() > 1 {
        let error = cannot_run("merging the schemas of Avro files");
        return Err(error.with_help("declare the input's schema"));
    }
    Ok(files.relation())
}
