//! Copies a view's plan to where it is used, so that filters can be pushed into it, unless that
//! would repeat real work. The views that are left are computed once.

use std::sync::Arc;

use tributary_plan::{HashMap, HashSet, Node, Plan, Result};

use super::is_trivial;
use crate::job::{Job, ViewKey, view_columns};
use crate::walk::rewrite_nodes;

/// A `VALUES` list with more rows than this is not copied, since planning it twice would be slow.
const MOST_ROWS_TO_COPY: usize = 100;

pub(crate) fn inline_views(job: &mut Job) -> Result<()> {
    let mut cheap: HashSet<ViewKey> = HashSet::default();
    for view in &job.views {
        if is_cheap(job.plan_of(view), &cheap) {
            cheap.insert(Arc::as_ptr(view));
        }
    }
    let mut uses: HashMap<ViewKey, usize> = HashMap::default();
    job.roots
        .iter()
        .for_each(|root| count_uses(root, 1, &mut uses));
    let mut inlined: HashMap<ViewKey, Plan> = HashMap::default();
    for view in job.views.iter().rev() {
        let (key, plan) = (Arc::as_ptr(view), job.plan_of(view));
        let is_inlined = uses[&key] == 1 || cheap.contains(&key);
        count_uses(plan, if is_inlined { uses[&key] } else { 1 }, &mut uses);
        if is_inlined {
            inlined.insert(key, plan.clone());
        }
    }
    job.views
        .retain(|view| !inlined.contains_key(&Arc::as_ptr(view)));
    job.rewrite(|plan, _| Ok(inline(plan, &inlined)))
}

/// Whether the plan only selects rows and columns from a source that is quick to read again.
fn is_cheap(plan: &Plan, cheap: &HashSet<ViewKey>) -> bool {
    match plan.node() {
        Node::Scan(scan) => scan.source.is_cheap_to_read_again(),
        Node::Values(values) => values.rows.len() <= MOST_ROWS_TO_COPY && plan.is_deterministic(),
        Node::Reference(reference) => cheap.contains(&Arc::as_ptr(&reference.view)),
        Node::Project(project) => {
            project
                .outputs
                .iter()
                .all(|output| is_trivial(&output.value))
                && is_cheap(&project.input, cheap)
        }
        Node::Filter(filter) => {
            filter.predicate.is_deterministic()
                && !filter.predicate.has_external_call()
                && is_cheap(&filter.input, cheap)
        }
        _ => false,
    }
}

fn count_uses(plan: &Plan, times: usize, uses: &mut HashMap<ViewKey, usize>) {
    match plan.node() {
        Node::Reference(reference) => {
            let count = uses.entry(Arc::as_ptr(&reference.view)).or_default();
            *count = count.saturating_add(times);
        }
        Node::Recursion(recursion) => {
            count_uses(&recursion.anchor, times, uses);
            count_uses(&recursion.step, usize::MAX, uses);
        }
        _ => plan
            .inputs()
            .iter()
            .for_each(|input| count_uses(input, times, uses)),
    }
}

fn inline(plan: &Plan, inlined: &HashMap<ViewKey, Plan>) -> Plan {
    rewrite_nodes(plan, &mut |plan| {
        let Node::Reference(reference) = plan.node() else {
            return None;
        };
        let view = inlined.get(&Arc::as_ptr(&reference.view))?;
        let ids = view_columns(reference).map(|(own, in_view)| (in_view.id, own.id));
        Some(inline(&view.fresh_copy_with(ids.collect()), inlined).keep(plan.columns()))
    })
}
