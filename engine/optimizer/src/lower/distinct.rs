//! Rewrites DISTINCT aggregates as two aggregations, the first of which removes the duplicates.
//!
//! If the calls have different distinct arguments, an `Expand` emits one copy of each row for each
//! set of such arguments, and one for the plain calls, with a number that says which copy it is.

use tributary_functions::Registry;
use tributary_plan::{
    Aggregate, AggregateCall, Column, Comparison, DataType, Expand, Expr, Named, Node, Plan,
    Result, Settings,
};

use super::{int, or_empty_result};

pub(crate) fn distinct_aggregates(plan: &Plan, settings: &Settings) -> Result<Option<Plan>> {
    let Node::Aggregate(aggregate) = plan.node() else {
        return Ok(None);
    };
    if !aggregate.aggregates.iter().any(|call| call.value.distinct) {
        return Ok(None);
    }
    let mut copies: Vec<RowCopy> = Vec::new();
    for call in &aggregate.aggregates {
        let is_distinct = call.value.distinct && !call.value.function.ignores_duplicates;
        let (inputs, value) = (
            inputs_of(&call.value),
            AggregateCall {
                distinct: false,
                ..call.value.clone()
            },
        );
        let fits = |copy: &RowCopy| {
            copy.is_distinct == is_distinct && (!is_distinct || copy.inputs == inputs)
        };
        let at = copies.iter().position(fits).unwrap_or_else(|| {
            copies.push(RowCopy {
                is_distinct,
                ..RowCopy::default()
            });
            copies.len() - 1
        });
        copies[at].add(
            Named {
                column: call.column.clone(),
                value,
            },
            inputs,
        );
    }
    let lowered = match copies.as_slice() {
        [plain] if !plain.is_distinct => aggregate
            .input
            .aggregate(aggregate.keys.clone(), plain.calls.clone()),
        [only] => with_one_set(aggregate, only),
        _ => with_copies(aggregate, &copies, settings)?,
    };
    Ok(Some(lowered.at(plan.origin()).keep(plan.columns())))
}

/// Calls that read the same copy of each row.
#[derive(Default)]
struct RowCopy {
    is_distinct: bool,
    inputs: Vec<Expr>,
    calls: Vec<Named<AggregateCall>>,
}

/// The argument wrapped in the call's filter, so that it is null, and cannot fail, on the rows that
/// the filter drops.
fn guarded(call: &AggregateCall, expr: &Expr) -> Expr {
    match &call.filter {
        Some(filter) if filter != expr => {
            filter.choose(expr.clone(), Expr::null(expr.data_type().clone()))
        }
        _ => expr.clone(),
    }
}

/// The call's arguments that vary by row. Literals, such as a percentile's fraction, stay in the
/// call.
fn inputs_of(call: &AggregateCall) -> Vec<Expr> {
    let varying = call.exprs().filter(|expr| expr.as_literal().is_none());
    varying.map(|expr| guarded(call, expr)).collect()
}

impl RowCopy {
    fn add(&mut self, call: Named<AggregateCall>, inputs: Vec<Expr>) {
        self.calls.push(call);
        for input in inputs {
            if !self.inputs.contains(&input) {
                self.inputs.push(input);
            }
        }
    }

    fn new_columns(&self) -> Vec<Column> {
        let column = |input: &Expr| match input.as_column() {
            Some(column) => column.fresh(),
            None => Column::new("argument", input.data_type().clone()),
        };
        self.inputs.iter().map(column).collect()
    }

    /// The calls, rewritten to read their inputs from `columns`, and to see only the rows that pass
    /// `only`.
    fn calls_over(&self, columns: &[Column], only: Option<&Expr>) -> Vec<Named<AggregateCall>> {
        let rewrite = |call: &Named<AggregateCall>| {
            let mut value = call.value.map_exprs(&mut |expr| {
                let input = guarded(&call.value, expr);
                let at = self.inputs.iter().position(|known| *known == input);
                at.map_or(expr.clone(), |at| columns[at].expr())
            });
            if let Some(only) = only {
                value.filter = Some(Expr::all([only.clone()].into_iter().chain(value.filter)));
            }
            Named {
                column: call.column.clone(),
                value,
            }
        };
        self.calls.iter().map(rewrite).collect()
    }
}

