//! `from_xml`, and how Spark reads single values in XML.

use std::sync::Arc;

use tributary_plan::text::xml::{Parser, RowReader, Source, XmlOptions, check_readable};
use tributary_plan::text::{self, DatetimePattern};
use tributary_plan::{
    DataType as T, Error, Expr, Field, Flat, FlatBuilder, NullRule, Result, Value, Vector,
};

use super::{new_parser, over_limit, read_options};
use crate::bind::{Call, Text};
use crate::budget::Budget;
use crate::kernels::{self, Cell};
use crate::scalar::text_options::{
    TextOptions, fitting_integer, has_string_keys, malformed_record, schema_argument,
};

pub(super) fn bind(mut call: Call) -> Result<Expr> {
    call.arity(2..=3)?;
    call.require(0, &T::String)?;
    let data_type = schema_argument(&call)?;
    let (given, options) = read_options(&call, 2, Some(&data_type))?;
    given.check_readable()?;
    let T::Struct(fields) = data_type.clone() else {
        let problem = format!(
            "the schema of `from_xml` must be a struct, and not {}",
            data_type.sql()
        );
        return Err(Error::new("DATATYPE_MISMATCH.INVALID_XML_SCHEMA", problem));
    };
    if !has_string_keys(&data_type) {
        let problem = "in the schema of `from_xml`, the keys of a map must be strings";
        return Err(Error::new(
            "DATATYPE_MISMATCH.INVALID_XML_MAP_KEY_TYPE",
            problem,
        ));
    }
    check_readable(&fields, Source::Function)?;
    let mut reader = Reader {
        parser: new_parser(&call).tolerating_invalid_text(),
        scalars: Scalars::new(given)?,
        options,
        fields,
    };
    call.can_fail(reader.scalars.given.fails_fast)
        .nullable(NullRule::IF_FIRST)
        .kernel(data_type, move |args, rows| {
            reader.read(&args[0], rows).map(Vector::from)
        })
}

#[derive(Clone)]
struct Reader {
    parser: Parser,
    scalars: Scalars,
    options: XmlOptions,
    fields: Arc<[Field]>,
}

impl Reader {
    /// A malformed text gives a struct of the fields that could be read, and is not null.
    fn read(&mut self, texts: &Vector, rows: usize) -> Result<Flat> {
        let (scalars, budget) = (&self.scalars, Budget::current());
        let corrupt_field = scalars.given.corrupt_field(&self.fields);
        let wanted = Vec::from_iter((0..self.fields.len()).filter(|&at| Some(at) != corrupt_field));
        let parse = |text: &str, data_type: &T| scalars.parse(text, data_type);
        let mut reader =
            RowReader::new(&self.fields, &wanted, &self.options, &parse, budget.bytes());
        let (mut corrupt_records, mut null_rows) = (FlatBuilder::new(&T::String), Vec::new());
        for row in 0..rows {
            let Some(text) = Cell::at(texts, row).non_null() else {
                reader.add_nulls();
                corrupt_records.push_nulls(1);
                null_rows.push(row as u32);
                continue;
            };
            let text = Text(text.bytes()).as_str();
            let is_malformed = match self.parser.parse_element(text) {
                Ok(document) => reader.read(document).is_some(),
                Err(error) if error.is_over_limit => return Err(over_limit(&error.problem)),
                Err(_) => {
                    reader.add_nulls();
                    true
                }
            };
            budget.check(reader.bytes())?;
            match is_malformed {
                true if scalars.given.fails_fast => return Err(malformed_record(text)),
                true if corrupt_field.is_some() => corrupt_records.push_bytes(text.as_bytes()),
                _ => corrupt_records.push_nulls(1),
            }
        }
        let mut columns = reader.finish();
        if let Some(position) = corrupt_field {
            columns.insert(position, corrupt_records.finish());
        }
        Ok(kernels::null_at(
            kernels::make_struct(columns, rows),
            &null_rows,
        ))
    }
}

