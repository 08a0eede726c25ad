//! Moves a time by months, days and microseconds, as the clocks of its zone count them.

use jiff::tz::TimeZone;
use tributary_plan::{DataType as T, Settings, calendar};

/// Returns the zone in which calendar arithmetic on this type is done.
pub(super) fn zone_of(data_type: &T, settings: &Settings) -> TimeZone {
    match data_type {
        T::Timestamp => settings.time_zone.clone(),
        _ => TimeZone::UTC,
    }
}

/// Moves an instant by months and days on the zone's calendar, and then by elapsed time.
pub(super) fn shift(at: i64, months: i64, days: i64, micros: i64, zone: &TimeZone) -> Option<i64> {
    if months == 0 && days == 0 {
        return at.checked_add(micros);
    }
    let (mut day, time) = calendar::split_local(calendar::to_local(at, zone));
    if months != 0 {
        day = calendar::add_months(day, months)?;
    }
    let local = calendar::join_local(i32::try_from(days.checked_add(day.into())?).ok()?, time)?;
    let offset = calendar::offset_at(at, zone);
    calendar::from_local_preferring(local, zone, Some(offset)).checked_add(micros)
}
