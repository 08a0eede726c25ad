//! Reads JSON on Spark. Spark takes one value from each line, or from each file, and silently drops
//! what follows it, so the files are checked for that first.

use tributary::names::string_literal;
use tributary::{DataType, Result};
use tributary_connect_proto::common::EncodedRelation;

use super::{Files, Reader, set_defaults};
use crate::client::connection::SparkConnection;
use crate::client::errors::cannot_run;
use crate::types::schema_ddl;

pub(super) const READER: Reader = Reader {
    format: "json",
    read: SparkConnection::read_json,
    guess_options: None,
};

/// SQL that is true if the text in `c0` is not exactly one JSON value. It is parsed as an array's
/// contents, where two values without a comma are an error.
const IS_NOT_ONE_VALUE: &str = "coalesce(size(from_json('[' || ltrim('\u{feff}', c0) || ']', 'array<string>')), -1) NOT IN (0, 1)";

/// Matches where one record may end and another begin. Only a line with such a match needs to be
/// parsed.
const SECOND_VALUE: &str = r"[}\]]\s*[{\[]";

/// A bare number with a point that we would not infer as a double: one with 18 digits that count,
/// or an amount with 16 digits, of which at most 4 stand after the point.
const LONG_NUMBER: &str = concat!(
    r"[:,\[]\s*-?(0\.0*[1-9]\d{16,}[1-9]|(?=[1-9][\d.]{17,}[1-9])\d+\.\d",
    r"|(?=[\d.]{17})\d+\.\d{1,4}(?![\deE]))"
);

impl SparkConnection {
    fn read_json(&self, mut files: Files) -> Result<EncodedRelation> {
        files.refuse_options(&["locale"])?;
        set_defaults(&mut files.source.options, &[("mode", "FAILFAST")]);
        files.source.options.remove("samplingratio");
        if !files.can_check_lines() {
            return Ok(files.relation());
        }
        let lines = self.text_of(&files, false)?;
        let has_two = format!(
            "any(c0 RLIKE {} AND {IS_NOT_ONE_VALUE})",
            string_literal(SECOND_VALUE)
        );
        let has_long_number = match files.declared {
            Some(_) => "false".into(),
            None => format!("any(c0 RLIKE {})", string_literal(LONG_NUMBER)),
        };
        let [with_two, with_long_number] =
            self.find_files_where(&lines, [has_two, has_long_number])?;
        let first = format!("(SELECT c0 FROM {lines} WHERE trim(c0) <> '' LIMIT 1)");
        let spans_lines = self.has_row(&first, IS_NOT_ONE_VALUE)?
            && (files.fails_fast() || files.is_on("multiline"));
        files
            .source
            .options
            .insert("multiline".into(), spans_lines.to_string());
        let would_drop = match spans_lines {
            true => self.has_row(&self.text_of(&files, true)?, IS_NOT_ONE_VALUE)?,
            false => files.fails_fast() && with_two.is_some(),
        };
        if would_drop {
            let what = format!(
                "{}, which has neither one JSON value on each line nor one in each file,",
                files.shown
            );
            return Err(cannot_run(what)
                .with_help("if it is well-formed, write it as JSON Lines or as one array"));
        }
        if files.declared.is_none() {
            let schema = self.schema(&files.relation())?;
            if let Some(file) =
                with_long_number.filter(|_| has_double(&DataType::Struct(schema.clone())))
            {
                let what =
                    format!("inferring the type of a number in {file} that a double would round");
                return Err(cannot_run(what).with_help("declare the input's schema"));
            }
            // The inferred schema is declared, because Spark would otherwise infer it again for
            // each query that names the input.
            files.source.schema = Some(schema_ddl(&schema)).filter(|it| !it.is_empty());
            self.declare_partition_types(&mut files)?;
        }
        Ok(files.relation())
    }
}

fn has_double(data_type: &DataType) -> bool {
    match data_type {
        DataType::Array(element) => has_double(element),
        DataType::Struct(fields) => fields.iter().any(|it| has_double(&it.data_type)),
        other => *other == DataType::Double,
    }
}
