//! Resolved expressions: an operation, its arguments and a type.
//!
//! Every child is in `args`, whatever the operation, so one traversal serves all. Nothing here
//! checks or coerces types: that is for the constructors in `tributary-functions`.

mod column;
mod display;
mod file;
mod logic;

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

pub use column::{Column, ColumnId, ColumnSet, Layout};
pub use display::{ColumnNames, SqlWriter};

use crate::{Comparison, DataType, HashMap, Origin, Plan, ScalarFunction, Value};

/// Cheap to clone. Two expressions are equal if they compute the same thing in the same way,
/// wherever they were written.
#[derive(Clone)]
pub struct Expr(Arc<ExprNode>);

#[derive(Clone)]
struct ExprNode {
    op: Op,
    args: Vec<Expr>,
    data_type: DataType,
    origin: Origin,
    /// The function, such as `current_date`, that read the clock to make this constant.
    clock: Option<&'static str>,
    // The fields below are computed from those above once, so that planning stays linear.
    hash: u64,
    size: usize,
    can_fail: bool,
    is_deterministic: bool,
    has_subquery: bool,
    has_external_call: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Column(Column),
    Literal(Value),
    /// `[value]`, to the expression's type.
    Cast(Cast),
    /// `[left, right]`, of one type.
    Compare(Comparison),
    /// `[value, item, ...]`, of one type.
    In,
    /// Two or more terms. Each sees only the rows that those before it left undecided.
    And,
    Or,
    Not,
    IsNull,
    /// `[when, then, ..., else]`. Each part sees only the rows that reach it.
    Case,
    /// Each argument sees only the rows on which those before it were null.
    Coalesce,
    /// `[struct]`: the field at this position.
    Field(usize),
    Call(Arc<ScalarFunction>),
    /// The plan may read columns of the query around it. The optimizer turns each into a join.
    Subquery(SubqueryKind, Plan),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cast {
    pub mode: CastMode,
    /// Added by coercion, and so left out of column names.
    pub is_implicit: bool,
    pub can_fail: bool,
}

/// What a cast does with a value that does not fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CastMode {
    /// An error.
    Ansi,
    /// Null, or wrapping, as with `spark.sql.ansi.enabled=false`.
    Legacy,
    /// Null.
    Try,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SubqueryKind {
    /// The value of the plan's one column in its one row.
    Scalar,
    Exists,
    /// Whether the arguments are among the plan's rows; they have the types of its columns.
    In,
}

impl Expr {
    pub fn new(op: Op, args: Vec<Expr>, data_type: DataType) -> Self {
        let (can_fail, is_deterministic) = match &op {
            Op::Cast(cast) => (cast.can_fail, true),
            Op::Call(function) => (function.can_fail, function.is_deterministic),
            Op::Subquery(_, plan) => (true, plan.is_deterministic()),
            _ => (false, true),
        };
        let is_external = matches!(&op, Op::Call(function) if function.external.is_some()
            || function.lambdas.iter().any(|it| it.body.has_external_call()));
        Self(Arc::new(ExprNode {
            has_external_call: is_external || args.iter().any(Expr::has_external_call),
            hash: foldhash::fast::FixedState::default().hash_one((&op, &args)),
            size: args
                .iter()
                .fold(1, |size, arg| arg.size().saturating_add(size)),
            can_fail: can_fail || args.iter().any(Expr::can_fail),
            is_deterministic: is_deterministic && args.iter().all(Expr::is_deterministic),
            has_subquery: matches!(op, Op::Subquery(..)) || args.iter().any(Expr::has_subquery),
            origin: Origin::default(),
            clock: None,
            op,
            args,
            data_type,
        }))
    }

    pub fn literal(value: Value, data_type: DataType) -> Self {
        Self::new(Op::Literal(value), Vec::new(), data_type)
    }

    pub fn null(data_type: DataType) -> Self {
        Self::literal(Value::Null, data_type)
    }

    pub fn boolean(value: bool) -> Self {
        Self::literal(Value::Boolean(value), DataType::Boolean)
    }

    /// The field of a struct at this position.
    pub fn field(&self, at: usize) -> Self {
        let DataType::Struct(fields) = self.data_type() else {
            unreachable!("only a struct has fields");
        };
        let data_type = fields[at].data_type.clone();
        Self::new(Op::Field(at), vec![self.clone()], data_type)
    }

    /// Returns the literal that constant folding puts in place of this expression. If the
    /// expression holds a `${VARIABLE}`, the literal is displayed as the expression, so that its
    /// value stays hidden.
    pub fn folded_to(&self, value: Value) -> Self {
        let mut has_variable = false;
        self.walk(&mut |part| has_variable |= part.is_variable());
        let literal = Self::literal(value, self.data_type().clone());
        match has_variable && !self.origin().is_from_variable() {
            true => literal.at(&self.origin().standing_for(self.to_string())),
            false => literal.at(self.origin()),
        }
    }

    /// Whether it is a literal that a `${VARIABLE}` made, and so may be a secret.
    pub fn is_variable(&self) -> bool {
        self.as_literal().is_some() && self.origin().is_from_variable()
    }

    /// Records where the expression was written. A literal that came from a variable keeps that
    /// origin, so that its value stays hidden.
    pub fn at(mut self, origin: &Origin) -> Self {
        if origin.span().is_some() && (origin.is_from_variable() || !self.is_variable()) {
            Arc::make_mut(&mut self.0).origin = origin.clone();
        }
        self
    }

    /// Records that `function` read the clock to make this constant, so that a stream can read it
    /// again for each batch.
    pub fn read_from_clock(mut self, function: &'static str) -> Self {
        Arc::make_mut(&mut self.0).clock = Some(function);
        self
    }

