//! Moves a limit below a projection, and into a sort, which then keeps only its first rows.

use tributary_plan::{Node, Plan, Sort};

pub(crate) fn push_limits(plan: &Plan) -> Option<Plan> {
    let Node::Limit(limit) = plan.node() else {
        return None;
    };
    match limit.input.node() {
        Node::Project(project) => {
            let below = plan.with_input(project.input.clone());
            Some(limit.input.with_input(push_limits(&below).unwrap_or(below)))
        }
        Node::Sort(sort) => {
            let wanted = limit.count?.saturating_add(limit.offset);
            let top = limit.input.with_node(Node::Sort(Sort {
                limit: Some(sort.limit.map_or(wanted, |known| known.min(wanted))),
                ..sort.clone()
            }));
            Some(if limit.offset == 0 {
                top
            } else {
                plan.with_input(top)
            })
        }
        _ => None,
    }
}
