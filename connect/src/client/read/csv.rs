//! Reads CSV on Spark with our results.
//!
//! Spark's own reader goes by position, and takes `1,5` for 15. So it is told to read every field
//! as text, in the file's order, and a query on top puts the columns in their places and converts
//! them.

use tributary::names::{ddl, string_literal};
use tributary::{DataType, Error, Field, Result};
use tributary_connect_proto::common::EncodedRelation;
use tributary_connect_proto::relations::DataSource;
use tributary_io::rules::{TOTAL_WORDS, ambiguous_backslashes, check_header_positions};

use super::{Files, Reader, set_defaults};
use crate::client::connection::{SparkConnection, column, renamed, sql};
use crate::client::errors::{MALFORMED, cannot_run};
use crate::client::paths;
use crate::client::plans::select;
use crate::types::schema_ddl;

pub(super) const READER: Reader = Reader {
    format: "csv",
    read: SparkConnection::read_csv,
    guess_options: Some(SparkConnection::guess_csv_options),
};

const RFC_4180: [(&str, &str); 5] = [
    ("mode", "FAILFAST"),
    ("multiLine", "true"),
    ("escape", "\""),
    ("unescapedQuoteHandling", "RAISE_ERROR"),
    // With Spark's default, an empty `nullValue`, `""` would be null too. This Unicode noncharacter
    // occurs in no text, so only empty fields are null.
    ("nullValue", "\u{fdef}"),
];

/// Our query cannot apply these options, so with any of them Spark's own reader converts the
/// values.
const SPARK_PARSING_OPTIONS: [&str; 4] = ["nanValue", "positiveInf", "negativeInf", "timeZone"];

fn position(fields: &[Field], name: &str) -> Option<usize> {
    fields
        .iter()
        .position(|it| it.name.eq_ignore_ascii_case(name))
}

fn as_text(fields: &[Field]) -> Vec<Field> {
    fields
        .iter()
        .map(|it| Field::new(it.name.clone(), DataType::String))
        .collect()
}

