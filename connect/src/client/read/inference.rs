//! Infers the types of CSV columns by our rules, in one aggregation on Spark. Spark's own inference
//! would take `00420` for 420.
//!
//! Spark only collects the features of the values. [`TypeSummary`] turns those into a type, as it
//! does for our own reader.

use tributary::names::string_literal;
use tributary::{DataType, Result};
use tributary_io::rules::features::{
    AMOUNT_PLACES, BARE_EXPONENT, BOOLEAN, COMMA_NUMBER, DATE, DECIMAL_COMMA, DOUBLE_DIGITS,
    EXACT_DIGITS, EXPONENT, LAST_DIGIT_CHANGES, NUMBER, PAST_BIGINT, PAST_DOUBLE, PAST_INT, POINT,
    TELEPHONE_DIGITS, TEXT, TIMESTAMP,
};
use tributary_io::rules::{PointEvidence, TypeSummary, columns_with_ambiguous_points};

use super::Files;
use crate::client::connection::{SparkConnection, column, sql};
use crate::client::plans::select;

const A_NUMBER: &str = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$";
const A_COMMA_NUMBER: &str = r"^[-+]?[\d.]+,\d+$";
/// A number whose comma may be a thousands separator.
const A_GROUPED_NUMBER: &str = r"^[-+]?[1-9][\d.]{0,2},\d{3}$";
/// Such as `1.5` or `0.125`, but not `1.234`.
const A_DECIMAL_POINT: &str = r"^(?!-?[1-9]\d*\.\d{3}$).*\.";
/// An ISO date or timestamp, without digits beyond the microseconds.
const A_TIMESTAMP: &str = r"^(?!.*\.\d{6}0*[1-9])\d{4}-\d\d-\d\d($|.\d\d:)";
const WHOLE_DIGITS: &str = r"^[-+]?(\d*)";
const PLACES: &str = r"\.(\d*)";
const DIGITS_THAT_DO_NOT_COUNT: &str = r"^[-+0.]+|0+$|\.";

const EXACT_IN_A_DOUBLE: i64 = 1 << 53;

impl SparkConnection {
    /// Infers the type of each of the `texts`, which are SQL expressions over `view`.
    pub(super) fn infer_types(
        &self,
        files: &Files,
        view: &str,
        texts: &[String],
    ) -> Result<Vec<DataType>> {
        let trimmed = select(texts.iter().map(|text| format!("trim({text})")), view);
        let summarize = |at| {
            let text = column(at);
            let longest = |part| {
                format!(
                    "max(length(regexp_extract({text}, {})))",
                    string_literal(part)
                )
            };
            let count = |pattern| format!("count_if({text} RLIKE {})", string_literal(pattern));
            format!(
                "bit_or({}), {}, {}, {}, {}",
                files.features(&text),
                longest(WHOLE_DIGITS),
                longest(PLACES),
                count(A_DECIMAL_POINT),
                count(r"^-?\d+$")
            )
        };
        let aggregates = Vec::from_iter((0..texts.len()).map(summarize)).join(", ");
        let found = self
            .values(sql(format!("SELECT {aggregates} FROM ({trimmed})")))?
            .concat();
        let numbers = Vec::from_iter(found.iter().map(|it| it.as_integer().unwrap_or(0)));
        let (columns, _) = numbers.as_chunks();
        let summary = |&[seen, whole, places, ..]: &[i64; 5]| {
            TypeSummary::new(seen as u16, whole as u32, places as u32)
        };
        let type_summaries = Vec::from_iter(columns.iter().map(summary));
        let evidence = |column: usize| {
            let [.., decimal_points, plain_integers] = columns[column];
            Ok(PointEvidence {
                has_decimal_point: decimal_points > 0,
                has_plain_integer: plain_integers > 0,
            })
        };
        let mut types = Vec::from_iter(type_summaries.iter().map(TypeSummary::data_type));
        for column in
            columns_with_ambiguous_points(&type_summaries, files.separator() == ";", evidence)?
        {
            types[column] = DataType::String;
        }
        Ok(types)
    }
}

impl Files<'_> {
    fn features(&self, text: &str) -> String {
        let matches = |pattern: &str| format!("{text} RLIKE {}", string_literal(pattern));
        let fits = |data_type| format!("try_cast({text} AS {data_type}) IS NOT NULL");
        let is_timestamp = format!("{} IS NOT NULL", self.parsed(text, &DataType::Timestamp));
        let is_timestamp = match self.option("timestampformat") {
            Some(_) => is_timestamp,
            None => format!("{} AND {is_timestamp}", matches(A_TIMESTAMP)),
        };
        let digits = format!(
            "length(regexp_replace({text}, {}, ''))",
            string_literal(DIGITS_THAT_DO_NOT_COUNT)
        );
        // A leading zero makes a number a code, and so does a plus as a telephone number has it.
        let is_code = matches(&format!(r"^([-+]?0\d|\+\d{{{TELEPHONE_DIGITS},}}$)"));
        let is_rounded = format!(
            "contains({text}, '.') AND {digits} > {EXACT_DIGITS} AND \
             try_cast(double({text}) AS DECIMAL(38, 22)) <> try_cast({text} AS DECIMAL(38, 22))"
        );
        let is_amount = matches(&format!(r"\.\d{{0,{AMOUNT_PLACES}}}0*$"));
        let cases = [
            (format!("{text} IS NULL OR {text} = ''"), 0),
            (format!("lower({text}) IN ('true', 'false')"), BOOLEAN),
            (self.is_date(text), DATE),
            (is_timestamp, TIMESTAMP),
            (matches("^(NaN|-?Inf|[-+]?Infinity)$"), NUMBER | EXPONENT),
            (matches(A_GROUPED_NUMBER), COMMA_NUMBER),
            (matches(A_COMMA_NUMBER), COMMA_NUMBER | DECIMAL_COMMA),
            (format!("NOT {} OR {is_code}", matches(A_NUMBER)), TEXT),
            (
                format!(
                    "{} AND abs(double({text})) IN (0, double('inf'))",
                    matches("[1-9].*[eE]")
                ),
                TEXT,
            ),
            (matches(r"^\d+[eE]\d+$"), NUMBER | BARE_EXPONENT),
            (matches("[eE]"), NUMBER | EXPONENT),
            (
                format!("contains({text}, '.') AND {digits} > {DOUBLE_DIGITS}"),
                NUMBER | POINT | PAST_DOUBLE,
            ),
            (
                format!("{is_rounded} AND {is_amount}"),
                NUMBER | POINT | PAST_DOUBLE,
            ),
            (is_rounded, NUMBER | POINT | LAST_DIGIT_CHANGES),
            (format!("contains({text}, '.')"), NUMBER | POINT),
            (fits("INT"), NUMBER),
            (
                format!(
                    "try_cast({text} AS BIGINT) BETWEEN -{EXACT_IN_A_DOUBLE} AND {EXACT_IN_A_DOUBLE}"
                ),
                NUMBER | PAST_INT,
            ),
            (fits("BIGINT"), NUMBER | PAST_INT | PAST_DOUBLE),
        ];
        let cases = cases.map(|(test, features)| format!("WHEN {test} THEN {features}"));
        format!(
            "CASE {} ELSE {} END",
            cases.join(" "),
            NUMBER | PAST_BIGINT | PAST_DOUBLE
        )
    }
}
