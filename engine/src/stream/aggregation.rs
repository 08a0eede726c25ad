//! Runs an aggregate or a DISTINCT across batches, with plans made of the ordinary nodes.
//!
//! Each batch's rows are aggregated into partial states, which are appended to the state of the
//! earlier batches. Partial states are merged into results only for the groups that a batch writes.

use tributary_plan::{
    Aggregate, AggregateCall, Column, Comparison, Expr, JoinKind, Named, Plan, Result,
};

use super::chunk::{NEVER, StateLayout};
use super::event_time::EventTime;
use super::partial::{Stage, merges, partials};
use super::plans::{bigint, call, closing, last_column, matching, micros, or_else, shared, union};
use super::signature::describe_columns;
use super::state::State;
use super::state_store::{BatchContext, Meaning, StateStore, Update, WantedHashes, layout_of};
use crate::provenance::aggregate;

/// Which groups a batch writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum EmitMode {
    FirstSeen,
    Closed,
    Changed,
    All,
}

/// An aggregate's keys and calls in the order of its state's columns. That order is sorted, so that
/// the select list may be reordered without changing the state.
pub(super) struct Grouping {
    pub keys: Vec<Named<Expr>>,
    pub calls: Vec<Named<AggregateCall>>,
}

impl Grouping {
    /// `written` is the aggregate in the user's query, and `aggregate` has the same column ids.
    pub fn new(written: &Plan, aggregate: &Aggregate, kind: &str) -> (Self, Meaning) {
        let (mut keys, mut calls) = (aggregate.keys.clone(), aggregate.aggregates.clone());
        let descriptions = describe_columns(written);
        keys.sort_by_cached_key(|key| (&descriptions[&key.column.id], key.value.to_string()));
        calls.sort_by_cached_key(|call| {
            let parts: Vec<_> = call.value.exprs().map(Expr::to_string).collect();
            (&descriptions[&call.column.id], parts)
        });
        let columns = keys
            .iter()
            .map(|it| &it.column)
            .chain(calls.iter().map(|it| &it.column));
        let described = columns
            .clone()
            .map(|column| descriptions[&column.id].clone());
        let meaning = Meaning {
            signature: [kind.to_owned()].into_iter().chain(described).collect(),
            written: written.clone(),
            columns: columns.cloned().collect(),
        };
        (Self { keys, calls }, meaning)
    }
}

/// Gives the groups that a batch writes, under the aggregate's own column ids. `written` is the
/// aggregate in the user's query, and `over_batch` is the same over this batch's rows. `time` is the
/// kind and the position of the key that holds the event time.
pub(super) fn aggregation(
    written: &Plan,
    over_batch: &Aggregate,
    time: Option<(EventTime, usize)>,
    emit_mode: EmitMode,
    state: &State,
    context: BatchContext,
) -> Result<(Plan, StateStore)> {
    let kind = match emit_mode {
        EmitMode::FirstSeen => "distinct rows",
        EmitMode::Closed => "groups in the mode append",
        EmitMode::Changed => "groups in the mode update",
        EmitMode::All => "groups in the mode complete",
    };
    let (grouping, meaning) = Grouping::new(written, over_batch, kind);
    let time = time.and_then(|(time, at)| {
        let is_it = |key: &Named<Expr>| key.column == over_batch.keys[at].column;
        Some((time, grouping.keys.iter().position(is_it)?))
    });
    let partial = partial_states(&over_batch.input, &grouping, context.first_row)?;
    let closes = match time {
        Some((kind, key)) => or_else(micros(kind, &partial.columns()[key].expr())?, NEVER),
        None => bigint(NEVER),
    };
    let mut outputs: Vec<_> = partial.columns().iter().map(Named::kept).collect();
    let stored = outputs.len();
    outputs.insert(stored - 1, Named::new("closes", closes));
    let new_state = shared("new state", &partial.project(outputs));
    let looks_groups_up = matches!(emit_mode, EmitMode::FirstSeen | EmitMode::Changed);
    let lookup = looks_groups_up.then(|| {
        let groups = Plan::reference(&new_state);
        (
            groups.keep(&groups.columns()[..grouping.keys.len()]),
            WantedHashes::default(),
        )
    });
    let store = StateStore {
        operator: Some("stateStoreSave"),
        meaning,
        layout: StateLayout {
            time,
            ..layout_of(&new_state.plan.columns()[..stored], grouping.keys.len())
        },
        context,
        has_watermark: time.is_some(),
        new_state,
        update: Update::Merge(grouping.calls.clone()),
        lookup,
    };
    Ok((emitted(&store, &grouping, emit_mode, state)?, store))
}

fn emitted(
    store: &StateStore,
    grouping: &Grouping,
    emit_mode: EmitMode,
    state: &State,
) -> Result<Plan> {
    let BatchContext {
        closed, watermark, ..
    } = store.context;
    let keys = Vec::from_iter(grouping.keys.iter().map(|key| key.column.clone()));
    let new = || {
        let new_state = Plan::reference(&store.new_state);
        let stored = &new_state.columns()[..new_state.columns().len() - 1];
        closing(&new_state.keep(stored), Comparison::Greater, closed)
    };
    let wanted = store.lookup.as_ref().map(|(_, hashes)| hashes);
    let old = state.open_rows(&store.layout, closed, wanted);
    let on_keys = |left: &Plan, kind, right: &Plan| {
        matching(
            (left, &left.columns()[..keys.len()]),
            kind,
            (right, right.columns()),
        )
    };
    // Only a new group that closes no later than some old one can be in the state already. Rows
    // mostly arrive in order of time, so this filter leaves few to look up.
    let maybe_old = || closing(&new(), Comparison::LessOrEqual, state.closes());
    let states = match emit_mode {
        EmitMode::FirstSeen => {
            let candidates = no_earlier_than(&old, &maybe_old())?;
            let unseen = on_keys(&maybe_old(), JoinKind::Anti, &candidates);
            let later = closing(&new(), Comparison::Greater, state.closes());
            return Ok(union([unseen, later]).renamed(&keys));
        }
        EmitMode::Closed => closing(&union([old, new()]), Comparison::LessOrEqual, watermark),
        EmitMode::Changed => union([on_keys(&old, JoinKind::Semi, &maybe_old()), new()]),
        EmitMode::All => union([old, new()]),
    };
    let results = merges(
        &grouping.calls,
        &states.columns()[keys.len()..],
        Stage::StatesToResult,
    );
    let key = |(column, stored): (Column, &Column)| Named {
        column,
        value: stored.expr(),
    };
    Ok(states.aggregate(
        keys.into_iter().zip(states.columns()).map(key).collect(),
        results,
    ))
}

/// Aggregates the input into rows that have the keys, each call's partial state, and a count of
/// rows.
fn partial_states(input: &Plan, grouping: &Grouping, first_row: i64) -> Result<Plan> {
    // Rows are numbered for functions that depend on order. The optimizer removes the numbering if
    // no call needs it.
    let input = input.numbered(Vec::new(), Vec::new());
    let position = call("+", vec![bigint(first_row), last_column(&input).expr()])?;
    let mut calls = partials(&grouping.calls, &position);
    calls.push(aggregate("count", Vec::new())?);
    Ok(input.aggregate(grouping.keys.clone(), calls))
}

/// Keeps the rows of `states` that close no earlier than the earliest of `others`. The rest cannot
/// have the same keys as any of `others`.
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
