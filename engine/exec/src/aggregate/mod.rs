//! Hash aggregation, in a partial and a final phase.
//!
//! In the partial phase, each thread aggregates its rows into its own hash table, and flushes the
//! table's states to a buffer when it grows too large. If nearly every row was a group of its own,
//! the thread stops aggregating and buffers its rows as they come. In the final phase, the buffered
//! states and rows are partitioned by hash, and each partition is aggregated in a table that fits
//! the cache. A group that needs all its rows, and has too many for that, is finished by `large`.

mod expand;
mod large;

use std::sync::Arc;

use tributary_plan::{
    Accumulator, AggregateFunction, Batch, DataType, Emit, Flat, Flow, Groups, Node, Plan, Result,
    Vector, gather, true_rows,
};

pub(crate) use expand::{ExpandAggregate, ExpandBranch, Output};
pub(crate) use large::{finish_on_disk, is_holistic};

use crate::compact::compact;
use crate::context::Context;
use crate::keys::{KeyTable, by_runs, hash_rows};
use crate::physical::{Operation, Physical};
use crate::pipeline::{Collector, Pipeline, Positions, emit_in_chunks};
use crate::rows::{RowBuffer, Rows, hash_partition_count};
use crate::sort::Order;
use large::LargePartition;

/// A thread's table is flushed when it has this many batches' worth of groups. A larger one misses
/// the cache so often that partitioning is cheaper.
const MOST_GROUPS_IN_BATCHES: usize = 32;

/// Partial aggregation pays off only if the average group has at least this many rows.
const LEAST_ROWS_PER_GROUP: f64 = 1.5;

/// With at most this many morsels for each thread, partial aggregation would finish before its
/// table fills, which is when we normally check that it pays off.
const FEW_MORSELS: usize = 4;

/// We also check once early, when the table has this many batches' worth of groups.
const FEW_GROUPS_IN_BATCHES: usize = 4;

/// With fewer repeated keys than this, the early check cannot estimate how many keys there are.
const LEAST_REPEATS: usize = 32;

/// An aggregation whose input has the group keys as its first `keys` columns.
pub(crate) struct Aggregate {
    pub keys: usize,
    pub calls: Vec<Call>,
    /// Whether the order of the groups can affect the result. They are then sorted by the hash of
    /// their keys, which does not depend on the threads.
    pub needs_stable_order: bool,
    /// Whether the input, and whether the output, has the calls' intermediate states after the
    /// keys. A rollup is computed from the states of its finest grouping in this way.
    pub takes_states: bool,
    pub gives_states: bool,
}

#[derive(Clone)]
pub(crate) struct Call {
    pub function: Arc<AggregateFunction>,
    pub args: Vec<usize>,
    pub filter: Option<usize>,
}

impl Call {
    /// Adds the rows that pass the call's filter to their groups' states. If the function depends
    /// on the order of rows, the last column of `batch` must hold the rows' positions.
    pub fn update(
        &self,
        accumulator: &mut dyn Accumulator,
        groups: Groups,
        batch: &Batch,
    ) -> Result<()> {
        let mut args = batch.project(&self.args);
        if self.function.is_order_sensitive {
            args.columns.extend(batch.columns.last().cloned());
        }
        let Some(filter) = self.filter else {
            return accumulator.update(groups, &args.columns);
        };
        let rows = true_rows(&batch.columns[filter].true_mask()).into();
        let args = args.select(&rows);
        match groups {
            _ if args.rows == 0 => Ok(()),
            Groups::One { .. } => {
                accumulator.update(Groups::One { rows: args.rows }, &args.columns)
            }
            Groups::Each(groups) => {
                accumulator.update(Groups::Each(&gather(groups, &rows)), &args.columns)
            }
        }
    }
}

impl Operation for Aggregate {
    fn open<'a>(&'a self, node: &'a Physical, context: &'a Context) -> Result<Pipeline<'a>> {
        let (input, types) = (node.inputs[0].open(context)?, node.inputs[0].types());
        let buffer = RowBuffer::new(context, &node.metrics);
        let mut partial = PartialAggregation::new(self, types, buffer, input.morsels());
        partial.sees_rows_in_order = input.morsels() == 1 && has_order_of_source(&node.inputs[0]);
        let locals = input.run(context, &partial)?;
        partial.finish(locals, |groups| groups)
    }
}

