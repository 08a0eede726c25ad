//! `schema_of_xml`.

use jiff::tz::TimeZone;
use tributary_plan::text::xml::{InferredElement, ScalarInference};
use tributary_plan::{DataType as T, Error, Expr, MAX_DECIMAL_PRECISION, Result, text};

use super::from_xml::Scalars;
use super::{new_parser, over_limit, read_options};
use crate::bind::{Call, string};
use crate::scalar::text_options::{malformed_record, schema_text};

/// The digits of the decimal that Spark widens a BIGINT to.
const BIGINT_DIGITS: u8 = 20;

pub(super) fn bind(call: Call) -> Result<Expr> {
    call.arity(1..=2)?;
    if call.constant(0)?.is_null() {
        let problem = "the argument of `schema_of_xml` must not be null";
        return Err(Error::new("DATATYPE_MISMATCH.UNEXPECTED_NULL", problem));
    }
    let xml = call.constant_string(0)?;
    let (given, options) = read_options(&call, 1, None)?;
    let inference = Inference(Scalars::new(given)?);
    let (given, mut inferred) = (&inference.0.given, InferredElement::default());
    match new_parser(&call).parse_element(&xml) {
        Ok(document) => inferred.observe(document, &options, &inference, &mut String::new())?,
        Err(error) if error.is_over_limit => return Err(over_limit(&error.problem)),
        Err(_) if given.fails_fast => return Err(malformed_record(&xml)),
        Err(_) => inferred.add_field(given.corrupt_name())?,
    }
    let fields = inferred.into_fields(&options, &inference)?;
    Ok(string(&schema_text(&T::Struct(fields.into()))))
}

struct Inference(Scalars);

impl Inference {
    fn type_of(&self, text: &str) -> T {
        let given = &self.0.given;
        let is = |data_type: &T| self.0.parse(text, data_type).is_some();
        let is_time_of_day = || {
            given.get("timestampformat").is_none()
                && text::parse_time_of_day(text.as_bytes(), 0, &TimeZone::UTC).is_some()
        };
        match text {
            _ if !given.flag("inferschema", true) => T::String,
            _ if is(&T::BigInt) => T::BigInt,
            _ if text::is_decimal(text.as_bytes()) => (decimal_type(text))
                .filter(|_| given.flag("prefersdecimal", false))
                .unwrap_or(T::Double),
            _ if is(&T::Boolean) => T::Boolean,
            _ if given.flag("preferdate", true) && is(&T::Date) => T::Date,
            _ if is(&T::Timestamp) || is_time_of_day() => T::Timestamp,
            _ => T::String,
        }
    }
}

impl ScalarInference for Inference {
    type Summary = Option<T>;

    fn observe(&self, summary: &mut Option<T>, text: &str) {
        self.merge(summary, Some(self.type_of(text)));
    }

    fn merge(&self, summary: &mut Option<T>, other: Option<T>) {
        *summary = summary.take().into_iter().chain(other).reduce(common_type);
    }

    fn data_type(&self, summary: &Option<T>) -> T {
        summary.clone().unwrap_or(T::String)
    }
}

/// The decimal that holds a number with the digits that it is written with.
fn decimal_type(number: &str) -> Option<T> {
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (_, fraction) = mantissa.split_once('.').unwrap_or_default();
    let scale =
        u8::try_from(fraction.len() as i64 - i64::from(exponent.parse::<i32>().ok()?)).ok()?;
    let digits = mantissa.bytes().filter(u8::is_ascii_digit);
    let precision = u8::try_from(digits.skip_while(|it| *it == b'0').count()).ok()?;
    fitting_decimal(precision.max(scale).max(1), scale)
}

fn fitting_decimal(precision: u8, scale: u8) -> Option<T> {
    (precision <= MAX_DECIMAL_PRECISION).then(|| T::decimal(precision, scale))
}

fn common_type(left: T, right: T) -> T {
    // The digits before the point, and after it.
    let digits = |data_type: &T| match *data_type {
        T::BigInt => Some((BIGINT_DIGITS, 0)),
        T::Decimal { precision, scale } => Some((precision - scale, scale)),
        _ => None,
    };
    match (&left, &right) {
        _ if left == right => left,
        (T::Date | T::Timestamp, T::Date | T::Timestamp) => T::Timestamp,
        _ if left.is_numeric() && right.is_numeric() => (digits(&left).zip(digits(&right)))
            .and_then(|(left, right)| {
                let (whole, scale) = (left.0.max(right.0), left.1.max(right.1));
                fitting_decimal(whole + scale, scale)
            })
            .unwrap_or(T::Double),
        _ => T::String,
    }
}
