//! Moves each conjunct as far down as it can go, into the scan if it can.
//!
//! One that cannot fail may pass anything that leaves its answer alone. One that can fail passes
//! only a node that drops no row, and never passes a conjunct that stood before it.

use std::sync::Arc;

use tributary_plan::{
    Column, ColumnId, Expr, HashMap, HashSet, Node, Op, Plan, Result, SetOperation, Settings, Sort,
    TableScan,
};

use super::filters_through_joins::{implied_for, push_through_join};
use super::{fold_constants, is_harmless, is_never_true, simplify};
use crate::job::{Job, ViewKey, view_columns};
use crate::walk::{definitions, renaming};

/// A conjunct stops at a projection that would make it grow by more nodes than this.
const MOST_GROWTH: usize = 100;
const LARGEST_GROWN_CONJUNCT: usize = 1000;

pub(crate) fn push_filters(job: &mut Job, settings: &Settings) -> Result<()> {
    let pusher = Pusher { settings };
    let mut wanted: HashMap<ViewKey, Vec<Expr>> = HashMap::default();
    job.roots = job
        .roots
        .iter()
        .map(|root| pusher.push(root, Vec::new()))
        .collect();
    job.roots
        .iter()
        .for_each(|root| note_wanted_rows(root, &mut wanted));
    for view in job.views.clone().iter().rev() {
        // A shared view need only make the rows that one of its uses wants.
        let by_any_use = Expr::any(wanted.remove(&Arc::as_ptr(view)).unwrap_or_default());
        let plan = pusher.push(
            job.plan_of(view),
            pusher.tidy(&by_any_use).conjuncts().to_vec(),
        );
        note_wanted_rows(&plan, &mut wanted);
        job.set_plan(view, plan);
    }
    Ok(())
}

fn note_wanted_rows(plan: &Plan, wanted: &mut HashMap<ViewKey, Vec<Expr>>) {
    let (below, conjuncts) = match plan.node() {
        Node::Filter(filter) => (&filter.input, filter.predicate.conjuncts()),
        _ => (plan, &[][..]),
    };
    let Node::Reference(reference) = below.node() else {
        return below
            .inputs()
            .iter()
            .for_each(|input| note_wanted_rows(input, wanted));
    };
    let in_view = view_columns(reference)
        .map(|(own, in_view)| (own.id, in_view.expr()))
        .collect();
    let harmless = conjuncts.iter().filter(|term| is_harmless(term));
    let predicate = Expr::all(harmless.map(|term| term.substitute(&in_view)));
    wanted
        .entry(Arc::as_ptr(&reference.view))
        .or_default()
        .push(predicate);
}

/// Splits conjuncts into those that go below a node, as `rewrite` gives them, and those that stay.
pub(super) fn split(
    conjuncts: Vec<Expr>,
    drops_rows: bool,
    mut rewrite: impl FnMut(&Expr) -> Option<Expr>,
) -> (Vec<Expr>, Vec<Expr>) {
    let (mut moved, mut kept) = (Vec::new(), Vec::new());
    for conjunct in conjuncts {
        let may_move =
            conjunct.is_deterministic() && (!conjunct.can_fail() || !drops_rows && kept.is_empty());
        match may_move.then(|| rewrite(&conjunct)).flatten() {
            Some(rewritten) => moved.extend_from_slice(rewritten.conjuncts()),
            None => kept.push(conjunct),
        }
    }
    (moved, kept)
}

pub(super) struct Pusher<'a> {
    settings: &'a Settings,
}

impl Pusher<'_> {
    /// The plan's rows that pass the conjuncts, which guard each other in order.
    pub fn push(&self, plan: &Plan, mut conjuncts: Vec<Expr>) -> Plan {
        if conjuncts.iter().any(is_never_true) {
            return Plan::values(plan.columns().to_vec(), Vec::new());
        }
        let mut seen = HashSet::default();
        conjuncts.retain(|term| !term.is_deterministic() || seen.insert(term.clone()));
        let (moved, kept) = match plan.node() {
            // Random values depend on which rows are drawn for, so later conjuncts stay later.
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
                let (moved, kept) = split(conjuncts, false, |term| {
                    (!term.is_constant()).then(|| term.clone())
                });
                let filters = [scan.filters.clone(), moved].concat();
                return plan
                    .with_node(Node::Scan(TableScan {
                        filters,
                        ..scan.clone()
                    }))
                    .filter(Expr::all(kept));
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
                    .filter(|key| is_told_apart(&key.value));
                self.split_by(conjuncts, false, definitions(keys))
            }
            Node::Window(window) => {
                let keys = window.partition_by.iter().filter(|key| is_told_apart(key));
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
            .filter(Expr::all(kept))
    }

    /// A conjunct goes below if all of its columns are defined there.
    fn split_by(
        &self,
        conjuncts: Vec<Expr>,
        drops_rows: bool,
        definitions: HashMap<ColumnId, Expr>,
    ) -> (Vec<Expr>, Vec<Expr>) {
        let defined = definitions.keys().copied().collect();
        let rewrite = |term: &Expr| {
            let below = term
                .reads_only(&defined)
                .then(|| term.substitute(&definitions))?;
            let largest = (term.size() + MOST_GROWTH)
                .min(LARGEST_GROWN_CONJUNCT)
                .max(term.size());
            (below.size() <= largest).then(|| {
                if below == *term {
                    below
                } else {
                    self.tidy(&below)
                }
            })
        };
        let (mut moved, kept) = split(conjuncts, drops_rows, rewrite);
        let ors = kept.iter().filter(|term| *term.op() == Op::Or);
        let implied = ors.filter_map(|or| implied_for(or, &defined)).collect();
        moved.extend(split(implied, drops_rows, rewrite).0);
        (moved, kept)
    }

    fn push_into_union(&self, plan: &Plan, set: &SetOperation, conjuncts: Vec<Expr>) -> Plan {
        let (moved, kept) = split(conjuncts, false, |term| Some(term.clone()));
        let pushed = plan.map_inputs(|input| {
            let own = renaming(&set.columns, input.columns());
            self.push(
                input,
                moved.iter().map(|term| term.substitute(&own)).collect(),
            )
        });
        pushed.filter(Expr::all(kept))
    }

    /// A literal that a column stood for may decide a conjunct, and end a branch of a union.
    fn tidy(&self, expr: &Expr) -> Expr {
        expr.transform(&mut |expr| fold_constants(expr, self.settings).or_else(|| simplify(expr)))
    }
}

/// Whether values that fall in one group are the very same, which `0.0` and `-0.0` are not.
fn is_told_apart(key: &Expr) -> bool {
    !key.data_type().is_floating() && !key.data_type().is_nested()
}

fn unchanged<'a>(columns: impl IntoIterator<Item = &'a Column>) -> HashMap<ColumnId, Expr> {
    columns
        .into_iter()
        .map(|column| (column.id, column.expr()))
        .collect()
}
