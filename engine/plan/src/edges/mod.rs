//! Column lineage: which input columns each output column is made of, and which decide its rows.
//!
//! Edges come from the resolved plan, so they say what was written, whatever the optimizer removes.
//! One walk from the sources up gives each column id its edges. A view is walked once, however
//! often it is used. `docs/lineage.md` has the rules.

mod expressions;
mod formulas;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

pub use formulas::{Condition, Formula, Formulas};

use crate::{
    Column, ColumnId, DatasetName, Expand, Expr, Generate, HashMap, HashSet, InlineRows, MapRows,
    Named, Node, Op, Plan, Recursion, Reference, Schema, SetKind, SetOperation, TableScan, View,
    Window, WindowCall,
};

/// Functions whose result does not show their argument.
const MASKING_FUNCTIONS: [&str; 11] = [
    "approx_count_distinct",
    "count",
    "count_if",
    "crc32",
    "hash",
    "mask",
    "md5",
    "sha",
    "sha1",
    "sha2",
    "xxhash64",
];

/// How an input column affects an output. The kinds up to `Aggregation` are direct, which means
/// that the input supplies the value. Along a chain of direct steps, the kind that is listed last
/// wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EdgeKind {
    Identity,
    /// A field of a struct column, copied.
    Extraction,
    Transformation,
    Aggregation,
    Conditional,
    Window,
    Filter,
    Join,
    GroupBy,
    Sort,
}

impl EdgeKind {
    pub fn is_direct(self) -> bool {
        self <= Self::Aggregation
    }

    /// Whether the input decides which rows there are, or their order, rather than the values of
    /// one column.
    fn affects_rows(self) -> bool {
        self >= Self::Filter
    }

