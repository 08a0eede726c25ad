//! The one traversal of plans. Each `match` names every node, so a new one must be handled here.

use std::sync::Arc;

use super::{
    Aggregate, Expand, Filter, Generate, InlineRows, Join, JoinKind, Limit, MapRows, Named, Node,
    Plan, PreviousRound, Project, Recursion, SetOperation, Sort, Window,
};
use crate::{Column, ColumnId, ColumnSet, Expr, HashMap, Op, Result};

impl Node {
    /// A view's plan is not an input of the references to it.
    pub fn inputs(&self) -> Vec<&Plan> {
        match self {
            Self::Scan(_) | Self::Values(_) | Self::Reference(_) | Self::PreviousRound(_) => {
                Vec::new()
            }
            Self::Project(Project { input, .. })
            | Self::Filter(Filter { input, .. })
            | Self::Aggregate(Aggregate { input, .. })
            | Self::Expand(Expand { input, .. })
            | Self::Window(Window { input, .. })
            | Self::Generate(Generate { input, .. })
            | Self::MapRows(MapRows { input, .. })
            | Self::Sort(Sort { input, .. })
            | Self::Limit(Limit { input, .. }) => vec![input],
            Self::Join(join) => vec![&join.left, &join.right],
            Self::SetOperation(set) => set.inputs.iter().collect(),
            Self::Recursion(recursion) => vec![&recursion.anchor, &recursion.step],
        }
    }

    fn inputs_mut(&mut self) -> Vec<&mut Plan> {
        match self {
            Self::Scan(_) | Self::Values(_) | Self::Reference(_) | Self::PreviousRound(_) => {
                Vec::new()
            }
            Self::Project(Project { input, .. })
            | Self::Filter(Filter { input, .. })
            | Self::Aggregate(Aggregate { input, .. })
            | Self::Expand(Expand { input, .. })
            | Self::Window(Window { input, .. })
            | Self::Generate(Generate { input, .. })
            | Self::MapRows(MapRows { input, .. })
            | Self::Sort(Sort { input, .. })
            | Self::Limit(Limit { input, .. }) => vec![input],
            Self::Join(join) => vec![&mut join.left, &mut join.right],
            Self::SetOperation(set) => set.inputs.iter_mut().collect(),
            Self::Recursion(recursion) => vec![&mut recursion.anchor, &mut recursion.step],
        }
    }

    /// The node's own expressions.
    pub fn exprs(&self) -> Vec<&Expr> {
        match self {
            Self::Reference(_)
            | Self::Limit(_)
            | Self::SetOperation(_)
            | Self::Recursion(_)
            | Self::PreviousRound(_) => Vec::new(),
            Self::Scan(scan) => scan.filters.iter().collect(),
            Self::Values(InlineRows { rows, .. })
            | Self::Expand(Expand {
                projections: rows, ..
            }) => rows.iter().flatten().collect(),
            Self::Project(project) => project.outputs.iter().map(|output| &output.value).collect(),
            Self::Filter(filter) => vec![&filter.predicate],
            Self::Join(join) => vec![&join.condition],
            Self::Aggregate(aggregate) => {
                let keys = aggregate.keys.iter().map(|key| &key.value);
                keys.chain(
                    aggregate
                        .aggregates
                        .iter()
                        .flat_map(|call| call.value.exprs()),
                )
                .collect()
            }
            Self::Window(window) => {
                let keys = window
                    .partition_by
                    .iter()
                    .chain(window.order_by.iter().map(|key| &key.expr));
                keys.chain(window.calls.iter().flat_map(|call| call.value.exprs()))
                    .collect()
            }
            Self::Generate(generate) => vec![&generate.list],
            Self::MapRows(map) => {
                let mut exprs = Vec::from_iter(&map.args);
                if let Some(partitioning) = &map.partitioning {
                    exprs.extend(&partitioning.keys);
                    exprs.extend(partitioning.order_by.iter().map(|key| &key.expr));
                }
                exprs
            }
            Self::Sort(sort) => sort.keys.iter().map(|key| &key.expr).collect(),
        }
    }

