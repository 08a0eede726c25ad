//! Aggregation in two levels.
//!
//! Each thread folds its rows into a table of its own, and sets the table's states aside when it
//! grows too large. A thread whose table merged little sets its rows aside as they come instead.
//! All that was set aside is then partitioned by hash, and each partition is finished in cache.

mod copies;

use std::sync::Arc;

use tributary_plan::{
    Accumulator, AggregateFunction, Batch, DataType, Emit, Flow, Groups, Result, Vector, gather,
    true_rows,
};

pub(crate) use copies::{Copies, Output, RowCopy};

use crate::keys::{KeyTable, by_runs, hash_rows};
use crate::physical::{Context, Operation, Physical};
use crate::pipeline::{Collector, Pipeline, Positions, emit_in_chunks};
use crate::rows::{Keeper, Rows, compact, partition_count};
use crate::sort::Order;

/// Past this, a thread's table misses the cache so often that partitioning is cheaper.
const MOST_GROUPS_IN_BATCHES: usize = 32;

/// A first level is worth its cost if it makes at least this many rows into one.
const LEAST_ROWS_A_GROUP: f64 = 1.5;

/// So few for each thread would end before a full table could show that it merges little. A table
/// is then judged once when it has [`FEW_GROUPS_IN_BATCHES`] too.
const FEW_MORSELS: usize = 4;
const FEW_GROUPS_IN_BATCHES: usize = 4;

/// The input's first columns are the keys.
pub(crate) struct Aggregate {
    pub keys: usize,
    pub calls: Vec<Call>,
    /// Whether anything can tell the order of the groups, which is then that of their hashes.
    pub is_order_seen: bool,
    /// Whether the keys are followed by the calls' states in the input, and in the output.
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
    /// `batch` ends with the rows' positions if the function needs them. `groups` is by row.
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
        let keeper = Keeper::new(context, &node.metrics);
        let first_level = FirstLevel::new(self, types, keeper, input.morsels());
        let locals = input.run(context, &first_level)?;
        first_level.finish(locals, |groups| groups)
    }
}

impl Aggregate {
    pub fn needs_positions(&self) -> bool {
        !self.takes_states
            && self
                .calls
                .iter()
                .any(|call| call.function.is_order_sensitive)
    }
}

struct FirstLevel<'a> {
    aggregate: &'a Aggregate,
    /// Of the input's columns.
    types: Vec<DataType>,
    keeper: Keeper<'a>,
    is_short: bool,
    /// What one thread's table may take.
    most_bytes: usize,
}

struct Local<'a> {
    table: Table<'a>,
    rows_in_table: usize,
    /// How many more go past the table.
    rows_to_skip: usize,
    is_judged_early: bool,
    states: Rows,
    rows: Rows,
    positions: Positions,
}

impl<'a> FirstLevel<'a> {
    fn new(
        aggregate: &'a Aggregate,
        types: Vec<DataType>,
        keeper: Keeper<'a>,
        morsels: usize,
    ) -> Self {
        Self {
            aggregate,
            types,
            is_short: morsels <= FEW_MORSELS * keeper.context.runtime.threads(),
            most_bytes: keeper.context.worker_bytes() / 2,
            keeper,
        }
    }

