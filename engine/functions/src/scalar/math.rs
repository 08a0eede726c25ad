//! Functions of real numbers, and numbers in other bases.

use std::f64::consts;

use tributary_plan::{DataType, Expr, Result, Value};

use crate::bind::{Builtins, Call, Raw};
use crate::errors::overflow;

pub(super) fn register(functions: &mut Builtins) {
    // These functions share one loop, which calls them through a pointer. That costs little beside
    // the functions themselves.
    let mut real = |names, function: fn(f64) -> f64| {
        functions.scalar(names, move |x: f64| function(x));
    };
    real("acos", libm::acos);
    real("acosh", |x| {
        if x < 1e150 {
            libm::log(x + (x * x - 1.0).sqrt())
        } else {
            libm::acosh(x)
        }
    });
    real("asin", libm::asin);
    real("asinh", libm::asinh);
    real("atan", libm::atan);
    real("atanh", |x| 0.5 * (libm::log1p(x) - libm::log1p(-x)));
    real("cbrt", libm::cbrt);
    real("cos", f64::cos);
    real("cosh", cosh);
    real("cot", |x| 1.0 / x.tan());
    real("csc", |x| 1.0 / x.sin());
    real("degrees", f64::to_degrees);
    real("exp", libm::exp);
    real("expm1", libm::expm1);
    real("radians", f64::to_radians);
    real("sec", |x| 1.0 / x.cos());
    real("sin", f64::sin);
    real("sinh", libm::sinh);
    real("tan", f64::tan);
    real("tanh", tanh);
    functions.scalar("sqrt", f64::sqrt);
    functions.binder("sign signum", signum);

    let mut logarithm = |names, above: f64, function: fn(f64) -> f64| {
        functions.scalar(names, move |x: f64| {
            (x > above || x.is_nan()).then(|| function(x))
        });
    };
    logarithm("ln", 0.0, libm::log);
    logarithm("log10", 0.0, log10);
    logarithm("log1p", -1.0, libm::log1p);
    logarithm("log2", 0.0, |x| libm::log(x) / consts::LN_2);
    functions.binder("log", |call| match call.args.len() {
        1 => call.other("ln", call.args.clone()),
        _ => call.apply(|base: f64, x: f64| {
            (!(base <= 0.0 || x <= 0.0)).then(|| libm::log(x) / libm::log(base))
        }),
    });

    functions.scalar("pow power", power);
    functions.scalar("atan2", |y: f64, x: f64| libm::atan2(y + 0.0, x + 0.0));
    functions.scalar("hypot", libm::hypot);
    functions.scalar("factorial", factorial);
    functions.binder("width_bucket", bind_width_bucket);
    for (name, constant) in [("e", consts::E), ("pi", consts::PI)] {
        functions.binder(name, move |call| {
            call.arity(0..=0)?;
            Ok(Expr::literal(Value::Double(constant), DataType::Double))
        });
    }

    functions.scalar("bin", |integer: i64| format!("{integer:b}"));
    functions.binder("conv", |call| {
        let is_strict = call.is_strict();
        let convert = move |digits: &str, from: i32, to: i32| conv(digits, from, to, is_strict);
        call.can_fail(is_strict).apply(convert)
    });
}

/// Computes `cosh` by the formulas that Java uses, since others round the last digit differently.
/// `tanh` and `log10` do the same.
fn cosh(x: f64) -> f64 {
    match x.abs() {
        small if small < 0.5 * consts::LN_2 => {
            let grown = libm::expm1(small);
            1.0 + grown * grown / (2.0 * (1.0 + grown))
        }
        middle @ ..22.0 => 0.5 * libm::exp(middle) + 0.5 / libm::exp(middle),
        large => libm::cosh(large),
    }
}

fn tanh(x: f64) -> f64 {
    let magnitude = match x.abs() {
        large @ 1.0.. => 1.0 - 2.0 / (libm::expm1(2.0 * large) + 2.0),
        small => {
            let shrunk = libm::expm1(-2.0 * small);
            -shrunk / (shrunk + 2.0)
        }
    };
    magnitude.copysign(x)
}

