//! `to_number` and `to_char`, with formats such as `$9,999.00S`.

use tributary_plan::{DataType as T, Error, Expr, Result, Value, text};

use crate::bind::{Call, Raw, Text, string};
use crate::errors::{invalid_parameter, tolerate_with};
use crate::kernels::decimal;
use crate::scalar::arithmetic::decimal_for;

#[derive(Clone, Copy, PartialEq)]
enum Sign {
    None,
    /// `S`
    Always,
    /// `MI`
    MinusOrSpace,
    /// `PR`
    Brackets,
}

#[derive(Clone)]
struct NumberFormat {
    sign: Sign,
    sign_leads: bool,
    has_dollar: bool,
    /// The format's part before the point, which is made of `0`, `9` and `,`.
    whole: String,
    /// The number of digits after the point, or `None` if the format has no point.
    places: Option<usize>,
}

impl NumberFormat {
    fn parse(format: &str) -> Option<Self> {
        let format = format.to_uppercase().replace('G', ",").replace('D', ".");
        let signs = [
            ("S", Sign::Always),
            ("MI", Sign::MinusOrSpace),
            ("PR", Sign::Brackets),
        ];
        let leading = signs[..2]
            .iter()
            .find_map(|(mark, sign)| Some((format.strip_prefix(mark)?, *sign)));
        let trailing = signs
            .iter()
            .find_map(|(mark, sign)| Some((format.strip_suffix(mark)?, *sign)));
        let (rest, sign) = leading.or(trailing).unwrap_or((&format, Sign::None));
        let number = rest.strip_prefix('$').unwrap_or(rest);
        let (whole, fraction) = number
            .split_once('.')
            .map_or((number, None), |(whole, fraction)| (whole, Some(fraction)));
        let is_digits = |run: &str| run.bytes().all(|byte| matches!(byte, b'0' | b'9'));
        let has_groups = whole.is_empty()
            || whole
                .split(',')
                .all(|run| !run.is_empty() && is_digits(run));
        let parsed = Self {
            sign,
            sign_leads: leading.is_some(),
            has_dollar: number.len() < rest.len(),
            whole: whole.to_owned(),
            places: fraction.map(str::len),
        };
        (has_groups && fraction.is_none_or(is_digits) && (1..=38).contains(&parsed.precision()))
            .then_some(parsed)
    }

    fn scale(&self) -> usize {
        self.places.unwrap_or(0)
    }

    fn whole_digits(&self) -> usize {
        self.whole.matches(['0', '9']).count()
    }

    fn precision(&self) -> usize {
        self.whole_digits() + self.scale()
    }

    fn read(&self, text: &str) -> Option<i128> {
        let text: String = text.split_whitespace().collect();
        let strip = |mark| {
            if self.sign_leads {
                text.strip_prefix(mark)
            } else {
                text.strip_suffix(mark)
            }
        };
        let negated = match self.sign {
            Sign::None => None,
            Sign::Brackets => text
                .strip_prefix('<')
                .and_then(|rest| rest.strip_suffix('>')),
            _ => strip('-'),
        };
        let mut rest = negated
            .or(strip('+').filter(|_| self.sign == Sign::Always))
            .unwrap_or(&text);
        if self.has_dollar {
            rest = rest.strip_prefix('$')?;
        }
        let (whole, fraction) = rest
            .split_once('.')
            .filter(|_| self.places.is_some())
            .unwrap_or((rest, ""));
        let mut groups = whole.rsplit(',');
        for expected in self.whole.rsplit(',') {
            let length = groups.next().unwrap_or_default().len();
            (length == expected.len() || length < expected.len() && expected.starts_with('9'))
                .then_some(())?;
        }
        let digits = format!(
            "{}{fraction:0<width$}",
            whole.replace(',', ""),
            width = self.scale()
        );
        let is_number = rest.contains(|c: char| c.is_ascii_digit())
            && digits.bytes().all(|byte| byte.is_ascii_digit());
        (is_number && groups.next().is_none() && fraction.len() <= self.scale()).then_some(())?;
        digits.parse().ok().map(|magnitude: i128| {
            if negated.is_some() {
                -magnitude
            } else {
                magnitude
            }
        })
    }

