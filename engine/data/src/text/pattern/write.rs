//! Writing a time by a pattern.

use jiff::tz::TimeZone;

use super::fields::{Moment, write_field, write_zone};
use super::{DatetimePattern, Item, legacy};
use crate::calendar;
use crate::text::write_padded;

impl DatetimePattern {
    pub fn write_timestamp(&self, out: &mut Vec<u8>, micros: i64, zone: &TimeZone) {
        let (days, time_of_day) = calendar::split_local(calendar::to_local(micros, zone));
        let moment = Moment {
            micros,
            zone,
            days,
            date: calendar::civil_from_days(days),
            time_of_day,
        };
        self.write_moment(out, &moment);
    }

    pub fn write_date(&self, out: &mut Vec<u8>, days: i32) {
        let date = calendar::civil_from_days(days);
        let moment = Moment {
            micros: 0,
            zone: &TimeZone::UTC,
            days,
            date,
            time_of_day: 0,
        };
        self.write_moment(out, &moment);
    }

    #[inline]
    fn write_moment(&self, out: &mut Vec<u8>, moment: &Moment) {
        if let Some(rules) = self.legacy {
            return legacy::write(out, &self.items, moment, rules);
        }
        let layout = self.layout.as_ref();
        if !layout.is_some_and(|it| it.write(out, moment.date, moment.time_of_day)) {
            self.write_items(out, &self.items, moment);
        }
    }

    fn write_items(&self, out: &mut Vec<u8>, items: &[Item], moment: &Moment) {
        for item in items {
            match item {
                Item::Literal(byte) => out.push(*byte),
                Item::Optional(items) => self.write_items(out, items, moment),
                Item::Field(b'y', count) => self.write_year(out, moment.date.0, *count),
                Item::Field(letter @ (b'V' | b'z' | b'O' | b'X' | b'x' | b'Z'), count) => {
                    write_zone(out, *letter, *count, moment);
                }
                Item::Field(letter, count) => write_field(out, *letter, *count, moment),
            }
        }
    }

    fn write_year(&self, out: &mut Vec<u8>, year: i32, count: usize) {
        let year = if self.has_era && year < 1 {
            1 - year
        } else {
            year
        };
        let digits = u64::from(year.unsigned_abs());
        if count == 2 {
            return write_padded(out, digits % 100, 2);
        }
        if year < 0 {
            out.push(b'-');
        } else if count >= 4 && digits >= 10u64.pow(count as u32) {
            out.push(b'+');
        }
        write_padded(out, digits, count);
    }
}
