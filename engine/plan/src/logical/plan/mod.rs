//! Resolved plans: trees of [`Node`]s, joined into a graph by the [`View`]s that they share.

mod build;
mod explain;
mod node;
mod traverse;
mod window;

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

pub use explain::explain;
pub use node::{
    Aggregate, Expand, Filter, Generate, InlineRows, Join, JoinKind, Limit, MapRows, Named, Node,
    Partitioning, PreviousRound, Project, Recursion, Reference, SetKind, SetOperation, Side, Sort,
    SortKey, TableScan, View, Window,
};
pub use window::{Frame, FrameBound, WindowCall};

use crate::{Column, ColumnSet, Expr, Origin, Schema};

/// Cheap to clone. Two plans are equal only if they are the very same node.
#[derive(Clone)]
pub struct Plan(Arc<PlanNode>);

#[derive(Clone)]
struct PlanNode {
    node: Node,
    origin: Origin,
    // The fields below are computed from the node once, so that planning stays linear.
    columns: Arc<[Column]>,
    outer_columns: OnceLock<Vec<Column>>,
    is_deterministic: bool,
    depth: usize,
}

impl Plan {
    pub fn new(node: Node) -> Self {
        let below = || match &node {
            Node::Reference(reference) => vec![&reference.view.plan],
            _ => node.inputs(),
        };
        let is_deterministic = below().iter().all(|input| input.is_deterministic())
            && node.exprs().iter().all(|expr| expr.is_deterministic())
            && !matches!(&node, Node::MapRows(map) if !map.mapper.is_deterministic);
        // Each subquery will become a join on top of the node's input.
        let subqueries = Vec::from_iter(node.exprs().into_iter().flat_map(Expr::subqueries));
        let deepest = (below().into_iter())
            .chain(subqueries.iter().map(|(_, plan)| *plan))
            .map(Plan::depth);
        let depth = 1 + subqueries.len() + deepest.max().unwrap_or(0);
        Self(Arc::new(PlanNode {
            origin: Origin::default(),
            columns: node.output_columns(),
            outer_columns: OnceLock::new(),
            is_deterministic,
            depth,
            node,
        }))
    }

    /// Records where the node was written.
    pub fn at(mut self, origin: &Origin) -> Self {
        if origin.span().is_some() {
            Arc::make_mut(&mut self.0).origin = origin.clone();
        }
        self
    }

    pub fn node(&self) -> &Node {
        &self.0.node
    }

    pub fn origin(&self) -> &Origin {
        &self.0.origin
    }

    pub fn columns(&self) -> &[Column] {
        &self.0.columns
    }

    pub fn column_ids(&self) -> ColumnSet {
        self.columns().iter().map(|column| column.id).collect()
    }

    /// The columns' names and types. All are said to be nullable, as a sink is to write them.
    pub fn schema(&self) -> Schema {
        self.columns().iter().map(Column::field).collect()
    }

    /// The columns that the plan reads but does not make. In a correlated subquery, these belong to
    /// the outer query.
    pub fn outer_columns(&self) -> &[Column] {
        self.0
            .outer_columns
            .get_or_init(|| self.node().outer_columns())
    }

    /// Whether every expression in the plan is deterministic.
    pub fn is_deterministic(&self) -> bool {
        self.0.is_deterministic
    }

    /// The number of nodes on the longest way down, through views too. Each subquery counts as a node.
    pub fn depth(&self) -> usize {
        self.0.depth
    }

    pub fn is(&self, other: &Plan) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl PartialEq for Plan {
    fn eq(&self, other: &Self) -> bool {
        self.is(other)
    }
}

impl Eq for Plan {}

impl Hash for Plan {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl std::fmt::Debug for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.node().fmt(f)
    }
}
