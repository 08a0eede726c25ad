//! Applies a rule, which looks at one node, to a whole plan.

use tributary_plan::{Column, ColumnId, Expr, HashMap, Named, Op, Plan, Result};

/// Applies a rule to every node of a plan and of its subqueries, inputs first.
pub(crate) fn try_rewrite_nodes<E>(
    plan: &Plan,
    rule: &mut impl FnMut(&Plan) -> Result<Option<Plan>, E>,
) -> Result<Plan, E> {
    let mut plan = plan.try_map_inputs(|input| try_rewrite_nodes(input, rule))?;
    let mut rewritten: HashMap<Plan, Plan> = HashMap::default();
    for subquery in plan.subqueries() {
        if !rewritten.contains_key(subquery) {
            rewritten.insert(subquery.clone(), try_rewrite_nodes(subquery, rule)?);
        }
    }
    if !rewritten.is_empty() {
        plan = rewrite_exprs(&plan, &|expr| match expr.op() {
            Op::Subquery(_, subquery) => Some(expr.with_subquery(rewritten[subquery].clone())),
            _ => None,
        });
    }
    Ok(rule(&plan)?.unwrap_or(plan))
}

pub(crate) fn rewrite_nodes(plan: &Plan, rule: &mut impl FnMut(&Plan) -> Option<Plan>) -> Plan {
    let Ok(plan) = try_rewrite_nodes(plan, &mut |plan| {
        Ok::<_, std::convert::Infallible>(rule(plan))
    });
    plan
}

/// Applies a rule to every part of one node's expressions, arguments first.
pub(crate) fn rewrite_exprs(plan: &Plan, rule: &impl Fn(&Expr) -> Option<Expr>) -> Plan {
    plan.map_exprs(|expr| expr.transform(&mut |expr| rule(expr)))
}

/// Maps each column's id to the expression that computes it.
pub(crate) fn definitions<'a>(
    named: impl IntoIterator<Item = &'a Named<Expr>>,
) -> HashMap<ColumnId, Expr> {
    named
        .into_iter()
        .map(|named| (named.column.id, named.value.clone()))
        .collect()
}

/// Maps each column of `from` to the column at the same position of `to`.
pub(crate) fn renaming(from: &[Column], to: &[Column]) -> HashMap<ColumnId, Expr> {
    from.iter()
        .zip(to)
        .map(|(from, to)| (from.id, to.expr()))
        .collect()
}
