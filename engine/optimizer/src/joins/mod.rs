//! Join ordering, and the choice of each join's build side.
//!
//! - `estimate` estimates how many rows a plan has, with `selectivity` for its conditions.
//! - `graph` takes a tree of joins apart into relations and the conditions between them.
//! - `search` finds the cheapest tree over those.

mod estimate;
mod graph;
mod search;
mod selectivity;
mod statistics;

use tributary_plan::{Join, JoinKind, Node, Plan, Result, Side};

use crate::job::Job;
use crate::walk::rewrite_nodes;
use estimate::Estimator;
use graph::Graph;

/// The left side is built only if it has this many rows fewer than the right. A smaller difference
/// saves nothing, and building the right side keeps the left's row order.
const ROWS_THAT_DO_NOT_MATTER: f64 = 100.0;

pub(crate) fn order_joins(job: &mut Job) -> Result<()> {
    let mut estimator = Estimator::default();
    job.rewrite(|plan, job| Ok(order(plan, &mut estimator, job)))
}

fn order(plan: &Plan, estimator: &mut Estimator, job: &Job) -> Plan {
    let Some(mut graph) = Graph::of(plan) else {
        return plan.map_inputs(|input| order(input, estimator, job));
    };
    for relation in &mut graph.relations {
        relation.plan = order(&relation.plan, estimator, job);
    }
    let estimates: Vec<_> = graph
        .relations
        .iter()
        .map(|relation| estimator.of(&relation.plan, job))
        .collect();
    graph.to_plan(&search::best_tree(&graph, &estimates), plan)
}

pub(crate) fn choose_build_sides(job: &mut Job) -> Result<()> {
    let mut estimator = Estimator::default();
    job.rewrite(|plan, job| {
        Ok(rewrite_nodes(plan, &mut |plan| {
            let Node::Join(join) = plan.node() else {
                return None;
            };
            let [left, right] = [&join.left, &join.right].map(|side| estimator.of(side, job).rows);
            let holds_left =
                left + ROWS_THAT_DO_NOT_MATTER < right && join.kind != JoinKind::Single;
            holds_left.then(|| {
                plan.with_node(Node::Join(Join {
                    build: Side::Left,
                    ..join.clone()
                }))
            })
        }))
    })
}