/// Whether the node's rows come in the order of one source's, whatever the threads do.
fn has_order_of_source(node: &Physical) -> bool {
    match node.logical.as_ref().map(Plan::node) {
        Some(Node::Scan(_) | Node::Values(_)) => true,
        None | Some(Node::Project(_) | Node::Filter(_) | Node::Generate(_)) => {
            matches!(&node.inputs[..], [input] if has_order_of_source(input))
        }
        _ => false,
    }
}

impl Aggregate {
    /// The types of a batch of groups with their states, given those of the input.
    fn state_types(&self, input_types: &[DataType]) -> Vec<DataType> {
        let states = self
            .calls
            .iter()
            .flat_map(|call| &call.function.state_types);
        input_types[..self.keys]
            .iter()
            .chain(states)
            .cloned()
            .collect()
    }

    /// How many times their size the states take in a table. A hash table takes about twice the
    /// memory of its rows. Sorting a holistic call's values takes more, the narrower they are.
    fn expansion(&self) -> usize {
        const SORTING_BYTES_PER_VALUE: usize = 16;
        let holistic = self.calls.iter().filter(|it| is_holistic(&it.function));
        let factors = holistic.map(|call| {
            let types = call.function.state_types.iter();
            let values = types.filter_map(DataType::item_type);
            let bytes: usize = values.map(|it| Flat::null(&it, 1).row_bytes(0)).sum();
            SORTING_BYTES_PER_VALUE / bytes.max(1)
        });
        factors.fold(2, usize::max)
    }

    fn has_holistic_call(&self) -> bool {
        self.calls.iter().any(|call| is_holistic(&call.function))
    }

    pub fn needs_positions(&self) -> bool {
        !self.takes_states
            && self
                .calls
                .iter()
                .any(|call| call.function.is_order_sensitive)
    }
}

struct PartialAggregation<'a> {
    aggregate: &'a Aggregate,
    /// The types of the input's columns.
    types: Vec<DataType>,
    buffer: RowBuffer<'a>,
    /// Whether the input has few morsels: see [`FEW_MORSELS`].
    is_short: bool,
    /// The most memory that one thread's table may take.
    most_bytes: usize,
    /// Whether one thread gets all the rows, in an order that is always the same. If the groups are
    /// few, they then stay in the order in which they first appear, as those of a small input do in
    /// Spark.
    sees_rows_in_order: bool,
}

/// One thread's state in the partial phase.
struct Local<'a> {
    table: Table<'a>,
    rows_in_table: usize,
    /// How many more rows are buffered directly, without partial aggregation.
    rows_to_skip: usize,
    checks_early: bool,
    states: Rows,
    rows: Rows,
    positions: Positions,
}

impl<'a> PartialAggregation<'a> {
    fn new(
        aggregate: &'a Aggregate,
        types: Vec<DataType>,
        buffer: RowBuffer<'a>,
        morsels: usize,
    ) -> Self {
        // A holistic call's buffers double as they grow, and are copied once more when they are flushed.
        let tables_per_share = if aggregate.has_holistic_call() { 5 } else { 2 };
        Self {
            aggregate,
            types,
            is_short: morsels <= FEW_MORSELS * buffer.context.query.threads(),
            most_bytes: buffer.context.worker_bytes() / tables_per_share,
            sees_rows_in_order: false,
            buffer,
        }
    }

