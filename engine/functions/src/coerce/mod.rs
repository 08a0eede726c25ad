//! Builds the expressions that are not calls. Each checks types and adds implicit casts as Spark
//! does.

pub(crate) mod collation;
mod key;
mod types;

use tributary_plan::{
    Cast, CastMode, Comparison, DataType, Error, Expr, Field, Op, Result, Settings, Value, calendar,
};

use crate::errors::{check_orderable, different_types};
use crate::{cast as rules, evaluate_constant};
pub use key::comparison_key;
pub use types::common_type;
pub(crate) use types::{as_decimal, comparison_type, wider_type};

fn session_mode(settings: &Settings) -> CastMode {
    match settings.ansi {
        true => CastMode::Ansi,
        false => CastMode::Legacy,
    }
}

pub fn cast(expr: Expr, to: &DataType, settings: &Settings) -> Result<Expr> {
    let named = expr
        .as_literal()
        .and_then(Value::as_str)
        .and_then(|name| named_time(name, to, settings));
    cast_in_mode(named.unwrap_or(expr), to, session_mode(settings), false)
}

/// What a literal such as 'today' stands for, when it is cast to a date or a timestamp.
fn named_time(name: &str, to: &DataType, settings: &Settings) -> Option<Expr> {
    let (today, _) = calendar::split_local(calendar::to_local(settings.now, &settings.time_zone));
    let (time, data_type) = match name.trim().to_ascii_lowercase().as_str() {
        "epoch" => (0, to.clone()),
        "now" => (settings.now, DataType::Timestamp),
        "yesterday" => (i64::from(today) - 1, DataType::Date),
        "today" => (today.into(), DataType::Date),
        "tomorrow" => (i64::from(today) + 1, DataType::Date),
        _ => return None,
    };
    to.is_datetime()
        .then(|| Expr::literal(Value::Integer(time), data_type))
}

pub fn try_cast(expr: Expr, to: &DataType, _: &Settings) -> Result<Expr> {
    cast_in_mode(expr, to, CastMode::Try, false)
}

/// A cast that the user did not write.
pub fn implicit_cast(expr: Expr, to: &DataType, settings: &Settings) -> Result<Expr> {
    if expr.data_type() != to && expr.as_literal().is_some_and(Value::is_null) {
        return Ok(Expr::null(to.clone()).at(expr.origin()));
    }
    cast_in_mode(expr, to, session_mode(settings), true)
}

pub(crate) fn cast_in_mode(
    expr: Expr,
    to: &DataType,
    mode: CastMode,
    is_implicit: bool,
) -> Result<Expr> {
    let from = expr.data_type();
    // Decimal arithmetic gives an integer literal only the digits that it needs. That rule must not
    // apply to a literal under an explicit cast.
    let must_hide_literal = !is_implicit && to.is_integer() && expr.as_literal().is_some();
    if from == to && !must_hide_literal {
        return Ok(expr);
    }
    if !rules::is_allowed(from, to, mode) {
        let message = format!("cannot cast {} to {}", from.sql(), to.sql());
        let error = Error::new("DATATYPE_MISMATCH.CAST_WITHOUT_SUGGESTION", message)
            .with_quoted_parameter("srcType", from.sql())
            .with_quoted_parameter("targetType", to.sql())
            .with_quoted_parameter("sqlExpr", format!("CAST({expr} AS {})", to.sql()));
        return Err(match rules::is_allowed(from, to, CastMode::Legacy) {
            true if mode == CastMode::Ansi => error.with_help("set spark.sql.ansi.enabled=false"),
            _ => error,
        });
    }
    let make = |can_fail| {
        let cast = Cast {
            mode,
            is_implicit,
            can_fail,
        };
        Expr::new(Op::Cast(cast), vec![expr.clone()], to.clone()).at(expr.origin())
    };
    let can_fail = rules::raises_errors(from, to, mode) && rules::can_fail(from, to);
    // Whether a literal casts does not depend on the time zone.
    let succeeds = || evaluate_constant(&make(true), &Settings::default()).is_ok();
    Ok(make(
        can_fail && !(expr.as_literal().is_some() && succeeds()),
    ))
}

/// Gives the strings in the expressions one collation.
pub fn align_collations(exprs: &mut [Expr], settings: &Settings) -> Result<()> {
    if !exprs.iter().any(|it| it.data_type().has_collation()) {
        return Ok(());
    }
    let strings = collation::common_strings(exprs)?;
    for expr in exprs {
        let to = collation::with_common_strings(expr.data_type(), &strings);
        *expr = implicit_cast(expr.clone(), &to, settings)?;
    }
    Ok(())
}

