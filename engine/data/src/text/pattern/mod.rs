//! Java's date and time patterns, such as `yyyy-MM-dd'T'HH:mm:ss`, as far as Spark takes them.

mod fields;
mod fixed;
mod legacy;
mod parse;
mod write;
mod zone_names;

use self::fixed::FixedLayout;
pub use self::legacy::{LegacyRules, PatternUsage};
use crate::{Error, Result};

pub const MONTH_NAMES: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const DAY_NAMES: [&str; 7] = [
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
    "Sunday",
];

/// A compiled pattern. Names of months and days are English.
#[derive(Clone, Debug)]
pub struct DatetimePattern {
    items: Vec<Item>,
    /// Without an era, a year is counted through zero.
    has_era: bool,
    layout: Option<FixedLayout>,
    /// Set for a pattern of Spark 2.
    legacy: Option<LegacyRules>,
}

#[derive(Clone, Debug)]
enum Item {
    Literal(u8),
    /// A pattern letter, and how many times it is repeated.
    Field(u8, usize),
    /// `[...]`, which a text may leave out.
    Optional(Vec<Item>),
}

/// Optional sections nest no deeper than this.
const MAX_NESTING: usize = 16;

impl DatetimePattern {
    pub fn new(pattern: &str) -> Result<Self> {
        let items = read_items(&mut pattern.as_bytes(), 0);
        let items = items.map_err(|error| error.with_detail(format!("'{pattern}'")))?;
        let has_era = find_letter(&items, b"G").is_some();
        let layout = FixedLayout::new(&items);
        Ok(Self {
            items,
            has_era,
            layout,
            legacy: None,
        })
    }

    /// With `legacy` rules, a pattern as Spark 2 read it.
    pub fn with_rules(pattern: &str, legacy: Option<LegacyRules>) -> Result<Self> {
        if legacy.is_none() {
            return Self::new(pattern);
        }
        let items = legacy::read_items(pattern.as_bytes());
        Ok(Self {
            items: items.map_err(|error| error.with_detail(format!("'{pattern}'")))?,
            has_era: false,
            layout: None,
            legacy,
        })
    }

    /// Whether all the times of a day are written alike.
    pub fn has_only_date(&self) -> bool {
        find_letter(&self.items, b"aHkKhmsSVzOXxZ").is_none()
    }

    /// Refuses the letters that Spark only writes.
    pub fn check_readable(&self) -> Result<()> {
        if has_field(&self.items, &|letter, count| letter == b'z' && count >= 4) {
            return Err(Error::unsupported("reading the full zone name `zzzz`"));
        }
        if self.legacy.is_some() {
            // Without a day of the month, Java would work the date out from the day of the week.
            let is_by_weeks = find_letter(&self.items, b"YwWuF").is_some()
                || find_letter(&self.items, b"E").is_some()
                    && find_letter(&self.items, b"dD").is_none();
            return match is_by_weeks {
                true => Err(Error::unsupported("reading a date by its week")),
                false => Ok(()),
            };
        }
        match find_letter(&self.items, b"EFQq") {
            Some(letter) => Err(unrecognized(format!(
                "`{letter}` can be written, but not read"
            ))),
            None => Ok(()),
        }
    }
}

fn has_field(items: &[Item], test: &dyn Fn(u8, usize) -> bool) -> bool {
    items.iter().any(|item| match item {
        Item::Field(letter, count) => test(*letter, *count),
        Item::Optional(items) => has_field(items, test),
        Item::Literal(_) => false,
    })
}

fn find_letter(items: &[Item], letters: &[u8]) -> Option<char> {
    items.iter().find_map(|item| match item {
        Item::Field(letter, _) if letters.contains(letter) => Some(char::from(*letter)),
        Item::Optional(items) => find_letter(items, letters),
        _ => None,
    })
}

fn invalid(problem: impl std::fmt::Display) -> Error {
    Error::new(
        "INVALID_DATETIME_PATTERN",
        format!("the datetime pattern is invalid: {problem}"),
    )
}

