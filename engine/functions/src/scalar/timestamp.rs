//! The clock, the parts of a timestamp, arithmetic on timestamps, and time zones.

use jiff::tz::TimeZone;
use tributary_plan::calendar::{
    MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND, OffsetCache,
    civil_from_days, days_in_month, fixed_offset, from_local, from_local_preferring, join_local,
    offset_at, split_local, to_local, weekday,
};
use tributary_plan::text::{interval_unit_size, parse_time_zone};
use tributary_plan::{DataType as T, Error, Expr, IntervalUnit, Result, Value};

use super::date::{self, Unit, field_out_of_bounds};
use super::time_shift::{shift, zone_of};
use crate::bind::{Builtins, Call, Local, Raw, Text, Timestamp, string};
use crate::errors::{datetime_overflow, invalid_parameter};
use crate::kernels::decimal;

pub(super) fn register(functions: &mut Builtins) {
    functions.binder("current_timestamp now", |call| clock(call, T::Timestamp));
    functions.binder("localtimestamp", |call| clock(call, T::TimestampNtz));
    functions.binder("current_date curdate", |call| clock(call, T::Date));
    functions.binder("current_timezone", |call| {
        call.arity(0..=0).map(|()| session_zone(&call))
    });

    for (name, size, count) in [
        ("hour", MICROS_PER_HOUR, 24),
        ("minute", MICROS_PER_MINUTE, 60),
        ("second", MICROS_PER_SECOND, 60),
    ] {
        functions.binder(name, move |call| {
            if call.args.first().is_some_and(|it| it.data_type().is_time()) {
                return call.apply(move |Raw(at): Raw<i64>| (at / size % count) as i32);
            }
            as_local_times(call, 0)?
                .apply(move |Local(at)| (split_local(at).1 / size % count) as i32)
        });
    }
    functions.binder("extract date_part datepart", extract);
    functions.binder("date_trunc", |call| {
        let zone = call.settings.time_zone.clone();
        let known = call.known(0);
        let known = known.and_then(|unit| Unit::named(unit.as_str()?.as_bytes()));
        let offset = fixed_offset(&zone).map(|it| i64::from(it) * MICROS_PER_SECOND);
        call.apply(move |unit: Text, Timestamp(at)| {
            let unit = known.or_else(|| Unit::named(unit.0))?;
            Some(Timestamp(match offset {
                Some(offset) => {
                    truncate_local(at.saturating_add(offset), unit)?.saturating_sub(offset)
                }
                None => truncate(at, unit, &zone)?,
            }))
        })
    });
    functions.binder("timestampadd", add);
    functions.binder("timestampdiff timediff", difference);
    functions.binder("months_between", |call| {
        let zone = call.settings.time_zone.clone();
        call.defaults(2, [Expr::boolean(true)])?.apply(
            move |Timestamp(end), Timestamp(start), rounds: bool| {
                let months = months_between(end, start, &zone);
                if rounds {
                    (months * 1e8 + 0.5).floor() / 1e8
                } else {
                    months
                }
            },
        )
    });

    for (names, unit) in [
        ("unix_seconds", MICROS_PER_SECOND),
        ("unix_millis", 1000),
        ("unix_micros", 1),
    ] {
        functions.binder(names, move |mut call| {
            call.arity(1..=1)?;
            if *call.type_of(0) != T::TimestampNtz {
                call.require(0, &T::Timestamp)?;
            }
            call.apply(move |Raw(at): Raw<i64>| at.div_euclid(unit))
        });
    }
    functions.binder("timestamp_seconds", |call| from_epoch(call, 6));
    functions.binder("timestamp_millis", |call| from_epoch(call, 3));
    functions.binder("timestamp_micros", |call| from_epoch(call, 0));
    functions.binder("make_timestamp try_make_timestamp", |call| {
        let data_type = match call.args.len() {
            ..=3 => T::Timestamp,
            _ => call.settings.timestamp_type(),
        };
        make_timestamp(call, data_type)
    });
    functions.binder("make_timestamp_ltz try_make_timestamp_ltz", |call| {
        make_timestamp(call, T::Timestamp)
    });
    functions.binder("make_timestamp_ntz try_make_timestamp_ntz", |call| {
        make_timestamp(call, T::TimestampNtz)
    });

    functions.binder("from_utc_timestamp", |call| {
        move_clock(call, OffsetCache::to_local)
    });
    functions.binder("to_utc_timestamp", |call| {
        move_clock(call, OffsetCache::to_instant)
    });
    functions.binder("convert_timezone", |mut call| {
        call.arity(2..=3)?;
        if call.args.len() == 2 {
            call.args.insert(0, session_zone(&call));
        }
        let (mut sources, source_is_known) = call.compile_when_used(0, zone_named)?;
        let (mut targets, target_is_known) = call.compile_when_used(1, zone_named)?;
        let call = call.can_fail(!source_is_known || !target_is_known);
        call.apply(
            move |source: Text, target: Text, Local(at)| -> Result<Local> {
                let instant = sources.get(source, zone_named)?.to_instant(at);
                Ok(Local(targets.get(target, zone_named)?.to_local(instant)))
            },
        )
    });
}

