//! The kinds of plan node.

use std::sync::Arc;

use crate::{AggregateCall, Column, ColumnId, Expr, HashMap, Mapper, Plan, Source, WindowCall};

#[derive(Clone, Debug)]
pub enum Node {
    Scan(TableScan),
    Values(InlineRows),
    Reference(Reference),
    Project(Project),
    Filter(Filter),
    Join(Join),
    Aggregate(Aggregate),
    Expand(Expand),
    Window(Window),
    Generate(Generate),
    MapRows(MapRows),
    Sort(Sort),
    Limit(Limit),
    SetOperation(SetOperation),
    Recursion(Recursion),
    PreviousRound(PreviousRound),
}

/// A column and what computes it.
#[derive(Clone, Debug)]
pub struct Named<T> {
    pub column: Column,
    pub value: T,
}

impl Named<Expr> {
    /// A new column.
    pub fn new(name: impl Into<Arc<str>>, value: Expr) -> Self {
        Self {
            column: Column::of(name, &value),
            value,
        }
    }

    /// An input column passed on under its own id.
    pub fn kept(column: &Column) -> Self {
        Self {
            column: column.clone(),
            value: column.expr(),
        }
    }

    pub fn is_kept(&self) -> bool {
        self.value.as_column() == Some(&self.column)
    }
}

#[derive(Clone, Debug)]
pub struct TableScan {
    pub source: Arc<dyn Source>,
    /// A column for each field of the source's schema.
    pub columns: Arc<[Column]>,
    /// The positions of the columns that are passed on.
    pub projection: Vec<usize>,
    /// Conjuncts over any of `columns`. Their order matters: one that can fail must see only the
    /// rows that passed those before it.
    pub filters: Vec<Expr>,
}

/// Rows written in the query. With no rows, it is the empty relation.
#[derive(Clone, Debug)]
pub struct InlineRows {
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<Expr>>,
}

/// A temporary view, a CTE or a job's step: stored once, however often it is used.
/// Its plan reads no column from outside. Two views are the same if their `Arc`s are.
#[derive(Debug)]
pub struct View {
    pub name: Arc<str>,
    pub plan: Plan,
}

/// One use of a view. A view that the optimizer does not inline is computed once, and its rows are
/// shared.
#[derive(Clone, Debug)]
pub struct Reference {
    pub view: Arc<View>,
    /// This use's own columns, each with its position among the view's.
    pub columns: Vec<Named<usize>>,
}

#[derive(Clone, Debug)]
pub struct Project {
    pub input: Plan,
    /// Their ids are distinct: to select a column twice, give the second a new id.
    pub outputs: Vec<Named<Expr>>,
}

#[derive(Clone, Debug)]
pub struct Filter {
    pub input: Plan,
    pub predicate: Expr,
}