    fn new_table(&self) -> Table<'a> {
        Table::new(self.aggregate, &self.types[..self.aggregate.keys])
    }

    /// The second level: a morsel for each partition, whose groups pass through `shape`.
    fn finish(
        self,
        locals: Vec<Local<'a>>,
        shape: impl Fn(Batch) -> Batch + Send + Sync + 'a,
    ) -> Result<Pipeline<'a>> {
        let partitions = self.partitions(locals)?;
        let (context, metrics) = (self.keeper.context, self.keeper.metrics);
        let (aggregate, types) = (self.aggregate, self.types);
        let finish = move |(states, rows): (Rows, Rows), emit: Emit| {
            let mut table = Table::new(aggregate, &types[..aggregate.keys]);
            table.keys.expect(states.count() + rows.count());
            for chunk in states.chunks {
                table.merge(&chunk.load()?)?;
            }
            for chunk in rows.chunks {
                table.update(&chunk.load()?)?;
            }
            let groups = match aggregate.gives_states {
                true => table.into_states(),
                false => table.finish()?,
            };
            emit_in_chunks(&shape(groups), context.batch_rows(), emit)
        };
        Ok(Pipeline::of_parts(partitions, metrics, finish))
    }

    /// The states and the rows of each partition.
    fn partitions(&self, locals: Vec<Local<'a>>) -> Result<Vec<(Rows, Rows)>> {
        let (aggregate, keeper) = (self.aggregate, &self.keeper);
        let (mut states, mut rows) = (Rows::default(), Rows::default());
        for mut local in locals {
            keeper.metrics.timed(|| self.set_states_aside(&mut local))?;
            states.chunks.append(&mut local.states.chunks);
            rows.chunks.append(&mut local.rows.chunks);
        }
        let count = match aggregate.keys {
            0 => 1,
            // A table takes more room than its rows did.
            _ => partition_count(
                states.count() + rows.count(),
                2 * (states.bytes() + rows.bytes()),
                keeper.context,
            ),
        };
        let mut row_types = self.types.clone();
        row_types.extend(aggregate.needs_positions().then_some(DataType::BigInt));
        let mut state_types = self.types[..aggregate.keys].to_vec();
        for call in &aggregate.calls {
            state_types.extend_from_slice(&call.function.state_types);
        }
        let keys = Vec::from_iter(0..aggregate.keys);
        let states = keeper.partition_by_hash(states, &state_types, &keys, count)?;
        let rows = keeper.partition_by_hash(rows, &row_types, &keys, count)?;
        Ok(states.into_iter().zip(rows).collect())
    }

    fn add(&self, local: &mut Local<'a>, batch: Batch) -> Result<()> {
        let takes_states = self.aggregate.takes_states;
        if local.rows_to_skip > 0 {
            local.rows_to_skip = local.rows_to_skip.saturating_sub(batch.rows);
            let aside = if takes_states {
                &mut local.states
            } else {
                &mut local.rows
            };
            aside.chunks.push(self.keeper.keep(compact(batch))?);
            return Ok(());
        }
        if takes_states {
            local.table.merge(&batch)?
        } else {
            local.table.update(&batch)?
        }
        local.rows_in_table += batch.rows;
        let (groups, context) = (local.table.groups(), self.keeper.context);
        let bytes = local.table.bytes();
        self.keeper.metrics.note_memory(bytes);
        let merges_little = (local.rows_in_table as f64) < groups as f64 * LEAST_ROWS_A_GROUP;
        let most_groups = MOST_GROUPS_IN_BATCHES * context.batch_rows();
        if groups > most_groups || bytes > self.most_bytes {
            local.rows_to_skip = if merges_little { usize::MAX } else { 0 };
            self.set_states_aside(local)?;
        } else if groups > FEW_GROUPS_IN_BATCHES * context.batch_rows()
            && std::mem::take(&mut local.is_judged_early)
            && merges_little
        {
            // If the morsels turn out to be large, the table gets another chance.
            local.rows_to_skip = 2 * most_groups;
        }
        Ok(())
    }

    fn set_states_aside(&self, local: &mut Local<'a>) -> Result<()> {
        if std::mem::take(&mut local.rows_in_table) > 0 {
            let table = std::mem::replace(&mut local.table, self.new_table());
            for states in table
                .into_states()
                .chunks(self.keeper.context.morsel_rows())
            {
                local.states.chunks.push(self.keeper.keep(compact(states))?);
            }
        }
        Ok(())
    }
}

impl<'a> Collector for FirstLevel<'a> {
    type Local = Local<'a>;

    fn local(&self) -> Local<'a> {
        Local {
            table: self.new_table(),
            rows_in_table: 0,
            rows_to_skip: 0,
            is_judged_early: self.is_short,
            states: Rows::default(),
            rows: Rows::default(),
            positions: Positions::default(),
        }
    }

    fn push(&self, local: &mut Local<'a>, morsel: usize, mut batch: Batch) -> Result<Flow> {
        if self.aggregate.needs_positions() {
            local.positions.append_to(&mut batch, morsel);
        }
        self.keeper.metrics.timed(|| self.add(local, batch))?;
        Ok(Flow::Continue)
    }
}

/// Groups and their states.
struct Table<'a> {
    aggregate: &'a Aggregate,
    keys: KeyTable,
    accumulators: Vec<Box<dyn Accumulator>>,
}

impl<'a> Table<'a> {
    fn new(aggregate: &'a Aggregate, key_types: &[DataType]) -> Self {
        let calls = aggregate.calls.iter();
        let mut table = Self {
            aggregate,
            keys: KeyTable::new(key_types),
            accumulators: calls.map(|call| (call.function.accumulator)()).collect(),
        };
        table.resize();
        table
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

    /// Finds the groups of a batch that starts with the keys, and gives them to each call in turn.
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
        let hashes = (self.aggregate.is_order_seen && groups > 1).then(|| hash_rows(&result));
        for accumulator in &mut self.accumulators {
            result.columns.push(accumulator.finish()?.into());
        }
        Ok(match hashes {
            Some(hashes) => result.select(&Order::of_words(hashes).sorted(groups).into()),
            None => result,
        })
    }
}
