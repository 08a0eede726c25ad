//! The parts of a date, and arithmetic on the calendar.

use tributary_plan::calendar::{self, civil_from_days, days_from_civil};
use tributary_plan::text::{DAY_NAMES, MONTH_NAMES};
use tributary_plan::{DataType as T, Error, Expr, NullRule, Result, Values};

use crate::bind::{Builtins, Call, Date, Text};
use crate::errors::overflow;
use crate::kernels::{self, map_numbers};

pub(super) fn register(functions: &mut Builtins) {
    functions.binder("year", |call| part(call, |day| civil_from_days(day).0));
    functions.binder("quarter", |call| {
        part(call, |day| civil_from_days(day).1.div_ceil(3) as i32)
    });
    functions.binder("month", |call| {
        part(call, |day| civil_from_days(day).1 as i32)
    });
    functions.binder("day dayofmonth", |call| {
        part(call, |day| civil_from_days(day).2 as i32)
    });
    functions.binder("dayofyear", |call| {
        part(call, |day| calendar::day_of_year(day) as i32)
    });
    functions.binder("weekday", |call| {
        part(call, |day| calendar::weekday(day) as i32)
    });
    functions.binder("dayofweek", |call| {
        part(call, |day| (calendar::weekday(day) as i32 + 1) % 7 + 1)
    });
    functions.binder("weekofyear", |call| {
        part(call, |day| {
            calendar::day_of_year(thursday_of_week(day)).div_ceil(7) as i32
        })
    });
    functions.scalar("dayname", |Date(day)| {
        DAY_NAMES[calendar::weekday(day) as usize][..3].to_owned()
    });
    functions.scalar("monthname", |Date(day)| {
        MONTH_NAMES[civil_from_days(day).1 as usize - 1][..3].to_owned()
    });
    functions.scalar("unix_date", |Date(day)| day);
    functions.scalar("date_from_unix_date", |day: i32| Date(day));

    functions.binder("date_add dateadd", |call| add_days(call, 1));
    functions.binder("date_sub", |call| add_days(call, -1));
    functions.binder("datediff date_diff", |call| match call.args.len() {
        3 => call.other("timestampdiff", call.args.clone()),
        _ => call.apply(|Date(end), Date(start)| end.wrapping_sub(start)),
    });
    functions.scalar("add_months", |Date(day), months: i32| {
        calendar::add_months(day, months.into())
            .map(Date)
            .ok_or_else(|| overflow("date"))
    });
    functions.scalar("last_day", |Date(day)| {
        let (year, month, day_of_month) = civil_from_days(day);
        Date(day.wrapping_add((calendar::days_in_month(year, month) - day_of_month) as i32))
    });
    functions.binder("next_day", |call| {
        let is_valid = call
            .known(1)
            .is_some_and(|name| name.as_str().and_then(weekday_named).is_some());
        let can_fail = call.is_strict() && !is_valid;
        call.ansi_errors().can_fail(can_fail).apply(next_day)
    });
    functions.scalar("trunc", |Date(day), unit: Text| {
        truncate(day, Unit::named(unit.0)?).map(Date)
    });
    functions.binder("make_date", |call| {
        call.ansi_errors()
            .apply(|year: i32, month: i32, day: i32| make_date(year, month, day).map(Date))
    });
}

pub(super) fn part(
    mut call: Call,
    of_day: impl Fn(i32) -> i32 + Copy + Send + Sync + 'static,
) -> Result<Expr> {
    call.arity(1..=1)?;
    call.coerce(0, &T::Date)?;
    call.nullable(NullRule::IfAny)
        .kernel(T::Int, move |args, _| {
            let mut flat = args[0].flat().into_owned();
            flat.values = Values::from(map_numbers(kernels::numbers(&flat), of_day));
            Ok(flat.into())
        })
}

/// An ISO week belongs to the year of its Thursday.
pub(super) fn thursday_of_week(day: i32) -> i32 {
    day.wrapping_add(3 - calendar::weekday(day) as i32)
}

fn add_days(call: Call, sign: i32) -> Result<Expr> {
    if call.args.len() == 3 && sign > 0 {
        return call.other("timestampadd", call.args.clone());
    }
    call.arity(2..=2)?;
    if !matches!(
        call.type_of(1),
        T::TinyInt | T::SmallInt | T::Int | T::String | T::Void
    ) {
        return Err(call.wrong_type(1, "INT"));
    }
    call.apply(move |Date(day), days: i32| Date(day.wrapping_add(days.wrapping_mul(sign))))
}

fn weekday_named(name: &str) -> Option<usize> {
    let is_named = |full: &&str| {
        [full, &full[..2], &full[..3]]
            .iter()
            .any(|form| form.eq_ignore_ascii_case(name))
    };
    DAY_NAMES.iter().position(is_named)
}

fn next_day(Date(day): Date, name: &str) -> Result<Date> {
    let unknown = || {
        Error::new("ILLEGAL_DAY_OF_WEEK", "there is no such day of the week")
            .with_detail(format!("'{name}'"))
    };
    let ahead = weekday_named(name).ok_or_else(unknown)? as i32 - calendar::weekday(day) as i32;
    Ok(Date(day.wrapping_add((ahead - 1).rem_euclid(7) + 1)))
}

pub(super) fn field_out_of_bounds(detail: String) -> Error {
    Error::new(
        "DATETIME_FIELD_OUT_OF_BOUNDS",
        "there is no such date or time",
    )
    .with_detail(detail)
}

pub(super) fn make_date(year: i32, month: i32, day: i32) -> Result<i32> {
    days_from_civil(year, month as u32, day as u32)
        .ok_or_else(|| field_out_of_bounds(format!("{year}-{month}-{day}")))
}

/// What dates and times are truncated to, and counted in.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unit {
    Months(i64),
    Days(i64),
    Micros(i64),
}

impl Unit {
    pub fn named(name: &[u8]) -> Option<Self> {
        let mut capitals = [0; 11];
        let capitals = capitals.get_mut(..name.len())?;
        capitals.copy_from_slice(name);
        capitals.make_ascii_uppercase();
        Some(match &*capitals {
            b"YEAR" | b"YYYY" | b"YY" => Self::Months(12),
            b"QUARTER" => Self::Months(3),
            b"MONTH" | b"MON" | b"MM" => Self::Months(1),
            b"WEEK" => Self::Days(7),
            b"DAY" | b"DD" => Self::Days(1),
            b"HOUR" => Self::Micros(calendar::MICROS_PER_HOUR),
            b"MINUTE" => Self::Micros(calendar::MICROS_PER_MINUTE),
            b"SECOND" => Self::Micros(calendar::MICROS_PER_SECOND),
            b"MILLISECOND" => Self::Micros(1000),
            b"MICROSECOND" => Self::Micros(1),
            _ => return None,
        })
    }
}

/// Truncates a date. Returns `None` for a unit shorter than a week.
pub(super) fn truncate(day: i32, unit: Unit) -> Option<i32> {
    match unit {
        Unit::Months(months) => {
            let (year, month, _) = civil_from_days(day);
            days_from_civil(year, month - (month - 1) % months as u32, 1)
        }
        Unit::Days(7) => day.checked_sub(calendar::weekday(day) as i32),
        _ => None,
    }
}
