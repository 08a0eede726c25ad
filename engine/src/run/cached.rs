//! Puts the rows of cached views and tables in the place of their plans.

use std::sync::Arc;

use tributary_exec::Execution;
use tributary_plan::{
    HashMap, Node, Op, Plan, ReadFacts, Reference, Result, Settings, Source, TableScan, View,
};

use crate::session::Session;
use crate::session::cache::{CacheSlot, CacheSnapshot, CachedRows};

/// Plans that read cached rows wherever they can.
pub(super) struct Substituted {
    pub roots: Vec<Plan>,
    /// What was read to compute the cached rows.
    pub reads: Vec<(Arc<dyn Source>, ReadFacts)>,
    /// The nodes that are to be cached and have no rows yet.
    unfilled: Vec<(Plan, CacheSlot)>,
}

/// Uses the caches that have their rows, and computes nothing.
pub(super) fn substitute(caches: &CacheSnapshot, roots: &[Plan]) -> Substituted {
    let mut rewriter = Rewriter {
        caches,
        views: HashMap::default(),
        reads: Vec::new(),
        unfilled: Vec::new(),
    };
    let roots = match caches.is_empty() {
        true => roots.to_vec(),
        false => roots.iter().map(|root| rewriter.plan(root)).collect(),
    };
    Substituted {
        roots,
        reads: rewriter.reads,
        unfilled: rewriter.unfilled,
    }
}

/// As [`substitute`], after computing the rows of the caches that have none yet.
pub(super) fn fill_and_substitute(
    session: &Session,
    caches: &CacheSnapshot,
    roots: &[Plan],
    settings: &Arc<Settings>,
) -> Result<Substituted> {
    let substituted = substitute(caches, roots);
    if substituted.unfilled.is_empty() {
        return Ok(substituted);
    }
    for (node, slot) in substituted.unfilled {
        if slot.get().is_none() {
            let rows = compute(session, caches, &node, settings)?;
            // Where another query has been quicker, both go on with its rows.
            slot.get_or_init(|| rows);
        }
    }
    Ok(substitute(caches, roots))
}

fn compute(
    session: &Session,
    caches: &CacheSnapshot,
    node: &Plan,
    settings: &Arc<Settings>,
) -> Result<CachedRows> {
    let (name, roots, mut reads) = match node.node() {
        Node::Reference(Reference { view, .. }) => {
            let inner =
                fill_and_substitute(session, caches, std::slice::from_ref(&view.plan), settings)?;
            (view.name.to_string(), inner.roots, inner.reads)
        }
        Node::Scan(TableScan { source, .. }) => {
            let whole = Plan::scan(source.clone());
            (source.describe(), vec![whole], Vec::new())
        }
        _ => {
            return Err(tributary_plan::Error::internal(
                "only views and tables are cached",
            ));
        }
    };
    let optimized = tributary_optimizer::optimize(&roots, settings)?;
    let execution = Execution::new(session.queries(), &optimized, settings.clone())?;
    let rows = execution.cache(0, roots[0].schema(), format!("cached {name}"))?;
    reads.extend(execution.reads());
    Ok(CachedRows { rows, reads })
}

/// The nodes of a plan that read a cached view or table.
pub(super) fn nodes_in(caches: &CacheSnapshot, root: &Plan) -> Vec<Plan> {
    let mut nodes = Vec::new();
    if !caches.is_empty() {
        root.walk_with_views(&mut |node| nodes.extend(caches.slot_of(node).map(|_| node.clone())));
    }
    nodes
}

struct Rewriter<'a> {
    caches: &'a CacheSnapshot,
    /// Each view is rewritten once, so that all of its uses still share it.
    views: HashMap<*const View, Arc<View>>,
    reads: Vec<(Arc<dyn Source>, ReadFacts)>,
    unfilled: Vec<(Plan, CacheSlot)>,
}

impl Rewriter<'_> {
    fn plan(&mut self, plan: &Plan) -> Plan {
        if let Some(slot) = self.caches.slot_of(plan) {
            let Some(cached) = slot.get() else {
                self.unfilled.push((plan.clone(), slot.clone()));
                return plan.clone();
            };
            self.reads.extend(cached.reads.iter().cloned());
            return reading(plan, &cached.rows);
        }
        if let Node::Reference(reference) = plan.node() {
            let (view, columns) = (self.view(&reference.view), reference.columns.clone());
            return plan.with_node(Node::Reference(Reference { view, columns }));
        }
        plan.map_inputs(|input| self.plan(input)).map_exprs(|expr| {
            expr.transform(&mut |part| match part.op() {
                Op::Subquery(_, subquery) => Some(part.with_subquery(self.plan(subquery))),
                _ => None,
            })
        })
    }

    fn view(&mut self, view: &Arc<View>) -> Arc<View> {
        if let Some(rewritten) = self.views.get(&Arc::as_ptr(view)) {
            return rewritten.clone();
        }
        let (name, plan) = (view.name.clone(), self.plan(&view.plan));
        let rewritten = Arc::new(View { name, plan });
        self.views.insert(Arc::as_ptr(view), rewritten.clone());
        rewritten
    }
}

/// A node that gives the columns of `node`, which reads a view or a table, from their cached rows.
fn reading(node: &Plan, rows: &Arc<dyn Source>) -> Plan {
    match node.node() {
        Node::Scan(scan) => node.with_node(Node::Scan(TableScan {
            source: rows.clone(),
            ..scan.clone()
        })),
        Node::Reference(reference) => {
            let scan = Plan::scan(rows.clone());
            let used = reference.columns.iter();
            let used = Vec::from_iter(used.map(|it| scan.columns()[it.value].clone()));
            scan.keep(&used).renamed(node.columns())
        }
        _ => node.clone(),
    }
}