fn clock(call: Call, data_type: T) -> Result<Expr> {
    call.arity(0..=0)?;
    let local = to_local(call.settings.now, &call.settings.time_zone);
    let value = match data_type {
        T::Date => split_local(local).0.into(),
        T::TimestampNtz => local,
        _ => call.settings.now,
    };
    Ok(Expr::literal(Value::Integer(value), data_type))
}

/// Casts the arguments from `first` on to local times. A string is first read as an instant, so
/// that an offset in it is applied.
fn as_local_times(mut call: Call, first: usize) -> Result<Call> {
    for index in first..call.args.len() {
        if *call.type_of(index) == T::String {
            call.cast(index, &T::Timestamp)?;
        }
    }
    Ok(call)
}

fn session_zone(call: &Call) -> Expr {
    let zone = &call.settings.time_zone;
    let minutes = offset_at(0, zone) / 60;
    let sign = if minutes < 0 { '-' } else { '+' };
    let offset = format!("{sign}{:02}:{:02}", minutes.abs() / 60, minutes.abs() % 60);
    string(zone.iana_name().unwrap_or(&offset))
}

fn extract(mut call: Call) -> Result<Expr> {
    call.arity(2..=2)?;
    let Value::String(field) = call.constant(0)? else {
        return Ok(Expr::null(T::Double));
    };
    let unknown = || {
        Error::new(
            "INVALID_EXTRACT_FIELD",
            format!("there is no field `{field}` to extract here"),
        )
    };
    call.args.remove(0);
    let (name, unit) = match field.to_uppercase().as_str() {
        "YEAR" | "Y" | "YEARS" | "YR" | "YRS" => ("year", Some(IntervalUnit::Year)),
        "MONTH" | "MON" | "MONS" | "MONTHS" => ("month", Some(IntervalUnit::Month)),
        "DAY" | "D" | "DAYS" => ("day", Some(IntervalUnit::Day)),
        "HOUR" | "H" | "HOURS" | "HR" | "HRS" => ("hour", Some(IntervalUnit::Hour)),
        "MINUTE" | "M" | "MIN" | "MINS" | "MINUTES" => ("minute", Some(IntervalUnit::Minute)),
        "SECOND" | "S" | "SEC" | "SECONDS" | "SECS" => ("exact_second", Some(IntervalUnit::Second)),
        "YEAROFWEEK" => ("yearofweek", None),
        "QUARTER" | "QTR" => ("quarter", None),
        "WEEK" | "W" | "WEEKS" => ("weekofyear", None),
        "DAYOFWEEK" | "DOW" => ("dayofweek", None),
        "DAYOFWEEK_ISO" | "DOW_ISO" => ("dayofweek_iso", None),
        "DOY" => ("dayofyear", None),
        _ => return Err(unknown()),
    };
    call.name = name;
    if *call.type_of(0) == T::CalendarInterval {
        return super::calendar_interval::part(call, unit.ok_or_else(unknown)?);
    }
    if let T::YearMonthInterval(first, last) | T::DayTimeInterval(first, last) = *call.type_of(0) {
        return interval_part(
            call,
            unit.filter(|unit| (first..=last).contains(unit))
                .ok_or_else(unknown)?,
        );
    }
    match name {
        "yearofweek" => date::part(call, |day| civil_from_days(date::thursday_of_week(day)).0),
        "dayofweek_iso" => date::part(call, |day| weekday(day) as i32 + 1),
        "exact_second" if call.type_of(0).is_time() => call
            .returning(T::decimal(8, 6))
            .apply(|Raw(at): Raw<i64>| Raw(at % MICROS_PER_MINUTE)),
        "exact_second" => call
            .returning(T::decimal(8, 6))
            .apply(|Local(at)| Raw(at.rem_euclid(MICROS_PER_MINUTE))),
        _ => call.other(name, call.args.clone()),
    }
}

