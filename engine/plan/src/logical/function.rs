//! What a function looks like once its arguments' types are known.

use std::fmt;
use std::sync::Arc;

use crate::{Column, DataType, Expr, Flat, Result, Value, Vector};

/// A scalar function bound to its argument types.
pub struct ScalarFunction {
    /// Two calls with the same name, argument types and result type are the same function.
    pub name: Arc<str>,
    /// The identity of an [`ExternalFunction`](crate::ExternalFunction), which must be the same too.
    pub external: Option<u64>,
    pub notation: Notation,
    /// Whether some row could make it raise an error.
    pub can_fail: bool,
    pub is_deterministic: bool,
    /// Whether a null in any argument always gives null.
    pub propagates_nulls: bool,
    pub null_rule: NullRule,
    /// The lambdas of a function such as `transform`. The expressions that they capture are the
    /// call's last arguments.
    pub lambdas: Vec<Lambda>,
    /// Makes a kernel for one thread.
    pub kernel: Box<dyn Fn() -> Box<dyn Kernel> + Send + Sync>,
}

/// When the result of a call is nullable, given which of its arguments are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NullRule {
    Always,
    Never,
    IfAny,
    IfAll,
    /// If any of the chosen arguments is. Bit 0 chooses the first argument.
    IfAnyOf(u8),
}

impl NullRule {
    pub const IF_FIRST: Self = Self::IfAnyOf(0b1);
    pub const IF_FIRST_OR_SECOND: Self = Self::IfAnyOf(0b11);
}

/// A lambda's body reads only its parameters and its captures, so the optimizer does not need to
/// look inside it to find the columns that a call reads.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lambda {
    pub parameters: Vec<Column>,
    /// These stand for the call's last arguments, and are the same for all its lambdas.
    pub captures: Vec<Column>,
    pub body: Expr,
}

impl ScalarFunction {
    /// A call's arguments as they were written: the plain ones, then each lambda's parameters and
    /// its body with the captured expressions put back.
    pub(crate) fn written_args<'a>(
        &self,
        args: &'a [Expr],
    ) -> (&'a [Expr], Vec<(Vec<Column>, Expr)>) {
        let captures = self.lambdas.first().map_or(0, |first| first.captures.len());
        let (plain, captured) = args.split_at(args.len() - captures);
        let reopen = |lambda: &Lambda| {
            let parameters: Vec<_> = lambda.parameters.iter().map(Column::fresh).collect();
            let ids = lambda.parameters.iter().chain(&lambda.captures);
            let exprs = parameters.iter().map(Column::expr).chain(captured.to_vec());
            let replacements = ids.map(|column| column.id).zip(exprs).collect();
            (parameters, lambda.body.substitute(&replacements))
        };
        (plain, self.lambdas.iter().map(reopen).collect())
    }
}

/// How a call is written in SQL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation {
    /// `name(a, b)`
    Call,
    /// `(a name b)`
    Infix,
    /// `a name b`, as for `LIKE`
    BareInfix,
    /// `(name a)`
    Prefix,
    /// `a[b]`
    Subscript,
}

/// Computes a function for a batch. It belongs to one thread, and may keep scratch space or a
/// compiled pattern between batches.
pub trait Kernel: Send {
    fn call(&mut self, args: &[Vector], rows: usize) -> Result<Vector>;
}

impl<F: FnMut(&[Vector], usize) -> Result<Vector> + Send> Kernel for F {
    fn call(&mut self, args: &[Vector], rows: usize) -> Result<Vector> {
        self(args, rows)
    }
}

/// An aggregate function bound to its argument types.
pub struct AggregateFunction {
    pub name: Arc<str>,
    /// As for a [`ScalarFunction`].
    pub external: Option<u64>,
    pub data_type: DataType,
    /// The types of the columns that [`Accumulator::take_state`] gives.
    pub state_types: Vec<DataType>,
    /// Whether the result depends on the order of rows, as for `first`. The executor then passes
    /// one more argument: a bigint that grows with the row's position in the input.
    pub is_order_sensitive: bool,
    /// Whether a repeated value changes nothing, as for `max`.
    pub ignores_duplicates: bool,
    pub can_fail: bool,
    pub accumulator: Box<dyn Fn() -> Box<dyn Accumulator> + Send + Sync>,
}

impl AggregateFunction {
    /// Returns the result for a group that has no rows.
    pub fn empty_result(&self) -> Result<Value> {
        let mut accumulator = (self.accumulator)();
        accumulator.resize(1);
        Ok(accumulator.finish()?.value(0, &self.data_type))
    }
}