    /// Returns the kind of an edge of kind `earlier` once it has also passed through a step of this
    /// kind.
    fn after(self, earlier: Self) -> Self {
        if earlier.affects_rows() {
            earlier
        } else if self.is_direct() {
            self.max(earlier)
        } else {
            self
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    /// A position in [`ColumnLineage::inputs`].
    pub input: usize,
    pub column: Arc<str>,
    /// The fields that lead to what is read inside a struct column.
    pub path: Vec<Arc<str>>,
    pub kind: EdgeKind,
    /// If the query has put the value into a struct, these are the positions of the field, from the
    /// outermost struct in. They let a field that is taken out again keep only its own edges.
    /// Arrays around the struct are not counted.
    struct_position: Vec<usize>,
    /// Set on the edge which records that a generator, such as `explode`, repeats rows. Such an
    /// edge is reported only if its input column would otherwise not be reported at all.
    is_fallback: bool,
}

/// Takes the place of a field's position on an edge that decides the length of an array of structs.
const ARRAY_LENGTH: usize = usize::MAX;

/// Maps each edge to whether it is masked: whether every path along it passes through a hash, a
/// mask or a count.
pub type Edges = BTreeMap<Edge, bool>;

pub struct ColumnLineage {
    /// Each dataset that is read, once, with its schema.
    pub inputs: Vec<(DatasetName, Schema)>,
    /// The edges of each of the plan's columns.
    pub columns: Vec<Edges>,
    /// The edges that decide which rows there are, and in what order.
    pub rows: Edges,
}

impl ColumnLineage {
    pub fn of(plan: &Plan) -> Self {
        let mut tracer = Tracer::default();
        let Traced { columns, mut rows } = tracer.traced(plan);
        let split = |edges: Rc<Edges>| {
            let mut own = Edges::new();
            for (edge, is_masked) in edges.iter() {
                let side = if edge.kind.affects_rows() {
                    &mut rows
                } else {
                    &mut own
                };
                let mut edge = edge.clone();
                edge.struct_position.clear();
                add(side, edge, *is_masked);
            }
            own
        };
        let columns: Vec<_> = columns.into_iter().map(split).collect();
        let all = columns.iter().chain([&rows]).flat_map(Edges::keys);
        let named = all.filter(|edge| !edge.is_fallback);
        let named: HashSet<_> = named.map(|it| (it.input, it.column.clone())).collect();
        rows.retain(|it, _| !it.is_fallback || !named.contains(&(it.input, it.column.clone())));
        Self {
            inputs: tracer.inputs,
            columns,
            rows,
        }
    }
}

fn add(edges: &mut Edges, edge: Edge, is_masked: bool) {
    *edges.entry(edge).or_insert(true) &= is_masked;
}

/// The combined effect of the operations between a subexpression and the column that the whole
/// expression makes.
#[derive(Clone, Copy)]
struct Steps {
    kind: EdgeKind,
    is_masked: bool,
    /// Whether a struct passes through these operations with its fields in the same positions.
    keeps_fields: bool,
}

impl From<EdgeKind> for Steps {
    fn from(kind: EdgeKind) -> Self {
        Self::NONE.below(kind)
    }
}

impl Steps {
    const NONE: Self = Self {
        kind: EdgeKind::Identity,
        is_masked: false,
        keeps_fields: true,
    };

    fn below(self, kind: EdgeKind) -> Self {
        Self {
            kind: self.kind.after(kind),
            keeps_fields: false,
            ..self
        }
    }

    /// Goes down into an operation that returns one of its values unchanged, as CASE and a
    /// subscript do.
    fn below_choice(self) -> Self {
        let kind = self.kind.after(EdgeKind::Transformation);
        Self { kind, ..self }
    }

    fn below_function(self, name: &str, kind: EdgeKind) -> Self {
        Self {
            is_masked: self.is_masked || MASKING_FUNCTIONS.contains(&name),
            ..self.below(kind)
        }
    }

    fn extend(self, edges: &mut Edges, earlier: &Edges) {
        for (edge, is_masked) in earlier {
            let is_masked = *is_masked || self.is_masked && !edge.kind.affects_rows();
            let mut edge = edge.clone();
            edge.kind = self.kind.after(edge.kind);
            if !self.keeps_fields {
                edge.struct_position.clear();
            }
            add(edges, edge, is_masked);
        }
    }
}

#[derive(Clone)]
struct Traced {
    columns: Vec<Rc<Edges>>,
    rows: Edges,
}

/// Walks a plan, and records the edges of each column. A subquery's filters are attached to the
/// column that it makes, so they count only if that column is read.
#[derive(Default)]
struct Tracer {
    inputs: Vec<(DatasetName, Schema)>,
    columns: HashMap<ColumnId, Rc<Edges>>,
    views: HashMap<*const View, Rc<Traced>>,
    /// For each recursive CTE around the current node, the edges that its columns have so far.
    rounds: Vec<Vec<Rc<Edges>>>,
}

impl Tracer {
    fn traced(&mut self, plan: &Plan) -> Traced {
        let mut rows = Edges::new();
        self.walk(plan, &mut rows);
        let columns = plan.columns().iter().map(|it| self.of(it)).collect();
        Traced { columns, rows }
    }

    fn of(&self, column: &Column) -> Rc<Edges> {
        self.columns.get(&column.id).cloned().unwrap_or_default()
    }

    fn define<'a>(&mut self, column: &Column, exprs: impl IntoIterator<Item = &'a Expr>) {
        let mut edges = Edges::new();
        self.follow_all(exprs, Steps::NONE, &mut edges);
        self.columns.insert(column.id, Rc::new(edges));
    }

    fn define_named(&mut self, outputs: &[Named<Expr>]) {
        for output in outputs.iter().filter(|output| !output.is_kept()) {
            self.define(&output.column, [&output.value]);
        }
    }

    /// Gives edges to the columns that the plan makes, and adds to `rows` what decides its rows.
    fn walk(&mut self, plan: &Plan, rows: &mut Edges) {
        if !matches!(plan.node(), Node::Recursion(_) | Node::SetOperation(_)) {
            for input in plan.inputs() {
                self.walk(input, rows);
            }
        }
        let exprs = plan.node().exprs();
        match plan.node() {
            Node::Scan(scan) => {
                self.scan(scan);
                self.follow_all(exprs, EdgeKind::Filter.into(), rows);
            }
            Node::Values(InlineRows {
                columns,
                rows: cells,
            })
            | Node::Expand(Expand {
                columns,
                projections: cells,
                ..
            }) => {
                for (position, column) in columns.iter().enumerate() {
                    self.define(column, cells.iter().map(|row| &row[position]));
                }
            }
            Node::Reference(reference) => self.reference(reference, rows),
            Node::Project(project) => self.define_named(&project.outputs),
            Node::Filter(_) => self.follow_all(exprs, EdgeKind::Filter.into(), rows),
            Node::Join(_) => self.follow_all(exprs, EdgeKind::Join.into(), rows),
            Node::Sort(_) => self.follow_all(exprs, EdgeKind::Sort.into(), rows),
            Node::Limit(_) => {}
            Node::Aggregate(aggregate) => {
                let keys = aggregate.keys.iter().map(|key| &key.value);
                self.follow_all(keys, EdgeKind::GroupBy.into(), rows);
                self.define_named(&aggregate.keys);
                for Named { column, value } in &aggregate.aggregates {
                    let mut edges = Edges::new();
                    self.follow_aggregate(value, &mut edges);
                    self.columns.insert(column.id, Rc::new(edges));
                }
            }
            Node::Window(window) => self.window(window),
            Node::Generate(generate) => self.generate(generate, rows),
            Node::MapRows(map) => self.map_rows(map, rows),
            Node::SetOperation(set) => self.set_operation(set, rows),
            Node::Recursion(recursion) => self.recursion(recursion, rows),
            Node::PreviousRound(round) => {
                let known = self.rounds.last().cloned().unwrap_or_default();
                self.assign(&round.columns, known);
            }
        }
    }

    fn assign(&mut self, columns: &[Column], edges: Vec<Rc<Edges>>) {
        let ids = columns.iter().map(|column| column.id);
        self.columns.extend(ids.zip(edges));
    }

    /// The position of a dataset among the inputs. Its schema gains those of `fields` that it lacks,
    /// since two queries may read different columns of one table.
    fn add_input(
        &mut self,
        dataset: DatasetName,
        fields: impl IntoIterator<Item = crate::Field>,
    ) -> usize {
        let Some(input) = self.inputs.iter().position(|(name, _)| *name == dataset) else {
            self.inputs.push((dataset, fields.into_iter().collect()));
            return self.inputs.len() - 1;
        };
        let schema = &mut self.inputs[input].1;
        let known: std::collections::HashSet<_> = schema.iter().map(|it| it.name.clone()).collect();
        let added = fields.into_iter().filter(|it| !known.contains(&it.name));
        *schema = schema.iter().cloned().chain(added).collect();
        input
    }

    fn scan(&mut self, scan: &TableScan) {
        let Some(dataset) = scan.source.dataset() else {
            return;
        };
        let schema = scan.source.schema();
        let origins: Vec<_> = (0..schema.len())
            .map(|at| scan.source.column_origin(at))
            .collect();
        let own = schema.iter().zip(&origins).filter(|(_, it)| it.is_none());
        let own_input = self.add_input(dataset, own.map(|(field, _)| field.clone()));
        for (column, origin) in scan.columns.iter().zip(origins) {
            let (input, name) = match origin {
                Some((dataset, name)) => {
                    let field = crate::Field::new(name.clone(), column.data_type.clone());
                    (self.add_input(dataset, [field]), name)
                }
                None => (own_input, column.name.clone()),
            };
            let edge = Edge {
                input,
                column: name,
                path: Vec::new(),
                kind: EdgeKind::Identity,
                struct_position: Vec::new(),
                is_fallback: false,
            };
            self.columns
                .insert(column.id, Rc::new([(edge, false)].into()));
        }
    }

    fn reference(&mut self, reference: &Reference, rows: &mut Edges) {
        let key = Arc::as_ptr(&reference.view);
        let view = self.views.get(&key).cloned().unwrap_or_else(|| {
            let view = Rc::new(self.traced(&reference.view.plan));
            self.views.insert(key, view.clone());
            view
        });
        Steps::NONE.extend(rows, &view.rows);
        for Named { column, value } in &reference.columns {
            self.columns.insert(column.id, view.columns[*value].clone());
        }
    }

    fn generate(&mut self, generate: &Generate, rows: &mut Edges) {
        let mut list = Edges::new();
        self.follow(&generate.list, Steps::NONE.below_choice(), &mut list);
        // The length of an `array(...)` does not depend on its arguments, and that of an array of
        // structs does not depend on the values of their fields.
        let is_array_literal = matches!(generate.list.op(), Op::Call(it) if &*it.name == "array");
        let sets_length = |edge: &&Edge| matches!(edge.struct_position[..], [] | [ARRAY_LENGTH]);
        for edge in list
            .keys()
            .filter(|it| !is_array_literal && sets_length(it))
        {
            let repeats = Edge {
                kind: EdgeKind::Join,
                is_fallback: true,
                ..edge.clone()
            };
            add(rows, repeats, false);
        }
        for (position, column) in generate.items.iter().enumerate() {
            let edges = match generate.unpack {
                true => in_field(&list, position),
                false => list.clone(),
            };
            self.columns.insert(column.id, Rc::new(edges));
        }
        if let Some(column) = &generate.position {
            let mut edges = Edges::new();
            Steps::from(EdgeKind::Transformation).extend(&mut edges, &list);
            self.columns.insert(column.id, Rc::new(edges));
        }
    }

    /// The mapper's code is unknown, so each column that it makes may depend on every argument.
    fn map_rows(&mut self, map: &MapRows, rows: &mut Edges) {
        let mut edges = Edges::new();
        self.follow_all(&map.args, EdgeKind::Transformation.into(), &mut edges);
        let edges = Rc::new(edges);
        self.assign(&map.columns, vec![edges; map.columns.len()]);
        if let Some(partitioning) = &map.partitioning {
            self.follow_all(&partitioning.keys, EdgeKind::GroupBy.into(), rows);
            let order = partitioning.order_by.iter().map(|key| &key.expr);
            self.follow_all(order, EdgeKind::Sort.into(), rows);
        }
    }

    fn window(&mut self, window: &Window) {
        let mut key_edges = Edges::new();
        let order = window.order_by.iter().map(|key| &key.expr);
        let keys = window.partition_by.iter().chain(order);
        self.follow_all(keys, EdgeKind::Window.into(), &mut key_edges);
        for Named { column, value } in &window.calls {
            let mut edges = key_edges.clone();
            match value {
                WindowCall::Offset { value, default, .. } => {
                    self.follow_all(
                        [value, default],
                        EdgeKind::Transformation.into(),
                        &mut edges,
                    );
                }
                WindowCall::Nth { value, .. } => {
                    self.follow(value, EdgeKind::Aggregation.into(), &mut edges);
                }
                WindowCall::Aggregate { call, .. } => self.follow_aggregate(call, &mut edges),
                WindowCall::RowNumber
                | WindowCall::Rank
                | WindowCall::DenseRank
                | WindowCall::PercentRank
                | WindowCall::CumeDist
                | WindowCall::Ntile(_) => {}
            }
            self.columns.insert(column.id, Rc::new(edges));
        }
    }

    fn set_operation(&mut self, set: &SetOperation, rows: &mut Edges) {
        let (inputs_with_values, matching) = match set.kind {
            SetKind::UnionAll => (set.inputs.len(), None),
            SetKind::Intersect | SetKind::IntersectAll => (2, Some(EdgeKind::Join)),
            SetKind::Except | SetKind::ExceptAll => (1, Some(EdgeKind::Filter)),
        };
        let mut columns = vec![Rc::default(); set.columns.len()];
        for (position, input) in set.inputs.iter().enumerate() {
            let input = self.traced(input);
            Steps::NONE.extend(rows, &input.rows);
            if position < inputs_with_values {
                merge(&mut columns, &input.columns);
            }
            if let Some(kind) = matching {
                let compared = input.columns.iter();
                compared.for_each(|edges| Steps::from(kind).extend(rows, edges));
            }
        }
        self.assign(&set.columns, columns);
    }

    /// A value may move to another column in each iteration, so the recursive step is walked again
    /// until no column's edges change.
    fn recursion(&mut self, recursion: &Recursion, rows: &mut Edges) {
        let anchor = self.traced(&recursion.anchor);
        Steps::NONE.extend(rows, &anchor.rows);
        let mut columns = anchor.columns;
        loop {
            self.rounds.push(columns.clone());
            let step = self.traced(&recursion.step);
            Steps::NONE.extend(rows, &step.rows);
            merge(&mut columns, &step.columns);
            if self.rounds.pop().as_ref() == Some(&columns) {
                return self.assign(&recursion.columns, columns);
            }
        }
    }
}

/// Returns the edges of a struct that affect one of its fields.
fn in_field(whole: &Edges, position: usize) -> Edges {
    let mut field = Edges::new();
    for (edge, is_masked) in whole {
        let mut edge = edge.clone();
        if edge.struct_position.is_empty() || edge.struct_position.remove(0) == position {
            add(&mut field, edge, *is_masked);
        }
    }
    field
}

fn merge(columns: &mut [Rc<Edges>], more: &[Rc<Edges>]) {
    for (edges, more) in columns.iter_mut().zip(more) {
        Steps::NONE.extend(Rc::make_mut(edges), more);
    }
}
