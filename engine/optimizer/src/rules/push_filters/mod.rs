//! Filter pushdown: moves each conjunct as far down as it can go, into the scan if possible.
//!
//! A conjunct that cannot fail may move below any node that does not change its value. One that can
//! fail moves only below a node that drops no rows, and never ahead of a conjunct that was written
//! before it.

mod joins;

use std::sync::Arc;

use tributary_plan::{
    Column, ColumnId, Expr, HashMap, HashSet, Node, Op, Plan, Result, SetOperation, Settings, Sort,
    TableScan,
};

use super::{fold_constants, is_harmless, is_never_true, simplify};
use crate::job::{Job, ViewKey, view_columns};
use crate::walk::{definitions, renaming};
use joins::{implied_for, push_through_join};

/// A conjunct is not pushed below a projection that would make it grow by more nodes than this.
const MOST_GROWTH: usize = 100;
/// The conjuncts that grow below one node may have this many nodes together. In a long chain of
/// filters and projections, each conjunct would otherwise be rewritten, ever larger, at every step.
const MOST_GROWN_NODES: usize = 500;

pub(crate) fn push_filters(job: &mut Job, settings: &Settings) -> Result<()> {
    let pushdown = FilterPushdown { settings };
    let mut view_filters: HashMap<ViewKey, Vec<Expr>> = HashMap::default();
    job.roots = job
        .roots
        .iter()
        .map(|root| pushdown.push(root, Vec::new()))
        .collect();
    job.roots
        .iter()
        .for_each(|root| collect_view_filters(root, &mut view_filters));
    for view in job.views.clone().iter().rev() {
        // A shared view need only produce the rows that pass the filter of at least one of its
        // uses.
        let by_any_use = Expr::any(view_filters.remove(&Arc::as_ptr(view)).unwrap_or_default());
        let plan = pushdown.push(
            job.plan_of(view),
            pushdown.simplified(&by_any_use).conjuncts().to_vec(),
        );
        collect_view_filters(&plan, &mut view_filters);
        job.set_plan(view, plan);
    }
    Ok(())
}

fn collect_view_filters(plan: &Plan, view_filters: &mut HashMap<ViewKey, Vec<Expr>>) {
    let (below, conjuncts) = match plan.node() {
        Node::Filter(filter) => (&filter.input, filter.predicate.conjuncts()),
        _ => (plan, &[][..]),
    };
    let Node::Reference(reference) = below.node() else {
        return below
            .inputs()
            .iter()
            .for_each(|input| collect_view_filters(input, view_filters));
    };
    let in_view = view_columns(reference)
        .map(|(own, in_view)| (own.id, in_view.expr()))
        .collect();
    let harmless = conjuncts.iter().filter(|term| is_harmless(term));
    let predicate = Expr::all(harmless.map(|term| term.substitute(&in_view)));
    view_filters
        .entry(Arc::as_ptr(&reference.view))
        .or_default()
        .push(predicate);
}

/// Splits conjuncts into those that move below a node, as `rewrite` returns them, and those that
/// stay above it.
fn split(
    conjuncts: Vec<Expr>,
    drops_rows: bool,
    mut rewrite: impl FnMut(&Expr) -> Option<Expr>,
) -> (Vec<Expr>, Vec<Expr>) {
    let (mut moved, mut remaining) = (Vec::new(), Vec::new());
    for conjunct in conjuncts {
        let may_move = conjunct.is_deterministic()
            && (!conjunct.can_fail() || !drops_rows && remaining.is_empty());
        match may_move.then(|| rewrite(&conjunct)).flatten() {
            Some(rewritten) => moved.extend_from_slice(rewritten.conjuncts()),
            None => remaining.push(conjunct),
        }
    }
    (moved, remaining)
}

struct FilterPushdown<'a> {
    settings: &'a Settings,
}

