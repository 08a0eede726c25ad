//! Evaluates a resolved plan one row at a time, straight from the definitions.
//!
//! It shares nothing with the optimizer or the executor. Only scalar functions and casts are the
//! engine's own, called on one value at a time.

mod expression;
mod provenance;
mod window;

use std::cmp::Ordering;
use std::sync::Arc;

use tributary::plan::*;

pub use provenance::{Made, made_from};

use crate::Rows;

/// The value of every column in sight, those of outer queries among them.
type Row = HashMap<ColumnId, Value>;

struct Naive<'a> {
    settings: &'a Arc<Settings>,
}

pub fn evaluate(plan: &Plan, settings: &Arc<Settings>) -> Result<Rows> {
    Naive { settings }.values(plan, &Row::default())
}

pub fn compare_rows(a: &[Value], b: &[Value]) -> Ordering {
    Value::List(a.into()).compare(&Value::List(b.into()))
}

fn with<'a>(
    row: &Row,
    columns: impl IntoIterator<Item = &'a Column>,
    values: impl IntoIterator<Item = Value>,
) -> Row {
    let mut row = row.clone();
    row.extend(columns.into_iter().map(|column| column.id).zip(values));
    row
}

fn with_nulls(row: &Row, columns: &[Column]) -> Row {
    with(row, columns, std::iter::repeat(Value::Null))
}

/// Items with equal keys together, in the order in which the keys first come.
fn grouped<T>(items: Vec<(Vec<Value>, T)>) -> Vec<(Vec<Value>, Vec<T>)> {
    let mut groups: Vec<(Vec<Value>, Vec<T>)> = Vec::new();
    for (key, item) in items {
        match groups
            .iter_mut()
            .find(|(known, _)| compare_rows(known, &key).is_eq())
        {
            Some((_, members)) => members.push(item),
            None => groups.push((key, vec![item])),
        }
    }
    groups
}

fn distinct(rows: Rows) -> Rows {
    let groups = grouped(rows.into_iter().map(|row| (row, ())).collect());
    groups.into_iter().map(|(row, _)| row).collect()
}

fn compare_by(keys: &[SortKey], a: &[Value], b: &[Value]) -> Ordering {
    let orders = keys.iter().zip(a.iter().zip(b)).map(|(key, (a, b))| {
        let is_reversed = if a.is_null() || b.is_null() {
            !key.nulls_first
        } else {
            key.descending
        };
        if is_reversed {
            b.compare(a)
        } else {
            a.compare(b)
        }
    });
    orders.fold(Ordering::Equal, Ordering::then)
}

