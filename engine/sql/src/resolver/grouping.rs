//! `GROUP BY`, with grouping sets.

use tributary_functions::coerce::comparison_key;
use tributary_plan::{
    AggregateCall, Column, ColumnId, ColumnSet, DataType, Error, Expand, Expr, HashMap, HashMapExt,
    Named, Node, Op, Origin, Plan, Result,
};

use super::binder::{Binder, Clause, GroupingFlags};
use super::spelling::{means_the_same, with_part_replaced};
use super::{Resolver, integer, wrong_argument_count};
use crate::ast::{Call, Expression, GroupBy, Grouping};
use crate::limits::{MAX_EXPRESSION_SIZE, MAX_GROUPING_SETS, exceeded};

#[derive(Default)]
pub(super) struct Groups {
    /// The group keys, without duplicates.
    keys: Vec<Expr>,
    /// The positions of each set's keys; `None` for a plain `GROUP BY`.
    sets: Option<Vec<Vec<usize>>>,
}

impl Binder<'_, '_> {
    pub fn groups(&mut self, group_by: Option<&GroupBy>) -> Result<Groups> {
        self.clause = Clause::GroupBy;
        let mut groups = Groups::default();
        match group_by {
            None => {}
            Some(GroupBy::Keys(keys)) if keys.len() == 1 && self.is_keyword_all(&keys[0]) => {
                let computed = self.computed_ids();
                for output in &self.outputs {
                    let value = within_size(&output.expanded)?;
                    if !value.reads_any(&computed) {
                        groups.add(value);
                    }
                }
            }
            Some(GroupBy::Keys(keys)) => drop(self.group_keys(keys, &mut groups)?),
            Some(GroupBy::Sets(groupings)) => {
                groups.sets = Some(Vec::new());
                let mut sets = vec![Vec::new()];
                for grouping in groupings {
                    sets = combinations(&sets, &self.sets(grouping, &mut groups)?)?;
                }
                groups.sets = Some(sets);
            }
        }
        Ok(groups)
    }

    /// The columns that exist only once the rows are grouped.
    fn computed_ids(&self) -> ColumnSet {
        let mut ids = self.aggregates.ids();
        ids.extend(self.grouping_flags.ids());
        ids.extend(self.windows.ids());
        ids
    }

    fn group_keys(&mut self, keys: &[Expression], groups: &mut Groups) -> Result<Vec<usize>> {
        let computed = self.computed_ids();
        let mut positions = Vec::new();
        for key in &self.without_stars(keys)? {
            let (value, class) = match self.output_by_ordinal(key, "GROUP_BY_POS_OUT_OF_RANGE")? {
                Some(output) => (within_size(&output.expanded)?, "GROUP_BY_POS_AGGREGATE"),
                None => (self.bind(key)?, "GROUP_BY_AGGREGATE"),
            };
            if value.reads_any(&computed) {
                let message = "a group key cannot hold an aggregate or a window function";
                return Err(Error::new(class, message).at(&key.origin));
            }
            if groups.sets.is_some() {
                self.keys_of_sets.push((self.text_of(key), value.clone()));
            }
            positions.push(groups.add(value));
        }
        Ok(positions)
    }

    fn sets(&mut self, grouping: &Grouping, groups: &mut Groups) -> Result<Vec<Vec<usize>>> {
        let mut sets = vec![Vec::new()];
        match grouping {
            Grouping::Set(keys) => sets[0] = self.group_keys(keys, groups)?,
            Grouping::Declared(keys) => drop(self.group_keys(keys, groups)?),
            Grouping::Rollup(levels) => {
                for level in levels {
                    let longer = [&sets[0][..], &self.group_keys(level, groups)?].concat();
                    sets.insert(0, longer);
                }
            }
            Grouping::Cube(dimensions) => {
                for dimension in dimensions {
                    let with_or_without = [self.group_keys(dimension, groups)?, Vec::new()];
                    sets = combinations(&sets, &with_or_without)?;
                }
            }
            Grouping::Union(groupings) => {
                sets.clear();
                for grouping in groupings {
                    sets.extend(self.sets(grouping, groups)?);
                    check_set_count(sets.len())?;
                }
            }
        }
        Ok(sets)
    }