/// Casts the expressions to their common type, and gives it. `what` names their owner in an error.
pub(crate) fn unify(what: &str, exprs: &mut [Expr], settings: &Settings) -> Result<DataType> {
    align_collations(exprs, settings)?;
    let mut types: Vec<_> = exprs.iter().map(Expr::data_type).collect();
    if !settings.ansi {
        // Strings go first, since two types that have no common type may each have one with a
        // string.
        types.sort_by_key(|data_type| **data_type != DataType::String);
    }
    let meet = |common, next: &&DataType| common_type(&common, next, settings);
    let Some(common) = types.iter().try_fold(DataType::Void, meet) else {
        return Err(different_types(what, exprs.iter().map(Expr::data_type)));
    };
    for expr in exprs {
        *expr = implicit_cast(expr.clone(), &common, settings)?;
    }
    Ok(common)
}

/// Checks or casts an expression that must be a boolean: in WHERE, ON and WHEN, and under AND, OR
/// and NOT.
pub fn condition(expr: Expr, settings: &Settings) -> Result<Expr> {
    if rules::is_implicit(expr.data_type(), &DataType::Boolean, settings.ansi) {
        return implicit_cast(expr, &DataType::Boolean, settings);
    }
    let found = expr.data_type().sql();
    let message = format!("a condition must be BOOLEAN, but this is {found}");
    Err(Error::new("DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE", message).at(expr.origin()))
}

pub fn compare(
    left: Expr,
    comparison: Comparison,
    right: Expr,
    settings: &Settings,
) -> Result<Expr> {
    let mut operands = [left, right];
    align_collations(&mut operands, settings)?;
    let [left, right] = operands;
    let (a, b) = (left.data_type(), right.data_type());
    let is_equality = matches!(
        comparison,
        Comparison::Equal | Comparison::NotEqual | Comparison::NullSafeEqual
    );
    let common = match (a, b) {
        (DataType::Boolean, number) | (number, DataType::Boolean)
            if number.is_numeric() && is_equality && !settings.ansi =>
        {
            Some(number.clone())
        }
        _ => match (as_decimal(&left), as_decimal(&right)) {
            (Some(x), Some(y)) if a.is_decimal() || b.is_decimal() => wider_type(&x, &y, settings),
            _ => comparison_type(a, b, settings),
        },
    };
    let Some(common) = common else {
        let (symbol, a, b) = (comparison.symbol(), a.sql(), b.sql());
        let message = format!("`{symbol}` cannot compare {a} with {b}");
        return Err(
            Error::new("DATATYPE_MISMATCH.BINARY_OP_DIFF_TYPES", message)
                .with_quoted_parameter("left", a)
                .with_quoted_parameter("right", b)
                .with_quoted_parameter("sqlExpr", format!("({left} {symbol} {right})")),
        );
    };
    let key = |operand| {
        ordering_key(
            comparison.symbol(),
            implicit_cast(operand, &common, settings)?,
        )
    };
    Ok(key(left)?.compare(comparison, &key(right)?))
}

/// As [`comparison_key`], but refuses a value that has no order. `what` names its user.
pub fn ordering_key(what: &str, value: Expr) -> Result<Expr> {
    match value.data_type() {
        collated if collated.has_collation() => {
            check_orderable(what, &collated.with_strings(&DataType::String))?
        }
        other => check_orderable(what, other)?,
    }
    comparison_key(value)
}

pub fn in_list(value: Expr, items: Vec<Expr>, settings: &Settings) -> Result<Expr> {
    let mut args: Vec<_> = [value].into_iter().chain(items).collect();
    if let DataType::Struct(names) = args[0].data_type().clone() {
        // The fields of `(a, b) IN ((1, 2))` are matched by position.
        for item in &mut args[1..] {
            if let DataType::Struct(fields) = item.data_type()
                && fields.len() == names.len()
            {
                let renamed = names.iter().zip(fields.iter());
                let renamed = renamed.map(|(a, b)| Field::new(a.name.clone(), b.data_type.clone()));
                *item =
                    implicit_cast(item.clone(), &DataType::Struct(renamed.collect()), settings)?;
            }
        }
    }
    unify("IN", &mut args, settings)?;
    let keys = args.into_iter().map(|arg| ordering_key("IN", arg));
    let args = keys.collect::<Result<Vec<_>>>()?;
    Ok(match args.len() {
        1 if settings.null_in_empty_list_is_null() => {
            (args[0].is_null()).choose(Expr::null(DataType::Boolean), Expr::boolean(false))
        }
        1 => Expr::boolean(false),
        _ => Expr::new(Op::In, args, DataType::Boolean),
    })
}

pub fn case(
    branches: Vec<(Expr, Expr)>,
    otherwise: Option<Expr>,
    settings: &Settings,
) -> Result<Expr> {
    let (conditions, mut results): (Vec<_>, Vec<_>) = branches.into_iter().unzip();
    results.push(otherwise.unwrap_or_else(|| Expr::null(DataType::Void)));
    let data_type = unify("CASE", &mut results, settings)?;
    let mut results = results.into_iter();
    let mut args = Vec::new();
    for (when, then) in conditions.into_iter().zip(&mut results) {
        args.extend([condition(when, settings)?, then]);
    }
    args.extend(results);
    Ok(Expr::new(Op::Case, args, data_type))
}
