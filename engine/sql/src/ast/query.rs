//! Queries as written. Chains of joins and of set operations are lists, however long they are.

use std::sync::Arc;

use tributary_plan::{AsOf, ExternalFunction, JoinKind, Origin, SetKind, View};

use super::Relation;
use super::{Expression, Name, Over};

#[derive(Clone, Debug)]
pub struct Query {
    /// Where the `WITH` clause is, if it was written before an `INSERT`, apart from the rest of the
    /// query.
    pub leading_with: Origin,
    pub with: Vec<CommonTable>,
    pub body: Body,
    pub arrangement: Arrangement,
    pub limit: Option<Expression>,
    pub offset: Option<Expression>,
}

impl From<Body> for Query {
    fn from(body: Body) -> Self {
        Self {
            leading_with: Origin::default(),
            with: Vec::new(),
            body,
            arrangement: Arrangement::default(),
            limit: None,
            offset: None,
        }
    }
}

/// `ORDER BY`, `SORT BY`, `CLUSTER BY` or `DISTRIBUTE BY`. We treat the data as one partition, so
/// `SORT BY` and `CLUSTER BY` sort everything, and `DISTRIBUTE BY` is only checked.
#[derive(Clone, Debug, Default)]
pub struct Arrangement {
    pub order_by: Vec<Expression>,
    pub distribute_by: Vec<Expression>,
}

#[derive(Clone, Debug)]
pub struct CommonTable {
    pub alias: TableAlias,
    pub query: Query,
    pub is_recursive: bool,
    pub max_rounds: Option<usize>,
    pub origin: Origin,
}

#[derive(Clone, Debug)]
pub enum Body {
    Select(Box<Select>),
    Table(Box<Table>),
    Nested(Box<Query>),
    /// A chain of set operations, which are applied from left to right.
    Set(Box<Body>, Vec<SetStep>),
    /// `query |> step |> ...`
    Pipe(Box<Query>, Vec<(PipeStep, Origin)>),
}

#[derive(Clone, Debug)]
pub enum PipeStep {
    /// `SELECT`. It also stands for `EXTEND` and `DROP`, as a select list that starts with a star.
    Select(Box<Select>),
    /// `SET`. Each assignment sees the result of those before it.
    Assign(Vec<(Name, Expression)>),
    As(Name),
    Where(Expression),
    Aggregate {
        keys: Vec<Expression>,
        calls: Vec<Expression>,
    },
    Table(Box<TableStep>),
    Set(SetStep),
    Arrange(Arrangement),
    /// The limit and the offset.
    Limit(Option<Expression>, Option<Expression>),
}

#[derive(Clone, Debug)]
pub struct SetStep {
    pub operator: SetOperator,
    pub right: Body,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetOperator {
    UnionDistinct,
    Plain(SetKind),
}

#[derive(Clone, Debug, Default)]
pub struct Select {
    pub distinct: bool,
    pub items: Vec<Expression>,
    pub from: Option<Table>,
    pub filter: Option<Expression>,
    pub group_by: Option<GroupBy>,
    pub having: Option<Expression>,
    pub windows: Vec<(Name, Over)>,
    pub qualify: Option<Expression>,
    pub origin: Origin,
}

#[derive(Clone, Debug)]
pub enum GroupBy {
    /// A plain list of keys. A lone `ALL` that is not a column's name stands for every item of the
    /// select list that is not aggregated.
    Keys(Vec<Expression>),
    /// Grouping sets. The query is grouped by every combination of one set from each of these.
    Sets(Vec<Grouping>),
}

#[derive(Clone, Debug)]
pub enum Grouping {
    Set(Vec<Expression>),
    Rollup(Vec<Vec<Expression>>),
    Cube(Vec<Vec<Expression>>),
    Union(Vec<Grouping>),
    /// The keys of `GROUP BY a, b GROUPING SETS (...)`, which only fix the keys' order.
    Declared(Vec<Expression>),
}

#[derive(Clone, Debug)]
pub struct Table {
    pub kind: TableKind,
    pub alias: Option<TableAlias>,
    /// Whether it may read the columns of the tables to its left.
    pub is_lateral: bool,
    pub origin: Origin,
}

impl Table {
    pub fn new(kind: TableKind, origin: Origin) -> Self {
        Self {
            kind,
            alias: None,
            is_lateral: false,
            origin,
        }
    }
}

#[derive(Clone, Debug)]
pub struct TableAlias {
    pub name: Name,
    pub columns: Vec<Name>,
}

#[derive(Clone, Debug)]
pub enum TableKind {
    Named(Vec<Name>),
    /// Time travel: a table's name, and its version.
    AsOf(Vec<Name>, AsOf),
    Query(Box<Query>),
    /// A DataFrame, and the view that each use of it goes through.
    Frame(Relation, Arc<View>),
    /// A DataFrame that keeps its column ids, and so goes through no view. It reads columns of the
    /// query around it, or a correlated subquery reads its own.
    Correlated(Relation),
    Values(Vec<Vec<Expression>>),
    Function(String, Vec<Expression>),
    /// A table function that is not looked up by name.
    External(Arc<ExternalFunction>, Vec<Expression>),
    /// A table and the joins, lateral views and pivots after it, which are applied from left to
    /// right.
    Chain(Box<Table>, Vec<(TableStep, Origin)>),
}

#[derive(Clone, Debug)]
pub enum TableStep {
    Join(JoinKind, Table, JoinCriteria),
    LateralView(LateralView),
    Pivot(Pivot),
    Unpivot(Unpivot),
    Sample(Sample),
}

#[derive(Clone, Debug)]
pub enum JoinCriteria {
    None,
    On(Expression),
    Using(Vec<Name>),
    Natural,
}

#[derive(Clone, Debug)]
pub struct LateralView {
    pub outer: bool,
    pub function: String,
    pub args: Vec<Expression>,
    pub alias: Option<Name>,
    pub columns: Vec<Name>,
}

#[derive(Clone, Debug)]
pub struct Pivot {
    /// Without keys, the rows are grouped by every column that the pivot does not read.
    pub keys: Option<Vec<Expression>>,
    pub aggregates: Vec<Expression>,
    pub columns: Vec<Expression>,
    pub values: Vec<Expression>,
}

#[derive(Clone, Debug)]
pub struct Unpivot {
    /// Without ids, every column that is not unpivoted is kept.
    pub ids: Option<Vec<Expression>>,
    pub include_nulls: bool,
    pub value_names: Vec<Name>,
    pub label_name: Name,
    /// The columns that make each row, and perhaps its label.
    pub groups: Vec<(Vec<Expression>, Option<Name>)>,
}

#[derive(Clone, Debug)]
pub enum Sample {
    Rows(Expression),
    Fraction { fraction: f64, seed: Option<i64> },
}