    pub fn grouping_flags(&mut self, call: &Call, whole: &Expression) -> Result<Expr> {
        if self.check_aggregate_is_allowed(&call.name).is_err() {
            return Err(flags_without_sets());
        }
        let is_id = call.name == "grouping_id";
        if !is_id && call.args.len() != 1 {
            return Err(wrong_argument_count(
                "grouping",
                "one argument",
                call.args.len(),
            ));
        }
        let clause = std::mem::replace(&mut self.clause, Clause::GroupBy);
        let keys = self.bind_all(&call.args);
        self.clause = clause;
        let flags = GroupingFlags { keys: keys?, is_id };
        let data_type = match is_id {
            true => DataType::BigInt,
            false => DataType::TinyInt,
        };
        let name = self.text_of(whole);
        Ok(self.grouping_flags.add(name, data_type, flags))
    }
}

impl Groups {
    fn add(&mut self, key: Expr) -> usize {
        let known = self
            .keys
            .iter()
            .position(|known| means_the_same(known, &key));
        known.unwrap_or_else(|| {
            self.keys.push(key);
            self.keys.len() - 1
        })
    }
}

fn within_size(expr: &Expr) -> Result<Expr> {
    match expr.size() > MAX_EXPRESSION_SIZE {
        true => Err(exceeded("the size of an expression", MAX_EXPRESSION_SIZE)),
        false => Ok(expr.clone()),
    }
}

fn check_set_count(count: usize) -> Result<()> {
    match count > MAX_GROUPING_SETS {
        true => Err(exceeded("the number of grouping sets", MAX_GROUPING_SETS)),
        false => Ok(()),
    }
}

fn combinations(firsts: &[Vec<usize>], seconds: &[Vec<usize>]) -> Result<Vec<Vec<usize>>> {
    check_set_count(firsts.len() * seconds.len())?;
    let with_each = |first: &Vec<usize>| {
        let joined = seconds.iter().map(|second| [&first[..], second].concat());
        joined.collect::<Vec<_>>()
    };
    Ok(firsts.iter().flat_map(with_each).collect())
}

pub(super) fn flags_without_sets() -> Error {
    let message = "`grouping` and `grouping_id` need GROUPING SETS, CUBE or ROLLUP";
    Error::new("UNSUPPORTED_GROUPING_EXPRESSION", message)
}

/// Turns expressions over the input's rows into expressions over its groups.
pub(super) struct Regrouping {
    keys: Vec<Named<Expr>>,
    /// The keys as they were written, which for a map or a collated string is not what is compared.
    written: Vec<Expr>,
    /// For each of those that cannot be had back from its key, one of the group's values.
    representatives: Vec<Named<AggregateCall>>,
    sets: Option<Vec<Vec<usize>>>,
    by_expression: HashMap<Expr, Expr>,
    by_column: HashMap<ColumnId, Expr>,
    /// The input's columns that are gone once it is grouped.
    ungrouped: ColumnSet,
}

