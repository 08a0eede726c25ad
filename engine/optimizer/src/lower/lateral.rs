//! Decorrelation: rewrites a join whose right side reads the left's columns into one whose right
//! side does not.
//!
//! Most correlated conjuncts can be pulled up into the join's condition (`pull_up`). Otherwise the
//! right side is computed once for each distinct value of the columns that it reads (`domain`).

use tributary_plan::{
    Column, Expr, Filter, Generate, InlineRows, Join, JoinKind, Named, Node, Plan, Result,
};

use super::correlation::{is_correlated, with_constant_key, with_empty_results};
use super::{domain, pull_up};
use crate::walk::definitions;

/// Decorrelates `right`. Returns a plan with all of its columns, and the join conjuncts that select
/// from that plan the rows that `right` has for each row of `left`.
pub(super) fn uncorrelated(right: &Plan, left: &mut Plan) -> Result<(Plan, Vec<Expr>)> {
    match pull_up::pull_up(right, &left.column_ids()) {
        Some(pulled) => Ok(pulled),
        None => domain::over_domain(right, left),
    }
}

pub(super) fn join_lateral(join: &Join) -> Result<Plan> {
    if join.kind == JoinKind::Inner {
        return Ok(cross(&join.left, &join.right)?.filter(join.condition.clone()));
    }
    if join.condition.conjuncts().is_empty()
        && join.kind == JoinKind::Left
        && has_one_row(&join.right)
    {
        return cross(&join.left, &join.right);
    }
    let mut left = join.left.clone();
    let (right, mut conjuncts) = uncorrelated(&join.right, &mut left)?;
    conjuncts.push(join.condition.clone());
    Ok(left.join(join.kind.clone(), &right, Expr::all(conjuncts)))
}

/// The lateral cross join of the two plans. The result may have more columns than they do.
pub(super) fn cross(left: &Plan, right: &Plan) -> Result<Plan> {
    let mut left = left.clone();
    match right.node() {
        Node::Values(InlineRows { columns, rows }) if rows.len() == 1 => {
            let output = |(column, value): (&Column, &Expr)| Named {
                column: column.clone(),
                value: value.clone(),
            };
            Ok(left.extend(columns.iter().zip(&rows[0]).map(output).collect()))
        }
        _ if !is_correlated(right, &left.column_ids()) => {
            Ok(left.join(JoinKind::Inner, right, Expr::boolean(true)))
        }
        Node::Project(project) => {
            let own = project
                .outputs
                .iter()
                .filter(|output| !left.columns().contains(&output.column));
            let outputs = left.columns().iter().map(Named::kept).chain(own.cloned());
            Ok(cross(&left, &project.input)?.project(outputs.collect()))
        }
        Node::Generate(Generate { input, .. }) => Ok(right.with_input(cross(&left, input)?)),
        Node::MapRows(map) if map.keeps_input => Ok(right.with_input(cross(&left, &map.input)?)),
        Node::Filter(Filter { input, .. }) if has_one_row(input) => {
            Ok(right.with_input(cross(&left, input)?))
        }
        Node::Aggregate(aggregate) if aggregate.keys.is_empty() => {
            let (grouped, conjuncts) = uncorrelated(&with_constant_key(aggregate), &mut left)?;
            with_empty_results(&left, &grouped, conjuncts, aggregate)
        }
        _ => {
            let (right, conjuncts) = uncorrelated(right, &mut left)?;
            Ok(left.join(JoinKind::Inner, &right, Expr::all(conjuncts)))
        }
    }
}

fn has_one_row(plan: &Plan) -> bool {
    match plan.node() {
        Node::Project(project) => has_one_row(&project.input),
        Node::Aggregate(aggregate) => aggregate.keys.is_empty(),
        Node::Values(values) => values.rows.len() == 1,
        _ => false,
    }
}

/// A scalar subquery as a plan of exactly one row, if it is known to have at most one. Where
/// `HAVING` would have dropped the row, its value is null.
pub(super) fn as_one_row(subquery: &Plan) -> Option<Plan> {
    if has_one_row(subquery) {
        return Some(subquery.clone());
    }
    let column = subquery.columns()[0].clone();
    let (mut plan, mut value) = (subquery, column.expr());
    loop {
        plan = match plan.node() {
            _ if has_one_row(plan) => break,
            Node::Project(project) if plan.is_deterministic() => {
                value = value.substitute(&definitions(&project.outputs));
                &project.input
            }
            Node::Filter(filter) => {
                value = filter
                    .predicate
                    .choose(value, Expr::null(column.data_type.clone()));
                &filter.input
            }
            _ => return None,
        };
    }
    // The subquery's column may be one of `plan`'s too, so it cannot be defined in one step.
    let guarded = Named::new(column.name.clone(), value);
    let value = guarded.column.expr();
    Some(
        plan.project(vec![guarded])
            .project(vec![Named { column, value }]),
    )
}
