//! Hashes of the formulas that make a plan's columns, by which a checkpoint notices that one changed.
//!
//! A column's hash covers its expression and, through the columns that it reads, all the expressions
//! below it down to the inputs' own columns. It leaves out the names that the query gives, and the
//! filters between the steps.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use tributary_plan::text::format_value;
use tributary_plan::{
    AggregateCall, Column, ColumnId, DataType, Expr, HashMap, HashSet, Named, Node, Op, Plan,
    Reference, ScalarFunction, View,
};
use twox_hash::XxHash64;

const RELEASE: &str = env!("CARGO_PKG_VERSION");
const PARSERS: [&str; 3] = ["from_avro", "from_csv", "from_json"];

/// A column has one hash, or one for each branch of a union.
type Hashes = BTreeSet<u64>;

/// The formulas of the columns of a state, as a checkpoint stores them.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Fingerprints {
    /// The release that computed them.
    release: String,
    /// Hashes of the resolved expressions, which stay the same if the query is only reworded.
    resolved: Vec<Hashes>,
    /// Hashes of the expressions' text, which stay the same if a release resolves it differently.
    written: Vec<Hashes>,
}

impl Fingerprints {
    pub fn of(plan: &Plan, columns: &[&Column]) -> Self {
        let [resolved, written] = [Basis::Resolved, Basis::Written].map(|basis| {
            let hasher = FormulaHasher::over(plan, basis);
            columns.iter().map(|it| hasher.hashes(it)).collect()
        });
        Self {
            release: RELEASE.to_owned(),
            resolved,
            written,
        }
    }

    /// The position of the first column whose formula is not the one that `stored` had. A union may
    /// have gained branches, since an input may be added to a stream.
    pub fn first_change_since(&self, stored: &Self) -> Option<usize> {
        let first_change = |old: &[Hashes], new: &[Hashes]| {
            old.iter()
                .zip(new)
                .position(|(old, new)| !old.is_subset(new))
        };
        let is_same_text = first_change(&stored.written, &self.written).is_none();
        if stored.release != self.release && is_same_text {
            return None;
        }
        first_change(&stored.resolved, &self.resolved)
    }
}

/// One hash for a whole query: the formulas of its columns, and its conditions.
pub(super) fn query_hash(plan: &Plan) -> u64 {
    let hasher = FormulaHasher::over(plan, Basis::Resolved);
    let columns = plan.columns().iter().flat_map(|it| hasher.hashes(it));
    hash("query", &columns.collect::<Hashes>() | &hasher.conditions)
}

/// A hash that is the same on every machine and in every release.
pub(super) fn hash(label: &str, parts: impl IntoIterator<Item = u64>) -> u64 {
    let mut bytes = label.as_bytes().to_vec();
    bytes.extend(parts.into_iter().flat_map(u64::to_le_bytes));
    XxHash64::oneshot(0, &bytes)
}

#[derive(Clone, Copy, PartialEq)]
enum Basis {
    Resolved,
    Written,
}

struct FormulaHasher {
    basis: Basis,
    columns: HashMap<ColumnId, Hashes>,
    /// The hashes of the conditions of filters and joins.
    conditions: Hashes,
    visited_views: HashSet<*const View>,
}

impl FormulaHasher {
    fn over(plan: &Plan, basis: Basis) -> Self {
        let mut hasher = Self {
            basis,
            columns: HashMap::default(),
            conditions: Hashes::new(),
            visited_views: HashSet::default(),
        };
        hasher.visit(plan);
        hasher
    }

    /// A column that no expression defines, such as an input's, goes by its name.
    fn hashes(&self, column: &Column) -> Hashes {
        let known = self.columns.get(&column.id).cloned();
        known.unwrap_or_else(|| [hash(&column.name.to_lowercase(), [])].into())
    }