impl Regrouping {
    pub fn new(input: &Plan, groups: Groups, resolver: &Resolver) -> Result<Self> {
        let (mut ungrouped, sets) = (input.column_ids(), groups.sets);
        let (mut keys, mut by_expression) = (Vec::new(), HashMap::new());
        let mut representatives = Vec::new();
        for written in &groups.keys {
            let data_type = written.data_type();
            let key = match written.as_column() {
                _ if !data_type.is_orderable() => {
                    Named::new("key", comparison_key(written.clone())?)
                }
                Some(column) if sets.is_none() && ungrouped.remove(&column.id) => {
                    Named::kept(column)
                }
                Some(column) => Named::new(column.name.clone(), written.clone()),
                None => Named::new("key", written.clone()),
            };
            let grouped = match data_type.item_type() {
                _ if data_type.is_orderable() => key.column.expr(),
                // As in Spark, a map comes out with its entries sorted.
                Some(entry) if matches!(data_type, DataType::Map(..)) && entry.is_orderable() => {
                    resolver.call("map_from_entries", vec![key.column.expr()])?
                }
                _ => {
                    let args = vec![written.clone()];
                    let value =
                        resolver
                            .functions
                            .bind_aggregate("first", args, resolver.settings)?;
                    let column = Column::new("first", data_type.clone());
                    // The key is null in a grouping set that lacks it.
                    let is_absent = key.column.expr().is_null();
                    let grouped = is_absent.choose(Expr::null(data_type.clone()), column.expr());
                    representatives.push(Named { column, value });
                    grouped
                }
            };
            by_expression.insert(written.clone(), grouped);
            keys.push(key);
        }
        let by_column = by_expression
            .iter()
            .filter_map(|(key, new)| Some((key.as_column()?.id, new.clone())));
        Ok(Self {
            by_column: by_column.collect(),
            by_expression,
            keys,
            written: groups.keys,
            representatives,
            sets,
            ungrouped,
        })
    }

    pub fn plain_keys(&self) -> ColumnSet {
        self.by_column.keys().copied().collect()
    }

    pub fn apply(&self, expr: &Expr) -> Result<Expr> {
        let regrouped = match self.by_expression.get(expr) {
            Some(key) => key.clone().at(expr.origin()),
            None => self.replace_keys(expr),
        };
        let mut stray = None;
        regrouped.walk(&mut |part| {
            if part.args().is_empty() || matches!(part.op(), Op::Subquery(..)) {
                part.for_each_column(&mut |column| {
                    if stray.is_none() && self.ungrouped.contains(&column.id) {
                        stray = Some(self.not_grouped(column).at(part.origin()));
                    }
                });
            }
        });
        stray.map_or(Ok(regrouped), |error| Err(error.at(expr.origin())))
    }

    /// Replaces each group key in the expression with the key's output column. A constant inside a
    /// larger expression is left as it is, even if it is also a key.
    fn replace_keys(&self, expr: &Expr) -> Expr {
        if let Some(key) = self.by_expression.get(expr).filter(|_| !expr.is_constant()) {
            return key.clone().at(expr.origin());
        }
        if !expr.args().is_empty() && !expr.is_constant() {
            for Named { column, value: key } in &self.keys {
                if means_the_same(expr, key) {
                    return column.expr().at(expr.origin());
                }
                if let Some(shorter) = with_part_replaced(expr, key, &column.expr()) {
                    return self.replace_keys(&shorter);
                }
            }
        }
        let replaced = expr.map_args(|arg| self.replace_keys(arg));
        match expr.op() {
            Op::Subquery(_, plan) => replaced.with_subquery(plan.substitute(&self.by_column)),
            _ => replaced,
        }
    }

    fn not_grouped(&self, column: &Column) -> Error {
        let class = match self.keys.is_empty() {
            true => "MISSING_GROUP_BY",
            false => "MISSING_AGGREGATION",
        };
        let name = &column.name;
        Error::new(class, format!("`{name}` is neither grouped nor aggregated"))
            .with_help(format!("add it to GROUP BY, or write `any_value({name})`"))
    }

    pub fn aggregate(&self, input: &Plan, binder: &Binder, origin: &Origin) -> Result<Plan> {
        let aggregates = &[&binder.aggregates.calls[..], &self.representatives].concat();
        let flags = &binder.grouping_flags.calls;
        let plan = match &self.sets {
            None if !flags.is_empty() => return Err(flags_without_sets()),
            // As in Spark, an external aggregate of no rows is not called, and gives no row.
            None if self.keys.is_empty()
                && aggregates
                    .iter()
                    .any(|it| it.value.function.external.is_some()) =>
            {
                let key = Named::new("all", Expr::boolean(true));
                input.aggregate(vec![key], aggregates.clone())
            }
            None => input.aggregate(self.keys.clone(), aggregates.clone()),
            // `GROUPING SETS (())` gives its one row even for no input.
            Some(sets) if self.keys.is_empty() && sets.len() == 1 && flags.is_empty() => {
                input.aggregate(Vec::new(), aggregates.clone())
            }
            Some(sets) => self.aggregate_sets(input, sets, aggregates, flags, origin)?,
        };
        Ok(plan.at(origin))
    }