impl Naive<'_> {
    fn values(&self, plan: &Plan, outer: &Row) -> Result<Rows> {
        let values = |row: &Row| {
            plan.columns()
                .iter()
                .map(|column| row[&column.id].clone())
                .collect()
        };
        Ok(self.rows(plan, outer)?.iter().map(values).collect())
    }

    fn rows(&self, plan: &Plan, outer: &Row) -> Result<Vec<Row>> {
        let made = |rows: Rows| {
            rows.into_iter()
                .map(|values| with(outer, plan.columns(), values))
                .collect()
        };
        let input = || self.rows(plan.inputs()[0], outer);
        let mut rows = Vec::new();
        match plan.node() {
            Node::Scan(scan) => rows = made(self.scan(scan)?),
            Node::Values(values) => {
                rows = made(
                    values
                        .rows
                        .iter()
                        .map(|row| self.all(row, outer))
                        .collect::<Result<_>>()?,
                );
            }
            Node::Reference(reference) => {
                rows = made(self.values(&reference.view.plan, &Row::default())?)
            }
            Node::Project(_) => {
                let exprs = plan.node().exprs();
                let project = |row: &Row| self.all(exprs.iter().copied(), row);
                rows = made(input()?.iter().map(project).collect::<Result<_>>()?);
            }
            Node::Expand(expand) => {
                for row in input()? {
                    for projection in &expand.projections {
                        rows.push(with(outer, plan.columns(), self.all(projection, &row)?));
                    }
                }
            }
            Node::Filter(filter) => {
                for row in input()? {
                    if self.holds(&filter.predicate, &row)? {
                        rows.push(row);
                    }
                }
            }
            Node::Join(join) => rows = self.join(join, outer)?,
            Node::Aggregate(aggregate) => rows = made(self.aggregate(aggregate, input()?)?),
            Node::Window(window) => rows.extend(
                self.window_with_frames(window, input()?)?
                    .into_iter()
                    .map(|(row, _)| row),
            ),
            Node::MapRows(_) => unreachable!("no generated query has an external function"),
            Node::Generate(generate) => {
                for row in input()? {
                    rows.extend(self.generate(generate, &row)?);
                }
            }
            Node::Sort(sort) => {
                rows = self
                    .sorted(&sort.keys, input()?)?
                    .into_iter()
                    .map(|(_, row)| row)
                    .collect()
            }
            Node::Limit(limit) => {
                rows.extend(
                    input()?
                        .into_iter()
                        .skip(limit.offset)
                        .take(limit.count.unwrap_or(usize::MAX)),
                );
            }
            Node::SetOperation(set) => rows = made(self.set_operation(set, outer)?),
            Node::Recursion(_) | Node::PreviousRound(_) => {
                unreachable!("no generated query recurses")
            }
        }
        Ok(rows)
    }

    fn scan(&self, scan: &TableScan) -> Result<Rows> {
        let reading = scan.source.scan(ScanRequest {
            columns: scan.projection.clone(),
            filters: Vec::new(),
            settings: self.settings.clone(),
        })?;
        let (mut reader, mut rows) = (reading.reader()?, Vec::new());
        for morsel in 0..reading.morsels() {
            let _ = reader.read(morsel, &mut |batch| {
                let columns = batch.columns.iter().zip(scan.columns.iter());
                let values = |row| {
                    columns
                        .clone()
                        .map(|(values, column)| values.value(row, &column.data_type))
                        .collect()
                };
                rows.extend((0..batch.rows).map(values));
                Ok(Flow::Continue)
            })?;
        }
        Ok(rows)
    }

    fn join(&self, join: &Join, outer: &Row) -> Result<Vec<Row>> {
        let is_lateral = join
            .right
            .outer_columns()
            .iter()
            .any(|column| join.left.columns().contains(column));
        let mut rights = if is_lateral {
            Vec::new()
        } else {
            self.values(&join.right, outer)?
        };
        let (mut rows, mut matched) = (Vec::new(), HashSet::<usize>::default());
        for left in self.rows(&join.left, outer)? {
            if is_lateral {
                rights = self.values(&join.right, &left)?;
            }
            let mut pairs = Vec::new();
            for (at, right) in rights.iter().enumerate() {
                let pair = with(&left, join.right.columns(), right.clone());
                if self.holds(&join.condition, &pair)? {
                    matched.insert(at);
                    pairs.push(pair);
                }
            }
            match (&join.kind, pairs.is_empty()) {
                (JoinKind::Semi, false) | (JoinKind::Anti, true) => rows.push(left),
                (JoinKind::Semi | JoinKind::Anti, _) => {}
                (JoinKind::Left | JoinKind::Full, true) => {
                    rows.push(with_nulls(&left, join.right.columns()))
                }
                _ => rows.extend(pairs),
            }
        }
        if matches!(join.kind, JoinKind::Right | JoinKind::Full) {
            let padding = with_nulls(outer, join.left.columns());
            let unmatched = rights
                .into_iter()
                .enumerate()
                .filter(|(at, _)| !matched.contains(at));
            rows.extend(unmatched.map(|(_, right)| with(&padding, join.right.columns(), right)));
        }
        Ok(rows)
    }

    fn aggregate(&self, aggregate: &Aggregate, rows: Vec<Row>) -> Result<Rows> {
        let keyed = |row| {
            Ok((
                self.all(aggregate.keys.iter().map(|key| &key.value), &row)?,
                row,
            ))
        };
        let mut groups = grouped(rows.into_iter().map(keyed).collect::<Result<_>>()?);
        if aggregate.keys.is_empty() && groups.is_empty() {
            groups.push((Vec::new(), Vec::new()));
        }
        let finish = |(mut values, rows): (Vec<Value>, Vec<Row>)| {
            for call in &aggregate.aggregates {
                values.push(self.fold(&call.value, &rows)?);
            }
            Ok(values)
        };
        groups.into_iter().map(finish).collect()
    }

    fn fold<'r>(
        &self,
        call: &AggregateCall,
        rows: impl IntoIterator<Item = &'r Row>,
    ) -> Result<Value> {
        let mut arguments = Vec::new();
        for row in rows {
            if call
                .filter
                .as_ref()
                .map_or(Ok(true), |filter| self.holds(filter, row))?
            {
                arguments.push(self.all(&call.args, row)?);
            }
        }
        arguments.retain(|values| !values.iter().any(Value::is_null));
        if call.distinct {
            arguments = distinct(arguments);
        }
        let values = arguments.iter().flatten().cloned();
        let add = |a, b| match (a, b) {
            (Value::Integer(a), Value::Integer(b)) => Value::Integer(a + b),
            (Value::Decimal(a), Value::Decimal(b)) => Value::Decimal(a.saturating_add(b)),
            _ => unreachable!("only ints and decimals are summed"),
        };
        let fits =
            |sum: &Value| !matches!(sum, Value::Decimal(digits) if digits.abs() >= 10_i128.pow(38));
        let result = match &*call.function.name {
            "count" => Some(Value::Integer(arguments.len() as i64)),
            "min" => values.min_by(Value::compare),
            "max" => values.max_by(Value::compare),
            "sum" | "try_sum" => values.reduce(add).filter(fits),
            other => unreachable!("no generated query calls {other}"),
        };
        Ok(result.unwrap_or(Value::Null))
    }

    fn generate(&self, generate: &Generate, row: &Row) -> Result<Vec<Row>> {
        let added: Vec<Column> = generate
            .position
            .iter()
            .chain(&generate.items)
            .cloned()
            .collect();
        Ok(match self.value(&generate.list, row)? {
            Value::List(items) if !items.is_empty() => {
                let with_item = |(item, at): (&Value, i64)| {
                    with(row, &added, [Value::Integer(at), item.clone()])
                };
                items.iter().zip(0..).map(with_item).collect()
            }
            _ => Vec::from_iter(generate.outer.then(|| with_nulls(row, &added))),
        })
    }

    /// Each with its keys.
    fn sorted(&self, keys: &[SortKey], rows: Vec<Row>) -> Result<Vec<(Vec<Value>, Row)>> {
        let keyed = |row| Ok((self.all(keys.iter().map(|key| &key.expr), &row)?, row));
        let mut rows: Vec<_> = rows.into_iter().map(keyed).collect::<Result<_>>()?;
        rows.sort_by(|(a, _), (b, _)| compare_by(keys, a, b));
        Ok(rows)
    }

    fn set_operation(&self, set: &SetOperation, outer: &Row) -> Result<Rows> {
        let inputs = set.inputs.iter().map(|input| self.values(input, outer));
        let mut inputs = inputs.collect::<Result<Vec<Rows>>>()?;
        if set.kind == SetKind::UnionAll {
            return Ok(inputs.concat());
        }
        let (mut right, mut left) = (inputs.remove(1), inputs.remove(0));
        if matches!(set.kind, SetKind::Intersect | SetKind::Except) {
            left = distinct(left);
        }
        left.retain(|row| {
            let partner = right
                .iter()
                .position(|other| compare_rows(row, other).is_eq());
            let is_matched = partner.map(|at| right.remove(at)).is_some();
            is_matched == matches!(set.kind, SetKind::Intersect | SetKind::IntersectAll)
        });
        Ok(left)
    }
}
