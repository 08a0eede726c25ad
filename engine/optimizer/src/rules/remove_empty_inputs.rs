//! Replaces a plan that can have no rows by an empty relation, so that nothing below it is read.

use tributary_plan::{JoinKind, Node, Plan, SetOperation};

use super::is_never_true;

fn is_empty(plan: &Plan) -> bool {
    matches!(plan.node(), Node::Values(values) if values.rows.is_empty())
}

pub(crate) fn remove_empty_inputs(plan: &Plan) -> Option<Plan> {
    let has_no_rows = match plan.node() {
        Node::Filter(filter) if filter.predicate.conjuncts().is_empty() => {
            return Some(filter.input.clone());
        }
        Node::SetOperation(set) if !set.inputs.iter().all(is_empty) => {
            return without_empty_branches(plan, set);
        }
        Node::SetOperation(_) => true,
        Node::Filter(filter) => is_never_true(&filter.predicate) || is_empty(&filter.input),
        Node::Limit(limit) => limit.count == Some(0) || is_empty(&limit.input),
        Node::Aggregate(aggregate) => !aggregate.keys.is_empty() && is_empty(&aggregate.input),
        Node::Join(join) => match join.kind {
            JoinKind::Inner | JoinKind::Semi => {
                is_empty(&join.left) || is_empty(&join.right) || is_never_true(&join.condition)
            }
            JoinKind::Right => is_empty(&join.right),
            JoinKind::Full => is_empty(&join.left) && is_empty(&join.right),
            JoinKind::Left | JoinKind::Anti | JoinKind::Mark(_) | JoinKind::Single => {
                is_empty(&join.left)
            }
        },
        Node::Project(_)
        | Node::Expand(_)
        | Node::Window(_)
        | Node::Generate(_)
        | Node::MapRows(_)
        | Node::Sort(_)
        | Node::Recursion(_) => is_empty(plan.inputs()[0]),
        Node::Scan(_) | Node::Values(_) | Node::Reference(_) | Node::PreviousRound(_) => false,
    };
    has_no_rows.then(|| Plan::values(plan.columns().to_vec(), Vec::new()))
}

fn without_empty_branches(plan: &Plan, set: &SetOperation) -> Option<Plan> {
    let inputs: Vec<Plan> = set
        .inputs
        .iter()
        .filter(|input| !is_empty(input))
        .cloned()
        .collect();
    match inputs.as_slice() {
        [only] => Some(only.renamed(&set.columns)),
        _ if inputs.len() == set.inputs.len() => None,
        _ => Some(plan.with_node(Node::SetOperation(SetOperation {
            inputs,
            ..set.clone()
        }))),
    }
}
