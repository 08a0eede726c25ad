//! An aggregate or a DISTINCT across batches, as plans of the ordinary nodes.
//!
//! A batch's rows are folded into partial states, which are added to those of earlier batches and
//! merged only for the groups that are written. A row of state has the keys, a struct for each
//! aggregate, and last the time at which the watermark closes its group.

use std::sync::Arc;

use tributary_functions::Registry;
use tributary_plan::{
    Aggregate, AggregateCall, Batch, Column, Comparison, DataType, Expr, Field, JoinKind, Named,
    Op, Plan, Result, Schema, SetKind, Settings, Value, View,
};

use super::event_time::EventTime;
use super::fingerprint::Fingerprints;
use super::partial::{Stage, adapted, state_type};
use super::signature::describe_columns;
use crate::memory::MemorySource;
use crate::provenance::aggregate;

/// The closing time of a group that no watermark closes.
const NEVER: i64 = i64::MAX;

/// Where a batch stands. Times are microseconds since 1970, and `i64::MIN` before any watermark.
#[derive(Clone, Copy)]
pub(super) struct BatchContext {
    /// How many rows came before the batch's.
    pub first_row: i64,
    /// The last batch's watermark. Groups up to it are gone, and rows for them are late.
    pub closed: i64,
    /// This batch closes the groups up to it.
    pub watermark: i64,
}

impl BatchContext {
    pub const FIRST: Self = Self {
        first_row: 0,
        closed: i64::MIN,
        watermark: i64::MIN,
    };
}

/// Which groups a batch writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum EmitMode {
    FirstSeen,
    Closed,
    Changed,
    All,
}

pub(super) struct Aggregation {
    /// The aggregate as it was written.
    written: Plan,
    emit_mode: EmitMode,
    pub context: BatchContext,
    /// The kind and position of the key that the watermark closes.
    time: Option<(EventTime, usize)>,
    /// In the order of the state's columns, which does not follow the select list.
    keys: Vec<Column>,
    calls: Vec<Named<AggregateCall>>,
    /// The batch's rows of state, each with the number of rows that it was made of.
    new_state: Arc<View>,
}

impl Aggregation {
    /// `time` is the kind and position of the key that the watermark closes.
    pub fn new(
        written: &Plan,
        over_batch: &Aggregate,
        time: Option<(EventTime, usize)>,
        emit_mode: EmitMode,
        context: BatchContext,
    ) -> Result<Self> {
        let (mut keys, mut calls) = (over_batch.keys.clone(), over_batch.aggregates.clone());
        let descriptions = describe_columns(written);
        keys.sort_by_cached_key(|key| (&descriptions[&key.column.id], key.value.to_string()));
        calls.sort_by_cached_key(|call| {
            let parts: Vec<_> = call.value.exprs().map(Expr::to_string).collect();
            (&descriptions[&call.column.id], parts)
        });
        let time = time.and_then(|(time, at)| {
            let is_it = |key: &Named<Expr>| key.column == over_batch.keys[at].column;
            Some((time, keys.iter().position(is_it)?))
        });
        let mut new_state = partial_states(&over_batch.input, &keys, &calls, context.first_row)?;
        let closing = closing_time(time, &new_state)?;
        let mut outputs: Vec<_> = new_state.columns().iter().map(Named::kept).collect();
        outputs.insert(outputs.len() - 1, Named::new("closes", closing));
        new_state = new_state.project(outputs).fresh_copy();
        Ok(Self {
            written: written.clone(),
            emit_mode,
            context,
            time,
            keys: keys.into_iter().map(|key| key.column).collect(),
            calls,
            new_state: Arc::new(View {
                name: "new state".into(),
                plan: new_state,
            }),
        })
    }

    pub fn has_watermark(&self) -> bool {
        self.time.is_some()
    }