fn named(columns: &[Column], values: impl IntoIterator<Item = Expr>) -> Vec<Named<Expr>> {
    columns
        .iter()
        .cloned()
        .zip(values)
        .map(|(column, value)| Named { column, value })
        .collect()
}

fn key_columns(aggregate: &Aggregate) -> Vec<Named<Expr>> {
    aggregate
        .keys
        .iter()
        .map(|key| Named::kept(&key.column))
        .collect()
}

fn with_one_set(aggregate: &Aggregate, copy: &RowCopy) -> Plan {
    let columns = copy.new_columns();
    let outputs = [aggregate.keys.clone(), named(&columns, copy.inputs.clone())].concat();
    let distinct = aggregate.input.project(outputs).distinct();
    distinct.aggregate(key_columns(aggregate), copy.calls_over(&columns, None))
}

fn with_copies(aggregate: &Aggregate, copies: &[RowCopy], settings: &Settings) -> Result<Plan> {
    let inner_keys: Vec<Column> = aggregate
        .keys
        .iter()
        .map(|key| key.column.fresh())
        .collect();
    let number = Column::new("copy", DataType::Int);
    let inputs: Vec<Vec<Column>> = copies.iter().map(RowCopy::new_columns).collect();
    let keys = aggregate
        .keys
        .iter()
        .map(|key| Named::new(key.column.name.clone(), key.value.clone()));
    let keys: Vec<Named<Expr>> = keys.collect();
    let projection = |own: usize| {
        let mut exprs: Vec<Expr> = keys.iter().map(|key| key.column.expr()).collect();
        exprs.push(int(own));
        for (at, copy) in copies.iter().enumerate() {
            let null = |input: &Expr| Expr::null(input.data_type().clone());
            exprs.extend(copy.inputs.iter().map(|input| {
                if at == own {
                    input.clone()
                } else {
                    null(input)
                }
            }));
        }
        exprs
    };
    let mut first_keys = [inner_keys.clone(), vec![number.clone()]].concat();
    let expanded = Plan::new(Node::Expand(Expand {
        projections: (0..copies.len()).map(projection).collect(),
        columns: [first_keys.clone(), inputs.concat()].concat(),
        input: aggregate.input.extend(keys),
    }));

    let (mut first_calls, mut second_calls) = (Vec::new(), Vec::new());
    let mut outputs = key_columns(aggregate);
    for (at, (copy, inputs)) in copies.iter().zip(&inputs).enumerate() {
        let is_own = number.expr().compare(Comparison::Equal, &int(at));
        let calls = copy.calls_over(inputs, Some(&is_own));
        if copy.is_distinct {
            first_keys.extend_from_slice(inputs);
            outputs.extend(calls.iter().map(|call| Named::kept(&call.column)));
            second_calls.extend(calls);
            continue;
        }
        // The first aggregation computes a plain call in full. The second only passes that one
        // value on.
        for Named {
            column,
            value: call,
        } in calls
        {
            let (finished, carried) = (column.fresh(), column.fresh());
            let carrier = if column.data_type.is_orderable() {
                "max"
            } else {
                "first"
            };
            let mut carry =
                Registry::builtin().bind_aggregate(carrier, vec![finished.expr()], settings)?;
            carry.filter = Some(is_own.clone());
            outputs.push(Named {
                column,
                value: or_empty_result(&carried, &call)?,
            });
            first_calls.push(Named {
                column: finished,
                value: call,
            });
            second_calls.push(Named {
                column: carried,
                value: carry,
            });
        }
    }
    let first = expanded.aggregate(first_keys.iter().map(Named::kept).collect(), first_calls);
    let own_keys: Vec<Column> = aggregate
        .keys
        .iter()
        .map(|key| key.column.clone())
        .collect();
    let second_keys = named(&own_keys, inner_keys.iter().map(Column::expr));
    Ok(first.aggregate(second_keys, second_calls).project(outputs))
}
