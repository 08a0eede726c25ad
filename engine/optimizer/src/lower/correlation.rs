//! Rewrites of single nodes in a correlated subquery, which both ways of decorrelating it need.

use tributary_plan::{
    Aggregate, Column, ColumnSet, Comparison, Error, Expr, InlineRows, JoinKind, Limit, Named,
    Node, Plan, Result, SetKind, SetOperation,
};

use super::{int, or_empty_result};

pub(super) fn is_correlated(plan: &Plan, outer: &ColumnSet) -> bool {
    plan.outer_columns()
        .iter()
        .any(|column| outer.contains(&column.id))
}

/// A global aggregate with a constant key added, so that it returns no row for empty input.
pub(super) fn with_constant_key(aggregate: &Aggregate) -> Plan {
    let key = Named::new("any", Expr::boolean(true));
    aggregate
        .input
        .aggregate(vec![key], aggregate.aggregates.clone())
}

/// Left-joins the groups of [`with_constant_key`]. A left row that finds no group gets the calls'
/// results for empty input, so a count is 0 and not null.
pub(super) fn with_empty_results(
    left: &Plan,
    grouped: &Plan,
    conjuncts: Vec<Expr>,
    aggregate: &Aggregate,
) -> Result<Plan> {
    let Node::Aggregate(mut groups) = grouped.node().clone() else {
        return Err(Error::internal("a correlated aggregate lost its shape"));
    };
    let mut outputs: Vec<Named<Expr>> = left.columns().iter().map(Named::kept).collect();
    for (call, original) in groups.aggregates.iter_mut().zip(&aggregate.aggregates) {
        call.column = call.column.fresh();
        outputs.push(Named {
            column: original.column.clone(),
            value: or_empty_result(&call.column, &call.value)?,
        });
    }
    if groups.keys.len() > 1 {
        groups.keys.remove(0);
    }
    let groups = grouped.with_node(Node::Aggregate(groups));
    Ok(left
        .join(JoinKind::Left, &groups, Expr::all(conjuncts))
        .project(outputs))
}

/// Rewrites a limit as a filter on a row number, which decorrelation can then count separately for
/// each outer row.
pub(super) fn limit_as_window(limit: &Limit) -> Plan {
    let numbered = limit.input.numbered(Vec::new(), Vec::new());
    let number = numbered.columns()[limit.input.columns().len()].expr();
    let last = limit
        .count
        .map(|count| int(count.saturating_add(limit.offset)));
    let after = (limit.offset > 0).then(|| number.compare(Comparison::Greater, &int(limit.offset)));
    let within = last.map(|last| number.compare(Comparison::LessOrEqual, &last));
    numbered
        .filter(Expr::all(after.into_iter().chain(within)))
        .keep(limit.input.columns())
}

/// Rewrites a `VALUES` list as a union of one projection for each row, for cells that read outer
/// columns or hold subqueries.
pub(super) fn values_as_union(values: &InlineRows) -> Plan {
    let row = |cells: &Vec<Expr>| {
        let cell =
            |(column, value): (&Column, &Expr)| Named::new(column.name.clone(), value.clone());
        Plan::one_row().project(values.columns.iter().zip(cells).map(cell).collect())
    };
    Plan::new(Node::SetOperation(SetOperation {
        kind: SetKind::UnionAll,
        inputs: values.rows.iter().map(row).collect(),
        columns: values.columns.clone(),
    }))
}
