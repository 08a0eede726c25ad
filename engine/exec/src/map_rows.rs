//! Hands rows to a [`Mapper`], a partition at a time. Each partition is a morsel.
//!
//! If the rows are to be in groups, the planner has sorted them. They are then buffered, and cut
//! into partitions where groups end. A group is never held in memory whole.

use std::sync::Arc;

use tributary_plan::{
    Batch, DataType, Emit, Error, Flat, Flow, Mapper, Mapping, Result, Values, Vector,
};

use crate::compact::concat;
use crate::context::Context;
use crate::metrics::Metrics;
use crate::physical::{Operation, Physical};
use crate::pipeline::{Operator, Pipeline, emit_in_chunks};
use crate::rows::{RowBuffer, Rows};
use crate::sort::{KeyColumn, Order};

/// A mapper may take long for each group, so even a small input is cut into this many partitions.
const WANTED_PARTITIONS: usize = 32;

pub(crate) struct MapRows {
    pub mapper: Arc<Mapper>,
    pub args: Vec<usize>,
    /// The keys that the input is sorted by, if it is in groups.
    pub keys: Option<Vec<usize>>,
    /// The input's columns that are passed on, if the node keeps its input.
    pub passed_through: Option<Vec<usize>>,
    /// The metrics of buffering the groups. They are separate, since the node's own count the rows
    /// that it emits.
    pub buffer_metrics: Metrics,
}

impl Operation for MapRows {
    fn open<'a>(&'a self, node: &'a Physical, context: &'a Context) -> Result<Pipeline<'a>> {
        let input = &node.inputs[0];
        let (mut pipeline, mut args) = (input.open(context)?, self.args.clone());
        if let Some(keys) = &self.keys {
            let buffer = RowBuffer::new(context, &node.metrics);
            let rows = buffer.collect(pipeline)?;
            let partitions = cut_between_groups(rows, keys, &input.types(), &buffer)?;
            pipeline = Pipeline::of_parts(partitions, &self.buffer_metrics, |rows, emit| {
                rows.emit(context, emit)
            });
            args.push(input.columns.len());
        }
        Ok(pipeline.through(&node.metrics, move || {
            Ok(MapOperator {
                mapping: (self.mapper.mapping)(),
                args: args.clone(),
                passed_through: self.passed_through.as_deref(),
                latest: None,
                context,
            })
        }))
    }
}

/// Cuts sorted rows into partitions of whole groups, and adds the column that says where each
/// group starts.
fn cut_between_groups(
    rows: Rows,
    keys: &[usize],
    types: &[DataType],
    buffer: &RowBuffer,
) -> Result<Vec<Rows>> {
    let wanted_rows = (rows.count() / WANTED_PARTITIONS).clamp(1, buffer.context.morsel_rows());
    let key_types = Vec::from_iter(keys.iter().map(|at| types[*at].clone()));
    let (mut partitions, mut open, mut open_rows) = (Vec::new(), Rows::default(), 0);
    let mut previous_key: Option<Batch> = None;
    for chunk in rows.chunks {
        buffer.context.query.check_cancelled()?;
        let mut batch = chunk.load()?;
        let own_keys = batch.project(keys);
        let mut starts = group_starts(&own_keys);
        starts[0] = previous_key.is_none_or(|previous| {
            group_starts(&concat(&[previous, own_keys.slice(0, 1)], &key_types))[1]
        });
        previous_key = Some(own_keys.slice(batch.rows - 1, 1));
        let flags = Flat::new(Values::Bool(starts.as_slice().into()), None);
        batch.columns.push(flags.into());
        let mut from = 0;
        for row in (0..batch.rows).filter(|row| starts[*row]) {
            if open_rows + row - from >= wanted_rows {
                buffer.append(&mut open, &batch.slice(from, row - from))?;
                partitions.push(std::mem::take(&mut open));
                (from, open_rows) = (row, 0);
            }
        }
        buffer.append(&mut open, &batch.slice(from, batch.rows - from))?;
        open_rows += batch.rows - from;
    }
    partitions.extend((open_rows > 0).then_some(open));
    Ok(partitions)
}

/// For each row but the first, whether it differs from the row before.
fn group_starts(keys: &Batch) -> Vec<bool> {
    let columns = Vec::from_iter((0..keys.columns.len()).map(KeyColumn::ascending));
    let mut starts = vec![false; keys.rows];
    Order::new(keys, &columns).mark_changes(&Vec::from_iter(0..keys.rows as u32), &mut starts);
    starts
}

struct MapOperator<'a> {
    mapping: Box<dyn Mapping>,
    args: Vec<usize>,
    passed_through: Option<&'a [usize]>,
    /// The passed-through columns of the latest batch.
    latest: Option<Batch>,
    context: &'a Context,
}

impl Operator for MapOperator<'_> {
    fn push(&mut self, batch: Batch, next: Emit) -> Result<Flow> {
        self.latest = self.passed_through.map(|columns| batch.project(columns));
        let mut emit = |made| pass_on(made, self.latest.as_ref(), self.context, next);
        self.mapping.push(batch.project(&self.args), &mut emit)
    }

    fn end_morsel(&mut self, next: Emit) -> Result<Flow> {
        let mut emit = |made| pass_on(made, self.latest.as_ref(), self.context, next);
        self.mapping.finish(&mut emit)
    }
}

fn pass_on(mut made: Batch, input: Option<&Batch>, context: &Context, next: Emit) -> Result<Flow> {
    if let Some(input) = input {
        let rows = input_rows(made.columns.pop(), input.rows)
            .ok_or_else(|| Error::internal("a mapper did not say which rows it used"))?;
        let own = std::mem::replace(&mut made.columns, input.select(&rows.into()).columns);
        made.columns.extend(own);
    }
    emit_in_chunks(&made, &context.settings, next)
}

fn input_rows(numbers: Option<Vector>, count: usize) -> Option<Vec<u32>> {
    let Values::I32(numbers) = numbers?.into_flat().values else {
        return None;
    };
    let checked = |number: &i32| u32::try_from(*number).ok().filter(|it| *it < count as u32);
    numbers.iter().map(checked).collect()
}