impl FilterPushdown<'_> {
    /// The plan filtered by the conjuncts, each pushed as far down as it can go. An earlier
    /// conjunct may keep a later one from rows on which that would fail.
    pub fn push(&self, plan: &Plan, mut conjuncts: Vec<Expr>) -> Plan {
        if conjuncts.iter().any(is_never_true) {
            return Plan::values(plan.columns().to_vec(), Vec::new());
        }
        let mut seen = HashSet::default();
        conjuncts.retain(|term| !term.is_deterministic() || seen.insert(term.clone()));
        let (moved, remaining) = match plan.node() {
            // Random values depend on which rows they are drawn for, so no conjunct may move below
            // this filter.
            Node::Filter(filter)
                if !filter.predicate.is_deterministic() && !conjuncts.is_empty() =>
            {
                return self.push(plan, Vec::new()).filter(Expr::all(conjuncts));
            }
            Node::Filter(filter) => {
                return self.push(
                    &filter.input,
                    [filter.predicate.conjuncts(), &conjuncts].concat(),
                );
            }
            Node::Join(join) => return push_through_join(self, plan, join, conjuncts),
            Node::SetOperation(set) => return self.push_into_union(plan, set, conjuncts),
            Node::Scan(scan) => {
                let (moved, remaining) = split(conjuncts, false, |term| {
                    (!term.is_constant() && !term.has_external_call()).then(|| term.clone())
                });
                let filters = [scan.filters.clone(), moved].concat();
                return plan
                    .with_node(Node::Scan(TableScan {
                        filters,
                        ..scan.clone()
                    }))
                    .filter(Expr::all(remaining));
            }
            _ if conjuncts.is_empty()
                || !plan
                    .node()
                    .exprs()
                    .iter()
                    .all(|expr| expr.is_deterministic()) =>
            {
                (Vec::new(), conjuncts)
            }
            Node::Project(project) => {
                self.split_by(conjuncts, false, definitions(&project.outputs))
            }
            Node::Aggregate(aggregate) if !aggregate.keys.is_empty() => {
                let keys = aggregate
                    .keys
                    .iter()
                    .filter(|key| has_identical_members(&key.value));
                self.split_by(conjuncts, false, definitions(keys))
            }
            Node::Window(window) => {
                let keys = window
                    .partition_by
                    .iter()
                    .filter(|key| has_identical_members(key));
                self.split_by(
                    conjuncts,
                    false,
                    unchanged(keys.filter_map(Expr::as_column)),
                )
            }
            Node::Expand(expand) => self.split_by(conjuncts, false, expand.same_in_all()),
            Node::Generate(generate) => self.split_by(
                conjuncts,
                !generate.outer,
                unchanged(generate.input.columns()),
            ),
            Node::Sort(Sort { limit: None, .. }) => {
                split(conjuncts, false, |term| Some(term.clone()))
            }
            _ => (Vec::new(), conjuncts),
        };
        plan.map_inputs(|input| self.push(input, moved.clone()))
            .filter(Expr::all(remaining))
    }

    /// Splits conjuncts as [`split`] does. One can move below the node if `definitions` has all of
    /// its columns.
    fn split_by(
        &self,
        conjuncts: Vec<Expr>,
        drops_rows: bool,
        mut definitions: HashMap<ColumnId, Expr>,
    ) -> (Vec<Expr>, Vec<Expr>) {
        // The node would call the function again for the rows that pass.
        definitions.retain(|_, definition| !definition.has_external_call());
        let defined = definitions.keys().copied().collect();
        let mut room = MOST_GROWN_NODES;
        let mut rewrite = |term: &Expr| {
            let below = term
                .reads_only(&defined)
                .then(|| term.substitute(&definitions))?;
            if below.size() > term.size() + MOST_GROWTH {
                return None;
            }
            if below.size() > term.size() {
                room = room.checked_sub(below.size())?;
            }
            Some(match below == *term {
                true => below,
                false => self.simplified(&below),
            })
        };
        let (mut moved, remaining) = split(conjuncts, drops_rows, &mut rewrite);
        let ors = remaining.iter().filter(|term| *term.op() == Op::Or);
        let implied = ors.filter_map(|or| implied_for(or, &defined)).collect();
        moved.extend(split(implied, drops_rows, rewrite).0);
        (moved, remaining)
    }

    fn push_into_union(&self, plan: &Plan, set: &SetOperation, conjuncts: Vec<Expr>) -> Plan {
        let (moved, remaining) = split(conjuncts, false, |term| Some(term.clone()));
        let pushed = plan.map_inputs(|input| {
            let own = renaming(&set.columns, input.columns());
            self.push(
                input,
                moved.iter().map(|term| term.substitute(&own)).collect(),
            )
        });
        pushed.filter(Expr::all(remaining))
    }

    /// Simplifies a conjunct whose columns have been replaced by their definitions. A literal among
    /// those may decide it, and so remove a whole branch of a union.
    fn simplified(&self, expr: &Expr) -> Expr {
        expr.transform(&mut |expr| fold_constants(expr, self.settings).or_else(|| simplify(expr)))
    }
}

/// Whether all the values of a group's key are identical, so that a filter treats them alike. `0.0`
/// and `-0.0` are in one group, and are not identical.
fn has_identical_members(key: &Expr) -> bool {
    !key.data_type().is_floating() && !key.data_type().is_nested()
}

fn unchanged<'a>(columns: impl IntoIterator<Item = &'a Column>) -> HashMap<ColumnId, Expr> {
    columns
        .into_iter()
        .map(|column| (column.id, column.expr()))
        .collect()
}