/// Makes the error for a pattern that Spark 2 accepted and later versions refuse.
fn unrecognized(problem: impl std::fmt::Display) -> Error {
    let message = format!("the datetime pattern is invalid: {problem}");
    Error::new("INCONSISTENT_BEHAVIOR_CROSS_VERSION", message)
}

fn read_items(pattern: &mut &[u8], depth: usize) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    let mut is_quoted = false;
    while let Some(&byte) = pattern.split_off_first() {
        match byte {
            b'\'' if pattern.first() == Some(&b'\'') => {
                pattern.split_off_first();
                items.push(Item::Literal(byte));
            }
            b'\'' => is_quoted = !is_quoted,
            _ if is_quoted => items.push(Item::Literal(byte)),
            b'[' if depth == MAX_NESTING => return Err(invalid("it nests too deeply")),
            b'[' => items.push(Item::Optional(read_items(pattern, depth + 1)?)),
            b']' if depth > 0 => break,
            b']' | b'{' | b'}' | b'#' => {
                return Err(unrecognized(format!(
                    "`{}` must be quoted",
                    char::from(byte)
                )));
            }
            _ if byte.is_ascii_alphabetic() => {
                let more = pattern.iter().take_while(|next| **next == byte).count();
                *pattern = &pattern[more..];
                check_field(byte, more + 1)?;
                items.push(Item::Field(byte, more + 1));
            }
            _ => items.push(Item::Literal(byte)),
        }
    }
    match is_quoted {
        true => Err(invalid("a quote is not closed")),
        false => Ok(items),
    }
}

fn check_field(byte: u8, count: usize) -> Result<()> {
    let letter = char::from(byte);
    let is_allowed = match letter {
        'Y' | 'W' | 'w' | 'u' | 'e' | 'c' => {
            let error = unrecognized(format!("`{letter}` counts by weeks"));
            return Err(error.with_help("write a year as `yyyy`, and a day of the week as `E`"));
        }
        'a' | 'F' => count == 1,
        'd' | 'H' | 'h' | 'K' | 'k' | 'm' | 's' => count <= 2,
        'D' => count <= 3,
        'G' | 'M' | 'L' | 'E' | 'Q' | 'q' | 'z' => count <= 4,
        'X' | 'x' | 'Z' => count <= 5,
        'y' => count <= 6,
        'S' => count <= 9,
        'V' => count == 2,
        'O' => count == 1 || count == 4,
        _ => {
            return Err(invalid(format!(
                "`{letter}` means nothing, and must be quoted"
            )));
        }
    };
    let problem = || format!("`{letter}` cannot stand {count} times");
    match letter {
        _ if is_allowed => Ok(()),
        'X' | 'x' | 'V' | 'O' | 'Q' | 'q' => Err(invalid(problem())),
        _ => Err(unrecognized(problem())),
    }
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;
    use crate::text::parse_timestamp;

    #[test]
    fn what_is_written_reads_back() {
        let zone = TimeZone::get("America/New_York").unwrap();
        let at = parse_timestamp(b"2024-03-05 19:08:09", &zone).unwrap();
        for (pattern, expected) in [
            ("yyyyMMddHHmmss", "20240305190809"),
            ("d MMMM yy, h:mm:ss a", "5 March 24, 7:08:09 PM"),
            (
                "yyyy-DDD'T'kk:mm[:ss.SSS]XXX",
                "2024-065T19:08:09.000-05:00",
            ),
            ("y/M/d H''m''s VV", "2024/3/5 19'8'9 America/New_York"),
        ] {
            let pattern = DatetimePattern::new(pattern).unwrap();
            let mut written = Vec::new();
            pattern.write_timestamp(&mut written, at, &zone);
            assert_eq!(written, expected.as_bytes());
            assert_eq!(pattern.parse_timestamp(&written, &zone), Some(at));
        }
    }

    #[test]
    fn reading_is_strict() {
        let pattern = DatetimePattern::new("yyyy-MM-dd").unwrap();
        for bad in [
            "2023-02-29",
            "2024-3-05",
            "2024-03-05 ",
            "24-03-05",
            "20240-03-05",
        ] {
            assert_eq!(pattern.parse_date(bad.as_bytes()), None, "{bad}");
        }
    }
}
