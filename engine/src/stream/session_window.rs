//! Runs an aggregate over `session_window` across batches.
//!
//! A new row may lengthen a session or join two into one, so each batch merges its rows with all the
//! open sessions, and the result replaces the state. A row of that has the other keys, the partial
//! states, and the session's start and end in microseconds. The end is its closing time.

use tributary_plan::{
    Aggregate, Column, Comparison, DataType, Expr, Frame, FrameBound, HashMap, Named, Node, Plan,
    Result, SortKey, Window, WindowCall,
};

use super::aggregation::Grouping;
use super::event_time::{EventTime, EventTimes};
use super::partial::{Stage, merges, partials};
use super::plans::{bigint, closing, last_column, select, shared, union};
use super::state::State;
use super::state_store::{BatchContext, StateStore, Update, layout_with_closing_time, new_state};
use crate::provenance::aggregate;

/// The parts of an aggregate over `session_window`, in the plan that the resolver makes of it: a
/// projection that adds the session, over three window functions that find its start and its end.
pub(super) struct SessionWindow<'a> {
    aggregate: &'a Aggregate,
    /// The key that is the session.
    pub key: &'a Column,
    /// The session's struct, and the columns of its start and its end that it is made of.
    session: (&'a Expr, [&'a Column; 2]),
    /// The rows below the window functions.
    pub input: &'a Plan,
    /// The start and the end, in microseconds, of the session that a row would have by itself.
    start: &'a Expr,
    end: &'a Expr,
}

fn as_window(plan: &Plan) -> Option<&Window> {
    match plan.node() {
        Node::Window(window) => Some(window),
        _ => None,
    }
}

impl<'a> SessionWindow<'a> {
    /// How many nodes lie between the aggregate and [`SessionWindow::input`].
    pub const DEPTH: usize = 4;

    /// It gives `None` for any other aggregate, and for one that reads the session other than as a key.
    pub fn of(aggregate: &'a Aggregate) -> Option<Self> {
        let Node::Project(project) = aggregate.input.node() else {
            return None;
        };
        let session = project
            .outputs
            .last()
            .filter(|it| &*it.column.name == "session_window")?;
        let ends = as_window(&project.input)?;
        let starts = as_window(&ends.input)?;
        let timeouts = as_window(&starts.input)?;
        let key = aggregate
            .keys
            .iter()
            .find(|it| it.value.as_column() == Some(&session.column))?;
        let others = aggregate
            .keys
            .iter()
            .filter(|it| it.column != key.column)
            .map(|it| &it.value);
        let mut read = others.chain(aggregate.aggregates.iter().flat_map(|it| it.value.exprs()));
        let available = timeouts.input.column_ids();
        read.all(|it| it.reads_only(&available)).then_some(())?;
        Some(Self {
            aggregate,
            key: &key.column,
            session: (
                &session.value,
                [&starts.calls.first()?.column, &ends.calls.first()?.column],
            ),
            input: &timeouts.input,
            start: &timeouts.order_by.first()?.expr,
            end: timeouts.calls.first()?.value.exprs().first().copied()?,
        })
    }

    /// Whether the sessions are of an event time that has a watermark.
    pub fn has_watermark(&self, times: &EventTimes) -> bool {
        matches!(self.start.args(), [time] if times.of(time) == Some(EventTime::Instant))
    }

