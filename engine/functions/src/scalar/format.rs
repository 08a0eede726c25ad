//! `format_string` and `format_number`, after Java's `Formatter` and `DecimalFormat`.

use std::iter::repeat_n;

use tributary_plan::{DataType as T, *};

use super::rounding::half_even;
use crate::bind::{Call, Compiled, Raw, Text};
use crate::errors::{check_string_size, invalid_parameter};
use crate::kernels::{self, Cell, decimal};
use crate::registry::Builtins;

/// The most places that a number is written with, as in Java.
const MOST_PLACES: usize = 340;

pub(super) fn register(functions: &mut Builtins) {
    functions.binder("format_string printf", format_string);
    functions.binder("format_number", format_number);
}

/// A number's magnitude as `digits` with `scale` of them after the point, which may be negative.
#[derive(Clone, Copy)]
struct Magnitude {
    digits: i128,
    scale: i32,
}

impl Magnitude {
    fn of_double(number: f64) -> Self {
        let (digits, scale) = decimal::printed_digits(number.abs());
        Self { digits, scale }
    }

    fn round_half_up(self, places: i32) -> Self {
        match self.scale - places {
            ..=0 => self,
            dropped @ ..=38 => Self {
                digits: decimal::divide_rounding(self.digits, decimal::power_of_ten(dropped)),
                scale: places,
            },
            _ => Self {
                digits: 0,
                scale: 0,
            },
        }
    }

    /// The digits before the point and `places` after it. Any further ones must be rounded away.
    fn split(self, places: usize) -> (String, String) {
        let zeros = "0".repeat((places as i32 - self.scale).max(0) as usize);
        let digits = if self.digits == 0 {
            String::new()
        } else {
            format!("{}{zeros}", self.digits)
        };
        let mut whole = format!("{digits:0>width$}", width = places + 1);
        let fraction = whole.split_off(whole.len() - places);
        (whole, fraction)
    }
}

fn grouped(digits: &str, size: usize) -> String {
    let mut out = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && size > 0 && (digits.len() - index).is_multiple_of(size) {
            out.push(',');
        }
        out.push(digit);
    }
    out
}

fn with_fraction(whole: String, fraction: &str) -> String {
    if fraction.is_empty() {
        whole
    } else {
        format!("{whole}.{fraction}")
    }
}

/// `%[argument$][flags][width][.precision]conversion`, with the text before it.
#[derive(Clone, Default)]
struct Specifier {
    before: String,
    argument: usize,
    flags: String,
    width: usize,
    precision: Option<usize>,
    conversion: char,
}

fn bad_format(problem: &str) -> Error {
    invalid_parameter("format_string", problem)
}

/// The specifiers, and the text after the last.
fn parse_format(mut rest: &str) -> Result<(Vec<Specifier>, String)> {
    fn take<'a>(rest: &mut &'a str, set: &str) -> &'a str {
        let taken;
        (taken, *rest) = rest.split_at(rest.find(|c| !set.contains(c)).unwrap_or(rest.len()));
        taken
    }
    const DIGITS: &str = "0123456789";
    let (mut specifiers, mut literal, mut next_argument) =
        (Vec::<Specifier>::new(), String::new(), 0);
    while let Some((before, after)) = rest.split_once('%') {
        literal.push_str(before);
        rest = after;
        let numbered = take(&mut rest, DIGITS)
            .parse::<usize>()
            .ok()
            .filter(|_| rest.starts_with('$'));
        rest = if numbered.is_some() {
            &rest[1..]
        } else {
            after
        };
        let flags = take(&mut rest, "-+ 0,(#<").to_owned();
        let width = take(&mut rest, DIGITS).parse().unwrap_or(0);
        let precision =
            (take(&mut rest, ".") == ".").then(|| take(&mut rest, DIGITS).parse().unwrap_or(0));
        check_string_size(width)?;
        let mut chars = rest.chars();
        let conversion = chars
            .next()
            .ok_or_else(|| bad_format("the format ends in %"))?;
        rest = chars.as_str();
        let argument = match (conversion, numbered, specifiers.last()) {
            ('%' | 'n', ..) => {
                literal.push(if conversion == 'n' { '\n' } else { '%' });
                continue;
            }
            (_, Some(0), _) => return Err(bad_format("arguments are counted from 1$")),
            (_, Some(number), _) => number,
            (_, None, Some(last)) if flags.contains('<') => last.argument,
            _ => {
                next_argument += 1;
                next_argument
            }
        };
        let before = std::mem::take(&mut literal);
        specifiers.push(Specifier {
            before,
            argument,
            flags,
            width,
            precision,
            conversion,
        });
    }
    Ok((specifiers, literal + rest))
}