    /// The function that [`Expr::read_from_clock`] has recorded.
    pub fn clock_function(&self) -> Option<&'static str> {
        self.0.clock
    }

    pub fn op(&self) -> &Op {
        &self.0.op
    }

    pub fn args(&self) -> &[Expr] {
        &self.0.args
    }

    pub fn data_type(&self) -> &DataType {
        &self.0.data_type
    }

    pub fn origin(&self) -> &Origin {
        &self.0.origin
    }

    /// The number of nodes in the tree.
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// Whether some row could make it raise an error. If so, it must never be moved onto rows
    /// that it would not have seen where it was written.
    pub fn can_fail(&self) -> bool {
        self.0.can_fail
    }

    pub fn is_deterministic(&self) -> bool {
        self.0.is_deterministic
    }

    pub fn has_subquery(&self) -> bool {
        self.0.has_subquery
    }

    /// Whether it calls an [`ExternalFunction`](crate::ExternalFunction). If so, it must not be
    /// computed while planning, nor be copied.
    pub fn has_external_call(&self) -> bool {
        self.0.has_external_call
    }

    pub fn as_column(&self) -> Option<&Column> {
        match self.op() {
            Op::Column(column) => Some(column),
            _ => None,
        }
    }

    /// The column whose values these are: itself, or an integer column cast to bigint.
    pub fn as_widened_column(&self) -> Option<&Column> {
        match (self.op(), self.args(), self.data_type()) {
            (Op::Cast(_), [value], DataType::BigInt) if value.data_type().is_integer() => {
                value.as_column()
            }
            _ => self.as_column(),
        }
    }

    pub fn as_literal(&self) -> Option<&Value> {
        match self.op() {
            Op::Literal(value) => Some(value),
            _ => None,
        }
    }

    /// Whether this is the very same node, and not merely an equal one.
    pub fn is(&self, other: &Expr) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn with_args(&self, args: Vec<Expr>) -> Self {
        if args.len() == self.args().len()
            && args.iter().zip(self.args()).all(|(new, old)| new.is(old))
        {
            return self.clone();
        }
        Self::new(self.op().clone(), args, self.data_type().clone()).at(self.origin())
    }

    pub fn map_args(&self, map: impl FnMut(&Expr) -> Expr) -> Self {
        self.with_args(self.args().iter().map(map).collect())
    }

    /// Visits every node, parents first. It does not enter the plans of subqueries.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Expr)) {
        visit(self);
        self.args().iter().for_each(|arg| arg.walk(visit));
    }

    /// Each subquery in it, with the values that an `IN` looks for there.
    pub fn subqueries(&self) -> Vec<(&[Expr], &Plan)> {
        let mut found = Vec::new();
        if self.has_subquery() {
            self.walk(&mut |part| {
                if let Op::Subquery(_, plan) = part.op() {
                    found.push((part.args(), plan));
                }
            });
        }
        found
    }

    /// Replaces the outermost nodes for which `replace` gives something.
    pub fn replace(&self, replace: &mut impl FnMut(&Expr) -> Option<Expr>) -> Self {
        replace(self).unwrap_or_else(|| self.map_args(|arg| arg.replace(replace)))
    }

    /// Rewrites every node, children first.
    pub fn transform(&self, rewrite: &mut impl FnMut(&Expr) -> Option<Expr>) -> Self {
        let expr = self.map_args(|arg| arg.transform(rewrite));
        rewrite(&expr).unwrap_or(expr)
    }

    /// Puts expressions in place of columns, inside subqueries too.
    pub fn substitute(&self, replacements: &HashMap<ColumnId, Expr>) -> Self {
        self.transform(&mut |expr| match expr.op() {
            Op::Column(column) => replacements.get(&column.id).cloned(),
            Op::Subquery(_, plan) => Some(expr.with_subquery(plan.substitute(replacements))),
            _ => None,
        })
    }

    /// A subquery expression over another plan.
    pub fn with_subquery(&self, plan: Plan) -> Self {
        match self.op() {
            Op::Subquery(kind, old) if !old.is(&plan) => {
                let op = Op::Subquery(*kind, plan);
                Self::new(op, self.args().to_vec(), self.data_type().clone()).at(self.origin())
            }
            _ => self.clone(),
        }
    }

    /// Visits each use of a column, those that subqueries read from outside among them.
    pub fn for_each_column(&self, visit: &mut impl FnMut(&Column)) {
        self.walk(&mut |expr| match expr.op() {
            Op::Column(column) => visit(column),
            Op::Subquery(_, plan) => plan.outer_columns().iter().for_each(&mut *visit),
            _ => {}
        });
    }

    pub fn column_ids(&self) -> ColumnSet {
        let mut ids = ColumnSet::default();
        self.for_each_column(&mut |column| {
            ids.insert(column.id);
        });
        ids
    }

    /// Whether every column that it reads is among `ids`.
    pub fn reads_only(&self, ids: &ColumnSet) -> bool {
        let mut all = true;
        self.for_each_column(&mut |column| all &= ids.contains(&column.id));
        all
    }

    pub fn reads_any(&self, ids: &ColumnSet) -> bool {
        let mut any = false;
        self.for_each_column(&mut |column| any |= ids.contains(&column.id));
        any
    }

    /// Whether it has one value for all rows, which is known before any is read.
    pub fn is_constant(&self) -> bool {
        self.is_deterministic()
            && !self.has_subquery()
            && !self.has_external_call()
            && self.reads_only(&ColumnSet::default())
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        self.is(other)
            || self.0.hash == other.0.hash
                && self.op() == other.op()
                && self.data_type() == other.data_type()
                && self.args() == other.args()
    }
}

impl Eq for Expr {}

impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}
