//! The SQL that made each column of a plan, the conditions on its rows, and their job steps.
//!
//! An expression is shown as the user wrote it. One that was built with the DataFrame API has no
//! text, so SQL is generated for it from the plan.

use std::rc::Rc;
use std::sync::Arc;

use crate::{
    Column, ColumnId, DataType, EdgeKind, Expand, Expr, HashMap, HashSet, HashSetExt, InlineRows,
    Named, Node, Op, Origin, Plan, Reference, SetKind, SqlWriter, TableScan, Value, View, Window,
};

/// An expression, and the formulas of the computed columns that it reads.
#[derive(Debug)]
pub struct Formula {
    /// The name that its result was given.
    pub name: Arc<str>,
    pub sql: String,
    /// The job step or view that holds it.
    pub step: Option<Arc<str>>,
    pub reads: Vec<Rc<Formula>>,
    role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    /// An input's column that no step has selected yet.
    Read,
    /// An input's column, selected as it is.
    Copied,
    /// The result of an aggregate or a window function, which no select list has named yet.
    Unnamed,
    Computed,
}

/// A `WHERE`, a `HAVING` or a join's condition.
#[derive(Debug, PartialEq, Eq)]
pub struct Condition {
    pub kind: EdgeKind,
    pub sql: String,
    pub step: Option<Arc<str>>,
}

pub struct Formulas {
    /// The formulas of each of the plan's columns. A column of a union has one for each branch.
    pub columns: Vec<Vec<Rc<Formula>>>,
    /// The conditions, in the order in which they are applied to the rows.
    pub conditions: Vec<Condition>,
}

impl Formulas {
    pub fn of(plan: &Plan) -> Self {
        let mut collector = Collector::default();
        collector.walk(plan);
        Self {
            columns: plan.columns().iter().map(|it| collector.of(it)).collect(),
            conditions: collector.conditions,
        }
    }
}

#[derive(Default)]
struct Collector {
    columns: HashMap<ColumnId, Vec<Rc<Formula>>>,
    views: HashSet<*const View>,
    conditions: Vec<Condition>,
    /// The view around the node being walked.
    view: Option<Arc<str>>,
}

impl Collector {
    fn of(&self, column: &Column) -> Vec<Rc<Formula>> {
        self.columns.get(&column.id).cloned().unwrap_or_default()
    }

    fn step(&self, origin: &Origin) -> Option<Arc<str>> {
        origin.step().map(Arc::from).or_else(|| self.view.clone())
    }

    fn walk(&mut self, plan: &Plan) {
        plan.inputs().into_iter().for_each(|input| self.walk(input));
        match plan.node() {
            Node::Scan(TableScan { columns, .. }) => self.name(columns, Role::Read),
            Node::Values(InlineRows { columns, rows }) => match rows.as_slice() {
                [row] => columns
                    .iter()
                    .zip(row)
                    .for_each(|(it, expr)| self.define(it, expr)),
                _ => self.name(columns, Role::Read),
            },
            Node::PreviousRound(round) => self.name(&round.columns, Role::Read),
            Node::Reference(reference) => self.reference(reference),
            Node::Project(project) => self.define_named(&project.outputs),
            Node::Filter(filter) => self.condition(EdgeKind::Filter, &filter.predicate),
            Node::Join(join) => self.condition(EdgeKind::Join, &join.condition),
            Node::Aggregate(aggregate) => {
                self.define_named(&aggregate.keys);
                for Named { column, value } in &aggregate.aggregates {
                    let call = value.map_exprs(&mut |expr| self.for_display(expr));
                    let sql = SqlWriter::without_numbers().aggregate(&call);
                    self.add(column, sql, value.exprs().collect(), Role::Unnamed);
                }
            }
            Node::Window(window) => self.window(window),
            Node::Generate(generate) => {
                let name = match (&generate.position, generate.list.data_type()) {
                    (Some(_), _) => "posexplode",
                    (None, DataType::Array(_)) if generate.unpack => "inline",
                    (None, _) => "explode",
                };
                let outer = if generate.outer { "_outer" } else { "" };
                let sql = format!("{name}{outer}({})", self.sql(&generate.list));
                for column in generate.position.iter().chain(&generate.items) {
                    self.add(column, sql.clone(), vec![&generate.list], Role::Computed);
                }
            }
            Node::MapRows(map) => {
                let args = Vec::from_iter(map.args.iter().map(|arg| self.sql(arg)));
                let sql = format!("{}({})", map.mapper.name, args.join(", "));
                for column in &map.columns {
                    self.add(
                        column,
                        sql.clone(),
                        map.args.iter().collect(),
                        Role::Computed,
                    );
                }
            }
            Node::Expand(expand) => self.expand(expand),
            Node::SetOperation(set) => match set.kind {
                SetKind::Except | SetKind::ExceptAll => self.union(&set.columns, &[&set.inputs[0]]),
                _ => self.union(&set.columns, &plan.inputs()),
            },
            Node::Recursion(recursion) => self.union(&recursion.columns, &plan.inputs()),
            Node::Sort(_) | Node::Limit(_) => {}
        }
    }

    fn name(&mut self, columns: &[Column], role: Role) {
        for column in columns {
            self.add(column, column.name.to_string(), Vec::new(), role);
        }
    }

    fn reference(&mut self, Reference { view, columns }: &Reference) {
        if self.views.insert(Arc::as_ptr(view)) {
            let name = Some(view.name.clone()).filter(|name| !name.is_empty());
            let around = self.view.clone();
            self.view = name.or(around.clone());
            self.walk(&view.plan);
            self.view = around;
        }
        for Named { column, value } in columns {
            let formulas = self.of(&view.plan.columns()[*value]);
            self.columns.insert(column.id, formulas);
        }
    }