fn interval_part(call: Call, unit: IntervalUnit) -> Result<Expr> {
    let size = interval_unit_size(unit);
    let (data_type, divisor, modulus) = match unit {
        IntervalUnit::Year | IntervalUnit::Day => (T::Int, size, i64::MAX),
        IntervalUnit::Month => (T::TinyInt, size, 12),
        IntervalUnit::Hour => (T::TinyInt, size, 24),
        IntervalUnit::Minute => (T::TinyInt, size, 60),
        IntervalUnit::Second => (T::decimal(8, 6), 1, MICROS_PER_MINUTE),
    };
    call.returning(data_type)
        .apply(move |Raw(amount): Raw<i64>| Raw(amount / divisor % modulus))
}

#[inline]
fn truncate_local(local: i64, unit: Unit) -> Option<i64> {
    let (day, time) = split_local(local);
    match unit {
        Unit::Micros(size) => join_local(day, time - time % size),
        Unit::Days(1) => join_local(day, 0),
        _ => join_local(date::truncate(day, unit)?, 0),
    }
}

fn truncate(at: i64, unit: Unit, zone: &TimeZone) -> Option<i64> {
    let local = truncate_local(to_local(at, zone), unit)?;
    let keeps_offset = matches!(unit, Unit::Micros(_) | Unit::Days(1));
    let preferred = keeps_offset.then(|| offset_at(at, zone));
    Some(from_local_preferring(local, zone, preferred))
}

fn unit_argument(call: &Call) -> Result<Unit> {
    call.arity(3..=3)?;
    let name = call.constant_string(0)?;
    let unit = Unit::named(name.as_bytes()).or(name
        .eq_ignore_ascii_case("dayofyear")
        .then_some(Unit::Days(1)));
    unit.ok_or_else(|| invalid_parameter(call.name, format!("`{name}` is no unit of time")))
}

fn add(mut call: Call) -> Result<Expr> {
    let unit = unit_argument(&call)?;
    if *call.type_of(2) != T::TimestampNtz {
        call.coerce(2, &T::Timestamp)?;
    }
    let data_type = call.type_of(2).clone();
    let zone = zone_of(&data_type, call.settings);
    call.returning(data_type)
        .apply(move |_: Text, count: i64, Raw(at): Raw<i64>| {
            let moved = || match unit {
                Unit::Months(size) => shift(at, count.checked_mul(size)?, 0, 0, &zone),
                Unit::Days(size) => shift(at, 0, count.checked_mul(size)?, 0, &zone),
                Unit::Micros(size) => at.checked_add(count.checked_mul(size)?),
            };
            moved().map(Raw).ok_or_else(datetime_overflow)
        })
}

/// Binds `timestampdiff`: the number of whole units from one local time to another.
fn difference(call: Call) -> Result<Expr> {
    let unit = unit_argument(&call)?;
    as_local_times(call, 1)?.apply(move |_: Text, Local(start), Local(end)| match unit {
        Unit::Micros(size) => end.saturating_sub(start) / size,
        Unit::Days(size) => end.saturating_sub(start) / (size * MICROS_PER_DAY),
        Unit::Months(size) => {
            let ((first_day, first_time), (mut last_day, last_time)) =
                (split_local(start), split_local(end));
            if last_day.cmp(&first_day) == first_time.cmp(&last_time) {
                // The last day is not yet whole.
                last_day -= (last_day - first_day).signum();
            }
            // Counting 32 days for every month gives all months one length, so that whole months
            // can be found by division.
            let position = |day| {
                let (year, month, day) = civil_from_days(day);
                (i64::from(year) * 12 + i64::from(month)) * 32 + i64::from(day)
            };
            (position(last_day) - position(first_day)) / (size * 32)
        }
    })
}

/// As in Spark, the result is whole if both are on the same day of the month, or both on the last.
/// Otherwise the fraction counts 31 days to a month.
fn months_between(end: i64, start: i64, zone: &TimeZone) -> f64 {
    let on_calendar = |at: i64| {
        let days = split_local(to_local(at, zone)).0;
        let (year, month, day) = civil_from_days(days);
        let midnight = from_local(join_local(days, 0).unwrap_or(at), zone);
        let seconds = i64::from(day) * 86_400 + at.saturating_sub(midnight) / MICROS_PER_SECOND;
        (
            year * 12 + month as i32,
            day,
            day == days_in_month(year, month),
            seconds,
        )
    };
    let (end_month, end_day, ends_on_last, end_seconds) = on_calendar(end);
    let (start_month, start_day, starts_on_last, start_seconds) = on_calendar(start);
    let months = f64::from(end_month - start_month);
    match end_day == start_day || ends_on_last && starts_on_last {
        true => months,
        false => months + (end_seconds - start_seconds) as f64 / (31.0 * 86_400.0),
    }
}

