//! Cardinality estimation: a plan's rows, and its columns' distinct values, from its sources'
//! statistics.

use std::rc::Rc;

use tributary_plan::{
    Aggregate, Column, ColumnSet, Comparison, DataType, Expr, HashMap, Join, JoinKind, Node, Op,
    Plan, SetOperation, TableScan,
};

use super::selectivity::{as_number, key_values};
use super::statistics::{ColumnEstimate, Estimate};
use crate::job::{Job, view_columns};

const ITEMS_IN_A_LIST: f64 = 4.0;
const ROUNDS_OF_A_RECURSION: f64 = 10.0;
const ROWS_OF_A_ROUND: f64 = 1000.0;

/// An anti join is assumed to keep at least this share of its rows, since people rarely write one
/// that returns nothing.
const LEAST_SHARE_UNMATCHED: f64 = 0.2;

impl Estimate {
    fn of_rows(rows: f64) -> Self {
        Self {
            rows: rows.max(1.0),
            columns: HashMap::default(),
        }
    }

    /// The estimate for an expression. If nothing is known of it, all its values are assumed to
    /// differ.
    pub fn of(&self, expr: &Expr) -> ColumnEstimate {
        let unknown = ColumnEstimate::with_distinct(self.rows, self.rows);
        let ids = expr.column_ids();
        let mut columns = ids
            .iter()
            .map(|id| self.columns.get(id).copied().unwrap_or(unknown));
        match (columns.next(), columns.next()) {
            (None, _) => ColumnEstimate::with_distinct(1.0, 1.0),
            (Some(only), None) if is_value_of_column(expr) => only,
            (Some(only), None) => ColumnEstimate {
                range: None,
                ..only
            },
            _ => unknown,
        }
    }

    pub fn with_rows(mut self, rows: f64) -> Self {
        self.rows = rows.max(1.0);
        for column in self.columns.values_mut() {
            column.distinct = column.distinct.min(self.rows);
        }
        self
    }

    pub fn combined_with(&self, other: &Estimate) -> Self {
        let mut both = self.clone();
        both.rows = self.rows.max(other.rows);
        both.columns.extend(&other.columns);
        both
    }

    fn projected<'a>(&self, outputs: impl IntoIterator<Item = (&'a Column, Expr)>) -> Self {
        let columns = outputs
            .into_iter()
            .map(|(column, value)| (column.id, self.of(&value)));
        Self {
            rows: self.rows,
            columns: columns.collect(),
        }
    }
}

fn is_value_of_column(expr: &Expr) -> bool {
    match expr.op() {
        Op::Cast(_) => expr.data_type().is_numeric() && expr.args()[0].as_column().is_some(),
        op => matches!(op, Op::Column(_)),
    }
}

/// The selectivity of a join's condition.
pub(super) struct JoinSelectivity {
    /// The share of all pairs that match.
    pub pairs: f64,
    /// The share of the left rows that have a match.
    pub matched: f64,
}

impl JoinSelectivity {
    pub fn new(left: &Estimate, right: &Estimate, condition: &Expr, right_ids: &ColumnSet) -> Self {
        let (mut keys, mut others) = (Vec::new(), 1.0);
        for conjunct in condition.conjuncts() {
            let sides = match conjunct.as_comparison() {
                Some((a, Comparison::Equal | Comparison::NullSafeEqual, b)) => {
                    [[a, b], [b, a]].into_iter().find(|[a, b]| {
                        !a.reads_any(right_ids) && b.reads_only(right_ids) && !b.is_constant()
                    })
                }
                _ => None,
            };
            match sides {
                Some([a, b]) => keys.push([left.of(a), right.of(b)]),
                None => others *= left.combined_with(right).selectivity(conjunct),
            }
        }
        let values = key_values(&keys);
        let right_values = keys
            .iter()
            .map(|[_, right]| right.distinct)
            .product::<f64>()
            .min(right.rows);
        let pairs = others / values;
        Self {
            pairs,
            matched: (right_values / values).min(pairs * right.rows).min(1.0),
        }
    }