    fn visit(&mut self, plan: &Plan) {
        for input in plan.inputs() {
            self.visit(input);
        }
        match plan.node() {
            Node::Reference(reference) => self.visit_view(reference),
            Node::Project(project) => self.define_all(&project.outputs),
            Node::Aggregate(aggregate) => {
                self.define_all(&aggregate.keys);
                for Named { column, value } in &aggregate.aggregates {
                    let hash = self.aggregate(value);
                    self.columns.insert(column.id, [hash].into());
                }
            }
            Node::Expand(expand) => {
                for (at, column) in expand.columns.iter().enumerate() {
                    let rows = expand.projections.iter();
                    let hashes = rows.flat_map(|row| self.formula(&row[at])).collect();
                    self.columns.insert(column.id, hashes);
                }
            }
            Node::SetOperation(set) => {
                for (at, column) in set.columns.iter().enumerate() {
                    let branches = set.inputs.iter().map(|it| &it.columns()[at]);
                    let hashes = branches.flat_map(|it| self.hashes(it)).collect();
                    self.columns.insert(column.id, hashes);
                }
            }
            Node::Generate(generate) => {
                let list = self.expr(&generate.list);
                for (at, column) in generate.items.iter().enumerate() {
                    self.columns
                        .insert(column.id, [hash("item", [list, at as u64])].into());
                }
                if let Some(column) = &generate.position {
                    self.columns
                        .insert(column.id, [hash("position", [list])].into());
                }
            }
            Node::MapRows(map) => {
                let args = Vec::from_iter(map.args.iter().map(|arg| self.expr(arg)));
                for (at, column) in map.columns.iter().enumerate() {
                    let parts = args.iter().copied().chain([at as u64]);
                    self.columns
                        .insert(column.id, [hash(&map.mapper.name, parts)].into());
                }
            }
            Node::Filter(_) | Node::Join(_) => {
                for condition in plan.node().exprs() {
                    let hash = self.expr(condition);
                    self.conditions.insert(hash);
                }
            }
            // In a stream, these nodes only produce static tables, whose rows may change between
            // batches anyway.
            Node::Values(_) | Node::Window(_) | Node::Recursion(_) | Node::PreviousRound(_) => {}
            Node::Scan(_) | Node::Sort(_) | Node::Limit(_) => {}
        }
    }

    fn visit_view(&mut self, Reference { view, columns }: &Reference) {
        if self.visited_views.insert(Arc::as_ptr(view)) {
            self.visit(&view.plan);
        }
        for Named { column, value } in columns {
            let hashes = self.hashes(&view.plan.columns()[*value]);
            self.columns.insert(column.id, hashes);
        }
    }

    fn define_all(&mut self, outputs: &[Named<Expr>]) {
        for Named { column, value } in outputs {
            let hashes = self.formula(value);
            self.columns.insert(column.id, hashes);
        }
    }

    /// A copy of a column has that column's hashes.
    fn formula(&mut self, expr: &Expr) -> Hashes {
        match expr.op() {
            Op::Column(column) => self.hashes(column),
            Op::Cast(cast) if cast.is_implicit => self.formula(&expr.args()[0]),
            _ => [self.expr(expr)].into(),
        }
    }

    fn aggregate(&mut self, call: &AggregateCall) -> u64 {
        let mut parts: Vec<_> = call.args.iter().map(|it| self.expr(it)).collect();
        if let Some(filter) = &call.filter {
            parts.push(hash("filter", [self.expr(filter)]));
        }
        hash(&call.function.name, parts)
    }