impl Specifier {
    fn format(&self, value: &Value, data_type: &T) -> Result<String> {
        let text = match (self.conversion.to_ascii_lowercase(), value) {
            ('b', _) => (!matches!(value, Value::Null | Value::Boolean(false))).to_string(),
            (_, Value::Null) => self.cut("null"),
            // Java sees a date or a time as the number that stands for it.
            ('s', Value::Integer(integer)) => self.cut(&integer.to_string()),
            ('s', _) => self.cut(&text::format_value(
                value,
                data_type,
                &jiff::tz::TimeZone::UTC,
            )),
            ('c', Value::Integer(code)) => char::from_u32(*code as u32).unwrap_or('?').into(),
            ('d', Value::Integer(integer)) => {
                self.signed(*integer < 0, self.group(integer.unsigned_abs().to_string()))
            }
            (base @ ('x' | 'o'), Value::Integer(integer)) => {
                let bits = *integer as u64 & u64::MAX >> (64 - kernels::width(data_type));
                self.signed(
                    false,
                    match (base, self.flags.contains('#')) {
                        ('x', false) => format!("{bits:x}"),
                        ('x', true) => format!("{bits:#x}"),
                        (_, is_marked) => format!("{}{bits:o}", if is_marked { "0" } else { "" }),
                    },
                )
            }
            ('f' | 'e' | 'g', Value::Double(odd)) if !odd.is_finite() => {
                text::format_value(value, data_type, &jiff::tz::TimeZone::UTC)
            }
            (style @ ('f' | 'e' | 'g'), Value::Double(number)) => self.signed(
                number.is_sign_negative(),
                self.real(style, Magnitude::of_double(*number)),
            ),
            (style @ ('f' | 'e' | 'g'), Value::Decimal(digits)) => {
                let (_, scale) = decimal::shape(data_type).unwrap_or_default();
                self.signed(
                    *digits < 0,
                    self.real(
                        style,
                        Magnitude {
                            digits: digits.abs(),
                            scale,
                        },
                    ),
                )
            }
            _ => {
                return Err(bad_format(&format!(
                    "%{} cannot write a {}",
                    self.conversion,
                    data_type.sql()
                )));
            }
        };
        let text = if self.conversion.is_uppercase() {
            text.to_uppercase()
        } else {
            text
        };
        let spaces = " ".repeat(self.width.saturating_sub(text.encode_utf16().count()));
        Ok(if self.flags.contains('-') {
            text + &spaces
        } else {
            spaces + &text
        })
    }

    fn cut(&self, text: &str) -> String {
        text.chars()
            .take(self.precision.unwrap_or(usize::MAX))
            .collect()
    }

    fn group(&self, digits: String) -> String {
        if self.flags.contains(',') {
            grouped(&digits, 3)
        } else {
            digits
        }
    }