    /// How many rows the join emits for each left row, not counting the right side's unmatched
    /// rows.
    pub fn fanout(&self, kind: &JoinKind, right_rows: f64) -> f64 {
        match kind {
            JoinKind::Inner | JoinKind::Right => self.pairs * right_rows,
            JoinKind::Left | JoinKind::Full => (self.pairs * right_rows).max(1.0),
            JoinKind::Semi => self.matched,
            JoinKind::Anti => (1.0 - self.matched).max(LEAST_SHARE_UNMATCHED),
            JoinKind::Mark(_) | JoinKind::Single => 1.0,
        }
    }
}

#[derive(Default)]
pub(super) struct Estimator {
    known: HashMap<Plan, Rc<Estimate>>,
}

impl Estimator {
    pub fn of(&mut self, plan: &Plan, job: &Job) -> Rc<Estimate> {
        if let Some(known) = self.known.get(plan) {
            return known.clone();
        }
        let estimate = Rc::new(self.compute(plan, job));
        self.known.insert(plan.clone(), estimate.clone());
        estimate
    }

    fn compute(&mut self, plan: &Plan, job: &Job) -> Estimate {
        let inputs: Vec<_> = plan
            .inputs()
            .into_iter()
            .map(|input| self.of(input, job))
            .collect();
        let resized = |rows: f64| Estimate::clone(&inputs[0]).with_rows(rows);
        let at_most = |rows: Option<usize>| {
            resized(
                rows.map_or(f64::MAX, |rows| rows as f64)
                    .min(inputs[0].rows),
            )
        };
        match plan.node() {
            Node::Scan(scan) => of_scan(scan),
            Node::Values(values) => Estimate::of_rows(values.rows.len() as f64),
            Node::PreviousRound(_) => Estimate::of_rows(ROWS_OF_A_ROUND),
            Node::Recursion(_) => Estimate::of_rows(inputs[0].rows * ROUNDS_OF_A_RECURSION),
            Node::Reference(reference) => {
                let columns = view_columns(reference).map(|(own, in_view)| (own, in_view.expr()));
                self.of(job.plan_of(&reference.view), job)
                    .projected(columns)
            }
            Node::Project(project) => inputs[0].projected(
                project
                    .outputs
                    .iter()
                    .map(|output| (&output.column, output.value.clone())),
            ),
            Node::Filter(filter) => {
                Estimate::clone(&inputs[0]).filtered(filter.predicate.conjuncts())
            }
            Node::Join(join) => of_join(join, &inputs[0], &inputs[1]),
            Node::Aggregate(aggregate) => of_aggregate(aggregate, &inputs[0]),
            Node::Expand(expand) => {
                let first = expand.projections.iter().flatten().cloned();
                let copies = expand.projections.len() as f64;
                inputs[0]
                    .projected(expand.columns.iter().zip(first))
                    .with_rows(inputs[0].rows * copies)
            }
            Node::Window(_) => at_most(None),
            Node::Generate(_) => resized(inputs[0].rows * ITEMS_IN_A_LIST),
            Node::MapRows(map) if map.keeps_input => resized(inputs[0].rows * ITEMS_IN_A_LIST),
            Node::MapRows(_) => Estimate::of_rows(inputs[0].rows),
            Node::Sort(sort) => at_most(sort.limit),
            Node::Limit(limit) => at_most(limit.count),
            Node::SetOperation(set) => of_union(set, &inputs),
        }
    }
}