    fn expr(&mut self, expr: &Expr) -> u64 {
        let label = match expr.op() {
            Op::Column(column) => return hash("column", self.hashes(column)),
            Op::Cast(cast) if cast.is_implicit => return self.expr(&expr.args()[0]),
            Op::Literal(_) => return hash(&constant(expr), []),
            _ if self.basis == Basis::Written && expr.origin().span().is_some() => {
                return self.as_written(expr);
            }
            // Only a parser's input counts, so that its schema may gain fields. That changes none
            // of the fields that it had.
            Op::Call(function) if PARSERS.iter().any(|it| function.name.starts_with(it)) => {
                return hash("parse", expr.args().first().map(|it| self.expr(it)));
            }
            Op::Call(function) => return self.call(function, expr.args()),
            Op::Subquery(_, plan) => {
                self.visit(plan);
                let selected = plan.columns().iter().flat_map(|it| self.hashes(it));
                format!("subquery {}", hash("", selected))
            }
            // A field goes by its name, so that its struct may gain others.
            Op::Field(at) => match expr.args()[0].data_type() {
                DataType::Struct(fields) => format!("field {}", fields[*at].name.to_lowercase()),
                _ => format!("field {at}"),
            },
            Op::Cast(_) => format!("cast {}", expr.data_type()),
            Op::Compare(comparison) => comparison.symbol().to_owned(),
            Op::In => "in".to_owned(),
            Op::And => "and".to_owned(),
            Op::Or => "or".to_owned(),
            Op::Not => "not".to_owned(),
            Op::IsNull => "is null".to_owned(),
            Op::Case => "case".to_owned(),
            Op::Coalesce => "coalesce".to_owned(),
        };
        hash(&label, expr.args().iter().map(|it| self.expr(it)))
    }

    fn call(&mut self, function: &ScalarFunction, args: &[Expr]) -> u64 {
        // The seed of a function such as `rand` differs from run to run.
        let is_seed = |arg: &&Expr| !function.is_deterministic && arg.origin().span().is_none();
        let given = args.iter().filter(|it| !is_seed(it));
        let mut parts: Vec<_> = given.map(|it| self.expr(it)).collect();
        for lambda in &function.lambdas {
            let variables = lambda.parameters.iter().chain(&lambda.captures);
            for (at, variable) in variables.enumerate() {
                self.columns
                    .insert(variable.id, [hash("variable", [at as u64])].into());
            }
            parts.push(self.expr(&lambda.body));
        }
        hash(&function.name, parts)
    }

    /// The text of an expression, with the columns and the variables' values that it reads.
    fn as_written(&self, expr: &Expr) -> u64 {
        let mut read = Hashes::new();
        expr.walk(&mut |part| match part.as_column() {
            Some(column) => read.extend(self.hashes(column)),
            None => read.extend(part.is_variable().then(|| hash(&constant(part), []))),
        });
        let text = expr.origin().span().map(|span| span.as_written());
        hash(&text.unwrap_or_default(), read)
    }
}

/// A constant as text. `current_date` and its kin are resolved to constants that differ from run to
/// run, so a date or a time goes by the SQL that gave it.
fn constant(literal: &Expr) -> String {
    let data_type = literal.data_type();
    let is_time = matches!(
        data_type,
        DataType::Date | DataType::Timestamp | DataType::TimestampNtz
    );
    match literal.as_literal() {
        Some(value) if !is_time || literal.is_variable() => {
            format!("'{}'", format_value(value, data_type, &TimeZone::UTC))
        }
        _ => {
            let text = literal.origin().span().map(|span| span.as_written());
            text.unwrap_or_default().to_lowercase()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Fingerprints;

    #[test]
    fn only_another_release_may_resolve_the_same_text_differently() {
        let prints = |release: &str, resolved: u64, written: u64| Fingerprints {
            release: release.to_owned(),
            resolved: vec![[resolved].into()],
            written: vec![[written].into()],
        };
        let stored = prints("1", 10, 20);
        assert_eq!(prints("1", 10, 21).first_change_since(&stored), None);
        assert_eq!(prints("1", 11, 20).first_change_since(&stored), Some(0));
        assert_eq!(prints("2", 11, 20).first_change_since(&stored), None);
        assert_eq!(prints("2", 11, 21).first_change_since(&stored), Some(0));
    }
}