    fn new_table(&self) -> Table<'a> {
        Table::new(self.aggregate, &self.types[..self.aggregate.keys])
    }

    /// The final phase, as a pipeline with one morsel for each partition. Each partition's groups
    /// pass through `shape`.
    fn finish(
        self,
        locals: Vec<Local<'a>>,
        shape: impl Fn(Batch) -> Batch + Send + Sync + 'a,
    ) -> Result<Pipeline<'a>> {
        let partitions = self.partitions(locals)?;
        let (context, metrics) = (self.buffer.context, self.buffer.metrics);
        let (aggregate, types) = (self.aggregate, self.types);
        let has_holistic_call = aggregate.has_holistic_call();
        let expansion = aggregate.expansion();
        let is_in_order = self.sees_rows_in_order && partitions.len() == 1;
        let finish = move |(states, rows): (Rows, Rows), emit: Emit| {
            let mut emit = |groups| emit_in_chunks(&shape(groups), &context.settings, emit);
            let most_bytes = context.worker_bytes() / 2 / expansion;
            if has_holistic_call && states.bytes() + rows.bytes() > most_bytes {
                let partition = LargePartition {
                    aggregate,
                    types: &types,
                    buffer: RowBuffer::within_morsel(context, metrics),
                    most_bytes,
                };
                return partition.finish(states, rows, &mut emit);
            }
            let table = Table::of(aggregate, &types, states, rows)?;
            emit(
                Table {
                    is_in_order,
                    ..table
                }
                .into_output()?,
            )
        };
        Ok(Pipeline::of_parts(partitions, metrics, finish))
    }

    /// Partitions all that the threads have buffered, and returns the states and the raw rows of
    /// each partition.
    fn partitions(&self, locals: Vec<Local<'a>>) -> Result<Vec<(Rows, Rows)>> {
        let (aggregate, buffer) = (self.aggregate, &self.buffer);
        let (mut states, mut rows) = (Rows::default(), Rows::default());
        let flush = |mut local: Local<'a>| {
            let flushed = buffer.metrics.timed(|| self.flush_states(&mut local));
            flushed.map(|()| local)
        };
        for mut local in buffer.threads.try_map(locals, flush)? {
            states.chunks.append(&mut local.states.chunks);
            rows.chunks.append(&mut local.rows.chunks);
        }
        // Rows were buffered because nearly each was a group of its own, and will need a state.
        let state_bytes = states.bytes() / states.count().max(1);
        let bytes = states.bytes() + rows.bytes().max(rows.count() * state_bytes);
        let count = match aggregate.keys {
            0 => 1,
            _ => hash_partition_count(
                states.count() + rows.count(),
                bytes * aggregate.expansion(),
                buffer.context,
            ),
        };
        let mut row_types = self.types.clone();
        row_types.extend(aggregate.needs_positions().then_some(DataType::BigInt));
        let state_types = aggregate.state_types(&self.types);
        let keys = Vec::from_iter(0..aggregate.keys);
        let states = buffer.partition_by_hash(states, &state_types, &keys, count)?;
        let rows = buffer.partition_by_hash(rows, &row_types, &keys, count)?;
        Ok(states.into_iter().zip(rows).collect())
    }

    fn add(&self, local: &mut Local<'a>, batch: Batch) -> Result<()> {
        let takes_states = self.aggregate.takes_states;
        if local.rows_to_skip > 0 {
            local.rows_to_skip = local.rows_to_skip.saturating_sub(batch.rows);
            let buffered = if takes_states {
                &mut local.states
            } else {
                &mut local.rows
            };
            buffered.chunks.push(self.buffer.store(compact(batch))?);
            return Ok(());
        }
        if takes_states {
            local.table.merge(&batch)?
        } else {
            local.table.update(&batch)?
        }
        local.rows_in_table += batch.rows;
        let (groups, context) = (local.table.groups(), self.buffer.context);
        let bytes = local.table.bytes();
        self.buffer.metrics.note_memory(bytes);
        let reduces_little = (local.rows_in_table as f64) < groups as f64 * LEAST_ROWS_PER_GROUP;
        let most_groups = MOST_GROUPS_IN_BATCHES * context.batch_rows();
        if groups > most_groups || bytes > self.most_bytes {
            local.rows_to_skip = if reduces_little { usize::MAX } else { 0 };
            self.flush_states(local)?;
        } else if groups > FEW_GROUPS_IN_BATCHES * context.batch_rows()
            && std::mem::take(&mut local.checks_early)
            && reduces_little
        {
            // Among n rows drawn from N keys, about n² / 2N repeat an earlier one.
            let (rows, repeats) = (local.rows_in_table, local.rows_in_table - groups);
            let overfills =
                repeats >= LEAST_REPEATS && rows * rows / (2 * repeats) > 2 * most_groups;
            // Only some rows are skipped, since later ones may differ, or the input may turn out to
            // be long after all.
            if overfills {
                local.rows_to_skip = 32 * most_groups;
            } else if self.is_short {
                local.rows_to_skip = 2 * most_groups;
            }
        }
        Ok(())
    }

    fn flush_states(&self, local: &mut Local<'a>) -> Result<()> {
        if std::mem::take(&mut local.rows_in_table) > 0 {
            let table = std::mem::replace(&mut local.table, self.new_table());
            self.buffer
                .append(&mut local.states, &table.into_states())?;
        }
        Ok(())
    }
}

impl<'a> Collector for PartialAggregation<'a> {
    type Local = Local<'a>;

    fn local(&self) -> Local<'a> {
        Local {
            table: self.new_table(),
            rows_in_table: 0,
            rows_to_skip: 0,
            checks_early: true,
            states: Rows::default(),
            rows: Rows::default(),
            positions: Positions::default(),
        }
    }

    fn push(&self, local: &mut Local<'a>, morsel: usize, mut batch: Batch) -> Result<Flow> {
        if self.aggregate.needs_positions() {
            local.positions.append_to(&mut batch, morsel);
        }
        self.buffer.metrics.timed(|| self.add(local, batch))?;
        Ok(Flow::Continue)
    }
}