/// Parses single values.
#[derive(Clone)]
pub(super) struct Scalars {
    pub given: TextOptions,
    /// Unlike in JSON and CSV, a date must by default have this pattern, with nothing after it.
    strict_date: Option<DatetimePattern>,
}

impl Scalars {
    pub fn new(given: TextOptions) -> Result<Self> {
        let is_strict = given.get("dateformat").is_none() && given.flag("preferdate", true);
        let strict_date = is_strict.then(|| DatetimePattern::new("yyyy-MM-dd"));
        Ok(Self {
            strict_date: strict_date.transpose()?,
            given,
        })
    }

    pub fn parse(&self, text: &str, data_type: &T) -> Option<Value> {
        match *data_type {
            T::Void => Some(Value::Null),
            T::Boolean => match text {
                "1" | "0" => Some(text == "1"),
                _ if text.eq_ignore_ascii_case("true") => Some(true),
                _ => text.eq_ignore_ascii_case("false").then_some(false),
            }
            .map(Value::Boolean),
            T::TinyInt | T::SmallInt => fitting_integer(text.as_bytes(), data_type),
            // Spark takes one sign off before it parses these. So a number may have two, and the least
            // of its type does not fit.
            T::Int | T::BigInt => {
                let (is_negative, digits) = split_sign(text);
                let (_, greatest) = kernels::integer_bounds(data_type);
                let integer = lexical_core::parse::<i64>(digits.as_bytes()).ok();
                let integer = integer.filter(|it| (-greatest..=greatest).contains(it))?;
                Some(Value::Integer(if is_negative { -integer } else { integer }))
            }
            T::Binary => Some(Value::Binary(self.given.binary_style.parse(text)?.into())),
            T::Float => floating(text, |it| text::parse_float(it).map(f64::from)),
            T::Double => floating(text, text::parse_double),
            T::Decimal { precision, scale } => {
                let plain = Some(text.replace(',', "")).filter(|it| it.trim_ascii() == it)?;
                text::parse_decimal(plain.as_bytes(), precision, scale).map(Value::Decimal)
            }
            T::Date if let Some(pattern) = &self.strict_date => {
                Some(Value::Integer(pattern.parse_date(text.as_bytes())?.into()))
            }
            _ => self.given.read_time(text.as_bytes(), data_type),
        }
    }
}

/// Whether the text starts with a minus, and the text after its sign.
fn split_sign(text: &str) -> (bool, &str) {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    (text.starts_with('-'), unsigned)
}

/// Spark tries Java's own syntax, and then a `NumberFormat`.
fn floating(text: &str, parse: fn(&[u8]) -> Option<f64>) -> Option<Value> {
    let (is_negative, unsigned) = split_sign(text);
    let (_, word) = split_sign(unsigned.trim_ascii());
    let is_java = !word.starts_with(char::is_alphabetic) || matches!(word, "NaN" | "Infinity");
    let number = (parse(unsigned.as_bytes()).filter(|_| is_java))
        .or_else(|| parse(leading_number(unsigned).as_bytes()))?;
    Some(Value::Double(if is_negative { -number } else { number }))
}

/// The start of a text that Java's `NumberFormat` takes for a number, without its commas.
fn leading_number(text: &str) -> String {
    let skip_digits = |text| str::trim_start_matches(text, |it: char| it.is_ascii_digit());
    let rest = text.strip_prefix('-').unwrap_or(text);
    let rest = rest.trim_start_matches(|it: char| it.is_ascii_digit() || it == ',');
    let rest = rest.strip_prefix('.').map_or(rest, skip_digits);
    let exponent = (rest.strip_prefix("E-").or(rest.strip_prefix('E')))
        .filter(|it| it.starts_with(|first: char| first.is_ascii_digit()));
    let rest = exponent.map_or(rest, skip_digits);
    text[..text.len() - rest.len()].replace(',', "")
}