    /// Each row is repeated for each set, with nulls for the keys that the set lacks, and with the
    /// set's number to keep those nulls apart from the data's.
    fn aggregate_sets(
        &self,
        input: &Plan,
        sets: &[Vec<usize>],
        aggregates: &[Named<AggregateCall>],
        flags: &[Named<GroupingFlags>],
        origin: &Origin,
    ) -> Result<Plan> {
        let mut keys: Vec<_> = self.keys.iter().map(|key| key.column.clone()).collect();
        keys.push(Column::new("grouping_set", DataType::Int));
        keys.extend(flags.iter().map(|flags| flags.column.clone()));
        let flagged = flags.iter().map(|flags| self.flagged_keys(&flags.value));
        let flagged = flagged.collect::<Result<Vec<_>>>()?;

        let exprs = aggregates.iter().flat_map(|call| call.value.exprs());
        let read: ColumnSet = exprs.flat_map(Expr::column_ids).collect();
        let carried = input.columns().iter().filter(|it| read.contains(&it.id));
        let carried: Vec<_> = carried.map(|column| (column, column.fresh())).collect();

        let projection = |(number, set): (usize, &Vec<usize>)| {
            let key = |(position, key): (usize, &Named<Expr>)| match set.contains(&position) {
                true => key.value.clone(),
                false => Expr::null(key.column.data_type.clone()),
            };
            let mut row: Vec<_> = self.keys.iter().enumerate().map(key).collect();
            row.push(integer(number as i64, DataType::Int));
            for (positions, flags) in flagged.iter().zip(flags) {
                let push_bit = |bits, position| bits << 1 | i64::from(!set.contains(position));
                let bits = positions.iter().fold(0, push_bit);
                row.push(integer(bits, flags.column.data_type.clone()));
            }
            row.extend(carried.iter().map(|(column, _)| column.expr()));
            row
        };
        let copies = carried.iter().map(|(_, copy)| copy);
        let expand = Node::Expand(Expand {
            input: input.clone(),
            columns: keys.iter().chain(copies).cloned().collect(),
            projections: sets.iter().enumerate().map(projection).collect(),
        });
        let copies = carried
            .iter()
            .map(|(column, copy)| (column.id, copy.expr()));
        let copies = copies.collect();
        let aggregates = aggregates.iter().map(|call| Named {
            column: call.column.clone(),
            value: call.value.map_exprs(&mut |expr| expr.substitute(&copies)),
        });
        let keys = keys.iter().map(Named::kept).collect();
        Ok(Plan::new(expand)
            .at(origin)
            .aggregate(keys, aggregates.collect()))
    }

    fn flagged_keys(&self, flags: &GroupingFlags) -> Result<Vec<usize>> {
        let position = |wanted: &Expr| {
            self.written
                .iter()
                .position(|key| means_the_same(key, wanted))
        };
        let positions: Option<Vec<_>> = flags.keys.iter().map(position).collect();
        let all: Vec<_> = (0..self.keys.len()).collect();
        match positions {
            _ if flags.is_id && all.len() > 64 => Err(Error::new(
                "GROUPING_SIZE_LIMIT_EXCEEDED",
                "`grouping_id` has bits for at most 64 keys",
            )),
            Some(positions) if positions.is_empty() => Ok(all),
            Some(positions) if !flags.is_id || positions == all => Ok(positions),
            _ if flags.is_id => Err(Error::new(
                "GROUPING_ID_COLUMN_MISMATCH",
                "`grouping_id` takes all the group keys in order, or nothing",
            )),
            _ => Err(Error::new(
                "GROUPING_COLUMN_MISMATCH",
                "`grouping` takes one of the group keys",
            )),
        }
    }
}
