//! Type inference: the narrowest type that holds every value seen, and damages none.

use tributary_plan::text::{parse_double, parse_integer, trim_blanks};
use tributary_plan::{DataType, MAX_DECIMAL_PRECISION};

use super::numbers::{is_short_integer, quick_outline};
use super::{ValueFormat, quick_date};
use crate::simd::Lane;

const BOOLEAN: u16 = 1;
const NUMBER: u16 = 1 << 1;
const DATE: u16 = 1 << 2;
const TIMESTAMP: u16 = 1 << 3;
const TEXT: u16 = 1 << 4;
const KINDS: u16 = (1 << 5) - 1;

// What some number has.
const PAST_INT: u16 = 1 << 5;
const PAST_BIGINT: u16 = 1 << 6;
const POINT: u16 = 1 << 7;
const EXPONENT: u16 = 1 << 8;
/// More digits than a double keeps.
const PAST_DOUBLE: u16 = 1 << 9;

/// Programs print a double with up to this many digits.
const DOUBLE_DIGITS: usize = 17;
/// A plus before this many digits is taken for part of a telephone number.
const TELEPHONE_DIGITS: usize = 8;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Shape {
    seen: u16,
    /// The most digits that a number has had before its point, and after it.
    whole: u32,
    places: u32,
}

impl Shape {
    /// No further value can change the type.
    pub fn is_text(&self) -> bool {
        self.seen & TEXT != 0
    }

    pub fn is_empty(&self) -> bool {
        self.seen == 0
    }

    pub fn observe_text(&mut self) {
        self.seen |= TEXT;
    }

    pub fn observe_boolean(&mut self) {
        self.seen |= BOOLEAN;
    }

    /// Observes the first `len` bytes of padded text if they are a short, plain number.
    #[inline(always)]
    pub fn observe_short_number(&mut self, text: &[u8], len: usize) -> bool {
        if len > 15 {
            return false;
        }
        let (lane, within) = (Lane::new(text), (1 << len) - 1);
        let (sign, points) = (u32::from(text[0] == b'-'), lane.find(b'.') & within);
        let point = (points | 1 << len).trailing_zeros();
        let whole = point.wrapping_sub(sign);
        let is_plain = (!lane.digits() & within == points | sign)
            & (points & points.wrapping_sub(1) == 0)
            & (point > sign)
            & ((whole == 1) | (text[sign as usize] != b'0'))
            & ((whole != 10) | (self.seen & (PAST_INT | POINT) != 0));
        if is_plain {
            self.seen |=
                NUMBER | (u16::from(points != 0) * POINT) | (u16::from(whole > 10) * PAST_INT);
            self.whole = self.whole.max(whole);
            self.places = self.places.max((len as u32).saturating_sub(point + 1));
        }
        is_plain
    }

    /// Passes over fields of padded text, given by start and length, while they would change
    /// nothing. Gives the first one that might.
    #[inline(always)]
    pub fn skip_known(
        &self,
        text: &[u8],
        fields: &mut impl Iterator<Item = (usize, usize)>,
    ) -> Option<(usize, usize)> {
        let Self {
            seen,
            whole,
            places,
        } = *self;
        // Plain loops, because a closure is not inlined into a function with more target features.
        macro_rules! first_where {
            (|$head:ident, $len:ident| $is_new:expr) => {{
                for (start, $len) in fields {
                    let $head = &text[start..start + 16];
                    if $is_new {
                        return Some((start, $len));
                    }
                }
                None
            }};
        }
        match (seen & KINDS, seen & POINT) {
            (NUMBER, 0) => {
                first_where!(|head, len| !is_short_integer(head, len, whole.min(8) as usize))
            }
            (NUMBER, _) => first_where!(|head, len| match quick_outline(head, len) {
                Some(outline) => (outline.0 > whole) | (outline.1 > places),
                None => true,
            }),
            (DATE, _) => first_where!(|head, len| quick_date(head, len).is_none()),
            _ => fields.next(),
        }
    }

    /// Observes the first `len` bytes of padded text if they are of the kind seen so far, and in its
    /// usual spelling.
    #[inline(always)]
    pub fn observe_usual(&mut self, text: &[u8], len: usize) -> bool {
        match self.seen & KINDS {
            NUMBER => self.observe_short_number(text, len),
            DATE => quick_date(text, len).is_some(),
            _ => false,
        }
    }

    pub fn observe(&mut self, text: &[u8], format: &ValueFormat) {
        let word = trim_blanks(text);
        if word.eq_ignore_ascii_case(b"true") || word.eq_ignore_ascii_case(b"false") {
            self.seen |= BOOLEAN;
        } else if format.is_date(word) {
            self.seen |= DATE;
        } else if format.is_timestamp(word) {
            self.seen |= TIMESTAMP;
        } else if format.special_double(word).is_some() {
            self.seen |= NUMBER | EXPONENT;
        } else {
            match format.plain_number(word) {
                Some(number) => self.observe_number(&number),
                None => self.seen |= TEXT,
            }
        }
    }

