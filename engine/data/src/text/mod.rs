//! Spark's text forms of values, for casts, CSV and JSON alike.
//!
//! The parsers follow an ANSI `CAST` from string, which is lenient: they skip surrounding blanks,
//! and take `2024` for a date. Type inference needs stricter tests of its own.

pub mod csv;
pub mod json;
pub mod json_writer;
pub mod variant;
pub mod xml;

mod datetime;
mod display;
mod interval;
mod invisible;
mod lane;
mod number;
mod pattern;
mod zone;

pub use datetime::{
    parse_date, parse_time, parse_time_of_day, parse_timestamp, parse_timestamp_ntz,
    parse_zoneless_timestamp, truncate_time, write_date, write_time, write_timestamp,
    write_timestamp_ntz,
};
pub use display::{format_value, sql_literal, write_value, write_value_with};
pub use interval::{
    interval_unit_size, parse_calendar_interval, parse_interval, parse_interval_part,
    parse_interval_parts, parse_interval_unit,
};
pub use invisible::describe_invisible;
pub use lane::{Lane, find_in_lanes};
pub use number::{
    POWERS_OF_TEN, is_decimal, parse_boolean, parse_decimal, parse_double, parse_float,
    parse_integer, printed_digits, write_decimal, write_decimal_scientific, write_double,
    write_float, write_integer,
};
pub use pattern::{DAY_NAMES, DatetimePattern, LegacyRules, MONTH_NAMES, PatternUsage};
pub use zone::parse_time_zone;

/// Without the spaces and control characters at either end.
#[inline]
pub fn trim_blanks(mut text: &[u8]) -> &[u8] {
    while let [0..=b' ' | 0x7f, rest @ ..] = text {
        text = rest;
    }
    while let [rest @ .., 0..=b' ' | 0x7f] = text {
        text = rest;
    }
    text
}

/// Writes a number with leading zeros up to `width` digits.
fn write_padded(out: &mut Vec<u8>, number: u64, width: usize) {
    if width == 2 && number < 100 {
        return out.extend_from_slice(&two_digits(number as u32));
    }
    let mut buffer = [0; 20];
    let digits = lexical_core::write(number, &mut buffer);
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits);
}

/// The digits of a number below 100.
#[inline]
fn two_digits(number: u32) -> [u8; 2] {
    [b'0' + (number / 10) as u8, b'0' + (number % 10) as u8]
}
