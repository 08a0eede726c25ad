//! `count` and its relatives.

use arrow_buffer::NullBuffer;
use tributary_plan::{
    Accumulator, AggregateCall, DataType, Flat, Groups, Result, Vector, some_nulls,
};

use super::{FEW_GROUPS, LANES, Signature, capacity_bytes, for_each_row};
use crate::bind::{Builtins, Call};
use crate::kernels;

pub(super) fn register(functions: &mut Builtins) {
    functions.aggregate("count", |call| bind(call, kernels::any_null));
    functions.aggregate("count_if", |mut call| {
        call.arity(1..=1)?;
        call.coerce(0, &DataType::Boolean)?;
        bind(call, |args| some_nulls(args[0].true_mask()))
    });
    functions.aggregate("regr_count", |mut call| {
        call.arity(2..=2)?;
        call.numeric(0).and(call.numeric(1))?;
        bind(call, kernels::any_null)
    });
}

/// Returns a mask that is null at the rows of a batch that are not counted.
type Skipped = fn(&[Vector]) -> Option<NullBuffer>;

fn bind(call: Call, skipped: Skipped) -> Result<AggregateCall> {
    let signature = Signature::new(DataType::BigInt, vec![DataType::BigInt]);
    signature.bind(call, move || Count {
        counts: Vec::new(),
        skipped,
    })
}

struct Count {
    counts: Vec<i64>,
    skipped: Skipped,
}

impl Accumulator for Count {
    fn resize(&mut self, groups: usize) {
        self.counts.resize(groups, 0);
    }

    fn update(&mut self, groups: Groups, args: &[Vector]) -> Result<()> {
        let counts = self.counts.as_mut_slice();
        match (groups, (self.skipped)(args)) {
            (Groups::One { rows }, nulls) => {
                counts[0] += (rows - nulls.map_or(0, |nulls| nulls.null_count())) as i64
            }
            (Groups::Each(groups), None) if counts.len() <= FEW_GROUPS && groups.len() >= 256 => {
                let mut lanes = [[0; LANES]; FEW_GROUPS];
                let (turns, rest) = groups.as_chunks::<LANES>();
                for turn in turns {
                    (0..LANES).for_each(|lane| lanes[turn[lane] as usize % FEW_GROUPS][lane] += 1);
                }
                rest.iter().for_each(|&group| counts[group as usize] += 1);
                for (count, lanes) in counts.iter_mut().zip(lanes) {
                    *count += lanes.iter().sum::<i64>();
                }
            }
            (_, nulls) => for_each_row(groups, nulls.as_ref(), |_, group| counts[group] += 1),
        }
        Ok(())
    }

    fn merge(&mut self, groups: Groups, state: &[Vector]) -> Result<()> {
        let (flat, counts) = (state[0].flat(), self.counts.as_mut_slice());
        let others = kernels::numbers::<i64>(&flat);
        for_each_row(groups, flat.nulls.as_ref(), |row, group| {
            counts[group] += others[row]
        });
        Ok(())
    }

    fn take_state(&mut self) -> Vec<Flat> {
        vec![std::mem::take(&mut self.counts).into()]
    }

    fn finish(&mut self) -> Result<Flat> {
        Ok(self.take_state().remove(0))
    }

    fn bytes(&self) -> usize {
        capacity_bytes(&self.counts)
    }
}
