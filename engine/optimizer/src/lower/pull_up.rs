//! Pulls the conjuncts that read outer columns up to the top of a subquery, where they can become a
//! join's condition.
//!
//! Any conjunct can be pulled through a projection or a join. Only an equality can be pulled
//! through an aggregate or a window, which then gets the equality's inner side as one more key.

use tributary_plan::{
    Column, ColumnSet, Comparison, Expr, Generate, Join, JoinKind, Named, Node, Plan, Sort, Window,
};

use super::correlation::{is_correlated, limit_as_window};

type Pulled = (Plan, Vec<Expr>);

/// The plan without its correlated conjuncts but with the columns that they read, and those
/// conjuncts. `None` if some correlation cannot be pulled up.
pub(super) fn pull_up(plan: &Plan, outer: &ColumnSet) -> Option<Pulled> {
    if !is_correlated(plan, outer) {
        return Some((plan.clone(), Vec::new()));
    }
    match plan.node() {
        Node::Filter(filter) => {
            let (input, mut pulled) = pull_up(&filter.input, outer)?;
            let own = split(&filter.predicate, &mut pulled, outer);
            Some((input.filter(own).at(plan.origin()), pulled))
        }
        Node::Join(join) if join.kind == JoinKind::Inner => {
            let (left, mut pulled) = pull_up(&join.left, outer)?;
            let (right, from_right) = pull_up(&join.right, outer)?;
            pulled.extend(from_right);
            let own = split(&join.condition, &mut pulled, outer);
            Some((
                left.join(JoinKind::Inner, &right, own).at(plan.origin()),
                pulled,
            ))
        }
        _ if plan.node().exprs().iter().any(|expr| expr.reads_any(outer)) => None,
        Node::Join(join) => {
            let pads_left = matches!(join.kind, JoinKind::Right | JoinKind::Full);
            if pads_left || is_correlated(&join.right, outer) {
                return None;
            }
            let (left, pulled) = pull_up(&join.left, outer)?;
            Some((
                plan.with_node(Node::Join(Join {
                    left,
                    ..join.clone()
                })),
                pulled,
            ))
        }
        Node::Sort(Sort {
            input, limit: None, ..
        })
        | Node::Generate(Generate { input, .. }) => {
            let (input, pulled) = pull_up(input, outer)?;
            Some((plan.with_input(input), pulled))
        }
        Node::Project(project) => {
            let (input, pulled) = pull_up(&project.input, outer)?;
            let needed: ColumnSet = pulled.iter().flat_map(Expr::column_ids).collect();
            let is_added =
                |column: &&Column| needed.contains(&column.id) && !plan.columns().contains(column);
            let added = input.columns().iter().filter(is_added).map(Named::kept);
            let outputs = project.outputs.iter().cloned().chain(added).collect();
            Some((input.project(outputs).at(plan.origin()), pulled))
        }
        Node::Aggregate(aggregate) if !aggregate.keys.is_empty() => {
            let (input, mut pulled) = pull_up(&aggregate.input, outer)?;
            let mut keys = aggregate.keys.clone();
            for_each_inner_side(&mut pulled, &input, outer, |inner| {
                let key = Named::new(
                    inner
                        .as_column()
                        .map_or("key".into(), |column| column.name.clone()),
                    inner,
                );
                keys.push(key.clone());
                key.column.expr()
            })?;
            Some((
                input
                    .aggregate(keys, aggregate.aggregates.clone())
                    .at(plan.origin()),
                pulled,
            ))
        }
        Node::Window(window) => {
            let (input, mut pulled) = pull_up(&window.input, outer)?;
            let mut window = Window {
                input,
                ..window.clone()
            };
            for_each_inner_side(&mut pulled, &window.input, outer, |inner| {
                window.partition_by.push(inner.clone());
                inner
            })?;
            Some((plan.with_node(Node::Window(window)), pulled))
        }
        Node::Limit(limit) => pull_up(&limit_as_window(limit), outer),
        _ => None,
    }
}

/// Moves the correlated conjuncts to `pulled`, and returns the others. A conjunct that can fail is
/// moved too if an earlier one was, since that may have guarded it.
fn split(predicate: &Expr, pulled: &mut Vec<Expr>, outer: &ColumnSet) -> Expr {
    let mut own = Vec::new();
    for conjunct in predicate.conjuncts() {
        if conjunct.reads_any(outer) || conjunct.can_fail() && !pulled.is_empty() {
            pulled.push(conjunct.clone());
        } else {
            own.push(conjunct.clone());
        }
    }
    Expr::all(own)
}

/// Replaces the inner side of each equality. `None` if a conjunct reads `input` in any other way.
fn for_each_inner_side(
    conjuncts: &mut [Expr],
    input: &Plan,
    outer: &ColumnSet,
    mut replace: impl FnMut(Expr) -> Expr,
) -> Option<()> {
    let inner = input.column_ids();
    for conjunct in conjuncts
        .iter_mut()
        .filter(|conjunct| conjunct.reads_any(&inner))
    {
        let (a, comparison @ (Comparison::Equal | Comparison::NullSafeEqual), b) =
            conjunct.as_comparison()?
        else {
            return None;
        };
        let fits = |[own, other]: &[&Expr; 2]| {
            !own.reads_any(outer) && other.reads_any(outer) && !other.reads_any(&inner)
        };
        let [own, other] = [[a, b], [b, a]].into_iter().find(fits)?;
        *conjunct = other
            .compare(comparison, &replace(own.clone()))
            .at(conjunct.origin());
    }
    Some(())
}