    /// What the state means. A checkpoint's state fits a query only if this is the same.
    pub fn signature(&self) -> Vec<String> {
        let kind = match self.emit_mode {
            EmitMode::FirstSeen => "distinct rows",
            EmitMode::Closed => "groups in the mode append",
            EmitMode::Changed => "groups in the mode update",
            EmitMode::All => "groups in the mode complete",
        };
        let descriptions = describe_columns(&self.written);
        let columns = self.columns().into_iter();
        let parts = columns.map(|column| descriptions[&column.id].clone());
        [kind.to_owned()].into_iter().chain(parts).collect()
    }

    /// The aggregate's columns, in the order in which the state has them.
    pub fn columns(&self) -> Vec<&Column> {
        let calls = self.calls.iter().map(|it| &it.column);
        self.keys.iter().chain(calls).collect()
    }

    /// The formulas of [`Aggregation::columns`].
    pub fn fingerprints(&self) -> Fingerprints {
        Fingerprints::of(&self.written, &self.columns())
    }

    pub fn state_schema(&self) -> Schema {
        let columns = self.new_state.plan.columns();
        let field =
            |(at, column): (usize, &Column)| Field::new(format!("_{at}"), column.data_type.clone());
        let stored = columns[..columns.len() - 1].iter();
        stored.enumerate().map(field).collect()
    }

    /// Without the closing times, which follow from the keys.
    pub fn stored_schema(&self) -> Schema {
        let schema = self.state_schema();
        schema[..schema.len() - 1].into()
    }

    /// The rows of state, from what was stored of them.
    pub fn restored(&self, stored: Vec<Batch>) -> Result<Plan> {
        let source = MemorySource::of_batches(self.stored_schema(), stored);
        let stored = Plan::scan(Arc::new(source));
        let closes = Named::new("closes", closing_time(self.time, &stored)?);
        let kept = stored.columns().iter().map(Named::kept);
        Ok(stored.project(kept.chain([closes]).collect()))
    }

    /// The batch's rows of state, late ones too, with one more column that counts their rows.
    pub fn new_state(&self) -> Plan {
        Plan::reference(&self.new_state)
    }

    /// The groups that the batch writes, under the aggregate's own column ids. `stored` is the state
    /// of the earlier batches, and `last_close_time` the latest time at which one of its groups closes.
    pub fn emitted(&self, stored: Vec<Batch>, last_close_time: i64) -> Result<Plan> {
        let BatchContext {
            closed, watermark, ..
        } = self.context;
        let new = || {
            let new_state = self.new_state();
            let stored = &new_state.columns()[..new_state.columns().len() - 1];
            closing(&new_state.keep(stored), Comparison::Greater, closed)
        };
        let old = closing(&self.scan(stored), Comparison::Greater, closed);
        let union = |a, b| Plan::set_operation(SetKind::UnionAll, vec![a, b]);
        // Rows mostly come in order of time, and so few of the new groups can be among the old.
        let maybe_old = || closing(&new(), Comparison::LessOrEqual, last_close_time);
        let states = match self.emit_mode {
            EmitMode::FirstSeen => {
                let candidates = no_earlier_than(&old, &maybe_old())?;
                let unseen = self.matching(&maybe_old(), JoinKind::Anti, &candidates);
                let later = closing(&new(), Comparison::Greater, last_close_time);
                return Ok(union(unseen, later).renamed(&self.keys));
            }
            EmitMode::Closed => closing(&union(old, new()), Comparison::LessOrEqual, watermark),
            EmitMode::Changed => union(self.matching(&old, JoinKind::Semi, &maybe_old()), new()),
            EmitMode::All => union(old, new()),
        };
        let keys = self.keys.iter().zip(states.columns());
        let keys = keys.map(|(key, stored)| Named {
            column: key.clone(),
            value: stored.expr(),
        });
        Ok(states.aggregate(keys.collect(), self.merges(&states, Stage::StatesToResult)))
    }

    /// The same state, with one row for each group.
    pub fn merged(&self, states: Vec<Batch>) -> Plan {
        let states = self.scan(states);
        let (keys, closes) = (&states.columns()[..self.keys.len()], last_column(&states));
        let by = keys.iter().chain([closes]).map(Named::kept).collect();
        let merges = self.merges(&states, Stage::StatesToState);
        let merged = merges.iter().map(|merge| &merge.column);
        let columns: Vec<_> = keys.iter().chain(merged).chain([closes]).cloned().collect();
        states.aggregate(by, merges).keep(&columns)
    }

