//! Fast parsers for plainly written numbers and dates, which work on eight bytes at a time.
//!
//! Each function reads the first `len` bytes of padded text. `None` means only that the value is
//! not that simple, and the caller then tries the full parsers in `tributary_plan::text`.

use crate::simd::{Lane, load_word};

const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
const ZEROS: u64 = EACH_BYTE * b'0' as u64;

/// A double holds any number of this many digits, and any power of ten that divides it, exactly.
const EXACT_DIGITS: usize = 15;

const POWERS_OF_TEN: [u64; 16] = {
    let mut powers = [1; 16];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// Loads 1 to 8 characters as a word of digit values. They are shifted to the high end, so that the
/// unused bytes act as leading zeros.
#[inline(always)]
fn load_digits(text: &[u8], len: usize) -> u64 {
    (load_word(text) ^ ZEROS) << (64 - 8 * len)
}

/// Sets the top bit of each byte that is not a digit's value. A carry may also set it in some bytes
/// after such a one.
#[inline(always)]
fn non_digits(word: u64) -> u64 {
    (word | word.wrapping_add(EACH_BYTE * 0x76)) & (EACH_BYTE * 0x80)
}

#[inline(always)]
fn add_up(digits: u64) -> u64 {
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    fours.wrapping_mul(10_000 << 32 | 1) >> 32
}

#[inline(always)]
fn unsigned(text: &[u8], len: usize) -> Option<u64> {
    match len {
        1..=8 => {
            let digits = load_digits(text, len);
            (non_digits(digits) == 0).then(|| add_up(digits))
        }
        9..=16 => {
            let (high, low) = (load_digits(text, len - 8), load_digits(&text[len - 8..], 8));
            let is_number = non_digits(high) | non_digits(low) == 0;
            is_number.then(|| add_up(high) * POWERS_OF_TEN[8] + add_up(low))
        }
        _ => None,
    }
}

/// Counts the digits before and after the point in a number of up to 8 bytes. Gives `None` if it
/// has a sign, a leading zero, or anything else but digits around one optional point.
#[inline(always)]
pub(super) fn fast_digit_counts(text: &[u8], len: usize) -> Option<(u32, u32)> {
    let 1..=8 = len else {
        return None;
    };
    let (word, len) = (load_digits(text, len), len as u32);
    let others = non_digits(word);
    // This and `other_byte` are both 0 if the number has no point.
    let point_and_places = (64 + 7 - others.trailing_zeros()) / 8;
    let other_byte = word & ((others >> 7) * 0xff);
    let whole = len - point_and_places;
    let is_plain = (other_byte == (others >> 7) * u64::from(b'.' ^ b'0'))
        & (others & others.wrapping_sub(1) == 0)
        & ((whole == 1) | (whole > 1) & (text[0] != b'0'))
        & (point_and_places != 1);
    is_plain.then_some((whole, point_and_places.saturating_sub(1)))
}

/// Whether the first `len` bytes are an integer of up to `most` digits, with no sign and no leading
/// zero. `most` must be at most 8.
#[inline(always)]
pub(super) fn is_short_integer(text: &[u8], len: usize, most: usize) -> bool {
    len.wrapping_sub(1) < most
        && (non_digits(load_digits(text, len)) == 0) & ((text[0] != b'0') | (len == 1))
}

#[inline(always)]
fn split_sign(text: &[u8], len: usize) -> (bool, &[u8], usize) {
    let sign = usize::from(text[0] == b'-');
    (sign == 1, &text[sign..], len.wrapping_sub(sign))
}

#[inline(always)]
pub(crate) fn fast_integer(text: &[u8], len: usize) -> Option<i64> {
    let (is_negative, text, len) = split_sign(text, len);
    let magnitude = unsigned(text, len)? as i64;
    Some(if is_negative { -magnitude } else { magnitude })
}

/// Parses an unsigned number. Gives its digits as one integer, and how many of them stood after the
/// point.
#[inline(always)]
fn digits_and_places(text: &[u8], len: usize) -> Option<(u64, usize)> {
    if let 2..=8 = len {
        let word = load_digits(text, len);
        let others = non_digits(word);
        if others == 0 {
            return Some((add_up(word), 0));
        }
        let point = others.trailing_zeros() - 7;
        if !others.is_power_of_two() || (word >> point) as u8 != b'.' ^ b'0' {
            return None;
        }
        let (whole, fraction) = (word & ((1 << point) - 1), word & (!0xff << point));
        return Some((add_up(whole << 8 | fraction), 7 - point as usize / 8));
    }
    if len > EXACT_DIGITS {
        return None;
    }
    let point = (Lane::new(text).find(b'.') | 1 << len).trailing_zeros() as usize;
    let whole = unsigned(text, point)?;
    if point == len {
        return Some((whole, 0));
    }
    let places = len - point - 1;
    let fraction = unsigned(&text[point + 1..], places)?;
    Some((whole * POWERS_OF_TEN[places] + fraction, places))
}

#[inline(always)]
pub(crate) fn fast_double(text: &[u8], len: usize) -> Option<f64> {
    let (is_negative, text, len) = split_sign(text, len);
    let (digits, places) = digits_and_places(text, len)?;
    let magnitude = digits as i64 as f64 / POWERS_OF_TEN[places] as i64 as f64;
    Some(if is_negative { -magnitude } else { magnitude })
}

#[inline(always)]
pub(crate) fn fast_decimal(text: &[u8], len: usize, precision: u8, scale: u8) -> Option<i64> {
    let (is_negative, text, len) = split_sign(text, len);
    let (digits, places) = digits_and_places(text, len)?;
    let factor = POWERS_OF_TEN.get(usize::from(scale).checked_sub(places)?)?;
    let magnitude = (digits as i64).checked_mul(*factor as i64)?;
    let fits = i128::from(magnitude) < tributary_plan::text::POWERS_OF_TEN[usize::from(precision)];
    fits.then_some(if is_negative { -magnitude } else { magnitude })
}

/// The number of days from the first of March of the year -400 to 1970-01-01.
const DAYS_BEFORE_1970: i32 = 865_565;

/// For each month, its length, and how many days after the first of March it starts.
const MONTHS: [(u32, u32); 13] = [
    (0, 0),
    (31, 306),
    (28, 337),
    (31, 0),
    (30, 31),
    (31, 61),
    (30, 92),
    (31, 122),
    (31, 153),
    (30, 184),
    (31, 214),
    (30, 245),
    (31, 275),
];

/// Parses `yyyy-MM-dd` to days since 1970. The 29th of February is left to the full parser.
#[inline(always)]
pub(crate) fn fast_date(text: &[u8], len: usize) -> Option<i32> {
    const DASHES: u64 = u64::from_le_bytes(*b"\0\0\0\0\xff\0\0\xff");
    let head = load_word(text) ^ u64::from_le_bytes(*b"0000-00-");
    let day = (load_word(&text[2..]) ^ ZEROS) >> 48;
    let digits = head & 0xffff_ffff | (head >> 40) << 32 | day << 48;
    if len != 10 || head & DASHES | non_digits(digits) != 0 {
        return None;
    }
    let pairs = digits.wrapping_mul(10 << 8 | 1) >> 8;
    let pair = |index: u32| u32::from((pairs >> (16 * index)) as u8);
    let (month, day) = (pair(2), pair(3).wrapping_sub(1));
    let &(_, first_day) = MONTHS.get(month as usize).filter(|(days, _)| day < *days)?;
    // Years start in March, and count from 400 before the year 0 so that none is negative.
    let year = pair(0) * 100 + pair(1) + 400 - u32::from(month <= 2);
    let days = year * 365 + year / 4 - year / 100 + year / 400 + first_day + day;
    Some(days as i32 - DAYS_BEFORE_1970)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::{ProptestConfig, prop_assert_eq, proptest};
    use proptest::test_runner::RngSeed;
    use tributary_plan::text;

    use super::{fast_date, fast_decimal, fast_double, fast_integer};

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 3000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn agrees_with_the_full_parsers(
            written in "-?[0-9]{0,17}|-?[0-9]{0,9}\\.[0-9]{0,8}|[-0-9./:é]{0,9}|[0-9]{4}-[01][0-9]-[0-3][0-9/]",
        ) {
            let (plain, len) = (written.as_bytes(), written.len());
            let padded = [plain, &[b'7'; 32]].concat();
            if let Some(integer) = fast_integer(&padded, len) {
                prop_assert_eq!(text::parse_integer(plain), Some(integer));
            }
            if let Some(double) = fast_double(&padded, len) {
                prop_assert_eq!(text::parse_double(plain).map(f64::to_bits), Some(double.to_bits()));
            }
            if let Some(digits) = fast_decimal(&padded, len, 9, 3) {
                prop_assert_eq!(text::parse_decimal(plain, 9, 3), Some(digits.into()));
            }
            if let Some(days) = fast_date(&padded, len) {
                prop_assert_eq!(text::parse_date(plain), Some(days));
            }
        }
    }

    #[test]
    fn takes_the_usual_spellings() {
        let padded = |text: &str| [text.as_bytes(), &[0; 32]].concat();
        assert_eq!(
            fast_integer(&padded("-123456789012"), 13),
            Some(-123_456_789_012)
        );
        assert_eq!(fast_double(&padded("21168.23"), 8), Some(21168.23));
        assert_eq!(fast_double(&padded("173665.47"), 9), Some(173_665.47));
        assert_eq!(fast_date(&padded("1970-02-01"), 10), Some(31));
    }
}
