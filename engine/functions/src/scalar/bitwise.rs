//! Operators and functions on an integer's bits.

use tributary_plan::{DataType, Expr, Notation, Result};

use crate::bind::{Builtins, Call, Raw};
use crate::errors::invalid_parameter;
use crate::{coerce, kernels};

pub(super) fn register(functions: &mut Builtins) {
    functions.binder("&", |call| {
        pair(call)?.apply(|a: Raw<i64>, b: Raw<i64>| Raw(a.0 & b.0))
    });
    functions.binder("|", |call| {
        pair(call)?.apply(|a: Raw<i64>, b: Raw<i64>| Raw(a.0 | b.0))
    });
    functions.binder("^", |call| {
        pair(call)?.apply(|a: Raw<i64>, b: Raw<i64>| Raw(a.0 ^ b.0))
    });
    functions.binder("~", |mut call| {
        call.arity(1..=1)?;
        let data_type = integer(&mut call)?;
        let call = call.written_as(Notation::Prefix).returning(data_type);
        call.apply(|Raw(bits): Raw<i64>| Raw(!bits))
    });
    functions.binder("<< shiftleft", |call| {
        shift(call, i32::wrapping_shl, i64::wrapping_shl)
    });
    functions.binder(">> shiftright", |call| {
        shift(call, i32::wrapping_shr, i64::wrapping_shr)
    });
    functions.binder(">>> shiftrightunsigned", |call| {
        shift(
            call,
            |bits, by| (bits as u32).wrapping_shr(by) as i32,
            |bits, by| (bits as u64).wrapping_shr(by) as i64,
        )
    });
    functions.binder("bit_count", |mut call| {
        call.arity(1..=1)?;
        if *call.type_of(0) == DataType::Boolean {
            return call.apply(|bit: bool| i32::from(bit));
        }
        integer(&mut call)?;
        call.apply(|bits: i64| bits.count_ones() as i32)
    });
    functions.binder("bit_get getbit", |mut call| {
        call.arity(2..=2)?;
        let width = kernels::width(&integer(&mut call)?) as i32;
        call.apply(
            move |bits: i64, position: i32| match (0..width).contains(&position) {
                true => Ok((bits >> position & 1) as i8),
                false => Err(invalid_parameter(
                    "bit_get",
                    format!("the position must be below {width}"),
                )),
            },
        )
    });
}

/// The type of the first argument, which must be an integer.
fn integer(call: &mut Call) -> Result<DataType> {
    if !call.type_of(0).is_integer() {
        call.require(0, &DataType::Int)?;
    }
    Ok(call.type_of(0).clone())
}

fn pair(mut call: Call) -> Result<Call> {
    call.arity(2..=2)?;
    let data_type = match coerce::common_type(call.type_of(0), call.type_of(1), call.settings) {
        Some(DataType::Void) => DataType::Int,
        Some(common) if common.is_integer() => common,
        _ => return Err(call.mismatch("takes two integers")),
    };
    call.cast(0, &data_type)?;
    call.cast(1, &data_type)?;
    Ok(call.written_as(Notation::Infix).returning(data_type))
}

fn shift(
    mut call: Call,
    of_int: fn(i32, u32) -> i32,
    of_bigint: fn(i64, u32) -> i64,
) -> Result<Expr> {
    call.arity(2..=2)?;
    if !call.name.starts_with("shift") {
        call = call.written_as(Notation::Infix);
    }
    match call.type_of(0) {
        DataType::BigInt => call.apply(move |bits: i64, by: i32| of_bigint(bits, by as u32)),
        _ => call.apply(move |bits: i32, by: i32| of_int(bits, by as u32)),
    }
}