    fn signed(&self, is_negative: bool, magnitude: String) -> String {
        let (before, after) = match is_negative {
            true if self.flags.contains('(') => ("(", ")"),
            true => ("-", ""),
            false if self.flags.contains('+') => ("+", ""),
            false if self.flags.contains(' ') => (" ", ""),
            false => ("", ""),
        };
        let missing = self
            .width
            .saturating_sub(before.len() + magnitude.len() + after.len());
        let zeros = "0".repeat(if self.flags.contains('0') { missing } else { 0 });
        format!("{before}{zeros}{magnitude}{after}")
    }

    fn real(&self, style: char, number: Magnitude) -> String {
        let precision = self.precision.unwrap_or(6).min(MOST_PLACES) as i32;
        let exponent = |number: Magnitude| {
            number
                .digits
                .checked_ilog10()
                .map_or(0, |log| log as i32 - number.scale)
        };
        let fixed = |number: Magnitude, places: i32| {
            let (whole, fraction) = number.round_half_up(places).split(places as usize);
            with_fraction(self.group(whole), &fraction)
        };
        if style == 'f' {
            return fixed(number, precision);
        }
        let places = if style == 'g' {
            precision.max(1) - 1
        } else {
            precision
        };
        let number = number.round_half_up(places - exponent(number));
        match exponent(number) {
            exponent if style == 'g' && (-4..=places).contains(&exponent) => {
                fixed(number, places - exponent)
            }
            exponent => format!(
                "{}e{exponent:+03}",
                fixed(
                    Magnitude {
                        scale: number.scale + exponent,
                        ..number
                    },
                    places
                )
            ),
        }
    }
}

fn format_string(mut call: Call) -> Result<Expr> {
    call.arity(1..)?;
    let (mut formats, _) = call.compile(0, parse_format)?;
    let types: Vec<_> = call
        .args
        .iter()
        .map(|arg| arg.data_type().clone())
        .collect();
    call.can_fail(true)
        .propagates_nulls(false)
        .kernel(T::String, move |args, rows| {
            let written = kernels::write_rows(rows, args[0].nulls(), |out, row| {
                let (specifiers, end) =
                    formats.get(Text(Cell::at(&args[0], row).bytes()), parse_format)?;
                for specifier in specifiers {
                    let data_type = types
                        .get(specifier.argument)
                        .ok_or_else(|| bad_format("an argument is missing"))?;
                    out.extend(specifier.before.as_bytes());
                    out.extend(
                        specifier
                            .format(&args[specifier.argument].value(row, data_type), data_type)?
                            .as_bytes(),
                    );
                }
                out.extend(end.as_bytes());
                Ok(())
            });
            Ok(written?.into())
        })
}

/// A pattern such as `$#,##0.00`.
#[derive(Clone, Default)]
struct NumberPattern {
    prefix: String,
    suffix: String,
    /// The prefix and suffix of a negative number, if they are not those with a minus before.
    negative: Option<(String, String)>,
    group_size: usize,
    fewest_whole: usize,
    fewest_places: usize,
    most_places: usize,
}

impl NumberPattern {
    fn with_places(places: usize) -> Self {
        let places = places.min(MOST_PLACES);
        Self {
            group_size: 3,
            fewest_whole: 1,
            fewest_places: places,
            most_places: places,
            ..Self::default()
        }
    }

    fn parse(pattern: &str) -> Result<Self> {
        const NUMERIC: [char; 4] = ['#', '0', ',', '.'];
        if pattern.is_empty() {
            return Ok(Self::with_places(0));
        }
        if let Some((positive, negative)) = pattern.split_once(';') {
            let negative = Self::parse(negative)?;
            return Ok(Self {
                negative: Some((negative.prefix, negative.suffix)),
                ..Self::parse(positive)?
            });
        }
        let (prefix, rest) = pattern.split_at(pattern.find(NUMERIC).unwrap_or(pattern.len()));
        let (number, suffix) = rest.split_at(rest.len() - rest.trim_start_matches(NUMERIC).len());
        if suffix.contains(NUMERIC) {
            return Err(Error::unsupported(
                "a pattern of `format_number` with an exponent or two numbers",
            ));
        }
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        Ok(Self {
            prefix: prefix.replace('\'', ""),
            suffix: suffix.replace('\'', ""),
            negative: None,
            group_size: whole.rsplit_once(',').map_or(0, |(_, last)| last.len()),
            fewest_whole: whole
                .matches('0')
                .count()
                .max(usize::from(!whole.is_empty() && !number.contains('0'))),
            fewest_places: fraction.matches('0').count().min(MOST_PLACES),
            most_places: fraction.len().min(MOST_PLACES),
        })
    }

