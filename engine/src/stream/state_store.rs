//! What one batch does to one of a query's states. An aggregate has one state, and a join has one or
//! two for each side.

use std::sync::{Arc, OnceLock};

use tributary_plan::{AggregateCall, Column, Comparison, Expr, Field, Named, Plan, Result, View};

use super::chunk::{Chunk, ChunkSource, NEVER, StateLayout};
use super::event_time::EventTime;
use super::fingerprint::Fingerprints;
use super::partial::{Stage, merges};
use super::plans::{bigint, last_column, micros, or_else, select, shared, union};

/// What an operator needs to know of the batch that it runs in. Times are microseconds since 1970,
/// and `i64::MIN` before there is any watermark.
#[derive(Clone, Copy)]
pub(super) struct BatchContext {
    pub epoch: u64,
    /// How many rows were aggregated before this batch. Functions such as `first` number rows from
    /// here.
    pub first_row: i64,
    /// The previous batch's watermark. State that closes by then has been evicted, and rows for it
    /// are late.
    pub closed: i64,
    /// This batch's watermark. It evicts the state whose closing time is not after it.
    pub watermark: i64,
}

impl BatchContext {
    pub const FIRST: Self = Self {
        epoch: 0,
        first_row: 0,
        closed: i64::MIN,
        watermark: i64::MIN,
    };

    /// The context of an operator whose rows may have waited so many microseconds in a join.
    pub fn behind(self, lag: i64) -> Self {
        Self {
            closed: self.closed.saturating_sub(lag),
            watermark: self.watermark.saturating_sub(lag),
            ..self
        }
    }

    /// Whether a row with this event time is late. One without an event time never is.
    pub fn is_late(self, time: Option<&(EventTime, Expr)>) -> Result<Expr> {
        let Some((kind, time)) = time else {
            return Ok(Expr::boolean(false));
        };
        let time = or_else(micros(*kind, time)?, NEVER);
        Ok(time.compare(Comparison::LessOrEqual, &bigint(self.closed)))
    }
}

/// How a batch's rows of state are put together with the earlier ones.
pub(super) enum Update {
    Append,
    /// They are appended, and rows with equal keys may be merged by these calls at any time.
    Merge(Vec<Named<AggregateCall>>),
    Replace,
}

/// What a state's columns mean. A query can go on from a checkpoint only if this is unchanged.
pub(super) struct Meaning {
    /// The kind of state, and then a description of each of `columns`.
    pub signature: Vec<String>,
    /// A part of the user's query, before it was rewritten for a batch.
    pub written: Plan,
    /// The columns of `written` that the state holds, in the state's order.
    pub columns: Vec<Column>,
}

/// The hashes of the keys that a batch looks up, once those are computed. They are set only if an
/// index of the state can use them.
pub(super) type WantedHashes = Arc<OnceLock<Vec<u32>>>;

pub(super) struct StateStore {
    /// Spark's name for the operator, or `None` if this is a further state of the one before.
    pub operator: Option<&'static str>,
    pub meaning: Meaning,
    pub layout: StateLayout,
    pub context: BatchContext,
    /// Whether a watermark evicts state or drops rows here.
    pub has_watermark: bool,
    /// The batch's rows of state. One more column says how many input rows each stands for, and
    /// those of a row that has closed already count as late.
    pub new_state: Arc<View>,
    pub update: Update,
    /// If the batch needs only the old rows that have certain keys, a plan of those keys.
    pub lookup: Option<(Plan, WantedHashes)>,
}

impl StateStore {
    pub fn fingerprints(&self) -> Fingerprints {
        let Meaning {
            written, columns, ..
        } = &self.meaning;
        Fingerprints::of(written, &Vec::from_iter(columns))
    }

    /// A plan that merges rows of state, so that each group has one, if they can be merged.
    pub fn merged(&self, chunks: &[Chunk]) -> Option<Plan> {
        let Update::Merge(calls) = &self.update else {
            return None;
        };
        let (layout, chunks) = (self.layout.clone(), chunks.to_vec());
        let states = Plan::scan(Arc::new(ChunkSource { layout, chunks }));
        let (keys, partials) = states.columns().split_at(self.layout.keys);
        let closes = last_column(&states);
        let by = keys.iter().chain([closes]).map(Named::kept).collect();
        let merges = merges(calls, partials, Stage::StatesToState);
        let merged = merges.iter().map(|merge| &merge.column);
        let columns: Vec<_> = keys.iter().chain(merged).chain([closes]).cloned().collect();
        Some(states.aggregate(by, merges).keep(&columns))
    }
}

/// The layout of rows whose last two columns both hold the closing time. Files lack a row's last
/// column, so a state has it twice unless it follows from a key.
pub(super) fn layout_with_closing_time(columns: &[Column], keys: usize) -> StateLayout {
    StateLayout {
        time: Some((EventTime::Instant, columns.len() - 2)),
        ..layout_of(columns, keys)
    }
}

pub(super) fn layout_of(columns: &[Column], keys: usize) -> StateLayout {
    let field =
        |(at, column): (usize, &Column)| Field::new(format!("_{at}"), column.data_type.clone());
    StateLayout {
        schema: columns.iter().enumerate().map(field).collect(),
        keys,
        time: None,
    }
}

/// Makes a [`StateStore::new_state`] of the rows of state to add, and of the input's late rows, which
/// are only counted.
pub(super) fn new_state(added: &Plan, late: Option<Plan>, context: BatchContext) -> Arc<View> {
    let is_open = (last_column(added).expr()).compare(Comparison::Greater, &bigint(context.closed));
    let count = is_open.choose(bigint(1), bigint(0));
    let counted = select(
        added,
        added.columns().iter().map(Column::expr).chain([count]),
    );
    let late = late.map(|late| {
        let stored = &added.columns()[..added.columns().len() - 1];
        let nulls = stored.iter().map(|it| Expr::null(it.data_type.clone()));
        select(&late, nulls.chain([bigint(i64::MIN), bigint(1)]))
    });
    shared("new state", &union([counted].into_iter().chain(late)))
}
