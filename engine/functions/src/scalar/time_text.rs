//! Dates and timestamps from and to text, by a pattern.

use tributary_plan::calendar::{self, MICROS_PER_SECOND, OffsetCache};
use tributary_plan::text::{DatetimePattern, PatternUsage};
use tributary_plan::{DataType as T, Error, Expr, NullRule, Result, Value};

use crate::bind::{Builtins, Call, Raw, Text, Timestamp, string};
use crate::coerce;
use crate::errors::tolerate_with;
use crate::kernels::{self, Cell, Operand};

const DEFAULT_PATTERN: &str = "yyyy-MM-dd HH:mm:ss";

pub(super) fn register(functions: &mut Builtins) {
    functions.binder("to_date try_to_date", |call| convert(call, T::Date));
    functions.binder("to_timestamp try_to_timestamp", |call| {
        let data_type = call.settings.timestamp_type();
        convert(call, data_type)
    });
    functions.binder("to_timestamp_ltz", |call| convert(call, T::Timestamp));
    functions.binder("to_timestamp_ntz", |call| convert(call, T::TimestampNtz));
    functions.binder("unix_timestamp", |call| {
        let now = Expr::literal(Value::Integer(call.settings.now), T::Timestamp);
        unix_timestamp(call.defaults(0, [now, string(DEFAULT_PATTERN)])?)
    });
    functions.binder("to_unix_timestamp", |call| {
        unix_timestamp(call.defaults(1, [string(DEFAULT_PATTERN)])?)
    });
    functions.binder("date_format", |call| format(call, &T::Timestamp, 1));
    functions.binder("from_unixtime", |call| {
        format(
            call.defaults(1, [string(DEFAULT_PATTERN)])?,
            &T::BigInt,
            MICROS_PER_SECOND,
        )
    });
}

/// Compiles patterns as the session's `timeParserPolicy` says, which does not apply to a timestamp
/// without a zone.
fn compiler(call: &Call, data_type: &T) -> impl Fn(&str) -> Result<DatetimePattern> + Copy + use<> {
    let legacy = call.settings.legacy_rules(PatternUsage::Function);
    let legacy = legacy.filter(|_| *data_type != T::TimestampNtz);
    move |pattern| DatetimePattern::with_rules(pattern, legacy)
}

/// Binds `to_date` or `to_timestamp`. It is a plain cast unless it is given a string and a pattern.
fn convert(mut call: Call, data_type: T) -> Result<Expr> {
    call.arity(1..=2)?;
    if call.args.len() == 2 && !call.type_of(0).is_datetime() {
        return parse(call, data_type);
    }
    if call.type_of(0).is_numeric() && data_type != T::Timestamp {
        call.cast(0, &T::String)?;
    }
    match call.is_try() {
        true => coerce::try_cast(call.args.remove(0), &data_type, call.settings),
        false => coerce::cast(call.args.remove(0), &data_type, call.settings),
    }
}

/// Binds the parsing of text by a pattern, into a date, a timestamp, or a bigint of seconds.
fn parse(mut call: Call, data_type: T) -> Result<Expr> {
    let compile = compiler(&call, &data_type);
    let readable_pattern = move |pattern: &str| {
        let pattern = compile(pattern)?;
        pattern.check_readable().map(|()| pattern)
    };
    let (mut patterns, is_known) = call.compile(1, readable_pattern)?;
    let zone = call.settings.time_zone.clone();
    let mut offsets = OffsetCache::new(zone.clone());
    let can_fail = call.is_strict() || !is_known;
    let is_strict = call.is_strict();
    let null_rule = match is_strict {
        true => NullRule::IfAny,
        false => NullRule::Always,
    };
    let call = call
        .can_fail(can_fail)
        .nullable(null_rule)
        .returning(data_type.clone());
    call.apply(move |text: Text, pattern: Text| {
        let compiled = patterns.get(pattern, readable_pattern)?;
        let mut instant = || match compiled.parse_fixed(text.0) {
            Some(local) => Some(offsets.to_instant(local)),
            None => compiled.parse_timestamp(text.0, &zone),
        };
        let parsed = match data_type {
            T::TimestampNtz => compiled.parse_timestamp_ntz(text.0),
            T::Date => instant().map(|at| calendar::split_local(offsets.to_local(at)).0.into()),
            T::BigInt => instant().map(|at| at / MICROS_PER_SECOND),
            _ => instant(),
        };
        if parsed.is_none() && is_strict {
            return Err(Error::new(
                "CANNOT_PARSE_TIMESTAMP",
                "a string does not match the datetime pattern",
            )
            .with_detail(format!("'{}' is not '{}'", text.as_str(), pattern.as_str()))
            .with_help(tolerate_with("try_to_timestamp")));
        }
        Ok(parsed.map(Raw))
    })
}

fn unix_timestamp(mut call: Call) -> Result<Expr> {
    if !call.type_of(0).is_datetime() {
        call.require(0, &T::String)?;
        return parse(call, T::BigInt);
    }
    call.args.truncate(1);
    if *call.type_of(0) == T::TimestampNtz {
        return call.apply(|Raw(at): Raw<i64>| at / MICROS_PER_SECOND);
    }
    call.apply(|Timestamp(at)| at / MICROS_PER_SECOND)
}

/// Binds the formatting of a time by a pattern. The first argument is cast to `data_type`, and each
/// unit of it is `unit` microseconds.
fn format(mut call: Call, data_type: &T, unit: i64) -> Result<Expr> {
    call.arity(2..=2)?;
    // A time of day is written as that time on the first day of 1970.
    let is_time = call.type_of(0).is_time();
    if !is_time {
        call.coerce(0, data_type)?;
    }
    let compile = compiler(&call, data_type);
    let (mut patterns, is_known) = call.compile(1, compile)?;
    let zone = if is_time {
        jiff::tz::TimeZone::UTC
    } else {
        call.settings.time_zone.clone()
    };
    let mut offsets = OffsetCache::new(zone.clone());
    let has_only_date = is_known && patterns.last().is_some_and(DatetimePattern::has_only_date);
    call.can_fail(!is_known)
        .nullable(NullRule::IfAny)
        .kernel(T::String, move |args, rows| {
            let times = Operand::<i64>::new(&args[0]);
            // Rows usually come in the order of their times, so a day's text serves many of them.
            let (mut latest_day, mut latest_text) = (None, Vec::new());
            let written = kernels::write_rows(rows, kernels::any_null(args), |out, row| {
                let time = times.get(row).wrapping_mul(unit);
                let day = has_only_date.then(|| calendar::split_local(offsets.to_local(time)).0);
                if day.is_some() && day == latest_day {
                    kernels::append(out, &latest_text);
                    return Ok(());
                }
                let pattern = patterns.get(Text(Cell::at(&args[1], row).bytes()), compile)?;
                let Some(day) = day else {
                    pattern.write_timestamp(out, time, &zone);
                    return Ok(());
                };
                latest_text.clear();
                pattern.write_date(&mut latest_text, day);
                latest_day = Some(day);
                kernels::append(out, &latest_text);
                Ok(())
            });
            Ok(written?.into())
        })
}
