//! Drops every column that nothing reads, down to the scans and into shared views.

use std::sync::Arc;

use tributary_plan::{
    Column, ColumnSet, Expand, HashMap, InlineRows, Join, JoinKind, Node, Plan, Result,
};

use crate::job::{Job, ViewKey, view_columns};

pub(crate) fn prune_columns(job: &mut Job) -> Result<()> {
    let mut pruner = Pruner::default();
    job.roots = job
        .roots
        .iter()
        .map(|root| pruner.exactly(root, root.columns()))
        .collect();
    for view in job.views.clone().iter().rev() {
        if let Some(needed) = pruner.view_needs.remove(&Arc::as_ptr(view)) {
            let plan = job.plan_of(view);
            let columns = plan
                .columns()
                .iter()
                .filter(|column| needed.contains(&column.id));
            job.set_plan(
                view,
                pruner.exactly(plan, &columns.cloned().collect::<Vec<_>>()),
            );
        }
    }
    Ok(())
}

#[derive(Default)]
struct Pruner {
    /// For each view, the columns that any of its uses reads.
    view_needs: HashMap<ViewKey, ColumnSet>,
}

fn retain_by<T>(items: &mut Vec<T>, keep: &[bool]) {
    let mut keep = keep.iter();
    items.retain(|_| keep.next() == Some(&true));
}

impl Pruner {
    fn exactly(&mut self, plan: &Plan, columns: &[Column]) -> Plan {
        self.prune(plan, columns.iter().map(|column| column.id).collect())
            .keep(columns)
    }

    /// The plan with as few columns as it can have, which include the `needed` ones.
    fn prune(&mut self, plan: &Plan, mut needed: ColumnSet) -> Plan {
        let is_needed = |column: &Column| needed.contains(&column.id);
        let keep: Vec<bool> = plan.columns().iter().map(is_needed).collect();
        let mut node = plan.node().clone();
        match &mut node {
            Node::Scan(scan) => retain_by(&mut scan.projection, &keep),
            Node::Values(InlineRows { columns, rows })
            | Node::Expand(Expand {
                columns,
                projections: rows,
                ..
            }) => {
                retain_by(columns, &keep);
                rows.iter_mut().for_each(|row| retain_by(row, &keep));
            }
            Node::Reference(reference) => {
                retain_by(&mut reference.columns, &keep);
                let needs = self
                    .view_needs
                    .entry(Arc::as_ptr(&reference.view))
                    .or_default();
                needs.extend(view_columns(reference).map(|(_, in_view)| in_view.id));
            }
            Node::Project(project) => {
                retain_by(&mut project.outputs, &keep);
                needed.clear();
            }
            Node::Aggregate(aggregate) => {
                aggregate.aggregates.retain(|call| is_needed(&call.column));
                if aggregate.keys.is_empty() && aggregate.aggregates.is_empty() {
                    return Plan::one_row();
                }
                needed.clear();
            }
            Node::Window(window) => {
                window.calls.retain(|call| is_needed(&call.column));
                if window.calls.is_empty() {
                    return self.prune(&window.input, needed);
                }
            }
            Node::Join(Join {
                kind: JoinKind::Mark(mark),
                left,
                ..
            }) if !is_needed(mark) => {
                return self.prune(left, needed);
            }
            Node::SetOperation(set) => {
                retain_by(&mut set.columns, &keep);
                for input in &mut set.inputs {
                    let mut columns = input.columns().to_vec();
                    retain_by(&mut columns, &keep);
                    *input = self.exactly(input, &columns);
                }
                return plan.with_node(node);
            }
            Node::Recursion(_) => {
                return plan.map_inputs(|input| self.exactly(input, input.columns()));
            }
            Node::MapRows(map) if !map.keeps_input => needed.clear(),
            Node::Filter(_)
            | Node::MapRows(_)
            | Node::Join(_)
            | Node::Generate(_)
            | Node::Sort(_)
            | Node::Limit(_)
            | Node::PreviousRound(_) => {}
        }
        for expr in node.exprs() {
            expr.for_each_column(&mut |column| {
                needed.insert(column.id);
            });
        }
        plan.with_node(node).map_inputs(|input| {
            let own = input.columns().iter().map(|column| column.id);
            self.prune(input, own.filter(|id| needed.contains(id)).collect())
        })
    }
}