    /// Replaces each of [`Node::exprs`], in the same order.
    fn rewrite_exprs(&mut self, map: &mut dyn FnMut(&Expr) -> Expr) {
        let mut rewrite = |expr: &mut Expr| *expr = map(expr);
        match self {
            Self::Reference(_)
            | Self::Limit(_)
            | Self::SetOperation(_)
            | Self::Recursion(_)
            | Self::PreviousRound(_) => {}
            Self::Scan(scan) => scan.filters.iter_mut().for_each(rewrite),
            Self::Values(InlineRows { rows, .. })
            | Self::Expand(Expand {
                projections: rows, ..
            }) => rows.iter_mut().flatten().for_each(rewrite),
            Self::Project(project) => project
                .outputs
                .iter_mut()
                .for_each(|output| rewrite(&mut output.value)),
            Self::Filter(filter) => rewrite(&mut filter.predicate),
            Self::Join(join) => rewrite(&mut join.condition),
            Self::Aggregate(aggregate) => {
                aggregate
                    .keys
                    .iter_mut()
                    .for_each(|key| rewrite(&mut key.value));
                aggregate
                    .aggregates
                    .iter_mut()
                    .for_each(|call| call.value = call.value.map_exprs(map));
            }
            Self::Window(window) => {
                window.partition_by.iter_mut().for_each(&mut rewrite);
                window
                    .order_by
                    .iter_mut()
                    .for_each(|key| rewrite(&mut key.expr));
                window
                    .calls
                    .iter_mut()
                    .for_each(|call| call.value = call.value.map_exprs(map));
            }
            Self::Generate(generate) => rewrite(&mut generate.list),
            Self::MapRows(map) => {
                map.args.iter_mut().for_each(&mut rewrite);
                if let Some(partitioning) = &mut map.partitioning {
                    partitioning.keys.iter_mut().for_each(&mut rewrite);
                    let order = partitioning.order_by.iter_mut();
                    order.for_each(|key| rewrite(&mut key.expr));
                }
            }
            Self::Sort(sort) => sort.keys.iter_mut().for_each(|key| rewrite(&mut key.expr)),
        }
    }

    /// The columns that the node itself lists, as opposed to those that only pass through it.
    fn listed_columns_mut(&mut self) -> Vec<&mut Column> {
        fn of<T>(named: &mut [Named<T>]) -> impl Iterator<Item = &mut Column> {
            named.iter_mut().map(|named| &mut named.column)
        }
        match self {
            Self::Scan(scan) => Arc::make_mut(&mut scan.columns).iter_mut().collect(),
            Self::Values(InlineRows { columns, .. })
            | Self::Expand(Expand { columns, .. })
            | Self::SetOperation(SetOperation { columns, .. })
            | Self::Recursion(Recursion { columns, .. })
            | Self::MapRows(MapRows { columns, .. })
            | Self::PreviousRound(PreviousRound { columns }) => columns.iter_mut().collect(),
            Self::Reference(reference) => of(&mut reference.columns).collect(),
            Self::Project(project) => of(&mut project.outputs).collect(),
            Self::Join(Join {
                kind: JoinKind::Mark(mark),
                ..
            }) => vec![mark],
            Self::Aggregate(aggregate) => of(&mut aggregate.keys)
                .chain(of(&mut aggregate.aggregates))
                .collect(),
            Self::Window(window) => of(&mut window.calls).collect(),
            Self::Generate(generate) => generate
                .position
                .iter_mut()
                .chain(&mut generate.items)
                .collect(),
            Self::Filter(_) | Self::Join(_) | Self::Sort(_) | Self::Limit(_) => Vec::new(),
        }
    }

    pub(super) fn output_columns(&self) -> Arc<[Column]> {
        fn of<T>(named: &[Named<T>]) -> impl Iterator<Item = &Column> {
            named.iter().map(|named| &named.column)
        }
        match self {
            Self::Scan(scan) => scan
                .projection
                .iter()
                .map(|&at| scan.columns[at].clone())
                .collect(),
            Self::Values(InlineRows { columns, .. })
            | Self::Expand(Expand { columns, .. })
            | Self::SetOperation(SetOperation { columns, .. })
            | Self::Recursion(Recursion { columns, .. })
            | Self::PreviousRound(PreviousRound { columns }) => columns.as_slice().into(),
            Self::Reference(reference) => of(&reference.columns).cloned().collect(),
            Self::Project(project) => of(&project.outputs).cloned().collect(),
            Self::Filter(Filter { input, .. })
            | Self::Sort(Sort { input, .. })
            | Self::Limit(Limit { input, .. }) => input.0.columns.clone(),
            Self::Join(join) => {
                let added = match &join.kind {
                    JoinKind::Semi | JoinKind::Anti => &[],
                    JoinKind::Mark(mark) => std::slice::from_ref(mark),
                    _ => join.right.columns(),
                };
                join.left.columns().iter().chain(added).cloned().collect()
            }
            Self::Aggregate(aggregate) => of(&aggregate.keys)
                .chain(of(&aggregate.aggregates))
                .cloned()
                .collect(),
            Self::Window(window) => window
                .input
                .columns()
                .iter()
                .chain(of(&window.calls))
                .cloned()
                .collect(),
            Self::MapRows(map) => {
                let kept = map.input.columns().iter().filter(|_| map.keeps_input);
                kept.chain(&map.columns).cloned().collect()
            }
            Self::Generate(generate) => {
                let added = generate.position.iter().chain(&generate.items);
                generate
                    .input
                    .columns()
                    .iter()
                    .chain(added)
                    .cloned()
                    .collect()
            }
        }
    }