    fn scan(&self, states: Vec<Batch>) -> Plan {
        let source = MemorySource::of_batches(self.state_schema(), states);
        Plan::scan(Arc::new(source))
    }

    fn matching(&self, left: &Plan, kind: JoinKind, right: &Plan) -> Plan {
        let pairs = left.columns().iter().zip(right.columns());
        let equal = |(left, right): (&Column, &Column)| {
            left.expr()
                .compare(Comparison::NullSafeEqual, &right.expr())
        };
        left.join(
            kind,
            right,
            Expr::all(pairs.take(self.keys.len()).map(equal)),
        )
    }

    fn merges(&self, states: &Plan, stage: Stage) -> Vec<Named<AggregateCall>> {
        let merge = |(call, state): (&Named<AggregateCall>, &Column)| Named {
            column: match stage {
                Stage::StatesToResult => call.column.clone(),
                _ => state.fresh(),
            },
            value: AggregateCall::new(adapted(&call.value.function, stage), vec![state.expr()]),
        };
        let columns = &states.columns()[self.keys.len()..];
        self.calls.iter().zip(columns).map(merge).collect()
    }
}

/// The keys, each call's state, and the number of rows.
fn partial_states(
    input: &Plan,
    keys: &[Named<Expr>],
    calls: &[Named<AggregateCall>],
    first_row: i64,
) -> Result<Plan> {
    // The optimizer drops the numbering where no call reads it.
    let input = input.numbered(Vec::new(), Vec::new());
    let position = call("+", vec![bigint(first_row), last_column(&input).expr()])?;
    let partial = |Named { value: call, .. }: &Named<AggregateCall>| {
        let mut partial = call.clone();
        partial.function = adapted(&call.function, Stage::RowsToState);
        if call.function.is_order_sensitive {
            partial.args.push(position.clone());
        }
        Named {
            column: Column::new("state", state_type(&call.function)),
            value: partial,
        }
    };
    let rows = aggregate("count", Vec::new())?;
    let partials = calls.iter().map(partial).chain([rows]).collect();
    Ok(input.aggregate(keys.to_vec(), partials))
}

/// `rows` begin with the keys.
fn closing_time(time: Option<(EventTime, usize)>, rows: &Plan) -> Result<Expr> {
    let time = match time {
        None => return Ok(bigint(NEVER)),
        Some((EventTime::Window, key)) => rows.columns()[key].expr().field(1),
        Some((EventTime::Instant, key)) => rows.columns()[key].expr(),
    };
    let micros = call("unix_micros", vec![time])?;
    Ok(Expr::new(
        Op::Coalesce,
        vec![micros, bigint(NEVER)],
        DataType::BigInt,
    ))
}

/// The rows of state whose closing time compares so with `time`.
fn closing(states: &Plan, comparison: Comparison, time: i64) -> Plan {
    let closes = last_column(states).expr();
    states.filter(closes.compare(comparison, &bigint(time)))
}

/// The rows of state that do not close before all of `others` do.
fn no_earlier_than(states: &Plan, others: &Plan) -> Result<Plan> {
    let earliest = aggregate("min", vec![last_column(others).expr()])?;
    let closes = last_column(states).expr();
    let is_within = closes.compare(Comparison::GreaterOrEqual, &earliest.column.expr());
    Ok(states.join(
        JoinKind::Semi,
        &others.aggregate(Vec::new(), vec![earliest]),
        is_within,
    ))
}

fn last_column(plan: &Plan) -> &Column {
    &plan.columns()[plan.columns().len() - 1]
}

fn bigint(value: i64) -> Expr {
    Expr::literal(Value::Integer(value), DataType::BigInt)
}

fn call(name: &str, args: Vec<Expr>) -> Result<Expr> {
    Registry::builtin().bind_scalar(name, args, &Settings::default())
}
