//! `round`, `bround`, `ceil` and `floor`.

use tributary_plan::{DataType as T, Expr, Result, Value};

use super::arithmetic::decimal_for;
use crate::bind::{Builtins, Call, Raw, int};
use crate::errors::{decimal_out_of_range, overflow};
use crate::kernels::{self, decimal};

#[derive(Clone, Copy, PartialEq)]
enum Rounding {
    HalfUp,
    HalfEven,
    Ceiling,
    Floor,
}

pub(super) fn register(functions: &mut Builtins) {
    functions.binder("round", |call| to_places(call, Rounding::HalfUp));
    functions.binder("bround", |call| to_places(call, Rounding::HalfEven));
    functions.binder("ceil ceiling", |call| to_whole(call, Rounding::Ceiling));
    functions.binder("floor", |call| to_whole(call, Rounding::Floor));
    functions.scalar("rint", f64::round_ties_even);
}

impl Rounding {
    /// The number without its last `dropped` digits.
    #[inline(always)]
    fn drop_digits(self, digits: i128, dropped: i32) -> i128 {
        let (kept, rest, half) = match dropped {
            ..=0 => return digits,
            1..=18 if self == Self::HalfUp && digits.unsigned_abs() < 1 << 62 => {
                let (digits, unit) = (digits as i64, decimal::power_of_ten(dropped) as i64);
                return ((digits + digits.signum() * (unit / 2)) / unit).into();
            }
            1..=38 => {
                let unit = decimal::power_of_ten(dropped);
                let kept = match (i64::try_from(digits), i64::try_from(unit)) {
                    (Ok(digits), Ok(unit)) => (digits / unit).into(),
                    _ => digits / unit,
                };
                (kept, digits - kept * unit, unit / 2)
            }
            _ => (0, digits, i128::MAX),
        };
        let goes_away_from_zero = match self {
            Self::HalfUp => rest.abs() >= half,
            Self::HalfEven => rest.abs() > half || rest.abs() == half && kept % 2 != 0,
            Self::Ceiling => rest > 0,
            Self::Floor => rest < 0,
        };
        kept + rest.signum() * i128::from(goes_away_from_zero)
    }

    /// Digits at `scale`, rounded to `places`. With negative places the result has scale 0.
    #[inline(always)]
    fn round_digits(self, digits: i128, scale: i32, places: i32) -> Option<i128> {
        match self.drop_digits(digits, scale.saturating_sub(places)) {
            kept if kept == 0 || places >= 0 => Some(kept),
            kept => (places >= -38).then(|| decimal::rescale(kept, -places))?,
        }
    }

    /// Spark rounds the digits that a double prints as, so 2.675 goes up, though it is a little less.
    fn round_double(self, number: f64, places: i32) -> f64 {
        if !number.is_finite() {
            return number;
        }
        if let Some(digits) = decimal::round_far_from_tie(number, places) {
            return decimal::to_double(digits.into(), places as u8);
        }
        let (digits, scale) = decimal::printed_digits(number);
        let kept = self.drop_digits(digits, scale.saturating_sub(places));
        let exponent = -i64::from(scale.min(places));
        format!("{kept}e{exponent}").parse().unwrap_or(number)
    }
}

/// A decimal's digits at `scale`, rounded half to even at `places` if that is fewer.
pub(super) fn half_even(digits: i128, scale: i32, places: i32) -> i128 {
    Rounding::HalfEven.drop_digits(digits, scale - places)
}

fn to_whole(mut call: Call, rounding: Rounding) -> Result<Expr> {
    call.arity(1..=2)?;
    if call.args.len() == 2 {
        call.require(1, &T::Int)?;
        call.coerce(0, &decimal_for(call.type_of(0)))?;
        return to_places(call, rounding);
    }
    match call.numeric(0)? {
        T::Decimal { scale: 0, .. } => Ok(call.args.remove(0)),
        T::Decimal { precision, scale } => {
            let call = call.returning(T::decimal(precision - scale + 1, 0));
            call.apply(
                move |Raw(digits): Raw<i128>| Raw(rounding.drop_digits(digits, scale.into())),
            )
        }
        integer if integer.is_integer() => call.apply(|integer: i64| integer),
        _ => {
            let is_strict = call.is_strict();
            call.can_fail(is_strict)
                .apply(move |number: f64| match rounding {
                    _ if is_strict && number.abs() > i64::MAX as f64 => Err(overflow("bigint")),
                    Rounding::Ceiling => Ok(number.ceil() as i64),
                    _ => Ok(number.floor() as i64),
                })
        }
    }
}

fn to_places(call: Call, rounding: Rounding) -> Result<Expr> {
    let mut call = call.defaults(1, [int(0)])?;
    let data_type = call.numeric(0)?;
    call.coerce(1, &T::Int)?;
    let places = match call.constant(1)? {
        Value::Integer(places) => places as i32,
        _ => 0,
    };
    match data_type {
        T::Double => {
            call.apply(move |number: f64, places: i32| rounding.round_double(number, places))
        }
        T::Float => call.apply(move |number: f32, places: i32| {
            rounding.round_double(number.into(), places) as f32
        }),
        T::Decimal { precision, scale } => {
            let (scale, whole) = (i32::from(scale), i32::from(precision - scale) + 1);
            let new_scale = places.clamp(0, scale);
            let digits = whole
                .max(1i32.saturating_sub(places))
                .saturating_add(new_scale);
            let result_type = decimal::bounded(digits, new_scale);
            let call = call
                .returning(result_type.clone())
                .can_fail(digits > 38 && places < scale);
            call.apply(move |Raw(number): Raw<i128>, places: i32| {
                let rounded = rounding.round_digits(number, scale, places);
                let rounded = rounded.and_then(|rounded| decimal::fit(rounded, digits.min(38)));
                rounded
                    .map(Raw)
                    .ok_or_else(|| decimal_out_of_range(&result_type))
            })
        }
        _ => {
            let (least, greatest) = kernels::integer_bounds(&data_type);
            let wraps = !call.settings.ansi;
            let call = call
                .returning(data_type.clone())
                .can_fail(!wraps && places < 0);
            call.apply(move |Raw(integer): Raw<i128>, places: i32| {
                let rounded = rounding.round_digits(integer, 0, places).unwrap_or(0);
                match wraps || (least.into()..=greatest.into()).contains(&rounded) {
                    true => Ok(Raw(rounded as i64)),
                    false => Err(overflow(&data_type)),
                }
            })
        }
    }
}
