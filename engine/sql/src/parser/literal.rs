//! Numbers, strings, typed text and intervals.

use tributary_plan::text::{
    parse_decimal, parse_interval, parse_interval_part, parse_interval_parts, parse_interval_unit,
    parse_timestamp_ntz, parse_zoneless_timestamp,
};
use tributary_plan::{
    DataType, Error, IntervalUnit, MAX_DECIMAL_PRECISION, Result, Value, WrittenType,
};

use super::Parser;
use crate::ast::Kind;
use crate::lexer::{TokenKind, as_adjacent_strings};

impl Parser<'_> {
    pub(super) fn literal(&mut self) -> Result<Option<Kind>> {
        let start = self.position;
        let literal = self.unplaced_literal();
        literal.map_err(|error| error.at(&self.since(start)))
    }

    fn unplaced_literal(&mut self) -> Result<Option<Kind>> {
        let literal = if self.is_number_ahead(0) {
            number(&self.signed_number())?
        } else if self.is_string_ahead(0) {
            self.string_literal()?
        } else if let TokenKind::Constant(constant) = self.token().kind.clone() {
            self.advance();
            Kind::Literal(constant.0, constant.1)
        } else if self.token().kind != TokenKind::Word {
            return Ok(None);
        } else if self.eat("NULL") {
            Kind::Literal(Value::Null, DataType::Void)
        } else if let Some(word) = self.eat_any(&["TRUE", "FALSE"]) {
            Kind::Literal(Value::Boolean(word == "TRUE"), DataType::Boolean)
        } else if self.at("INTERVAL") && (self.is_string_ahead(1) || self.is_amount_ahead(1)) {
            self.advance();
            self.interval()?
        } else if self.is_string_ahead(1) {
            return self.typed_text();
        } else {
            return Ok(None);
        };
        Ok(Some(literal))
    }

    /// A script is parsed before its `SET` statements run, so a string whose meaning depends on a
    /// setting keeps both meanings.
    fn string_literal(&mut self) -> Result<Kind> {
        let start = self.position;
        let escaped = self.string()?;
        let mut adjacent = String::new();
        for token in &self.tokens[start..self.position] {
            let written = &self.source.text[token.range.clone()];
            match (as_adjacent_strings(written), &token.kind) {
                (Some(part), _) => adjacent.push_str(&part),
                (None, TokenKind::String(part)) => adjacent.push_str(part),
                _ => {}
            }
        }
        Ok(match adjacent == escaped {
            true => Kind::string(&escaped),
            false => Kind::DoubledQuotes { escaped, adjacent },
        })
    }

    fn is_number_ahead(&self, ahead: usize) -> bool {
        let digits = ahead + usize::from(self.is_ahead(ahead, "-"));
        self.token_ahead(digits).kind == TokenKind::Number
    }

    fn signed_number(&mut self) -> String {
        let sign = if self.eat("-") { "-" } else { "" };
        format!("{sign}{}", self.advance())
    }

    fn typed_text(&mut self) -> Result<Option<Kind>> {
        let data_type = match self.text_ahead(0).to_uppercase().as_str() {
            "DATE" => DataType::Date,
            "TIMESTAMP" | "TIMESTAMP_LTZ" => DataType::Timestamp,
            "TIMESTAMP_NTZ" => DataType::TimestampNtz,
            "X" => DataType::Binary,
            "TIME" => DataType::TIME,
            _ => return Ok(None),
        };
        let is_plain = self.advance().eq_ignore_ascii_case("TIMESTAMP");
        let text = self.string()?;
        Ok(Some(match data_type {
            DataType::Binary => Kind::Literal(hexadecimal(&text)?, data_type),
            // A time that names its zone is an instant, whatever `TIMESTAMP` stands for.
            _ if is_plain && !names_zone(&text) => Kind::TypedText(WrittenType::timestamp(), text),
            _ => Kind::TypedText(data_type.into(), text),
        }))
    }

    /// Whether `[sign] amount unit` stands there.
    fn is_amount_ahead(&self, ahead: usize) -> bool {
        let amount = ahead + usize::from(self.is_any_ahead(ahead, &["-", "+"]));
        (self.is_number_ahead(amount) || self.is_string_ahead(amount))
            && parse_interval_unit(self.text_ahead(amount + 1)).is_some()
    }

    fn interval(&mut self) -> Result<Kind> {
        if !self.is_amount_ahead(0) {
            return interval_from_text(&self.string()?);
        }
        let mut parts = Vec::new();
        while self.is_amount_ahead(0) {
            let negated = self.eat_any(&["-", "+"]) == Some("-");
            let mut amount = match self.is_string_ahead(0) {
                true => without_blank_after_sign(self.string()?.trim()),
                false => self.signed_number(),
            };
            if negated {
                let positive = amount.strip_prefix('-').map(str::to_owned);
                amount = positive.unwrap_or_else(|| format!("-{}", amount.trim_matches('+')));
            }
            let first = self.advance();
            if parts.is_empty() && self.eat("TO") {
                return interval_between_units(&amount, first, self.advance());
            }
            let part = parse_interval_part(&amount, first);
            parts.push(part.ok_or_else(|| invalid_interval(&format!("{amount} {first}")))?);
        }
        interval_from_parts(&parts)
    }
}