    pub fn observe_timestamp(&mut self) {
        self.seen |= TIMESTAMP;
    }

    /// Observes text if it is no number, or if a number would lose part of it.
    pub fn observe_number(&mut self, text: &[u8]) {
        let unsigned = text
            .strip_prefix(b"-")
            .or(text.strip_prefix(b"+"))
            .unwrap_or(text);
        let (whole, rest) = split_digits(unsigned);
        let (fraction, exponent) = rest
            .strip_prefix(b".")
            .map_or((&[][..], rest), split_digits);
        let is_number = match exponent {
            [] => whole.len() + fraction.len() > 0,
            [b'e' | b'E', .., b'0'..=b'9'] => parse_double(text).is_some_and(f64::is_finite),
            _ => false,
        };
        let is_code = whole.len() > 1 && whole[0] == b'0'
            || rest.is_empty() && text.starts_with(b"+") && whole.len() >= TELEPHONE_DIGITS;
        if !is_number || is_code {
            return self.observe_text();
        }
        self.seen |= NUMBER;
        self.whole = self.whole.max(whole.len() as u32);
        self.places = self.places.max(fraction.len() as u32);
        self.seen |= if !exponent.is_empty() {
            EXPONENT
        } else if rest.is_empty() {
            match parse_integer(text) {
                Some(integer) if i32::try_from(integer).is_ok() => 0,
                Some(integer) if integer.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS => PAST_INT,
                Some(_) => PAST_INT | PAST_DOUBLE,
                None => PAST_BIGINT | PAST_DOUBLE,
            }
        } else {
            let digits = || whole.iter().chain(fraction);
            let is_zero = |digit: &&u8| **digit == b'0';
            let from_first = digits().skip_while(is_zero).count();
            let trailing_zeros = fraction.iter().rev().take_while(is_zero).count();
            match from_first.saturating_sub(trailing_zeros) > DOUBLE_DIGITS {
                true => POINT | PAST_DOUBLE,
                false => POINT,
            }
        };
    }

    pub fn merge(&mut self, other: Self) {
        self.seen |= other.seen;
        self.whole = self.whole.max(other.whole);
        self.places = self.places.max(other.places);
    }

    pub fn data_type(&self) -> DataType {
        match self.seen & KINDS {
            BOOLEAN => DataType::Boolean,
            NUMBER => self.number_type(),
            DATE => DataType::Date,
            kinds if kinds | DATE == DATE | TIMESTAMP => DataType::Timestamp,
            _ => DataType::String,
        }
    }

    fn number_type(&self) -> DataType {
        let has = |features: u16| self.seen & features != 0;
        let precision = self.whole.saturating_add(self.places);
        if !has(POINT | EXPONENT | PAST_BIGINT) {
            if has(PAST_INT) {
                DataType::BigInt
            } else {
                DataType::Int
            }
        } else if !has(PAST_DOUBLE) {
            DataType::Double
        } else if !has(EXPONENT) && precision <= MAX_DECIMAL_PRECISION.into() {
            DataType::decimal(precision as u8, self.places as u8)
        } else {
            DataType::String
        }
    }
}

fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

#[cfg(test)]
mod tests {
    use tributary_plan::Settings;

    use super::*;

    #[test]
    fn no_value_is_damaged() {
        let format = ValueFormat::plain(&Settings::default());
        for (values, expected) in [
            ("1 -20 2147483647", "int"),
            ("1 2147483648", "bigint"),
            ("1 12345678901", "bigint"),
            ("1 0.5 1e3 NaN 0.30000000000000004", "double"),
            ("1 00420", "string"),
            ("1 +4712345678", "string"),
            ("1 1.2.3", "string"),
            ("1 -", "string"),
            ("100 007", "string"),
            ("10.25 01.5", "string"),
            ("10.25 1.2.3", "string"),
            ("10.25 1/5", "string"),
            ("10.25 é", "string"),
            ("1 89470000123456789012", "decimal(20,0)"),
            ("0.25 9007199254740993", "decimal(18,2)"),
            ("1 1234567890123456789012345678901234567890", "string"),
            ("2024-01-05 2024-02-29", "date"),
            ("2024-01-05 2023-02-29", "string"),
            ("2024-01-05 2024-01-05T08:00:00Z", "timestamp"),
            ("true FALSE", "boolean"),
            ("true 1", "string"),
        ] {
            let mut shape = Shape::default();
            for value in values.split(' ').map(str::as_bytes) {
                let (padded, len) = ([value, &[0; 32]].concat(), value.len());
                let may_be_new = shape
                    .skip_known(&padded, &mut [(0, len)].into_iter())
                    .is_some();
                if may_be_new && !shape.observe_usual(&padded, len) {
                    shape.observe(value, &format);
                }
            }
            assert_eq!(shape.data_type().to_string(), expected, "{values}");
        }
    }
}
