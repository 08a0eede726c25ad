//! What a run has read of a dataset that it also writes, so that its commit can tell whether another
//! writer has changed those rows since.

use std::sync::Arc;

use crate::{ColumnStatistics, Comparison, Layout, Predicate, Source, TableScan, Value};

/// One scan of the dataset.
#[derive(Clone)]
pub struct Read {
    pub source: Arc<dyn Source>,
    /// Conditions that every row which the scan gave meets.
    predicates: Vec<Predicate>,
}

impl Read {
    /// The scan must be of an optimized plan, which has its filters in it.
    pub fn of(scan: &TableScan) -> Self {
        let positions: Layout = scan.columns.iter().map(|it| it.id).zip(0..).collect();
        let implied = |filter| Predicate::implied_by(filter, &positions);
        Self {
            source: scan.source.clone(),
            predicates: scan.filters.iter().filter_map(implied).collect(),
        }
    }

    /// False only if the scan would have given none of some rows. `known` gives the statistics of
    /// one of their columns, by its name.
    pub fn may_include(&self, known: &dyn Fn(&str) -> ColumnStatistics) -> bool {
        let column = |position: usize| known(&self.source.schema()[position].name);
        self.predicates.iter().all(|it| may_hold(it, &column))
    }

    /// As [`Read::may_include`], for the rows of a partition.
    pub fn may_include_partition(&self, partition: &[(Arc<str>, Value)]) -> bool {
        self.may_include(&|name| {
            let key = partition.iter().find(|it| it.0.eq_ignore_ascii_case(name));
            key.map_or_else(Default::default, |(_, value)| {
                ColumnStatistics::of_constant(value)
            })
        })
    }
}

impl ColumnStatistics {
    /// Those of a column that has one value throughout. A null tells nothing here.
    pub fn of_constant(value: &Value) -> Self {
        Self {
            range: (!value.is_null()).then(|| (value.clone(), value.clone())),
            nulls: (!value.is_null()).then_some(0),
            distinct: None,
        }
    }
}

fn may_hold(predicate: &Predicate, column: &dyn Fn(usize) -> ColumnStatistics) -> bool {
    let may_compare = |position: usize, comparison: Comparison, value: &Value| {
        column(position).range.is_none_or(|(least, greatest)| {
            let (from_below, from_above) = (least.compare(value), greatest.compare(value));
            match comparison {
                Comparison::Equal => from_below.is_le() && from_above.is_ge(),
                other => other.holds(from_below) || other.holds(from_above),
            }
        })
    };
    match predicate {
        Predicate::Compare(position, comparison, value) => {
            may_compare(*position, *comparison, value)
        }
        Predicate::In(position, values) => {
            (values.iter()).any(|value| may_compare(*position, Comparison::Equal, value))
        }
        Predicate::IsNull(position) => column(*position).nulls != Some(0),
        Predicate::IsNotNull(_) | Predicate::StartsWith(..) => true,
        Predicate::And(terms) => terms.iter().all(|term| may_hold(term, column)),
        Predicate::Or(terms) => terms.iter().any(|term| may_hold(term, column)),
    }
}
