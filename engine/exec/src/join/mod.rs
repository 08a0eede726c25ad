//! Every kind of join: one side is built into a `table`, and the other's batches `probe` it.
//!
//! Without keys, every row is a candidate for every other, or for those in its `band`. A side too large for memory is
//! partitioned by hash, the other side with it, and the partitions are joined pair by pair.

mod band;
mod dense;
mod key_filter;
mod probe;
mod table;

use std::sync::Arc;

use tributary_plan::{Expr, Layout, Result, Side, SqlWriter};

pub(crate) use band::Band;
pub(crate) use key_filter::KeySlot;
use probe::Probe;
use table::Table;

use crate::physical::{Context, Operation, Physical};
use crate::pipeline::{Operator, Pipeline, proceed};
use crate::rows::{Keeper, Rows, partition_count};

/// What a table needs for each row beside its columns.
const INDEX_BYTES_A_ROW: usize = 32;

pub(crate) struct HashJoin {
    pub build_side: Side,
    pub keys: Vec<Key>,
    /// What a pair of rows with equal keys must also satisfy.
    pub residual: Option<Residual>,
    pub band: Option<Band>,
    /// At most about this many rows probe, unless the joins below multiply them.
    pub probing_rows: f64,
    /// Whether matching pairs are given; if not, the output comes from one side.
    pub gives_pairs: bool,
    pub probe_rows: Alone,
    pub build_rows: Alone,
    /// Whether a second match for a probing row is an error.
    pub allows_one_match: bool,
    pub outputs: Vec<Pick>,
}

pub(crate) struct Key {
    pub probe: usize,
    pub build: usize,
    pub nulls_match: bool,
    /// Where scans on the probing side look for the built side's values.
    pub slot: Arc<KeySlot>,
}

pub(crate) struct Residual {
    pub condition: Expr,
    pub layout: Layout,
    pub picks: Vec<Pick>,
}

/// Which of a side's rows are given without a partner.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Alone {
    None,
    Matched,
    Unmatched,
    /// All, each with whether it has a match.
    Marked,
}

impl Alone {
    pub fn keeps_unmatched(self) -> bool {
        matches!(self, Self::Unmatched | Self::Marked)
    }
}

/// Where a column comes from.
#[derive(Clone, Copy)]
pub(crate) enum Pick {
    Probe(usize),
    Build(usize),
    Mark,
}

impl HashJoin {
    fn inputs<'a>(&self, node: &'a Physical) -> (&'a Physical, &'a Physical) {
        match self.build_side {
            Side::Left => (&node.inputs[1], &node.inputs[0]),
            Side::Right => (&node.inputs[0], &node.inputs[1]),
        }
    }
}

impl Operation for HashJoin {
    fn open<'a>(&'a self, node: &'a Physical, context: &'a Context) -> Result<Pipeline<'a>> {
        let (probe, build) = self.inputs(node);
        let keeper = Keeper::new(context, &node.metrics);
        let built = keeper.collect(build.open(context)?)?;
        if built.count() == 0 && !self.probe_rows.keeps_unmatched() {
            return Ok(Pipeline::default());
        }
        let bytes = built.bytes() + built.count() * INDEX_BYTES_A_ROW;
        let room = context.runtime.memory().reserve_for_table(bytes);
        let can_be_cut = !self.keys.is_empty() || self.probe_rows == Alone::None;
        if room.is_none() && can_be_cut
            || self.is_quicker_in_partitions(built.count(), build, context)
        {
            drop(room);
            return self.open_partitioned(node, built, bytes, &keeper);
        }
        node.metrics.note_memory(bytes);
        let types = build.types();
        let table = node.metrics.timed(|| {
            Table::new(
                self,
                built.into_batch_in_parallel(&types)?,
                &types,
                room,
                context,
            )
        })?;

        // Scans take their filters as they open.
        for (at, key) in self.keys.iter().enumerate() {
            key.slot.fill(table.key_values(at, key));
        }
        let probing = probe.open(context);
        self.keys.iter().for_each(|key| key.slot.fill(None));

        let table = Arc::new(table);
        let shared = table.clone();
        let pairs = probing?.through(&node.metrics, move || {
            Probe::new(self, shared.clone(), context)
        });
        if self.build_rows == Alone::None {
            return Ok(pairs);
        }
        let (step, rows) = (context.morsel_rows(), table.rows);
        let ranges = (0..rows)
            .step_by(step)
            .map(|start| start..rows.min(start + step));
        let alone = Pipeline::of_parts(ranges, &node.metrics, move |range, emit| {
            table.emit_alone(self, range, &node.columns, context, emit)
        });
        Ok(pairs.and_afterwards(alone))
    }

    fn remark(&self, _: &mut SqlWriter) -> Option<String> {
        let method = match (self.keys.is_empty(), self.band.is_some()) {
            (true, false) => "nested loop",
            (true, true) => "by range",
            (false, _) => "hash",
        };
        let side = match self.build_side {
            Side::Left => "first",
            Side::Right => "second",
        };
        Some(format!("{method}, holds the {side} input"))
    }
}

impl HashJoin {
    /// One thread builds a hash table, and a large one misses the cache at every step. Partitions
    /// cure both, but the probing rows must be kept too. Close integers need no hash table.
    fn is_quicker_in_partitions(&self, rows: usize, build: &Physical, context: &Context) -> bool {
        const LEAST_MORSELS: usize = 16;
        const MOST_PROBES_A_ROW: f64 = 2.0;
        let is_hashed = match self.keys.as_slice() {
            [] => false,
            [only] => !key_filter::is_integral(&build.columns[only.build].data_type),
            _ => true,
        };
        is_hashed
            && rows >= LEAST_MORSELS * context.morsel_rows()
            && self.probing_rows <= MOST_PROBES_A_ROW * rows as f64
    }

    fn open_partitioned<'a>(
        &'a self,
        node: &'a Physical,
        built: Rows,
        bytes: usize,
        keeper: &Keeper<'a>,
    ) -> Result<Pipeline<'a>> {
        let context = keeper.context;
        let (probe, build) = self.inputs(node);
        let count = if self.keys.is_empty() {
            1
        } else {
            partition_count(built.count(), bytes, context)
        };
        let (probe_keys, build_keys): (Vec<_>, Vec<_>) =
            self.keys.iter().map(|key| (key.probe, key.build)).unzip();
        let types = build.types();
        let built = keeper.partition_by_hash(built, &types, &build_keys, count)?;
        let probing = Keeper::new(context, &node.metrics).collect(probe.open(context)?)?;
        let probing = keeper.partition_by_hash(probing, &probe.types(), &probe_keys, count)?;

        // One key's rows cannot be partitioned. They are joined a block at a time instead, unless
        // a probing row must know whether it has a match in any.
        let in_blocks = |(built, probing): (Rows, Rows)| {
            let blocks = match self.probe_rows {
                Alone::None => built.into_runs(usize::MAX, context.worker_bytes() / 2),
                _ => vec![built],
            };
            blocks
                .into_iter()
                .map(move |block| (block, probing.clone()))
        };
        let partitions = built.into_iter().zip(probing).flat_map(in_blocks);
        Ok(Pipeline::of_parts(
            partitions,
            &node.metrics,
            move |(built, probing), emit| {
                let table = Arc::new(Table::new(
                    self,
                    built.into_batch(&types)?,
                    &types,
                    None,
                    context,
                )?);
                let mut probe = Probe::new(self, table.clone(), context)?;
                proceed!(probing.emit(context, &mut |batch| probe.push(batch, emit)));
                table.emit_alone(self, 0..table.rows, &node.columns, context, emit)
            },
        ))
    }
}
