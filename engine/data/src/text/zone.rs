//! Time zones by the names that Java knows.

use jiff::tz::{Offset, TimeZone};

use crate::{Error, Result};

/// The three-letter ids of Java's `ZoneId.SHORT_IDS`.
const SHORT_IDS: [(&str, &str); 28] = [
    ("ACT", "Australia/Darwin"),
    ("AET", "Australia/Sydney"),
    ("AGT", "America/Argentina/Buenos_Aires"),
    ("ART", "Africa/Cairo"),
    ("AST", "America/Anchorage"),
    ("BET", "America/Sao_Paulo"),
    ("BST", "Asia/Dhaka"),
    ("CAT", "Africa/Harare"),
    ("CNT", "America/St_Johns"),
    ("CST", "America/Chicago"),
    ("CTT", "Asia/Shanghai"),
    ("EAT", "Africa/Addis_Ababa"),
    ("ECT", "Europe/Paris"),
    ("EST", "-05:00"),
    ("HST", "-10:00"),
    ("IET", "America/Indiana/Indianapolis"),
    ("IST", "Asia/Kolkata"),
    ("JST", "Asia/Tokyo"),
    ("MIT", "Pacific/Apia"),
    ("MST", "-07:00"),
    ("NET", "Asia/Yerevan"),
    ("NST", "Pacific/Auckland"),
    ("PLT", "Asia/Karachi"),
    ("PNT", "America/Phoenix"),
    ("PRT", "America/Puerto_Rico"),
    ("PST", "America/Los_Angeles"),
    ("SST", "Pacific/Guadalcanal"),
    ("VST", "Asia/Ho_Chi_Minh"),
];

const LARGEST_OFFSET_SECONDS: i32 = 18 * 3600;

/// A region such as `Europe/Oslo`, an offset such as `+05:30` or `UTC+1`, or a short id.
pub fn parse_time_zone(name: &str) -> Result<TimeZone> {
    find_time_zone(name).ok_or_else(|| {
        Error::new("INVALID_TIMEZONE", "the time zone is unknown")
            .with_detail(format!("'{name}'"))
            .with_help("use a region such as 'Europe/Oslo', or an offset such as '+05:30'")
    })
}

pub(super) fn find_time_zone(name: &str) -> Option<TimeZone> {
    let short = SHORT_IDS.iter().find(|(id, _)| *id == name);
    let name = short.map_or(name, |(_, long)| long);
    let mut prefixes = ["UTC", "GMT", "UT"].iter();
    let unprefixed = prefixes.find_map(|prefix| name.strip_prefix(prefix));
    match unprefixed.unwrap_or(name).as_bytes() {
        [] if unprefixed.is_some() => Some(TimeZone::UTC),
        b"Z" => Some(TimeZone::UTC),
        [b'+', offset @ ..] => fixed(offset_seconds(offset)?),
        [b'-', offset @ ..] => fixed(-offset_seconds(offset)?),
        _ => TimeZone::get(name).ok(),
    }
}

pub(super) fn fixed(seconds: i32) -> Option<TimeZone> {
    let offset = Offset::from_seconds(seconds).ok()?;
    (seconds.abs() <= LARGEST_OFFSET_SECONDS).then(|| TimeZone::fixed(offset))
}

/// `h`, `hh`, `hhmm`, `hhmmss`, or the same with colons.
fn offset_seconds(text: &[u8]) -> Option<i32> {
    let parts: Vec<&[u8]> = match text.len() {
        _ if text.contains(&b':') => text.split(|byte| *byte == b':').collect(),
        1 | 2 | 4 | 6 => text.chunks(2).collect(),
        _ => return None,
    };
    let mut units = [3600, 60, 1].into_iter();
    parts.into_iter().try_fold(0, |seconds, part| {
        let (tens, ones) = match *part {
            [ones @ b'0'..=b'9'] => (b'0', ones),
            [tens @ b'0'..=b'5', ones @ b'0'..=b'9'] => (tens, ones),
            _ => return None,
        };
        Some(seconds + i32::from((tens - b'0') * 10 + (ones - b'0')) * units.next()?)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::calendar::offset_at;

    #[test]
    fn takes_regions_offsets_and_short_ids() {
        let minutes = |name| find_time_zone(name).map(|zone| offset_at(0, &zone) / 60);
        assert_eq!(minutes("Asia/Kolkata"), Some(330));
        assert_eq!(minutes("GMT-0130"), Some(-90));
        assert_eq!(minutes("+1:5"), Some(65));
        assert_eq!(minutes("PST"), Some(-480));
        assert_eq!(minutes("+19:00"), None);
        assert_eq!(minutes(""), None);
    }
}