    /// How many places the point moves right.
    fn shift(&self) -> i32 {
        if self.prefix.contains('%') || self.suffix.contains('%') {
            2
        } else {
            0
        }
    }

    fn format_double(&self, number: f64) -> String {
        let number = number * 10f64.powi(self.shift());
        match number {
            _ if number.is_nan() => "NaN".to_owned(),
            _ if number.is_infinite() => self.affixed(number < 0.0, "∞"),
            _ => {
                let shortest = Magnitude::of_double(number);
                // A tie is judged by the exact binary value.
                let exact = || {
                    format!("{:.*}", self.most_places, number.abs())
                        .replace('.', "")
                        .parse()
                        .unwrap_or(0)
                };
                let places = self.most_places as i32;
                let rounded = if shortest.scale <= places {
                    shortest
                } else {
                    Magnitude {
                        digits: exact(),
                        scale: places,
                    }
                };
                self.format(number.is_sign_negative(), rounded)
            }
        }
    }

    fn format_decimal(&self, digits: i128, scale: i32) -> String {
        let (scale, places) = (scale - self.shift(), self.most_places as i32);
        self.format(
            digits < 0,
            Magnitude {
                digits: half_even(digits.abs(), scale, places),
                scale: scale.min(places),
            },
        )
    }

    fn format(&self, is_negative: bool, rounded: Magnitude) -> String {
        let (whole, fraction) = rounded.split(self.most_places);
        let fraction = &fraction[..fraction.trim_end_matches('0').len().max(self.fewest_places)];
        let whole = whole.trim_start_matches('0');
        let zeros = self
            .fewest_whole
            .max(usize::from(fraction.is_empty()))
            .saturating_sub(whole.len());
        let whole: String = repeat_n('0', zeros).chain(whole.chars()).collect();
        self.affixed(
            is_negative,
            &with_fraction(grouped(&whole, self.group_size), fraction),
        )
    }

    fn affixed(&self, is_negative: bool, number: &str) -> String {
        match (&self.negative, is_negative) {
            (Some((prefix, suffix)), true) => format!("{prefix}{number}{suffix}"),
            _ => format!(
                "{}{}{number}{}",
                if is_negative { "-" } else { "" },
                self.prefix,
                self.suffix
            ),
        }
    }
}

fn format_number(mut call: Call) -> Result<Expr> {
    call.arity(2..=2)?;
    let scale = decimal::shape(&call.numeric(0)?).map(|(_, scale)| scale);
    if *call.type_of(1) != T::String {
        let pattern = |places: i32| usize::try_from(places).ok().map(NumberPattern::with_places);
        return match scale {
            Some(scale) => call.apply(move |Raw(digits): Raw<i128>, places: i32| {
                Some(pattern(places)?.format_decimal(digits, scale))
            }),
            None => call.apply(move |number: f64, places: i32| {
                Some(pattern(places)?.format_double(number))
            }),
        };
    }
    let mut patterns = Compiled::default();
    match scale {
        Some(scale) => call.apply(move |Raw(digits): Raw<i128>, pattern: Text| {
            patterns
                .get(pattern, NumberPattern::parse)
                .map(|pattern| pattern.format_decimal(digits, scale))
        }),
        None => call.apply(move |number: f64, pattern: Text| {
            patterns
                .get(pattern, NumberPattern::parse)
                .map(|pattern| pattern.format_double(number))
        }),
    }
}