fn names_zone(timestamp: &str) -> bool {
    let bytes = timestamp.as_bytes();
    parse_zoneless_timestamp(bytes).is_none() && parse_timestamp_ntz(bytes).is_some()
}

fn number(text: &str) -> Result<Kind> {
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let out_of_range = |data_type: DataType| {
        let message = format!("the number does not fit {}", data_type.sql());
        Error::new("INVALID_NUMERIC_LITERAL_RANGE", message).with_detail(text)
    };
    let integer = |parsed: Option<i64>, data_type| match parsed {
        Some(value) => Ok(Kind::Literal(Value::Integer(value), data_type)),
        None => Err(out_of_range(data_type)),
    };
    let floating = |parsed: Option<f64>, data_type| match parsed {
        Some(value) if value.is_finite() => Ok(Kind::Literal(Value::Double(value), data_type)),
        _ => Err(out_of_range(data_type)),
    };
    match text[digits.len()..].to_uppercase().as_str() {
        "Y" => integer(digits.parse::<i8>().ok().map(i64::from), DataType::TinyInt),
        "S" => integer(
            digits.parse::<i16>().ok().map(i64::from),
            DataType::SmallInt,
        ),
        "L" => integer(digits.parse().ok(), DataType::BigInt),
        "F" => floating(digits.parse::<f32>().ok().map(f64::from), DataType::Float),
        "D" => floating(digits.parse().ok(), DataType::Double),
        "BD" => decimal(digits),
        _ if digits.contains(['e', 'E']) => floating(digits.parse().ok(), DataType::Double),
        _ => match digits.parse::<i64>() {
            Ok(value) if i32::try_from(value).is_ok() => integer(Some(value), DataType::Int),
            Ok(value) => integer(Some(value), DataType::BigInt),
            Err(_) => decimal(digits),
        },
    }
}

/// Makes a decimal literal, of the narrowest type that holds every digit that was written.
fn decimal(text: &str) -> Result<Kind> {
    let too_long = || {
        let message = format!("a decimal may have at most {MAX_DECIMAL_PRECISION} digits");
        Error::new("DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION", message)
    };
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let exponent: i32 = exponent.parse().map_err(|_| too_long())?;
    let places = mantissa.split_once('.').map_or(0, |(_, after)| after.len());
    let scale = u8::try_from((places as i64 - i64::from(exponent)).max(0)).ok();
    let scale = scale.filter(|scale| *scale <= MAX_DECIMAL_PRECISION);
    let scale = scale.ok_or_else(too_long)?;
    let digits = parse_decimal(text.as_bytes(), MAX_DECIMAL_PRECISION, scale);
    let digits = digits.ok_or_else(too_long)?;
    let precision = digits.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1;
    let data_type = DataType::decimal(precision.max(scale), scale);
    Ok(Kind::Literal(Value::Decimal(digits), data_type))
}

