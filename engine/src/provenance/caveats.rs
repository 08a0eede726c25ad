//! Finds what a second run of a plan may not repeat, even with the first run's inputs, clock and
//! seed. `why` answers by such a run, so it warns of these.
//!
//! The order of rows matters because a plan that is rewritten for tracing may join in another
//! order, and then gives its rows in another order.

use tributary_plan::{Node, Op, Plan};

pub(super) fn of(plan: &Plan) -> Vec<String> {
    let mut caveats = Vec::new();
    plan.walk_with_views(&mut |plan| {
        let mut add = |caveat: &str| {
            let place = plan.origin().span().map(|span| format!(" (at {span})"));
            caveats.push(format!("{caveat}{}", place.unwrap_or_default()));
        };
        match plan.node() {
            Node::Limit(limit) if !has_fixed_order(&limit.input) && !is_sorted(&limit.input) => {
                add("a LIMIT without ORDER BY may keep other rows than the run did");
            }
            Node::Scan(scan) if scan.source.dataset().is_some() && scan.source.files().is_empty() => {
                add(&format!("{} may have changed since the run", scan.source.describe()));
            }
            node => {
                let mut random = Vec::new();
                for expr in node.exprs() {
                    expr.walk(&mut |expr| match expr.op() {
                        Op::Call(function) if !function.is_deterministic => random.push(&*function.name),
                        _ => {}
                    });
                }
                if random.contains(&"uuid") {
                    add("uuid() gives other values than it did in the run");
                } else if !random.is_empty() && !plan.inputs().into_iter().all(has_fixed_order) {
                    add("random values after a join or a group may fall on other rows than in the run");
                }
            }
        }
    });
    caveats
}

/// Finds the node that decides the order of a plan's rows, below all those that keep their input's
/// order.
fn origin_of_order(plan: &Plan) -> &Node {
    match plan.node() {
        Node::Reference(reference) => origin_of_order(&reference.view.plan),
        Node::Project(_) | Node::Filter(_) | Node::Generate(_) | Node::Limit(_) => {
            origin_of_order(plan.inputs()[0])
        }
        node => node,
    }
}

fn has_fixed_order(plan: &Plan) -> bool {
    matches!(origin_of_order(plan), Node::Scan(_) | Node::Values(_))
}

fn is_sorted(plan: &Plan) -> bool {
    matches!(origin_of_order(plan), Node::Sort(_))
}
