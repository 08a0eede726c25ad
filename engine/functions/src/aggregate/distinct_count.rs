//! `approx_count_distinct`: HyperLogLog, with Spark's hash and number of registers.
//!
//! Between 2.5 and 5 times the number of registers, Spark corrects the estimate from a table of
//! measured biases. We do not, and differ from it there by up to 2%. Elsewhere the answers are equal.

use tributary_plan::{
    Accumulator, AggregateCall, DataType as T, Flat, Groups, Result, StringsBuilder, Value, Values,
    Vector,
};

use super::{Signature, capacity_bytes, for_each_row};
use crate::bind::{Builtins, Call};
use crate::kernels::Cell;
use crate::scalar::hash::{SEED, hash_cell, xxhash64};

const DEFAULT_DEVIATION: f64 = 0.05;

pub(super) fn register(functions: &mut Builtins) {
    functions.aggregate("approx_count_distinct", bind);
}

fn bind(mut call: Call) -> Result<AggregateCall> {
    call.arity(1..=2)?;
    let data_type = call.type_of(0).clone();
    call.orderable(&data_type)?;
    let mut deviation = DEFAULT_DEVIATION;
    if call.args.len() == 2 {
        call.coerce(1, &T::Double)?;
        deviation = if let Value::Double(given) = call.constant(1)? {
            given
        } else {
            0.0
        };
    }
    let index_bits @ 4..=20 = (2.0 * (1.106 / deviation).log2()).ceil() as u32 else {
        return Err(call.mismatch("takes a relative deviation from 0.0011 to 0.39"));
    };
    let signature = Signature {
        ignores_duplicates: true,
        ..Signature::new(T::BigInt, vec![T::Binary])
    };
    signature.bind(call, move || Sketches {
        registers: Vec::new(),
        index_bits,
        data_type: data_type.clone(),
    })
}

struct Sketches {
    /// HyperLogLog's registers, one byte each. Every group has one for each value of a hash's first
    /// `index_bits`.
    registers: Vec<u8>,
    index_bits: u32,
    data_type: T,
}

fn estimate(registers: &[u8]) -> i64 {
    let size = registers.len() as f64;
    let alpha = match registers.len() {
        16 => 0.673,
        32 => 0.697,
        64 => 0.709,
        _ => 0.7213 / (1.0 + 1.079 / size),
    };
    let raw = alpha * size * size
        / registers
            .iter()
            .map(|&rank| 1.0 / (1u64 << rank) as f64)
            .sum::<f64>();
    let empty = registers.iter().filter(|rank| **rank == 0).count() as f64;
    let estimate = if empty > 0.0 && raw <= 2.5 * size {
        size * (size / empty).ln()
    } else {
        raw
    };
    estimate.round() as i64
}

impl Accumulator for Sketches {
    fn resize(&mut self, groups: usize) {
        self.registers.resize(groups << self.index_bits, 0);
    }

    fn update(&mut self, groups: Groups, args: &[Vector]) -> Result<()> {
        let bits = self.index_bits;
        for_each_row(groups, args[0].nulls().as_ref(), |row, group| {
            let hash = hash_cell(Cell::at(&args[0], row), &self.data_type, SEED, xxhash64);
            let register = &mut self.registers[group << bits | (hash >> (64 - bits)) as usize];
            *register = (*register).max((hash << bits | 1 << (bits - 1)).leading_zeros() as u8 + 1);
        });
        Ok(())
    }

    fn merge(&mut self, groups: Groups, state: &[Vector]) -> Result<()> {
        for_each_row(groups, state[0].nulls().as_ref(), |row, group| {
            let registers = self.registers[group << self.index_bits..].iter_mut();
            registers
                .zip(Cell::at(&state[0], row).bytes())
                .for_each(|(own, other)| *own = *other.max(own));
        });
        Ok(())
    }

    fn take_state(&mut self) -> Vec<Flat> {
        let mut sketches = StringsBuilder::default();
        std::mem::take(&mut self.registers)
            .chunks(1 << self.index_bits)
            .for_each(|sketch| sketches.push(sketch));
        vec![Values::Bytes(sketches.finish()).into()]
    }

    fn finish(&mut self) -> Result<Flat> {
        let registers = std::mem::take(&mut self.registers);
        Ok(registers
            .chunks(1 << self.index_bits)
            .map(estimate)
            .collect::<Vec<_>>()
            .into())
    }

    fn bytes(&self) -> usize {
        capacity_bytes(&self.registers)
    }
}
