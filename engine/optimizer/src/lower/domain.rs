//! Decorrelates any subquery, by the method of Neumann and Kemper's "Unnesting Arbitrary Queries".
//!
//! The domain is the set of distinct values of the outer columns that the subquery reads. It is
//! joined to the subquery's leaves, and its columns become keys of every aggregate, window and join
//! above them.

use std::sync::Arc;

use tributary_plan::{
    Column, ColumnSet, Error, Expr, Join, JoinKind, Named, Node, Op, Plan, Result, SetOperation,
    View,
};

use super::correlation::{
    is_correlated, limit_as_window, values_as_union, with_constant_key, with_empty_results,
};
use super::same_values;
use crate::walk::renaming;

/// The domain repeats the outer plan. One with more nodes than this becomes a shared view instead,
/// since each further subquery would double it.
const MOST_NODES_TO_COPY: usize = 40;

pub(super) fn over_domain(right: &Plan, left: &mut Plan) -> Result<(Plan, Vec<Expr>)> {
    let ids = left.column_ids();
    let outer = right
        .outer_columns()
        .iter()
        .filter(|column| ids.contains(&column.id));
    let outer: Vec<Column> = outer.cloned().collect();
    // The left side is read twice, and must give the same rows both times.
    if (!left.is_deterministic() || is_too_large_to_copy(left)) && left.outer_columns().is_empty() {
        let view = Arc::new(View {
            name: "outer".into(),
            plan: left.fresh_copy(),
        });
        *left = Plan::reference(&view).renamed(left.columns());
    }
    let domain = Domain {
        plan: left.keep(&outer).distinct(),
        outer,
        ids,
    };
    let (plan, values) = domain.push(right)?;
    Ok((plan, same_values(&domain.outer, &values)))
}

fn is_too_large_to_copy(plan: &Plan) -> bool {
    let (mut nodes, mut differs_by_round) = (0, false);
    plan.walk(&mut |plan| {
        nodes += 1;
        differs_by_round |= matches!(plan.node(), Node::PreviousRound(_));
    });
    nodes > MOST_NODES_TO_COPY && !differs_by_round
}

struct Domain {
    plan: Plan,
    outer: Vec<Column>,
    ids: ColumnSet,
}

/// A plan, and its columns that hold the domain's values.
type Pushed = (Plan, Vec<Column>);

impl Domain {
    fn copy(&self) -> Pushed {
        let copy = self.plan.fresh_copy();
        let values = copy.columns().to_vec();
        (copy, values)
    }

    fn push(&self, plan: &Plan) -> Result<Pushed> {
        if !is_correlated(plan, &self.ids) {
            let (copy, values) = self.copy();
            return Ok((
                plan.join(JoinKind::Inner, &copy, Expr::boolean(true)),
                values,
            ));
        }
        match plan.node() {
            Node::Values(values) => self.push(&values_as_union(values)),
            Node::Limit(limit) => self.push(&limit_as_window(limit)),
            Node::Join(join) => self.push_into_join(join),
            Node::SetOperation(set) => self.push_into_union(set),
            Node::Aggregate(aggregate) if aggregate.keys.is_empty() => {
                let (grouped, keys) = self.push(&with_constant_key(aggregate))?;
                let (copy, values) = self.copy();
                Ok((
                    with_empty_results(&copy, &grouped, same_values(&values, &keys), aggregate)?,
                    values,
                ))
            }
            Node::Project(_)
            | Node::Filter(_)
            | Node::Aggregate(_)
            | Node::Expand(_)
            | Node::Window(_)
            | Node::Generate(_)
            | Node::Sort(_) => self.push_below(plan),
            Node::MapRows(map) if map.keeps_input => self.push_below(plan),
            Node::MapRows(map) => Err(Error::unsupported(format!(
                "`{}` of a table that reads columns of an outer query",
                map.mapper.name
            ))),
            Node::Scan(_) | Node::Reference(_) | Node::Recursion(_) | Node::PreviousRound(_) => {
                Err(Error::unsupported(
                    "a recursive CTE that reads columns of an outer query",
                ))
            }
        }
    }

    fn push_below(&self, plan: &Plan) -> Result<Pushed> {
        let (input, mut values) = self.push(plan.inputs()[0])?;
        let inner = renaming(&self.outer, &values);
        let mut node = plan
            .with_input(input)
            .map_exprs(|expr| expr.substitute(&inner))
            .node()
            .clone();
        match &mut node {
            Node::Project(project) => project.outputs.extend(values.iter().map(Named::kept)),
            Node::Aggregate(aggregate) => aggregate.keys.extend(values.iter().map(Named::kept)),
            Node::Window(window) => window.partition_by.extend(values.iter().map(Column::expr)),
            Node::Expand(expand) => {
                for projection in &mut expand.projections {
                    projection.extend(values.iter().map(Column::expr));
                }
                values = values.iter().map(Column::fresh).collect();
                expand.columns.extend_from_slice(&values);
            }
            _ => {}
        }
        Ok((plan.with_node(node), values))
    }

    fn push_into_join(&self, join: &Join) -> Result<Pushed> {
        let (left, values) = self.push(&join.left)?;
        let condition = join.condition.substitute(&renaming(&self.outer, &values));
        let pads_left = matches!(join.kind, JoinKind::Right | JoinKind::Full);
        if !pads_left && !is_correlated(&join.right, &self.ids) {
            return Ok((left.join(join.kind.clone(), &join.right, condition), values));
        }
        let (right, right_values) = self.push(&join.right)?;
        let conjuncts = same_values(&values, &right_values)
            .into_iter()
            .chain([condition]);
        let joined = left.join(join.kind.clone(), &right, Expr::all(conjuncts));
        if !pads_left {
            return Ok((joined, values));
        }
        let either = |(left, right): (&Column, &Column)| {
            let value = Expr::new(
                Op::Coalesce,
                vec![left.expr(), right.expr()],
                left.data_type.clone(),
            );
            Named::new(left.name.clone(), value)
        };
        let added: Vec<Named<Expr>> = values.iter().zip(&right_values).map(either).collect();
        let values = added.iter().map(|added| added.column.clone()).collect();
        Ok((joined.extend(added), values))
    }

    fn push_into_union(&self, set: &SetOperation) -> Result<Pushed> {
        let input = |input: &Plan| {
            let (pushed, values) = self.push(input)?;
            Ok(pushed.keep(&[input.columns(), &values].concat()))
        };
        let values: Vec<Column> = self.outer.iter().map(Column::fresh).collect();
        let union = SetOperation {
            kind: set.kind,
            inputs: set.inputs.iter().map(input).collect::<Result<_>>()?,
            columns: [set.columns.clone(), values.clone()].concat(),
        };
        Ok((Plan::new(Node::SetOperation(union)), values))
    }
}