    /// Digits that do not fit, before the point or after it, turn that side into `#`.
    fn write(&self, digits: i128, scale: u8) -> String {
        let mut written = Vec::new();
        text::write_decimal(&mut written, digits.abs(), scale);
        let written = Text(&written).as_str();
        let (whole, fraction) = written.split_once('.').unwrap_or((written, ""));
        let (whole, fraction) = (
            whole.trim_start_matches('0'),
            fraction.trim_end_matches('0'),
        );
        let fits = whole.len() <= self.whole_digits() && fraction.len() <= self.scale();

        let mut supply = whole.chars().rev().peekable();
        let mut backwards = String::new();
        let mut groups = self.whole.rsplit(',').peekable();
        while let Some(group) = groups.next() {
            let filler = if group.starts_with('0') { '0' } else { ' ' };
            backwards.extend(group.chars().map(|_| {
                if fits {
                    supply.next().unwrap_or(filler)
                } else {
                    '#'
                }
            }));
            if let Some(next) = groups.peek() {
                backwards.push(
                    if fits && (supply.peek().is_some() || next.starts_with('0')) {
                        ','
                    } else {
                        ' '
                    },
                );
            }
        }
        let mut number: String = backwards.chars().rev().collect();
        match self.places {
            Some(0) => number = format!("{number}.").replace(" .", "0.").replace('.', " "),
            Some(places) if fits => number += &format!(".{fraction:0<places$}"),
            Some(places) => number += &format!(".{}", "#".repeat(places)),
            None => {}
        }
        let dollar = if self.has_dollar { "$" } else { "" };
        let (before, after) = match (self.sign, digits < 0) {
            (Sign::None, _) => ("", ""),
            (Sign::Brackets, true) => ("<", ">"),
            (Sign::Brackets, false) => ("", "  "),
            (_, true) if self.sign_leads => ("-", ""),
            (_, true) => ("", "-"),
            (Sign::Always, _) if self.sign_leads => ("+", ""),
            (Sign::Always, _) => ("", "+"),
            (_, _) if self.sign_leads => (" ", ""),
            (_, _) => ("", " "),
        };
        // A sign stands next to the digits, with any padding outside it.
        let marked = format!("{dollar}{number}");
        let (lead, trail) = (
            marked.len() - marked.trim_start().len(),
            marked.len() - marked.trim_end().len(),
        );
        let padded = format!(
            "{}{before}{}{after}{}",
            " ".repeat(lead),
            marked.trim(),
            " ".repeat(trail.min(marked.len() - lead))
        );
        padded.replace(" .", "0.")
    }
}

/// The constant format in the second argument; `None` if it is null.
fn format_argument(call: &mut Call) -> Result<Option<NumberFormat>> {
    call.coerce(1, &T::String)?;
    let Value::String(format) = call.constant(1)? else {
        return Ok(None);
    };
    let invalid = || {
        Error::new("INVALID_FORMAT", "the number format is invalid")
            .with_detail(format!("'{format}'"))
    };
    NumberFormat::parse(&format).ok_or_else(invalid).map(Some)
}

pub(super) fn to_number(mut call: Call) -> Result<Expr> {
    call.arity(2..=2)?;
    let Some(format) = format_argument(&mut call)? else {
        return Ok(Expr::null(T::decimal(10, 0)));
    };
    let is_try = call.is_try();
    let call = call.returning(decimal::bounded(
        format.precision() as i32,
        format.scale() as i32,
    ));
    call.errors_are_null(is_try)
        .apply(move |text: &str, written: &str| {
            format.read(text).map(Raw).ok_or_else(|| {
                Error::new(
                    "INVALID_FORMAT.MISMATCH_INPUT",
                    "a string does not match the number format",
                )
                .with_detail(format!("'{text}' is not '{written}'"))
                .with_help(tolerate_with("try_to_number"))
            })
        })
}

pub(super) fn to_char(mut call: Call) -> Result<Expr> {
    call.arity(2..=2)?;
    let value = call.args[0].clone();
    match value.data_type() {
        T::Date | T::Timestamp | T::TimestampNtz => {
            return call.other("date_format", call.args.clone());
        }
        T::Binary => {
            return match call.constant_string(1)?.trim().to_lowercase().as_str() {
                "utf-8" => call.other("decode", vec![value, string("UTF-8")]),
                name @ ("hex" | "base64") => call.other(name, vec![value]),
                _ => Err(invalid_parameter(
                    call.name,
                    "the format of binary must be 'hex', 'utf-8' or 'base64'",
                )),
            };
        }
        other => call.coerce(0, &decimal_for(other))?,
    }
    let (_, scale) = decimal::shape(call.type_of(0)).unwrap_or_default();
    let Some(format) = format_argument(&mut call)? else {
        return Ok(Expr::null(T::String));
    };
    call.apply(move |Raw(digits): Raw<i128>, _: Text| format.write(digits, scale as u8))
}
