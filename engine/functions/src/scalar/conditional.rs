//! Choosing among values, and tests for null and NaN.

use tributary_plan::{
    Comparison, DataType, Expr, NullRule, Op, Result, Vector, some_nulls, true_rows,
};

use crate::bind::{Builtins, Call, int};
use crate::coerce;
use crate::errors::different_types;
use crate::kernels::compare::compare;
use crate::kernels::{Layer, overlay};

pub(super) fn register(functions: &mut Builtins) {
    functions.binder("coalesce", coalesce);
    functions.binder("nvl ifnull", |call| {
        call.arity(2..=2).and_then(|()| coalesce(call))
    });
    functions.binder("zeroifnull", |mut call| {
        call.arity(1..=1)?;
        call.args.push(int(0));
        coalesce(call)
    });
    functions.binder("if", |call| {
        let [when, then, otherwise] = exactly(&call)?;
        coerce::case(vec![(when, then)], Some(otherwise), call.settings)
    });
    functions.binder("nvl2", |call| {
        let [value, then, otherwise] = exactly(&call)?;
        coerce::case(
            vec![(value.is_not_null(), then)],
            Some(otherwise),
            call.settings,
        )
    });
    functions.binder("nullif", null_if);
    functions.binder("nullifzero", |mut call| {
        call.arity(1..=1)?;
        call.args.push(int(0));
        call.name = "nullif";
        null_if(call)
    });
    functions.binder("isnull", |call| {
        exactly(&call).map(|[value]| value.is_null())
    });
    functions.binder("isnotnull", |call| {
        exactly(&call).map(|[value]| value.is_not_null())
    });
    functions.binder("equal_null", |call| {
        let [left, right] = exactly(&call)?;
        coerce::compare(left, Comparison::NullSafeEqual, right, call.settings)
    });
    functions.scalar("isnan", |number: Option<f64>| {
        number.is_some_and(f64::is_nan)
    });
    functions.binder("nanvl", nan_or);
    functions.binder("greatest", |call| extreme(call, Comparison::Greater));
    functions.binder("least", |call| extreme(call, Comparison::Less));
}

fn exactly<const N: usize>(call: &Call) -> Result<[Expr; N]> {
    call.args
        .clone()
        .try_into()
        .map_err(|_| call.wrong_count(N))
}

fn coalesce(mut call: Call) -> Result<Expr> {
    call.arity(1..)?;
    let data_type = call.unify()?;
    Ok(Expr::new(Op::Coalesce, call.args, data_type))
}

fn null_if(mut call: Call) -> Result<Expr> {
    let [value, other] = exactly(&call)?;
    let data_type = value.data_type().clone();
    let is_equal = coerce::compare(value.clone(), Comparison::Equal, other, call.settings)?;
    if is_equal.args()[0] != value {
        return Ok(is_equal.choose(Expr::null(data_type), value));
    }
    // With no cast in the way, the value need not be computed twice.
    call.args = is_equal.args().to_vec();
    call.propagates_nulls(false).kernel(data_type, |args, _| {
        let value = Vector::from(args[0].flat().into_owned());
        let differs = !&compare(&value, Comparison::Equal, &args[1]).true_mask();
        Ok(value
            .into_flat()
            .masked(some_nulls(differs).as_ref())
            .into())
    })
}

fn nan_or(mut call: Call) -> Result<Expr> {
    call.arity(2..=2)?;
    let is_float = |index| matches!(call.type_of(index), DataType::Float | DataType::Void);
    let data_type = match *call.type_of(0) == DataType::Float && is_float(1) {
        true => DataType::Float,
        false => DataType::Double,
    };
    call.coerce(0, &data_type)?;
    call.coerce(1, &data_type)?;
    let [value, other] = exactly(&call)?;
    Ok(call
        .other("isnan", vec![value.clone()])?
        .choose(other, value))
}

/// Binds `greatest` or `least`: the value for which the comparison `beats` holds against all
/// others. Nulls are ignored.
fn extreme(mut call: Call, beats: Comparison) -> Result<Expr> {
    call.arity(2..)?;
    let types = || call.args.iter().map(Expr::data_type);
    let meet = |common, next| coerce::wider_type(&common, next, call.settings);
    let data_type = types().try_fold(DataType::Void, meet);
    let data_type =
        data_type.ok_or_else(|| different_types(&format!("`{}`", call.name), types()))?;
    call.orderable(&data_type)?;
    for index in 0..call.args.len() {
        call.cast(index, &data_type)?;
    }
    let call = call.propagates_nulls(false);
    call.nullable(NullRule::IfAll)
        .kernel(data_type.clone(), move |args, rows| {
            let keep_better = |best: Vector, next: &Vector| {
                let mut wins = compare(next, beats, &best).true_mask();
                if let Some(nulls) = best.nulls() {
                    wins = &wins | &!nulls.inner();
                }
                let winners = true_rows(&wins).into();
                let values = next.select(&winners);
                let layers = vec![
                    Layer {
                        rows: None,
                        values: best,
                    },
                    Layer {
                        rows: Some(winners),
                        values,
                    },
                ];
                overlay(layers, rows, &data_type)
            };
            Ok(args[1..].iter().fold(args[0].clone(), keep_better))
        })
}
