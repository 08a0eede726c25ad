//! The state of resolving expressions: the columns that are in scope, and the calls that were met.
//!
//! Each aggregate or window call is extracted from its expression, and a new column takes its
//! place. The `SELECT` that owns the binder then makes the nodes that compute those columns.

use std::hash::Hash;

use tributary_plan::{
    AggregateCall, Column, ColumnId, ColumnSet, DataType, Expr, HashMap, Named, Plan, SortKey,
    WindowCall,
};

use super::Resolver;
use crate::ast::relation::{Attribute, Attributes};
use crate::ast::{Call, Expression, Kind, Name, Over};

pub(super) struct Binder<'r, 'a> {
    pub resolver: &'r mut Resolver<'a>,
    pub input: Attributes,
    pub clause: Clause,
    /// The items of the select list that are resolved so far.
    pub outputs: Vec<Output>,
    /// The group keys that are plain columns. In `HAVING` they take precedence over an alias of the
    /// same name.
    pub plain_keys: ColumnSet,
    /// The keys of grouping sets. `ORDER BY` can reach one by its text, such as `` `(a + 1)` ``.
    pub keys_of_sets: Vec<(String, Expr)>,
    pub named_windows: &'r [(Name, Over)],
    pub aggregates: ExtractedCalls<AggregateCall>,
    pub grouping_flags: ExtractedCalls<GroupingFlags>,
    pub windows: ExtractedCalls<WindowedCall>,
    pub lambda_parameters: Vec<Column>,
    pub in_aggregate: bool,
    pub in_window: bool,
    pub is_join_condition: bool,
    /// The two sides of the join, while the `ON` of a join that keeps unmatched left rows is being
    /// resolved.
    pub join_sides: Vec<Plan>,
    /// Whether the expression being resolved is under an odd number of NOTs, with only AND and OR
    /// in between.
    pub is_negated: bool,
    /// Whether the expression being resolved is under anything but AND, OR and NOT. Such a parent
    /// may treat null and false differently.
    pub is_operand: bool,
    /// The operand types of each operation on a time or a struct. Spark's name for such a column
    /// depends on them.
    pub operand_types: HashMap<*const Kind, (Expression, [DataType; 2])>,
    /// The same for the first argument of a few functions.
    pub subject_types: HashMap<*const Call, (Expression, DataType)>,
    /// The columns that each star among a call's arguments stands for, as its name lists them.
    pub star_texts: HashMap<*const Kind, (Expression, String)>,
}

/// Where an expression stands, which decides what it may hold and how it sees aliases.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Clause {
    /// Any other place, which allows neither aggregates nor windows, and has no error class of its
    /// own for them.
    Plain,
    Where,
    Select,
    GroupBy,
    Having {
        aliases_first: bool,
    },
    Qualify,
    OrderBy,
}

/// The aggregate or window calls that were extracted, in order, each with the column that replaces
/// it. Equal calls share a column.
pub(super) struct ExtractedCalls<T> {
    pub calls: Vec<Named<T>>,
    columns: HashMap<T, Column>,
}

impl<T> Default for ExtractedCalls<T> {
    fn default() -> Self {
        Self {
            calls: Vec::new(),
            columns: HashMap::default(),
        }
    }
}

impl<T: Clone + Eq + Hash> ExtractedCalls<T> {
    pub fn add(&mut self, name: String, data_type: DataType, call: T) -> Expr {
        let column = self.columns.entry(call).or_insert_with_key(|call| {
            let column = Column::new(name, data_type);
            self.calls.push(Named {
                column: column.clone(),
                value: call.clone(),
            });
            column
        });
        column.expr()
    }

    pub fn ids(&self) -> ColumnSet {
        self.calls.iter().map(|call| call.column.id).collect()
    }
}

/// The aggregates of a grouped query. A call in its subquery that reads only the grouped query's
/// columns is one of them.
pub(super) struct OuterAggregates {
    pub input: ColumnSet,
    pub calls: ExtractedCalls<AggregateCall>,
}

/// A call of `grouping` or `grouping_id`. Its result has a bit for each argument, which is set if
/// the row's grouping set lacks that key.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct GroupingFlags {
    pub keys: Vec<Expr>,
    pub is_id: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct WindowedCall {
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortKey>,
    pub call: WindowCall,
}

/// One item of a select list.
pub(super) struct Output {
    /// The item's name and a new column, by which later items and sort keys refer to it.
    pub attribute: Attribute,
    pub value: Expr,
    /// The value, with the aliases of earlier items replaced by their expressions.
    pub expanded: Expr,
    /// Which projection computes the item, counting from the input. An item that uses an alias
    /// needs a later one than that alias.
    pub layer: usize,
    pub is_renamed: bool,
}

impl Output {
    pub fn new(attribute: Attribute, value: Expr, is_renamed: bool) -> Self {
        Self {
            attribute,
            expanded: value.clone(),
            value,
            layer: 0,
            is_renamed,
        }
    }

    /// Records which of the `earlier` items this one uses. `positions` maps the column of each to
    /// its index in `earlier`.
    pub fn note_uses_of(&mut self, earlier: &[Output], positions: &HashMap<ColumnId, usize>) {
        let mut aliases = HashMap::default();
        self.value.for_each_column(&mut |column| {
            if let Some(&position) = positions.get(&column.id) {
                self.layer = self.layer.max(earlier[position].layer + 1);
                aliases.insert(column.id, earlier[position].expanded.clone());
            }
        });
        if !aliases.is_empty() {
            self.expanded = self.value.substitute(&aliases);
        }
    }
}