fn of_scan(scan: &TableScan) -> Estimate {
    let mut estimate = Estimate::of_rows(scan.source.estimated_rows());
    let mut read: ColumnSet = scan.filters.iter().flat_map(Expr::column_ids).collect();
    read.extend(scan.projection.iter().map(|at| scan.columns[*at].id));
    for (at, column) in scan
        .columns
        .iter()
        .enumerate()
        .filter(|(_, column)| read.contains(&column.id))
    {
        let statistics = scan.source.column_statistics(at);
        let number = |value| as_number(value, &column.data_type);
        let range = statistics
            .range
            .as_ref()
            .and_then(|(least, greatest)| number(least).zip(number(greatest)));
        let is_whole = column.data_type.is_integer() || column.data_type == DataType::Date;
        let in_range = range
            .filter(|_| is_whole)
            .map(|(least, greatest)| greatest - least + 1.0);
        let distinct = [statistics.distinct, in_range]
            .into_iter()
            .flatten()
            .fold(estimate.rows, f64::min);
        let known = ColumnEstimate::with_distinct(distinct, estimate.rows);
        estimate
            .columns
            .insert(column.id, ColumnEstimate { range, ..known });
    }
    estimate.filtered(&scan.filters)
}

fn of_join(join: &Join, left: &Estimate, right: &Estimate) -> Estimate {
    let selectivity = JoinSelectivity::new(left, right, &join.condition, &join.right.column_ids());
    let mut rows = left.rows * selectivity.fanout(&join.kind, right.rows);
    let mut both = left.combined_with(right);
    match join.kind {
        JoinKind::Right | JoinKind::Full => rows = rows.max(right.rows),
        JoinKind::Inner | JoinKind::Semi => {
            for (a, comparison, b) in join
                .condition
                .conjuncts()
                .iter()
                .filter_map(Expr::as_comparison)
            {
                let shared = both.of(a).distinct.min(both.of(b).distinct);
                for column in [a, b].into_iter().filter_map(Expr::as_column) {
                    if let (Comparison::Equal, Some(known)) =
                        (comparison, both.columns.get_mut(&column.id))
                    {
                        known.distinct = shared;
                    }
                }
            }
        }
        _ => {}
    }
    both.with_rows(rows)
}

/// The number of groups is the product of the keys' distinct values, but keys from one table have
/// no more combinations than that table has rows.
fn of_aggregate(aggregate: &Aggregate, input: &Estimate) -> Estimate {
    let mut estimate = input.projected(
        aggregate
            .keys
            .iter()
            .map(|key| (&key.column, key.value.clone())),
    );
    let mut keys: Vec<ColumnEstimate> = estimate.columns.values().copied().collect();
    keys.sort_by(|a, b| {
        a.table_rows
            .total_cmp(&b.table_rows)
            .then(a.distinct.total_cmp(&b.distinct))
    });
    let combinations = |keys: &[ColumnEstimate]| {
        keys.iter()
            .map(|key| key.distinct)
            .product::<f64>()
            .min(keys[0].table_rows)
    };
    let groups: f64 = keys
        .chunk_by(|a, b| a.table_rows == b.table_rows)
        .map(combinations)
        .product();
    let groups = groups.min(input.rows);
    for key in estimate.columns.values_mut() {
        key.table_rows = groups.max(key.domain);
    }
    estimate.with_rows(groups)
}

/// The branches of a union are assumed to hold the same values.
fn of_union(set: &SetOperation, inputs: &[Rc<Estimate>]) -> Estimate {
    let mut estimate = Estimate::of_rows(inputs.iter().map(|input| input.rows).sum());
    for (at, column) in set.columns.iter().enumerate() {
        let branches = set
            .inputs
            .iter()
            .zip(inputs)
            .map(|(plan, input)| input.of(&plan.columns()[at].expr()));
        let widest = branches.reduce(|a, b| ColumnEstimate {
            domain: a.domain.max(b.domain).max(2.0),
            distinct: a.distinct.max(b.distinct).max(2.0),
            range: a
                .range
                .zip(b.range)
                .map(|(a, b)| (a.0.min(b.0), a.1.max(b.1))),
            table_rows: a.table_rows + b.table_rows,
        });
        estimate
            .columns
            .extend(widest.map(|widest| (column.id, widest)));
    }
    estimate
}