fn without_blank_after_sign(amount: &str) -> String {
    match amount.split_at_checked(1) {
        Some((sign @ ("-" | "+"), rest)) => format!("{sign}{}", rest.trim_start()),
        _ => amount.to_owned(),
    }
}

fn hexadecimal(text: &str) -> Result<Value> {
    let digits: Option<Vec<u32>> = text.chars().map(|c| c.to_digit(16)).collect();
    let digits = digits.ok_or_else(|| {
        Error::new("INVALID_TYPED_LITERAL", "not hexadecimal digits").with_detail(text)
    })?;
    let byte = |pair: &[u32]| pair.iter().fold(0, |byte, digit| byte * 16 + *digit as u8);
    Ok(Value::Binary(digits.rchunks(2).rev().map(byte).collect()))
}

fn invalid_interval(text: &str) -> Error {
    Error::new("INVALID_INTERVAL_FORMAT", "not a valid interval").with_detail(format!("'{text}'"))
}

fn interval_type(first: IntervalUnit, last: IntervalUnit) -> Result<DataType> {
    if last <= IntervalUnit::Month {
        Ok(DataType::YearMonthInterval(first, last))
    } else if first >= IntervalUnit::Day {
        Ok(DataType::DayTimeInterval(first, last))
    } else {
        let message = "an interval cannot mix years or months with days or less";
        Err(Error::plain(message).with_help("add one interval of each kind"))
    }
}

/// `'1 02:03' DAY TO MINUTE`
fn interval_between_units(text: &str, first: &str, last: &str) -> Result<Kind> {
    let units = parse_interval_unit(first).zip(parse_interval_unit(last));
    let units = units.filter(|((first, _), (last, _))| first < last);
    let ((first, _), (last, _)) = units.ok_or_else(|| invalid_interval(text))?;
    let data_type = interval_type(first, last)?;
    let amount = parse_interval(text.as_bytes(), first, last);
    let amount = amount.ok_or_else(|| invalid_interval(text))?;
    Ok(Kind::Literal(Value::Integer(amount), data_type))
}

/// `'1 day 2 hours'`
fn interval_from_text(text: &str) -> Result<Kind> {
    let parts = parse_interval_parts(text).ok_or_else(|| {
        let error = Error::new("INVALID_TYPED_LITERAL", "not a valid interval");
        error.with_detail(format!("'{text}'"))
    })?;
    interval_from_parts(&parts)
}

fn interval_from_parts(parts: &[(IntervalUnit, i64)]) -> Result<Kind> {
    let (mut first, mut last) = (IntervalUnit::Second, IntervalUnit::Year);
    let mut total = 0i64;
    for &(field, amount) in parts {
        let fits = |sum: &i64| field > IntervalUnit::Month || i32::try_from(*sum).is_ok();
        let too_long = || Error::new("INVALID_INTERVAL_FORMAT", "the interval is too long");
        total = total
            .checked_add(amount)
            .filter(fits)
            .ok_or_else(too_long)?;
        (first, last) = (first.min(field), last.max(field));
    }
    Ok(Kind::Literal(
        Value::Integer(total),
        interval_type(first, last)?,
    ))
}

/// The microseconds of a text such as `10 minutes`.
pub fn parse_duration(text: &str) -> Result<i64> {
    match interval_from_text(text) {
        Ok(Kind::Literal(Value::Integer(micros), DataType::DayTimeInterval(..))) => Ok(micros),
        _ => {
            let message = "not a duration in weeks or smaller units, such as '10 minutes'";
            Err(Error::new("CANNOT_PARSE_INTERVAL", message).with_detail(format!("'{text}'")))
        }
    }
}