/// The two sides share no column id. An outer join's padded columns keep their ids.
#[derive(Clone, Debug)]
pub struct Join {
    pub left: Plan,
    pub right: Plan,
    pub kind: JoinKind,
    /// `true` for a cross join.
    pub condition: Expr,
    /// The build side, which is held in a hash table while the probe side streams past it.
    pub build: Side,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JoinKind {
    /// In an inner or a left join, the right side may read the left side's columns, which makes it
    /// a lateral join.
    Inner,
    Left,
    Right,
    Full,
    /// The left rows that have a match.
    Semi,
    /// The left rows that have none.
    Anti,
    /// Each left row, and in this column whether it has a match.
    Mark(Column),
    /// A left join in which a second match is an error: a scalar subquery.
    Single,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Left,
    Right,
}

/// Gives the keys, then the aggregates. Without keys it gives one row, even for no input.
/// `DISTINCT` is an aggregate with keys alone.
#[derive(Clone, Debug)]
pub struct Aggregate {
    pub input: Plan,
    pub keys: Vec<Named<Expr>>,
    pub aggregates: Vec<Named<AggregateCall>>,
}

/// Gives each input row once for each projection: grouping sets and `UNPIVOT`.
#[derive(Clone, Debug)]
pub struct Expand {
    pub input: Plan,
    /// The output columns, all with new ids.
    pub columns: Vec<Column>,
    pub projections: Vec<Vec<Expr>>,
}

impl Expand {
    /// The columns that every projection computes alike, and how.
    pub fn same_in_all(&self) -> HashMap<ColumnId, Expr> {
        let definition = |(at, column): (usize, &Column)| {
            let (first, others) = self.projections.split_first()?;
            let is_same = others.iter().all(|other| other[at] == first[at]);
            is_same.then(|| (column.id, first[at].clone()))
        };
        let columns = self.columns.iter().enumerate();
        columns.filter_map(definition).collect()
    }
}

/// Gives each input row once for each item of a list, with the position and the item added.
#[derive(Clone, Debug)]
pub struct Generate {
    pub input: Plan,
    /// An array or a map.
    pub list: Expr,
    /// Whether a row whose list is null or empty is kept, with nulls.
    pub outer: bool,
    /// The column for each item's position, an int that starts at 0.
    pub position: Option<Column>,
    /// Whether `items` are the fields of each item, as for a map or `inline`, or the item itself.
    pub unpack: bool,
    pub items: Vec<Column>,
}

/// Hands the rows of each partition to code that the engine cannot see, and gives the rows that it
/// returns.
#[derive(Clone, Debug)]
pub struct MapRows {
    pub input: Plan,
    pub mapper: Arc<Mapper>,
    pub args: Vec<Expr>,
    /// Without one, a partition is any run of consecutive rows.
    pub partitioning: Option<Partitioning>,
    /// Whether each row is made from one input row, whose columns it then has before its own.
    pub keeps_input: bool,
    /// A column for each field of the mapper's schema.
    pub columns: Vec<Column>,
}

/// Rows that have the same keys are a group. A partition holds whole groups, one after another.
#[derive(Clone, Debug)]
pub struct Partitioning {
    /// With no keys, all rows are one group.
    pub keys: Vec<Expr>,
    /// The order within a group. Rows that tie keep their input order.
    pub order_by: Vec<SortKey>,
}

/// Stable: rows that tie keep their input order.
#[derive(Clone, Debug)]
pub struct Sort {
    pub input: Plan,
    pub keys: Vec<SortKey>,
    /// Only this many of the first rows are given.
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SortKey {
    pub expr: Expr,
    pub descending: bool,
    pub nulls_first: bool,
}

impl SortKey {
    pub fn ascending(expr: Expr) -> Self {
        Self {
            expr,
            descending: false,
            nulls_first: true,
        }
    }

    pub fn with_expr(&self, expr: Expr) -> Self {
        Self { expr, ..*self }
    }
}

#[derive(Clone, Debug)]
pub struct Limit {
    pub input: Plan,
    pub offset: usize,
    pub count: Option<usize>,
}

/// Matches its inputs' columns by position; their types are already the same.
#[derive(Clone, Debug)]
pub struct SetOperation {
    pub kind: SetKind,
    /// A union has any number of inputs, and the other kinds have two.
    pub inputs: Vec<Plan>,
    /// The output columns, all with new ids.
    pub columns: Vec<Column>,
}

/// A plain `UNION` is an aggregate over `UnionAll`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetKind {
    UnionAll,
    Intersect,
    IntersectAll,
    Except,
    ExceptAll,
}

/// `anchor UNION ALL step`, with `step` run on each round's rows until a round has none.
#[derive(Clone, Debug)]
pub struct Recursion {
    pub name: Arc<str>,
    pub anchor: Plan,
    pub step: Plan,
    /// The output columns, with new ids. They are matched to both inputs by position.
    pub columns: Vec<Column>,
    /// More rounds than this are an error.
    pub max_rounds: usize,
}

/// The rows that the nearest [`Recursion`] above made in its last round, by position.
#[derive(Clone, Debug)]
pub struct PreviousRound {
    pub columns: Vec<Column>,
}

/// Adds a column for each call. Calls with other partitions or another order get a node of their own.
#[derive(Clone, Debug)]
pub struct Window {
    pub input: Plan,
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortKey>,
    pub calls: Vec<Named<WindowCall>>,
}
