//! `format_number`, after Java's `DecimalFormat`.

use std::iter::repeat_n;

use tributary_plan::{DataType as T, Error, Expr, Result};

use super::{MOST_PLACES, Magnitude, grouped, with_fraction};
use crate::bind::{Call, Compiled, Raw, Text};
use crate::kernels::decimal;
use crate::scalar::rounding::half_even;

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

pub(super) fn format_number(mut call: Call) -> Result<Expr> {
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