impl SparkConnection {
    fn read_csv(&self, mut files: Files) -> Result<EncodedRelation> {
        files.refuse_options(&["locale", "skipRows"])?;
        self.check_has_no_units(&files)?;
        let may_have_totals = files.option("skipfooter").is_none();
        let states_escape = files.option("escape").is_some();
        for name in ["skipFooter", "skipRowsAfterHeader"] {
            let lines = files.source.options.remove(&name.to_lowercase());
            if lines.is_some_and(|lines| lines.trim() != "0") {
                return Err(cannot_run(format!("the option `{name}` above 0")));
            }
        }
        let infers = files.declared.is_none() && files.is_on("inferschema");
        if infers {
            files.refuse_options(&SPARK_PARSING_OPTIONS[..3])?;
        }
        let converts_here =
            files.fails_fast() && files.refuse_options(&SPARK_PARSING_OPTIONS).is_ok();
        let enforces = files
            .source
            .options
            .remove("enforceschema")
            .map(|it| it.trim().eq_ignore_ascii_case("true"));
        files.source.options.remove("inferschema");
        if !files.fails_fast() {
            set_defaults(
                &mut files.source.options,
                &[("unescapedQuoteHandling", "STOP_AT_DELIMITER")],
            );
        }
        set_defaults(&mut files.source.options, &RFC_4180);

        let with_odd_quotes = self.check_lines(&files, may_have_totals, states_escape)?;
        let mut partitions = self.partitions_of(&files.source)?;
        self.correct_partition_types(&files, &mut partitions);
        let header = self.header(&files, partitions.len())?;
        let corrupt_name = files
            .option("columnnameofcorruptrecord")
            .unwrap_or("_corrupt_record")
            .to_owned();
        let mut stored = files
            .declared
            .map_or_else(|| header.clone(), <[Field]>::to_vec);
        for partition in &mut partitions {
            if let Some(at) = position(&stored, &partition.name) {
                *partition = stored.remove(at);
            }
        }
        let corrupt = position(&stored, &corrupt_name).filter(|_| files.declared.is_some());
        let named = Vec::from_iter(
            stored
                .iter()
                .filter(|it| corrupt.is_none_or(|at| stored[at] != **it))
                .cloned(),
        );

        let has_header = files.is_on("header") && !header.is_empty();
        let covers = |some: &[Field], others: &[Field]| {
            others.iter().all(|it| position(some, &it.name).is_some())
        };
        let by_name = has_header
            && enforces != Some(true)
            && (covers(&header, &named) || covers(&named, &header));
        if has_header && !by_name && enforces == Some(false) {
            return Err(Error::plain(
                "the header does not have the schema's names, and `enforceSchema` is false",
            )
            .context(&files.shown));
        }
        let is_renamed = has_header && !by_name && enforces.is_none();
        if is_renamed {
            let [declared, written] =
                [&named, &header].map(|it| Vec::from_iter(it.iter().map(|it| &*it.name)));
            check_header_positions(&declared, &written).map_err(|it| it.context(&files.shown))?;
        }
        // Spark cannot merge files by name. With `enforceSchema` off, it fails at a file whose
        // header differs from the first one's.
        let compares_headers =
            (by_name || is_renamed) && (files.listed.len() > 1 || files.is_streaming);
        if compares_headers {
            files
                .source
                .options
                .insert("enforceschema".into(), "false".into());
        }
        let mut fields = as_text(if by_name { &header } else { &named });
        if fields.len() == 1 {
            self.check_no_null_is_skipped(&files)?;
        }
        let width = fields.len();
        fields.extend(corrupt.map(|at| stored[at].clone()));
        let view_with = |fields: &[Field]| {
            let mut all = [fields, &partitions].concat();
            if compares_headers {
                for (field, written) in all[..width].iter_mut().zip(&header) {
                    field.name = written.name.clone();
                }
            }
            let source = DataSource {
                schema: Some(schema_ddl(&all)),
                ..files.source.clone()
            };
            self.create_internal_view(paths::read(source, files.is_streaming), all.len())
        };
        // Spark takes the line end from the first line, and leaves the CR of a later CR LF in the last field.
        let text = |at: usize| match at + 1 == width {
            true => format!(
                "CASE WHEN {0} = '\\r' THEN NULL ELSE regexp_replace({0}, '\\\\r\\\\z', '') END",
                column(at)
            ),
            false => column(at),
        };
        let mut view = view_with(&fields)?;
        // Spark reads all that follows an unclosed quote as one field. In a record's last field, it
        // raises no error for that.
        if let Some(file) = with_odd_quotes
            && self.has_row(
                &view,
                &format!("contains({}, '\\n')", column(width.saturating_sub(1))),
            )?
        {
            return Err(Error::new(
                "MALFORMED_RECORD_IN_PARSING",
                format!("{file} seems to have a quote that is never closed"),
            ));
        }
        if infers {
            let types = self.infer_types(&files, &view, &Vec::from_iter((0..width).map(text)))?;
            stored
                .iter_mut()
                .zip(types)
                .for_each(|(field, found)| field.data_type = found);
        }
        if !converts_here {
            for field in &mut fields {
                *field =
                    position(&stored, &field.name).map_or(field.clone(), |at| stored[at].clone());
            }
            view = view_with(&fields)?;
        }
        let item = |field: &Field| match position(&fields, &field.name) {
            None => format!("CAST(NULL AS {})", ddl(&field.data_type)),
            Some(at) if field.data_type == DataType::String => text(at),
            Some(at) if converts_here => files.converted(&text(at), field),
            Some(at) => column(at),
        };
        let items = stored
            .iter()
            .map(item)
            .chain((fields.len()..).take(partitions.len()).map(column));
        let names = stored
            .iter()
            .chain(&partitions)
            .map(|it| it.name.to_string());
        Ok(renamed(sql(select(items, &view)), names))
    }

    /// Refuses a line of totals, and backslashes that may have been doubled. Gives a file whose
    /// quotes do not pair up, where that matters.
    fn check_lines(
        &self,
        files: &Files,
        may_have_totals: bool,
        states_escape: bool,
    ) -> Result<Option<String>> {
        if !files.can_check_lines() {
            return Ok(None);
        }
        let quote = files.option("quote").unwrap_or("\"");
        let quotes = format!(
            "octet_length(c0) - octet_length(replace(c0, {}))",
            string_literal(quote)
        );
        let matches = |pattern: String| format!("c0 RLIKE {}", string_literal(&pattern));
        let (separator, mark) = (
            format!(r"\Q{}\E", files.separator()),
            format!(r"\Q{quote}\E"),
        );
        let label = format!(r"(grand )?({}):?", TOTAL_WORDS.join("|"));
        let has_label = matches(format!(
            r"(?iu)^(?=.*\d)(.*{separator})?\s*({mark})?{label}({mark})?\s*({separator}|$)"
        ));
        let ends_in_totals = format!(
            "{may_have_totals} AND file NOT RLIKE '/part-[^/]*$' AND count(*) > 2 AND \
             max_by({has_label}, place) FILTER (WHERE trim(c0) <> '')"
        );
        // From the start of a quoted field, over ordinary characters and pairs of backslashes.
        let in_quotes = format!(r"(^|{separator}){mark}(?:[^{mark}\\]|\\\\)*");
        let has_doubled_backslashes = match states_escape || quote.is_empty() {
            true => "false".into(),
            false => format!(
                "any({}) AND NOT any({})",
                matches(format!(r"(^|{separator}){mark}[^{mark}\\]*+\\\\")),
                matches(format!(r"{in_quotes}+(\\(?!{mark})|{mark}{mark})")),
            ),
        };
        let tests = [
            format!("sum({quotes}) % 2 = 1"),
            ends_in_totals,
            has_doubled_backslashes,
        ];
        let [file, with_totals, with_backslashes] =
            self.find_files_where(&self.text_of(files, false)?, tests)?;
        if let Some(file) = with_totals {
            let error = Error::plain("the last line has a label such as `Total`").context(file);
            return Err(error.with_help("set `skipFooter` to 0 if it is a row like the others"));
        }
        if let Some(file) = with_backslashes {
            return Err(ambiguous_backslashes().context(file));
        }
        Ok(file.filter(|_| {
            files.fails_fast() && files.is_on("multiline") && files.option("escape") == Some(quote)
        }))
    }

