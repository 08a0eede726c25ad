//! Spark's `CalendarInterval`, which has months, days and time at once. We have no such type.
//!
//! `make_interval` and `CAST(text AS INTERVAL)` are bound to a call that wraps a struct of the
//! three amounts, and that fails if it is ever computed. The operator that adds the interval to a
//! time unwraps that struct.

use tributary_plan::calendar::{MICROS_PER_DAY, MICROS_PER_MINUTE};
use tributary_plan::{
    DataType as T, Error, Expr, Field, IntervalUnit, Op, Result, Settings, Value, text,
};

use super::time_shift::{shift, zone_of};
use crate::bind::{Builtins, Call, Raw, int};
use crate::coerce;
use crate::errors::{datetime_overflow, overflow};
use crate::kernels::Cell;

const WRAPPER: &str = "interval";

pub(super) fn register(functions: &mut Builtins) {
    functions.binder("make_interval", |call| {
        let mut call = call.defaults(0, [0; 7].map(int))?;
        call.coerce(6, &T::decimal(18, 6))?;
        let settings = call.settings;
        let call = call.returning(amounts_type()).ansi_errors();
        wrapped(call.apply(from_fields)?, settings)
    });
}

fn amounts_type() -> T {
    T::Struct(
        ["months", "days", "microseconds"]
            .map(|name| Field::new(name, T::BigInt))
            .into(),
    )
}

fn amounts(months: i128, days: i128, micros: i128) -> Option<Value> {
    let (months, days) = (i32::try_from(months).ok()?, i32::try_from(days).ok()?);
    let amounts = [months.into(), days.into(), i64::try_from(micros).ok()?];
    Some(Value::Struct(amounts.map(Value::Integer).into()))
}

fn from_fields(
    years: i32,
    months: i32,
    weeks: i32,
    days: i32,
    hours: i32,
    minutes: i32,
    Raw(micros): Raw<i128>,
) -> Result<Value> {
    let total = |large: i32, size: i128, small: i32| i128::from(large) * size + i128::from(small);
    let micros = total(hours, 60, minutes) * i128::from(MICROS_PER_MINUTE) + micros;
    amounts(total(years, 12, months), total(weeks, 7, days), micros)
        .ok_or_else(|| overflow("interval"))
}

/// Null for a text that is no interval, even under ANSI.
fn from_text(text: &str) -> Option<Value> {
    let (mut months, mut days, mut micros) = (0, 0, 0);
    for (unit, amount) in text::parse_interval_parts(text)? {
        match unit {
            IntervalUnit::Year | IntervalUnit::Month => months += i128::from(amount),
            IntervalUnit::Day => days += i128::from(amount / MICROS_PER_DAY),
            _ => micros += i128::from(amount),
        }
    }
    amounts(months, days, micros)
}

/// Binds `CAST(text AS INTERVAL)`, which can only be added to or subtracted from a time.
pub fn cast_to_interval(text: Expr, settings: &Settings) -> Result<Expr> {
    let mut call = Call::new("cast_to_interval", vec![text], settings);
    call.require(0, &T::String)?;
    wrapped(call.returning(amounts_type()).apply(from_text)?, settings)
}

fn wrapped(amounts: Expr, settings: &Settings) -> Result<Expr> {
    let call = Call::new(WRAPPER, vec![amounts], settings);
    let call = call.can_fail(true).propagates_nulls(false);
    call.kernel(T::Struct([].into()), |_, _| Err(unsupported()))
}

pub(super) fn unsupported() -> Error {
    let feature = "an INTERVAL without units, unless it is added to or subtracted from a time,";
    let help = "use a type such as INTERVAL DAY, `make_ym_interval` or `make_dt_interval`";
    Error::unsupported(feature).with_help(help)
}

pub(super) fn is_mixed(interval: &Expr) -> bool {
    matches!(interval.op(), Op::Call(function) if *function.name == *WRAPPER)
}

/// A date or a timestamp, plus or minus such an interval.
pub(super) fn move_time(mut call: Call, sign: i64) -> Result<Expr> {
    let (data_type, settings) = (call.type_of(0).clone(), call.settings);
    call.args[1] = call.args[1].args()[0].clone();
    if data_type == T::Date {
        call.cast(0, &T::TimestampNtz)?;
    }
    let refuses_time = data_type == T::Date && settings.ansi;
    let zone = zone_of(&data_type, settings);
    let moved_type = call.type_of(0).clone();
    let call = call.returning(moved_type).propagates_nulls(true);
    let moved = call.apply(move |Raw(at): Raw<i64>, amounts: Cell| {
        if amounts.is_null() {
            return Ok(None);
        }
        let [months, days, micros] =
            [0, 1, 2].map(|field| (amounts.field(field).integer() as i64).saturating_mul(sign));
        if refuses_time && micros != 0 {
            let message = "hours, minutes and seconds cannot be added to a date";
            return Err(Error::new(
                "INVALID_INTERVAL_WITH_MICROSECONDS_ADDITION",
                message,
            ));
        }
        let moved = shift(at, months, days, micros, &zone).ok_or_else(datetime_overflow)?;
        Ok(Some(Raw(moved)))
    })?;
    coerce::implicit_cast(moved, &data_type, settings)
}
