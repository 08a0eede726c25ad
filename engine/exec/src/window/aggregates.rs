//! Computes any aggregate over any frame, in O(n log n) time at worst.
//!
//! Each distinct frame is treated as a group. If the frames are short, each is fed its rows.
//! Otherwise they are combined from the states of a segment tree, which is built one level at a
//! time and never held whole.

use std::ops::Range;

use arrow_buffer::ScalarBuffer;
use tributary_plan::{
    Accumulator, AggregateCall, Batch, Expr, Flat, Frame, FrameBound, Groups, Result, Vector,
};

use super::Sorted;
use crate::aggregate::Call;

/// While the average row is in at most this many frames, feeding each frame its rows is as cheap as
/// the segment tree.
const MOST_FRAMES_PER_ROW: usize = 16;

/// How many rows or states go to an accumulator at a time.
const STRIDE: usize = 8192;

impl Sorted<'_> {
    /// The call over a batch that has only the columns that it reads, followed by the rows'
    /// positions if it needs them.
    fn arguments(&self, call: &AggregateCall) -> (Call, Batch) {
        let rows = self.batch.rows;
        let column = |expr: &Expr| match expr.as_literal() {
            Some(value) => Vector::constant(value, expr.data_type(), rows),
            None => self.column(expr).clone().into_flat().into(),
        };
        let mut columns: Vec<Vector> = call.exprs().map(column).collect();
        if call.function.is_order_sensitive {
            let first = (self.position - self.own.start) as i64;
            columns.push(Flat::from(Vec::from_iter(first..first + rows as i64)).into());
        }
        let call = Call {
            function: call.function.clone(),
            args: (0..call.args.len()).collect(),
            filter: call.filter.as_ref().map(|_| call.args.len()),
        };
        (call, Batch::new(columns, rows))
    }

    /// The aggregate's state over a range of rows, as a batch of one row.
    pub(super) fn state_of(&self, call: &AggregateCall, range: Range<usize>) -> Result<Batch> {
        let (call, rows) = self.arguments(call);
        let mut state = (call.function.accumulator)();
        state.resize(1);
        let group = Groups::One { rows: range.len() };
        call.update(state.as_mut(), group, &rows.slice(range.start, range.len()))?;
        Ok(Batch::new(
            state.take_state().into_iter().map(Vector::from).collect(),
            1,
        ))
    }

    /// The aggregate's value for each row of `own`. `number` is the call's index among the window's
    /// calls.
    pub(super) fn aggregate(
        &self,
        number: usize,
        call: &AggregateCall,
        frame: &Frame,
    ) -> Result<Vector> {
        let (call, rows) = self.arguments(call);
        let mut frames = self.frames(frame);
        let mut groups = Vec::with_capacity(frames.len());
        for (group, same) in frames.chunk_by(|a, b| a == b).enumerate() {
            groups.resize(groups.len() + same.len(), group as u32);
        }
        frames.dedup();
        let mut results = (call.function.accumulator)();
        results.resize(frames.len());
        if frames.iter().map(Range::len).sum::<usize>() <= MOST_FRAMES_PER_ROW * rows.rows {
            feed_rows(&call, &rows, &frames, results.as_mut())?;
        } else {
            feed_tree(&call, &rows, frames, results.as_mut())?;
        }
        for (side, bound) in [&frame.start, &frame.end].into_iter().enumerate() {
            if let (FrameBound::Unbounded, Some(Some(state))) =
                (bound, self.outside[side].states.get(number))
            {
                let edge = if side == 0 {
                    self.own.start
                } else {
                    self.own.end - 1
                };
                let partition = self
                    .partitions
                    .iter()
                    .find(|rows| rows.contains(&edge))
                    .unwrap_or_default();
                let group = |row: usize| {
                    groups[row.clamp(self.own.start, self.own.end - 1) - self.own.start]
                };
                let pairs =
                    (group(partition.start)..=group(partition.end - 1)).map(|group| (group, 0));
                in_strides(pairs, |groups, rows| {
                    results.merge(groups, &state.select(rows).columns)
                })?;
            }
        }
        Ok(Vector::from(results.finish()?).select(&groups.into()))
    }
}

/// Hands pairs of a group and a row to `feed`, some thousands at a time.
fn in_strides(
    mut pairs: impl Iterator<Item = (u32, u32)>,
    mut feed: impl FnMut(Groups, &ScalarBuffer<u32>) -> Result<()>,
) -> Result<()> {
    loop {
        let (groups, rows): (Vec<u32>, Vec<u32>) = pairs.by_ref().take(STRIDE).unzip();
        if rows.is_empty() {
            return Ok(());
        }
        feed(Groups::Each(&groups), &rows.into())?;
    }
}

fn feed_rows(
    call: &Call,
    rows: &Batch,
    frames: &[Range<u32>],
    results: &mut dyn Accumulator,
) -> Result<()> {
    let pairs = frames.iter().zip(0..);
    let pairs = pairs.flat_map(|(frame, group)| frame.clone().map(move |row| (group, row)));
    in_strides(pairs, |groups, picked| {
        call.update(results, groups, &rows.select(picked))
    })
}

fn feed_tree(
    call: &Call,
    rows: &Batch,
    mut frames: Vec<Range<u32>>,
    results: &mut dyn Accumulator,
) -> Result<()> {
    let mut level = (call.function.accumulator)();
    let mut nodes = rows.rows as u32;
    level.resize(nodes as usize);
    call.update(
        level.as_mut(),
        Groups::Each(&Vec::from_iter(0..nodes)),
        rows,
    )?;
    while frames.iter().any(|frame| !frame.is_empty()) {
        let states = level.take_state().into_iter().map(Vector::from).collect();
        let states = Batch::new(states, nodes as usize);

        // At each end, a frame takes the node whose sibling is outside the frame. The rest of the
        // frame is covered by the level above.
        let ends = frames
            .iter()
            .zip(0..)
            .filter(|(frame, _)| !frame.is_empty());
        let firsts = ends.clone().map(|(frame, group)| (group, frame.start));
        let lasts = ends.map(|(frame, group)| (group, frame.end - 1));
        let odd_ones = firsts
            .filter(|(_, node)| node % 2 == 1)
            .chain(lasts.filter(|(_, node)| node % 2 == 0));
        in_strides(odd_ones, |groups, picked| {
            results.merge(groups, &states.select(picked).columns)
        })?;
        for frame in &mut frames {
            *frame = frame.start.div_ceil(2)..frame.end / 2;
        }

        let parents: Vec<u32> = (0..nodes).map(|node| node / 2).collect();
        nodes = nodes.div_ceil(2);
        level.resize(nodes as usize);
        level.merge(Groups::Each(&parents), &states.columns)?;
    }
    Ok(())
}
