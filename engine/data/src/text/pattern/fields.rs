//! Writes one field of a time, such as its month or its zone.

use jiff::tz::TimeZone;

use super::zone_names::{full_name_of_zone, name_of_zone};
use super::{DAY_NAMES, MONTH_NAMES};
use crate::calendar::{self, MICROS_PER_SECOND};
use crate::text::write_padded;

/// An instant, and what a zone's calendar and clock show at it.
#[derive(Clone, Copy)]
pub(super) struct Moment<'a> {
    pub micros: i64,
    pub zone: &'a TimeZone,
    pub days: i32,
    pub date: (i32, u32, u32),
    pub time_of_day: i64,
}

pub(super) fn write_field(out: &mut Vec<u8>, letter: u8, count: usize, moment: &Moment) {
    let (year, month, day) = moment.date;
    let seconds = (moment.time_of_day / MICROS_PER_SECOND) as u32;
    let (hour, quarter) = (seconds / 3600, month.div_ceil(3));
    let name = |full: &'static str| &full.as_bytes()[..if count == 4 { full.len() } else { 3 }];
    let number = match (letter, count) {
        (b'M' | b'L', 3..) => return out.extend(name(MONTH_NAMES[month as usize - 1])),
        (b'E', _) => return out.extend(name(DAY_NAMES[calendar::weekday(moment.days) as usize])),
        (b'a', _) => return out.extend(if hour < 12 { b"AM" } else { b"PM" }),
        (b'G', 4) if year < 1 => return out.extend(b"Before Christ"),
        (b'G', 4) => return out.extend(b"Anno Domini"),
        (b'G', _) => return out.extend(if year < 1 { b"BC" } else { b"AD" }),
        (b'Q' | b'q', 3) => return out.extend([b'Q', b'0' + quarter as u8]),
        (b'Q' | b'q', 4) => {
            let ordinal = ["1st", "2nd", "3rd", "4th"][quarter as usize - 1];
            return out.extend(ordinal.bytes().chain(*b" quarter"));
        }
        (b'Q' | b'q', _) => quarter,
        (b'M' | b'L', _) => month,
        (b'd', _) => day,
        (b'D', _) => calendar::day_of_year(moment.days),
        (b'F', _) => (day - 1) % 7 + 1,
        (b'H', _) => hour,
        (b'k', _) => (hour + 23) % 24 + 1,
        (b'K', _) => hour % 12,
        (b'h', _) => (hour + 11) % 12 + 1,
        (b'm', _) => seconds / 60 % 60,
        (b's', _) => seconds % 60,
        _ => (moment.time_of_day % MICROS_PER_SECOND) as u32 * 1000 / 10u32.pow(9 - count as u32),
    };
    write_padded(out, number.into(), count);
}

pub(super) fn write_zone(out: &mut Vec<u8>, letter: u8, count: usize, moment: &Moment) {
    let offset = calendar::offset_at(moment.micros, moment.zone);
    let total = u64::from(offset.unsigned_abs());
    let (hours, minutes, seconds) = (total / 3600, total / 60 % 60, total % 60);
    // The digits of the hour, whether colons follow, and how many of the other two parts do.
    let (width, colons, more_parts) = match (letter, count, moment.zone.iana_name()) {
        (b'V', _, Some(name)) => return out.extend(name.bytes()),
        (b'z', _, Some(id)) => {
            let rules = moment
                .zone
                .to_offset_info(calendar::instant_for_rules(moment.micros));
            let name = match count {
                4 => full_name_of_zone(id, rules.dst().is_dst()),
                _ => name_of_zone(id, rules.dst().is_dst()),
            };
            return out.extend(name.unwrap_or(rules.abbreviation()).bytes());
        }
        (b'O', ..) | (b'Z', 4, _) => {
            out.extend(b"GMT");
            match count {
                _ if offset == 0 => return,
                1 => (
                    1,
                    true,
                    usize::from(total % 3600 > 0) + usize::from(seconds > 0),
                ),
                _ => (2, true, 1 + usize::from(seconds > 0)),
            }
        }
        (b'X' | b'V' | b'z', ..) | (b'Z', 5, _) if offset == 0 => return out.push(b'Z'),
        (b'Z', ..=3, _) | (b'X' | b'x', 2, _) => (2, false, 1),
        (b'X' | b'x', 1, _) => (2, false, usize::from(minutes > 0)),
        (b'X' | b'x', 3, _) => (2, true, 1),
        _ => (
            2,
            count != 4 || letter == b'z',
            1 + usize::from(seconds > 0),
        ),
    };
    out.push(if offset < 0 { b'-' } else { b'+' });
    write_padded(out, hours, width);
    for part in [minutes, seconds].into_iter().take(more_parts) {
        out.extend(colons.then_some(b':'));
        write_padded(out, part, 2);
    }
}