fn log10(x: f64) -> f64 {
    /// The logarithm of 2 in two parts, the first of which any exponent multiplies exactly.
    const OF_TWO: (f64, f64) = (3.010_299_956_636_117_7e-1, 3.694_239_077_158_931e-13);
    if !x.is_finite() {
        return x;
    }
    let exponent = libm::ilogb(x) + i32::from(x < 1.0);
    let (twos, rest) = (f64::from(exponent), libm::scalbn(x, -exponent));
    twos * OF_TWO.1 + consts::LOG10_E * libm::log(rest) + twos * OF_TWO.0
}

fn signum(call: Call) -> Result<Expr> {
    call.arity(1..=1)?;
    match call.type_of(0) {
        DataType::YearMonthInterval(..) | DataType::DayTimeInterval(..) => {
            call.apply(|Raw(amount): Raw<i64>| amount.signum() as f64)
        }
        _ => call.apply(|x: f64| if x == 0.0 { x } else { x.signum() }),
    }
}

/// Unlike C's, Java's power of one is not always one.
fn power(base: f64, exponent: f64) -> f64 {
    match base.abs() == 1.0 && !exponent.is_finite() {
        true => f64::NAN,
        false => libm::pow(base, exponent),
    }
}

/// Null past 20, as in Spark: 21! does not fit a bigint.
fn factorial(n: i32) -> Option<i64> {
    matches!(n, 0..=20).then(|| (1..=i64::from(n)).product())
}

fn bind_width_bucket(mut call: Call) -> Result<Expr> {
    call.arity(4..=4)?;
    let data_type = call.type_of(0).clone();
    if let DataType::YearMonthInterval(..) | DataType::DayTimeInterval(..) = data_type {
        for index in 1..3 {
            if std::mem::discriminant(call.type_of(index)) != std::mem::discriminant(&data_type) {
                call.require(index, &data_type)?;
            }
        }
        return call.apply(
            |value: Raw<i64>, from: Raw<i64>, to: Raw<i64>, buckets: i64| {
                width_bucket(value.0 as f64, from.0 as f64, to.0 as f64, buckets)
            },
        );
    }
    call.apply(width_bucket)
}

fn width_bucket(value: f64, from: f64, to: f64, buckets: i64) -> Option<i64> {
    let has_range = from.is_finite() && to.is_finite() && from != to;
    if !has_range || value.is_nan() || buckets <= 0 || buckets == i64::MAX {
        return None;
    }
    let (value, from, to) = if from < to {
        (value, from, to)
    } else {
        (-value, -from, -to)
    };
    Some(match value {
        _ if value < from => 0,
        _ if value >= to => buckets + 1,
        _ => ((buckets as f64 * (value - from) / (to - from)) as i64).saturating_add(1),
    })
}

/// Converts between bases. The number is an unsigned 64-bit integer, unless `to` is negative, which
/// asks for a signed result.
fn conv(text: &str, from: i32, to: i32, is_strict: bool) -> Result<Option<String>> {
    let (text, base) = (text.trim_matches(' '), to.unsigned_abs());
    if !(2..=36).contains(&from) || !(2..=36).contains(&base) || text.is_empty() {
        return Ok(None);
    }
    let unsigned = text.strip_prefix('-');
    let mut digits = unsigned
        .unwrap_or(text)
        .chars()
        .map_while(|c| c.to_digit(from as u32));
    let append = |number: u64, digit| {
        number
            .checked_mul(from as u64)?
            .checked_add(u64::from(digit))
    };
    let mut number = match digits.try_fold(0, append) {
        Some(number) => number,
        None if is_strict => return Err(overflow("conv")),
        None => u64::MAX,
    };
    let mut is_negative = unsigned.is_some();
    if is_negative && to > 0 {
        number = if (number as i64) < 0 {
            u64::MAX
        } else {
            number.wrapping_neg()
        };
    }
    if to < 0 && (number as i64) < 0 {
        (number, is_negative) = (number.wrapping_neg(), true);
    }
    let rests = std::iter::successors(Some(number), |rest| {
        Some(rest / u64::from(base)).filter(|rest| *rest > 0)
    });
    let digits = rests.filter_map(|rest| char::from_digit((rest % u64::from(base)) as u32, base));
    let backwards: String = digits
        .chain((is_negative && to < 0).then_some('-'))
        .collect();
    Ok(Some(backwards.to_uppercase().chars().rev().collect()))
}