/// A hash table from group keys to the calls' states.
struct Table<'a> {
    aggregate: &'a Aggregate,
    keys: KeyTable,
    accumulators: Vec<Box<dyn Accumulator>>,
    /// Whether the order of its groups is already one that does not depend on the threads.
    is_in_order: bool,
}

impl<'a> Table<'a> {
    fn new(aggregate: &'a Aggregate, key_types: &[DataType]) -> Self {
        let calls = aggregate.calls.iter();
        let mut table = Self {
            aggregate,
            keys: KeyTable::new(key_types),
            accumulators: calls.map(|call| (call.function.accumulator)()).collect(),
            is_in_order: false,
        };
        table.resize();
        table
    }

    /// The table of a partition's buffered states and rows. `types` are those of the input.
    fn of(aggregate: &'a Aggregate, types: &[DataType], states: Rows, rows: Rows) -> Result<Self> {
        let mut table = Self::new(aggregate, &types[..aggregate.keys]);
        table.keys.expect(states.count() + rows.count());
        for chunk in states.chunks {
            table.merge(&chunk.load()?)?;
        }
        for chunk in rows.chunks {
            table.update(&chunk.load()?)?;
        }
        Ok(table)
    }

    fn into_output(self) -> Result<Batch> {
        match self.aggregate.gives_states {
            true => Ok(self.into_states()),
            false => self.finish(),
        }
    }

    /// Without keys there is one group, even for no rows.
    fn groups(&self) -> usize {
        if self.aggregate.keys == 0 {
            1
        } else {
            self.keys.len()
        }
    }

    fn bytes(&self) -> usize {
        let accumulators = self
            .accumulators
            .iter()
            .map(|accumulator| accumulator.bytes());
        self.keys.bytes() + accumulators.sum::<usize>()
    }

    fn resize(&mut self) {
        let groups = self.groups();
        self.accumulators
            .iter_mut()
            .for_each(|accumulator| accumulator.resize(groups));
    }

    /// Finds or adds the group of each row of a batch that starts with the keys, and then calls
    /// `visit` for each aggregate call.
    fn for_each_call(
        &mut self,
        batch: &Batch,
        mut visit: impl FnMut(&Call, &mut dyn Accumulator, Groups) -> Result<()>,
    ) -> Result<()> {
        let numbers;
        let groups = match &batch.columns[..self.aggregate.keys] {
            [] => Groups::One { rows: batch.rows },
            keys => {
                let keys = Batch::new(keys.to_vec(), batch.rows);
                numbers = by_runs(&keys, |keys| self.keys.add(keys));
                self.resize();
                Groups::Each(&numbers)
            }
        };
        let mut calls = self.aggregate.calls.iter().zip(&mut self.accumulators);
        calls.try_for_each(|(call, accumulator)| visit(call, accumulator.as_mut(), groups))
    }

    fn update(&mut self, rows: &Batch) -> Result<()> {
        self.for_each_call(rows, |call, accumulator, groups| {
            call.update(accumulator, groups, rows)
        })
    }

    fn merge(&mut self, states: &Batch) -> Result<()> {
        let mut remaining = &states.columns[self.aggregate.keys..];
        self.for_each_call(states, |call, accumulator, groups| {
            let (state, later) = remaining.split_at(call.function.state_types.len());
            remaining = later;
            accumulator.merge(groups, state)
        })
    }

    fn into_states(mut self) -> Batch {
        let groups = self.groups();
        let states = self
            .accumulators
            .iter_mut()
            .flat_map(|accumulator| accumulator.take_state());
        let columns = self
            .keys
            .into_keys()
            .into_iter()
            .chain(states.map(Vector::from));
        Batch::new(columns.collect(), groups)
    }

    fn finish(mut self) -> Result<Batch> {
        let groups = self.groups();
        let mut result = Batch::new(self.keys.into_keys(), groups);
        let needs_sorting = self.aggregate.needs_stable_order && !self.is_in_order && groups > 1;
        let hashes = needs_sorting.then(|| hash_rows(&result));
        for accumulator in &mut self.accumulators {
            result.columns.push(accumulator.finish()?.into());
        }
        Ok(match hashes {
            Some(hashes) => result.select(&Order::of_words(hashes).sorted(groups).into()),
            None => result,
        })
    }
}