    pub(super) fn outer_columns(&self) -> Vec<Column> {
        let inputs = self.inputs();
        let mut known: ColumnSet = match self {
            Self::Scan(scan) => scan.columns.iter().map(|column| column.id).collect(),
            _ => inputs
                .iter()
                .flat_map(|input| input.columns())
                .map(|column| column.id)
                .collect(),
        };
        let mut outer = Vec::new();
        let mut note = |column: &Column| {
            if known.insert(column.id) {
                outer.push(column.clone());
            }
        };
        inputs
            .iter()
            .flat_map(|input| input.outer_columns())
            .for_each(&mut note);
        self.exprs()
            .iter()
            .for_each(|expr| expr.for_each_column(&mut note));
        outer
    }
}

impl Plan {
    pub fn inputs(&self) -> Vec<&Plan> {
        self.node().inputs()
    }

    /// Another node in this one's place, which keeps its origin.
    pub fn with_node(&self, node: Node) -> Self {
        Self::new(node).at(self.origin())
    }

    /// The same node over other inputs; this very node if they are the same.
    pub fn map_inputs(&self, mut map: impl FnMut(&Plan) -> Plan) -> Self {
        let Ok(plan) = self.try_map_inputs(|input| Ok::<_, std::convert::Infallible>(map(input)));
        plan
    }

    pub fn try_map_inputs<E>(&self, map: impl FnMut(&Plan) -> Result<Plan, E>) -> Result<Self, E> {
        let old = self.inputs();
        let new = old
            .iter()
            .copied()
            .map(map)
            .collect::<Result<Vec<_>, E>>()?;
        if new.iter().zip(old).all(|(new, old)| new.is(old)) {
            return Ok(self.clone());
        }
        let mut node = self.node().clone();
        for (slot, input) in node.inputs_mut().into_iter().zip(new) {
            *slot = input;
        }
        Ok(self.with_node(node))
    }

    /// A node that has one input, over another.
    pub fn with_input(&self, input: Plan) -> Self {
        self.map_inputs(|_| input.clone())
    }

    /// The same node with other expressions; this very node if they are the same.
    pub fn map_exprs(&self, map: impl FnMut(&Expr) -> Expr) -> Self {
        let old = self.node().exprs();
        let new: Vec<Expr> = old.iter().copied().map(map).collect();
        if new.iter().zip(old).all(|(new, old)| new.is(old)) {
            return self.clone();
        }
        let mut new = new.into_iter();
        let mut node = self.node().clone();
        node.rewrite_exprs(&mut |old| new.next().unwrap_or_else(|| old.clone()));
        self.with_node(node)
    }

    /// The plans of the subqueries in the node's own expressions.
    pub fn subqueries(&self) -> Vec<&Plan> {
        let found = self.node().exprs().into_iter().flat_map(Expr::subqueries);
        found.map(|(_, plan)| plan).collect()
    }

    /// Visits every node, parents first, in subqueries too but not inside views.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Plan)) {
        visit(self);
        for below in self.inputs().into_iter().chain(self.subqueries()) {
            below.walk(visit);
        }
    }

    /// Like [`Plan::walk`], and through each view once.
    pub fn walk_with_views<'a>(&'a self, visit: &mut impl FnMut(&'a Plan)) {
        let (mut pending, mut seen) = (vec![self], crate::HashSet::default());
        while let Some(plan) = pending.pop() {
            plan.walk(&mut |plan| {
                visit(plan);
                if let Node::Reference(reference) = plan.node()
                    && seen.insert(Arc::as_ptr(&reference.view))
                {
                    pending.push(&reference.view.plan);
                }
            });
        }
    }

    /// Puts expressions in place of the plan's outer columns.
    pub fn substitute(&self, replacements: &HashMap<ColumnId, Expr>) -> Self {
        if !self
            .outer_columns()
            .iter()
            .any(|column| replacements.contains_key(&column.id))
        {
            return self.clone();
        }
        self.map_inputs(|input| input.substitute(replacements))
            .map_exprs(|expr| expr.substitute(replacements))
    }

    /// The same plan with a new id for every column that it makes, so that both can stand in one
    /// query. The two have their columns in the same order.
    pub fn fresh_copy(&self) -> Self {
        self.copy_renaming(&mut HashMap::default())
    }

    /// Like [`Plan::fresh_copy`], but the columns in `ids` get the ids given there.
    pub fn fresh_copy_with(&self, mut ids: HashMap<ColumnId, ColumnId>) -> Self {
        self.copy_renaming(&mut ids)
    }

    fn copy_renaming(&self, renamed: &mut HashMap<ColumnId, ColumnId>) -> Self {
        let mut node = self.node().clone();
        for input in node.inputs_mut() {
            *input = input.copy_renaming(renamed);
        }
        for column in node.listed_columns_mut() {
            column.id = *renamed
                .entry(column.id)
                .or_insert_with(|| column.fresh().id);
        }
        node.rewrite_exprs(&mut |expr| {
            expr.transform(&mut |expr| match expr.op() {
                Op::Column(column) => {
                    let mut column = column.clone();
                    column.id = *renamed.get(&column.id)?;
                    Some(column.expr().at(expr.origin()))
                }
                Op::Subquery(_, plan) => Some(expr.with_subquery(plan.copy_renaming(renamed))),
                _ => None,
            })
        });
        self.with_node(node)
    }
}