    /// Gives the sessions that a batch writes, under the aggregate's own column ids: those that the
    /// watermark closes, or else all. `rows` is the input in this batch.
    pub fn plan(
        &self,
        rows: &Plan,
        closes: bool,
        state: &State,
        context: BatchContext,
    ) -> Result<(Plan, StateStore)> {
        let context = match closes {
            true => context,
            false => BatchContext::FIRST,
        };
        let (start, end) = (
            Named::new("start", self.start.clone()),
            Named::new("end", self.end.clone()),
        );
        let others = self
            .aggregate
            .keys
            .iter()
            .filter(|it| it.column != *self.key);
        let by_row = Aggregate {
            input: self.input.clone(),
            keys: others
                .cloned()
                .chain([start.clone(), end.clone()])
                .collect(),
            aggregates: self.aggregate.aggregates.clone(),
        };
        let kind = if closes {
            "sessions in the mode append"
        } else {
            "sessions in the mode complete"
        };
        let (
            Grouping {
                keys: all_keys,
                calls,
            },
            meaning,
        ) = Grouping::new(&Plan::new(Node::Aggregate(by_row.clone())), &by_row, kind);
        let bounds = [&start.column, &end.column];
        let keys = Vec::from_iter(
            all_keys
                .iter()
                .map(|it| it.column.clone())
                .filter(|it| !bounds.contains(&it)),
        );

        let all = shared("rows", rows);
        let ending = |comparison| {
            let rows = Plan::reference(&all).renamed(rows.columns());
            rows.filter(self.end.compare(comparison, &bigint(context.closed)))
        };
        // As in a batch query, the rows of a session are in order of time for functions such as `first`.
        let partial = ending(Comparison::Greater).aggregate(all_keys, partials(&calls, self.start));
        let states = &partial.columns()[keys.len() + 2..];
        let stored = keys
            .iter()
            .chain(states)
            .chain([&start.column, &end.column, &end.column]);
        let new = select(&partial, stored.map(Column::expr)).fresh_copy();
        let layout = layout_with_closing_time(new.columns(), keys.len());
        let pieces = union([state.open_rows(&layout, context.closed, None), new]);
        let sessions = shared("sessions", &merged(&pieces, keys.len(), &calls)?);

        let mut written = Plan::reference(&sessions);
        if closes {
            written = closing(&written, Comparison::LessOrEqual, context.watermark);
        }
        let (own_keys, states) = written.columns().split_at(keys.len());
        let (session, parts) = self.session;
        let times = states[calls.len()..].iter().map(Column::expr);
        let session = session.substitute(&HashMap::from_iter(
            parts.map(|it| it.id).into_iter().zip(times),
        ));
        let columns = keys.iter().chain([self.key]).cloned();
        let values = own_keys.iter().map(Column::expr).chain([session]);
        let by = columns
            .zip(values)
            .map(|(column, value)| Named { column, value });
        let results =
            written.aggregate(by.collect(), merges(&calls, states, Stage::StatesToResult));

        let late = closes.then(|| ending(Comparison::LessOrEqual).fresh_copy());
        let store = StateStore {
            operator: Some("sessionWindowStateStoreSaveExec"),
            meaning,
            layout,
            context,
            has_watermark: closes,
            new_state: new_state(&Plan::reference(&sessions), late, context),
            update: Update::Replace,
            lookup: None,
        };
        Ok((results, store))
    }
}

/// Merges the rows of state that have the same keys and overlap or touch. In order of their starts, a
/// row opens a session if all the earlier ones have ended.
fn merged(
    pieces: &Plan,
    keys: usize,
    calls: &[Named<tributary_plan::AggregateCall>],
) -> Result<Plan> {
    let (keys, states) = pieces.columns().split_at(keys);
    let (start, end) = (states[calls.len()].expr(), last_column(pieces).expr());
    let running_max = |input: &Plan, value: Expr, last: FrameBound| -> Result<Plan> {
        let Named {
            column,
            value: call,
        } = aggregate("max", vec![value])?;
        let frame = Frame {
            start: FrameBound::Unbounded,
            end: last,
        };
        Ok(Plan::new(Node::Window(Window {
            input: input.clone(),
            partition_by: keys.iter().map(Column::expr).collect(),
            order_by: vec![SortKey::ascending(start.clone())],
            calls: vec![Named {
                column,
                value: WindowCall::Aggregate { call, frame },
            }],
        })))
    };
    let with_timeout = running_max(pieces, end.clone(), FrameBound::Rows(-1))?;
    let continues = start.compare(Comparison::LessOrEqual, &last_column(&with_timeout).expr());
    let opening = continues.choose(Expr::null(DataType::BigInt), start.clone());
    let with_start = running_max(&with_timeout, opening, FrameBound::Peers)?;

    let (first, last) = (last_column(&with_start), aggregate("max", vec![end])?);
    let mut merges = merges(calls, states, Stage::StatesToState);
    let merged = merges.iter().map(|it| &it.column);
    let columns = keys
        .iter()
        .chain(merged)
        .chain([first, &last.column, &last.column]);
    let values = Vec::from_iter(columns.map(Column::expr));
    merges.push(last);
    let by = keys.iter().chain([first]).map(Named::kept).collect();
    Ok(select(&with_start.aggregate(by, merges), values))
}