    /// Gives the names that Spark finds for the fields of the first record. There are none if the
    /// files hold no record.
    fn header(&self, files: &Files, partitions: usize) -> Result<Vec<Field>> {
        if files.declared.is_some() && (files.listed.is_empty() || !files.is_on("header")) {
            return Ok(Vec::new());
        }
        let mut source = DataSource {
            schema: None,
            ..files.source.clone()
        };
        // These paths have escaped pattern characters. With `multiLine`, Spark would take the names
        // for patterns again when it looks for the columns.
        if source.paths.iter().any(|path| path.contains('\\')) {
            source.options.insert("multiline".into(), "false".into());
        }
        let schema = self.schema(&paths::read(source, false))?;
        match schema[..schema.len().saturating_sub(partitions)].to_vec() {
            none if none.is_empty() && files.declared.is_none() => Err(Error::new(
                "UNABLE_TO_INFER_SCHEMA",
                format!("{} holds no data to take columns from", files.shown),
            )),
            header => Ok(header),
        }
    }

    /// Refuses blank lines in a written file with one column. They are nulls, and Spark would skip
    /// them.
    fn check_no_null_is_skipped(&self, files: &Files) -> Result<()> {
        let is_written = |url: &String| {
            url.rsplit('/')
                .next()
                .is_some_and(|it| it.starts_with("part-"))
        };
        match files.listed.iter().any(is_written)
            && self.has_row(&self.text_of(files, false)?, "c0 = ''")?
        {
            true => Err(cannot_run(format!(
                "reading the blank lines of {} as nulls",
                files.shown
            ))),
            false => Ok(()),
        }
    }
}

impl Files<'_> {
    pub(super) fn separator(&self) -> String {
        let written = self.option("sep").or(self.option("delimiter"));
        written.unwrap_or(",").replace("\\t", "\t")
    }

    /// SQL for the value of `text` as `data_type`, or null if it has none.
    pub(super) fn parsed(&self, text: &str, data_type: &DataType) -> String {
        let by_pattern = |option: &str| {
            self.option(option)
                .map(|it| format!("try_to_timestamp(trim({text}), {})", string_literal(it)))
        };
        let cast = |value: &str| format!("try_cast({value} AS {})", ddl(data_type));
        match data_type {
            DataType::Date => cast(&by_pattern("dateformat").unwrap_or(text.into())),
            DataType::Timestamp => {
                let timestamp = by_pattern("timestampformat").unwrap_or_else(|| cast(text));
                let midnight = format!("CAST({} AS TIMESTAMP)", self.parsed(text, &DataType::Date));
                format!(
                    "coalesce({timestamp}, CASE WHEN {} THEN {midnight} END)",
                    self.is_date(text)
                )
            }
            DataType::TimestampNtz => match self.option("timestampntzformat") {
                Some(pattern) => format!("to_timestamp_ntz({text}, {})", string_literal(pattern)),
                // A cast would drop a zone that follows the time.
                None => {
                    let has_zone = string_literal(r"^[^ T]+[ T].*[^\d:.]");
                    format!(
                        "CASE WHEN trim({text}) NOT RLIKE {has_zone} THEN {} END",
                        cast(text)
                    )
                }
            },
            _ => cast(text),
        }
    }

    pub(super) fn is_date(&self, text: &str) -> String {
        let is_valid = format!("{} IS NOT NULL", self.parsed(text, &DataType::Date));
        match (
            self.option("preferdate").is_none() || self.is_on("preferdate"),
            self.option("dateformat"),
        ) {
            (false, _) => "false".into(),
            (true, Some(_)) => is_valid,
            (true, None) => format!(
                "(trim({text}) RLIKE {} AND {is_valid})",
                string_literal(r"^\d{4}-\d\d-\d\d$")
            ),
        }
    }

    fn converted(
        &self,
        text: &str,
        Field {
            name, data_type, ..
        }: &Field,
    ) -> String {
        let message = format!(
            "{MALFORMED}a value of `{name}` in {} is not of type {}: '",
            self.shown,
            data_type.sql()
        );
        let failure = format!(
            "raise_error({} || {text} || \"'\")",
            string_literal(&message)
        );
        format!(
            "CASE WHEN trim({text}) <> '' THEN coalesce({}, {failure}) END",
            self.parsed(text, data_type)
        )
    }
}
