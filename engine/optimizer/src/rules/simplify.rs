//! Simplifies one expression, whose arguments are already simplified, by laws that hold in
//! three-valued logic.

use tributary_plan::{Comparison, DataType, Expr, HashSet, Op, Value};

use super::is_harmless;

pub(crate) fn simplify(expr: &Expr) -> Option<Expr> {
    let simpler = match expr.op() {
        Op::And => connective(expr, false),
        Op::Or => {
            let simpler = connective(expr, true);
            let or = simpler.as_ref().unwrap_or(expr);
            as_list(or).or_else(|| factored(or)).or(simpler)
        }
        Op::Not => negation(&expr.args()[0]),
        Op::Compare(comparison) => comparison_of(expr.args(), *comparison),
        Op::In => match expr.args() {
            [value, only] => Some(value.compare(Comparison::Equal, only)),
            _ => None,
        },
        Op::Case => case(expr),
        Op::Coalesce => match expr.args()[0].as_literal() {
            Some(value) if !value.is_null() => Some(expr.args()[0].clone()),
            _ => None,
        },
        Op::Call(function) if function.propagates_nulls && expr.args().iter().any(is_null) => {
            Some(Expr::null(expr.data_type().clone()))
        }
        _ => None,
    };
    simpler.map(|simpler| match simpler.origin().span() {
        Some(_) => simpler,
        None => simpler.at(expr.origin()),
    })
}

fn simplified(expr: Expr) -> Expr {
    simplify(&expr).unwrap_or(expr)
}

fn is_null(expr: &Expr) -> bool {
    expr.as_literal() == Some(&Value::Null)
}

/// Flattens an AND or an OR, and removes repeated terms. `deciding` is the value that settles it:
/// false for AND, and true for OR.
fn connective(expr: &Expr, deciding: bool) -> Option<Expr> {
    let connect = |terms: Vec<Expr>| {
        if deciding {
            Expr::any(terms)
        } else {
            Expr::all(terms)
        }
    };
    let flat = connect(expr.args().to_vec());
    if flat.args().contains(&Expr::boolean(deciding)) {
        return Some(Expr::boolean(deciding));
    }
    let mut seen = HashSet::from_iter([Expr::boolean(!deciding)]);
    let mut terms = flat.args().to_vec();
    terms.retain(|term| !term.is_deterministic() || seen.insert(term.clone()));
    (terms != expr.args()).then(|| connect(terms))
}

/// Rewrites `a = 1 OR a = 2` as `a IN (1, 2)`.
fn as_list(or: &Expr) -> Option<Expr> {
    let [first, _, ..] = or.disjuncts() else {
        return None;
    };
    let value = first
        .args()
        .first()
        .filter(|value| value.is_deterministic())?;
    let mut args = vec![value.clone()];
    for term in or.disjuncts() {
        let (Op::Compare(Comparison::Equal) | Op::In, [tested, items @ ..]) =
            (term.op(), term.args())
        else {
            return None;
        };
        if tested != value || items.iter().any(|item| item.as_literal().is_none()) {
            return None;
        }
        args.extend_from_slice(items);
    }
    Some(Expr::new(Op::In, args, DataType::Boolean))
}

/// Rewrites `(a AND b) OR (a AND c)` as `a AND (b OR c)`, so that `a` can become a join's key.
fn factored(or: &Expr) -> Option<Expr> {
    let [first, others @ ..] = or.disjuncts() else {
        return None;
    };
    let is_common = |term: &&Expr| {
        is_harmless(term) && others.iter().all(|other| other.conjuncts().contains(term))
    };
    let common: Vec<Expr> = first
        .conjuncts()
        .iter()
        .filter(is_common)
        .cloned()
        .collect();
    if common.is_empty() || others.is_empty() {
        return None;
    }
    let rest = |branch: &Expr| {
        Expr::all(
            branch
                .conjuncts()
                .iter()
                .filter(|term| !common.contains(term))
                .cloned(),
        )
    };
    let rest = simplified(Expr::any(or.disjuncts().iter().map(rest)));
    Some(simplified(Expr::all(common.into_iter().chain([rest]))))
}

fn negation(negated: &Expr) -> Option<Expr> {
    let negated_terms = || negated.args().iter().map(|term| simplified(term.negated()));
    match negated.op() {
        Op::Not => Some(negated.args()[0].clone()),
        Op::And => Some(simplified(Expr::any(negated_terms()))),
        Op::Or => Some(simplified(Expr::all(negated_terms()))),
        // NaN has its place in Spark's order, so this holds for doubles too.
        Op::Compare(comparison) => {
            Some(negated.args()[0].compare(comparison.negated()?, &negated.args()[1]))
        }
        _ => None,
    }
}

/// Moves a literal to the right of a comparison. If it fits the type of a column that was widened
/// to meet it, the literal is narrowed instead.
fn comparison_of(args: &[Expr], comparison: Comparison) -> Option<Expr> {
    let [left, right] = args else { return None };
    if comparison != Comparison::NullSafeEqual && args.iter().any(is_null) {
        return Some(Expr::null(DataType::Boolean));
    }
    match (left.as_literal(), right.as_literal()) {
        (Some(_), None) => Some(simplified(right.compare(comparison.flipped(), left))),
        (None, Some(Value::Integer(integer))) if left.as_column().is_none() => {
            let column = left.as_widened_column()?;
            let fits = match column.data_type {
                DataType::TinyInt => i8::try_from(*integer).is_ok(),
                DataType::SmallInt => i16::try_from(*integer).is_ok(),
                _ => i32::try_from(*integer).is_ok(),
            };
            let narrow = Expr::literal(Value::Integer(*integer), column.data_type.clone());
            fits.then(|| {
                column
                    .expr()
                    .compare(comparison, &narrow.at(right.origin()))
            })
        }
        _ => None,
    }
}

/// Removes the branches of a `CASE` that are never taken.
fn case(expr: &Expr) -> Option<Expr> {
    let mut args = Vec::new();
    for part in expr.args().chunks(2) {
        match (part[0].as_literal(), part) {
            (Some(Value::Boolean(true)), [_, value]) | (_, [value]) => {
                args.push(value.clone());
                break;
            }
            (Some(_), _) => {}
            (None, _) => args.extend_from_slice(part),
        }
    }
    match args.as_slice() {
        [only] => Some(only.clone()),
        _ => (args.len() < expr.args().len()).then(|| expr.with_args(args)),
    }
}