/// Binds a function that makes a timestamp from a count since 1970. Each unit is ten to the
/// `places` microseconds.
fn from_epoch(mut call: Call, places: i32) -> Result<Expr> {
    call.arity(1..=1)?;
    let number = match call.type_of(0) {
        T::Void => call.cast(0, &T::BigInt).map(|()| T::BigInt)?,
        number if number.is_integer() || places == 6 && number.is_numeric() => number.clone(),
        _ => return Err(call.wrong_type(0, "an integer")),
    };
    let Some((precision, scale)) = decimal::shape(&number) else {
        return call.apply(|seconds: f64| {
            seconds
                .is_finite()
                .then_some(Timestamp((seconds * 1e6) as i64))
        });
    };
    let can_fail = scale > places || places > 0 && precision - scale + places > 18;
    call.can_fail(can_fail)
        .apply(move |Raw(digits): Raw<i128>| {
            let micros = decimal::rescale(digits, places - scale);
            let exact =
                micros.filter(|micros| decimal::rescale(*micros, scale - places) == Some(digits));
            exact
                .and_then(|micros| micros.try_into().ok())
                .map(Timestamp)
                .ok_or_else(datetime_overflow)
        })
}

fn make_timestamp(mut call: Call, data_type: T) -> Result<Expr> {
    if call.args.len() == 1 {
        call.coerce(0, &T::Date)?;
        call.cast(0, &data_type)?;
        return Ok(call.args.remove(0));
    }
    if matches!(call.args.len(), 2 | 3) {
        return from_date_and_time(call, data_type);
    }
    let mut call = match data_type {
        T::Timestamp => {
            let zone = session_zone(&call);
            call.defaults(6, [zone])?
        }
        _ => {
            // `make_timestamp` takes a zone even where it makes a local time, and passes over it.
            call.arity(6..=6 + usize::from(!call.name.ends_with("_ntz")))?;
            call.args.truncate(6);
            call.args.push(string("UTC"));
            call
        }
    };
    call.coerce(5, &T::decimal(16, 6))?;
    let (mut zones, _) = call.compile(6, zone_named)?;
    let make = move |year: i32,
                     month: i32,
                     day: i32,
                     hour: i32,
                     minute: i32,
                     Raw(micros): Raw<i64>,
                     zone: Text| {
        if micros > MICROS_PER_MINUTE && micros < MICROS_PER_MINUTE + MICROS_PER_SECOND {
            return Err(Error::new(
                "INVALID_FRACTION_OF_SECOND",
                "the 60th second can have no fraction",
            ));
        }
        if !(0..24).contains(&hour)
            || !(0..60).contains(&minute)
            || !(0..=MICROS_PER_MINUTE).contains(&micros)
        {
            return Err(field_out_of_bounds(format!(
                "{hour}:{minute}:{}",
                micros / MICROS_PER_SECOND
            )));
        }
        let time = i64::from(hour * 60 + minute) * MICROS_PER_MINUTE + micros;
        let local =
            join_local(date::make_date(year, month, day)?, time).ok_or_else(datetime_overflow)?;
        Ok(Raw(zones.get(zone, zone_named)?.to_instant(local)))
    };
    call.returning(data_type).ansi_errors().apply(make)
}

fn from_date_and_time(mut call: Call, data_type: T) -> Result<Expr> {
    let zone = match data_type {
        T::Timestamp => session_zone(&call),
        _ => call.arity(2..=2).map(|()| string("UTC"))?,
    };
    super::time::as_time(&mut call, 1)?;
    let mut call = call.defaults(2, [zone])?;
    let ((mut zones, _), is_try) = (call.compile(2, zone_named)?, call.is_try());
    let make = move |crate::bind::Date(day), Raw(time): Raw<i64>, zone: Text| -> Result<Raw<i64>> {
        let local = join_local(day, time).ok_or_else(datetime_overflow)?;
        Ok(Raw(zones.get(zone, zone_named)?.to_instant(local)))
    };
    call.returning(data_type)
        .errors_are_null(is_try)
        .apply(make)
}

fn zone_named(name: &str) -> Result<OffsetCache> {
    parse_time_zone(name).map(OffsetCache::new)
}

fn move_clock(mut call: Call, convert: fn(&mut OffsetCache, i64) -> i64) -> Result<Expr> {
    call.arity(2..=2)?;
    let (mut zones, is_known) = call.compile_when_used(1, zone_named)?;
    call.can_fail(!is_known)
        .apply(move |Timestamp(at), zone: Text| -> Result<Timestamp> {
            Ok(Timestamp(convert(zones.get(zone, zone_named)?, at)))
        })
}