/// The group that each row of a batch belongs to.
#[derive(Clone, Copy, Debug)]
pub enum Groups<'a> {
    /// That many rows, all in group 0.
    One {
        rows: usize,
    },
    Each(&'a [u32]),
}

/// The states of one aggregate for many groups, numbered from 0.
///
/// States can be taken out and merged back in as columns. Parallel aggregation, spilling and
/// sliding windows all rely on that.
pub trait Accumulator: Send {
    /// Grows to `groups` groups, the new ones empty. Called before any group is used.
    fn resize(&mut self, groups: usize);
    fn update(&mut self, groups: Groups, args: &[Vector]) -> Result<()>;
    /// Folds in states from [`Accumulator::take_state`], one for each row, in any order.
    fn merge(&mut self, groups: Groups, state: &[Vector]) -> Result<()>;
    /// Gives up every group's state, and is left with no groups.
    fn take_state(&mut self) -> Vec<Flat>;
    /// As [`Accumulator::take_state`], in the form that a stream's checkpoint stores, which must
    /// not change without the checkpoint's version.
    fn take_stored_state(&mut self) -> Vec<Flat> {
        self.take_state()
    }
    /// Gives up every group's result, and is left with no groups.
    fn finish(&mut self) -> Result<Flat>;
    /// The memory held, in bytes.
    fn bytes(&self) -> usize;
    /// For an aggregate whose state is its group's rows, how to finish a group that is too large
    /// for memory.
    fn as_holistic(&self) -> Option<&dyn Holistic> {
        None
    }
}

/// An aggregate that needs all of a group's rows, as `median` and `collect_list` do. Each column of
/// its state is an array with an element for each of those rows, so the executor can sort them on
/// disk.
pub trait Holistic {
    /// The order that the rows must come in.
    fn order(&self) -> &[StateOrder];
    /// Fails if values of so many bytes, in the state's first column, must give too large a result.
    /// That spares sorting them.
    fn check_size(&self, bytes: usize) -> Result<()>;
    /// The result for one group, as a column of one row. `scan` may be called more than once.
    fn finish_sorted(&self, scan: SortedScan) -> Result<Flat>;
}

/// Hands a group's rows to a visitor in order, a batch of columns at a time.
pub type SortedScan<'a> = &'a dyn Fn(&mut dyn FnMut(&[Flat]) -> Result<()>) -> Result<()>;

/// A sort key among the columns of a [`Holistic`] aggregate's state.
#[derive(Clone, Copy, Debug)]
pub struct StateOrder {
    pub column: usize,
    pub descending: bool,
    pub nulls_first: bool,
}

impl StateOrder {
    pub fn by(column: usize, descending: bool) -> Self {
        Self {
            column,
            descending,
            nulls_first: !descending,
        }
    }
}

/// One use of an aggregate function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AggregateCall {
    pub function: Arc<AggregateFunction>,
    pub args: Vec<Expr>,
    pub distinct: bool,
    /// `FILTER (WHERE ...)`. The arguments are evaluated only on rows that pass it.
    pub filter: Option<Expr>,
}

impl AggregateCall {
    pub fn new(function: Arc<AggregateFunction>, args: Vec<Expr>) -> Self {
        Self {
            function,
            args,
            distinct: false,
            filter: None,
        }
    }

    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.args.iter().chain(&self.filter)
    }

    pub fn map_exprs(&self, map: &mut dyn FnMut(&Expr) -> Expr) -> Self {
        Self {
            function: self.function.clone(),
            args: self.args.iter().map(&mut *map).collect(),
            distinct: self.distinct,
            filter: self.filter.as_ref().map(map),
        }
    }
}

/// Implements hashing and `Debug` by the name of a function. Equality also compares the given
/// field, which tells apart functions that share a name.
macro_rules! known_by_name {
    ($($function:ty: $field:ident),*) => {$(
        impl PartialEq for $function {
            fn eq(&self, other: &Self) -> bool {
                self.name == other.name
                    && self.external == other.external
                    && self.$field == other.$field
            }
        }

        impl Eq for $function {}

        impl std::hash::Hash for $function {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                self.name.hash(state);
            }
        }

        impl fmt::Debug for $function {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.name)
            }
        }
    )*};
}

known_by_name!(ScalarFunction: lambdas, AggregateFunction: data_type);