    fn define_named(&mut self, outputs: &[Named<Expr>]) {
        outputs
            .iter()
            .for_each(|it| self.define(&it.column, &it.value));
    }

    /// Records the formula of a column. A plain copy of another column keeps the formula of that
    /// one.
    fn define(&mut self, column: &Column, expr: &Expr) {
        let Some(copied) = copied_column(expr) else {
            return self.add(column, self.sql(expr), vec![expr], Role::Computed);
        };
        let select = |formula: Rc<Formula>| {
            let (role, sql) = match formula.role {
                Role::Read => (Role::Copied, formula.sql.clone()),
                Role::Unnamed => (Role::Computed, self.sql(expr)),
                Role::Copied | Role::Computed => return formula,
            };
            Rc::new(Formula {
                name: column.name.clone(),
                sql,
                step: self.step(expr.origin()),
                reads: formula.reads.clone(),
                role,
            })
        };
        let formulas = self.of(copied).into_iter().map(select).collect();
        self.columns.insert(column.id, formulas);
    }

    fn add(&mut self, column: &Column, sql: String, exprs: Vec<&Expr>, role: Role) {
        let mut reads = Vec::new();
        let mut note = |read: &Column| {
            for formula in self.of(read) {
                match formula.role {
                    Role::Unnamed => add_new(&mut reads, formula.reads.iter().cloned()),
                    Role::Computed => add_new(&mut reads, [formula]),
                    Role::Read | Role::Copied => {}
                }
            }
        };
        exprs
            .iter()
            .for_each(|expr| expr.for_each_column(&mut note));
        let formula = Formula {
            name: column.name.clone(),
            sql,
            step: self.step(exprs.first().map_or(&Origin::default(), |it| it.origin())),
            reads,
            role,
        };
        self.columns.insert(column.id, vec![Rc::new(formula)]);
    }

    fn condition(&mut self, kind: EdgeKind, expr: &Expr) {
        if !expr.conjuncts().is_empty() {
            let (sql, step) = (self.sql(expr), self.step(expr.origin()));
            self.conditions.push(Condition { kind, sql, step });
        }
    }

    fn window(&mut self, window: &Window) {
        let order = window.order_by.iter().map(|key| &key.expr);
        let keys: Vec<_> = window.partition_by.iter().chain(order).collect();
        let partition_by: Vec<_> = window
            .partition_by
            .iter()
            .map(|it| self.for_display(it))
            .collect();
        let order_by = window.order_by.iter();
        let order_by: Vec<_> = order_by
            .map(|key| key.with_expr(self.for_display(&key.expr)))
            .collect();
        for Named { column, value } in &window.calls {
            let call = value.map_exprs(&mut |expr| self.for_display(expr));
            let sql = SqlWriter::without_numbers().over(&call, &partition_by, &order_by);
            self.add(
                column,
                sql,
                [value.exprs(), keys.clone()].concat(),
                Role::Unnamed,
            );
        }
    }

    /// Leaves out the null literals that grouping sets put in place of a key, since they say
    /// nothing of where the key comes from.
    fn expand(&mut self, expand: &Expand) {
        for (position, column) in expand.columns.iter().enumerate() {
            let cells = expand.projections.iter().map(|row| &row[position]);
            let mut seen = HashSet::new();
            let mut formulas = Vec::new();
            for cell in cells.filter(|cell| !cell.as_literal().is_some_and(Value::is_null)) {
                if seen.insert(cell) {
                    self.define(column, cell);
                    add_new(&mut formulas, self.of(column));
                }
            }
            self.columns.insert(column.id, formulas);
        }
    }

    fn union(&mut self, columns: &[Column], branches: &[&Plan]) {
        for (position, column) in columns.iter().enumerate() {
            let mut formulas = Vec::new();
            for branch in branches {
                add_new(&mut formulas, self.of(&branch.columns()[position]));
            }
            self.columns.insert(column.id, formulas);
        }
    }

    fn sql(&self, expr: &Expr) -> String {
        match expr.origin().span() {
            Some(span) => span.as_written(),
            None => SqlWriter::without_numbers().expr(&self.for_display(expr)),
        }
    }

    /// Removes implicit casts, and shows each unnamed aggregate or window function as its SQL.
    fn for_display(&self, expr: &Expr) -> Expr {
        expr.replace(&mut |expr| match expr.op() {
            Op::Cast(cast) if cast.is_implicit => Some(self.for_display(&expr.args()[0])),
            Op::Column(column) => match self.of(column).as_slice() {
                [part] if part.role == Role::Unnamed => {
                    Some(Column::new(part.sql.as_str(), column.data_type.clone()).expr())
                }
                _ => None,
            },
            _ => None,
        })
    }
}

fn copied_column(expr: &Expr) -> Option<&Column> {
    match expr.op() {
        Op::Cast(cast) if cast.is_implicit => copied_column(&expr.args()[0]),
        _ => expr.as_column(),
    }
}

/// The most formulas that are kept for one column. More would not help a reader, and would make a
/// union of thousands of branches slow.
const MAX_FORMULAS: usize = 32;

fn add_new(formulas: &mut Vec<Rc<Formula>>, more: impl IntoIterator<Item = Rc<Formula>>) {
    for formula in more {
        if formulas.len() < MAX_FORMULAS && !formulas.iter().any(|it| Rc::ptr_eq(it, &formula)) {
            formulas.push(formula);
        }
    }
}
