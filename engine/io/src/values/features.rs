//! What type inference notes of a column's values, as the bits of a [`super::TypeSummary`], and its thresholds.

// The kind of a value.
pub const BOOLEAN: u16 = 1;
pub const NUMBER: u16 = 1 << 1;
pub const DATE: u16 = 1 << 2;
pub const TIMESTAMP: u16 = 1 << 3;
pub const TEXT: u16 = 1 << 4;
/// Such as `9,99`. Without a `locale` it is a string, but it tells how the file spells numbers.
pub const COMMA_NUMBER: u16 = 1 << 5;
pub const KINDS: u16 = (1 << 6) - 1;

// What some number has.
pub const PAST_INT: u16 = 1 << 6;
pub const PAST_BIGINT: u16 = 1 << 7;
pub const POINT: u16 = 1 << 8;
pub const EXPONENT: u16 = 1 << 9;
/// More digits than a double keeps.
pub const PAST_DOUBLE: u16 = 1 << 10;
/// A long fraction whose last digit a double would change. Some programs print their doubles so.
pub const LAST_DIGIT_CHANGES: u16 = 1 << 11;
/// Only digits around an `E`, as in `12E45`. Among whole numbers, that is a code.
pub const BARE_EXPONENT: u16 = 1 << 12;
/// A comma that is not followed by three digits, and so cannot stand between thousands.
pub const DECIMAL_COMMA: u16 = 1 << 13;

/// A double gives back any number with this many significant digits.
pub const EXACT_DIGITS: usize = 15;
/// Programs print a double with up to this many digits.
pub const DOUBLE_DIGITS: usize = 17;
/// A number with up to this many places is taken for an amount, of which every digit counts.
pub const AMOUNT_PLACES: usize = 4;
/// A plus before this many digits is taken for part of a telephone number.
pub const TELEPHONE_DIGITS: usize = 8;
