//! `sum` and `avg`.
//!
//! Integers, decimals and intervals are added exactly, and only the total is held to its type. So
//! whether a sum overflows does not depend on the order of rows, or on the number of threads.

use arrow_buffer::{NullBuffer, i256};
use multiversion::multiversion;
use tributary_plan::{
    Accumulator, AggregateCall, DataType as T, Expr, Flat, Groups, IntervalUnit, Result, Values,
    Vector, some_nulls,
};

use super::{FEW_GROUPS, LANES, Signature, capacity_bytes, for_each_row};
use crate::bind::{Builtins, Call};
use crate::errors::{interval_overflow, overflow, tolerate_with};
use crate::kernels::{self, collect_rows, decimal, map_numbers, numbers};

/// Spark averages decimals of up to this precision as doubles, which shows in how ties round.
const AVERAGED_AS_DOUBLES: i32 = 11;

pub(super) fn register(functions: &mut Builtins) {
    functions.aggregate("sum try_sum", |call| bind(call, false));
    functions.aggregate("avg try_avg", |call| bind(call, true));
    functions.aggregate("mean", |mut call| {
        call.name = "avg";
        bind(call, true)
    });
    functions.aggregate("regr_avgy", |call| average_of_pairs(call, 0));
    functions.aggregate("regr_avgx", |call| average_of_pairs(call, 1));
}

fn average_of_pairs(mut call: Call, index: usize) -> Result<AggregateCall> {
    call.arity(2..=2)?;
    let data_type = call.numeric(1 - index).and(call.numeric(index))?;
    let has_partner = call.args[1 - index].is_not_null();
    call.args = vec![has_partner.choose(call.args[index].clone(), Expr::null(data_type))];
    call.name = "avg";
    bind(call, true)
}

fn bind(mut call: Call, averages: bool) -> Result<AggregateCall> {
    call.arity(1..=1)?;
    if *call.type_of(0) == T::Timestamp {
        call.cast(0, &T::Double)?;
    }
    let input = call.number_or_interval(0)?;
    if input.is_floating() {
        call.cast(0, &T::Double)?;
        let signature = Signature::new(T::Double, vec![T::Double, T::BigInt]);
        return signature.bind(call, move || FloatSum {
            states: Vec::new(),
            averages,
        });
    }
    let (precision, scale) = decimal::shape(&input).unwrap_or_default();
    let data_type = match (&input, averages) {
        (T::Decimal { .. }, false) => decimal::bounded(precision + 10, scale),
        (T::Decimal { .. }, true) => decimal::bounded(precision + 4, scale + 4),
        (T::YearMonthInterval(..), true) => {
            T::YearMonthInterval(IntervalUnit::Year, IntervalUnit::Month)
        }
        (T::DayTimeInterval(..), true) => {
            T::DayTimeInterval(IntervalUnit::Day, IntervalUnit::Second)
        }
        (T::YearMonthInterval(..) | T::DayTimeInterval(..), false) => input.clone(),
        (_, false) => T::BigInt,
        (_, true) => T::Double,
    };
    let is_strict = call.is_strict() || !input.is_numeric() && !call.is_try();
    let empty = ExactSum {
        states: Vec::new(),
        overflows: Vec::new(),
        may_pass_128_bits: input.is_decimal() && precision > 19,
        wraps: data_type == T::BigInt && !is_strict && !call.is_try(),
        input,
        data_type: data_type.clone(),
        averages,
        is_strict,
    };
    let mut state_types = vec![T::decimal(38, 0), T::BigInt];
    state_types.extend(empty.may_pass_128_bits.then_some(T::BigInt));
    let can_fail = is_strict && (!averages || precision > 34 || !data_type.is_numeric());
    Signature {
        can_fail,
        ..Signature::new(data_type, state_types)
    }
    .bind(call, move || empty.clone())
}

#[derive(Clone, Copy, Default)]
struct State<N> {
    sum: N,
    count: i64,
}

#[derive(Clone)]
struct ExactSum {
    states: Vec<State<i64>>,
    /// For each group, the part of its sum that did not fit the state's 64 bits. It stays empty
    /// until some sum overflows.
    overflows: Vec<i256>,
    input: T,
    data_type: T,
    /// Whether a sum may need more than 128 bits. The state then has a third column for the higher
    /// bits.
    may_pass_128_bits: bool,
    averages: bool,
    is_strict: bool,
    wraps: bool,
}

/// Returns the sum, which may have wrapped around, and a number that has at least as many bits as
/// any of the values.
#[multiversion(targets("x86_64+avx2+bmi2"))]
fn sum_and_magnitude(values: &[i64]) -> (i64, u64) {
    let (mut sum, mut bits) = (0i64, 0);
    for &value in values {
        sum = sum.wrapping_add(value);
        bits |= (value ^ value << 1) as u64;
    }
    (sum, bits)
}

/// Returns the sum and the count of each group, when there are few groups. The caller has checked
/// that `values` are too small to overflow.
fn sum_by_lanes(groups: &[u32], values: &[i64], spare_bits: u32) -> [[i64; 2]; FEW_GROUPS] {
    #[inline(always)]
    fn by_lanes<S: Copy + Default>(
        groups: &[u32],
        values: &[i64],
        add: impl Fn(&mut S, i64),
    ) -> [[S; FEW_GROUPS]; LANES] {
        let mut lanes = [[S::default(); FEW_GROUPS]; LANES];
        let ((turns, rest), (value_turns, rest_values)) =
            (groups.as_chunks::<LANES>(), values.as_chunks::<LANES>());
        for (turn, values) in turns.iter().zip(value_turns) {
            for lane in 0..LANES {
                add(
                    &mut lanes[lane][turn[lane] as usize % FEW_GROUPS],
                    values[lane],
                );
            }
        }
        for (lane, (&group, &value)) in lanes.iter_mut().zip(rest.iter().zip(rest_values)) {
            add(&mut lane[group as usize % FEW_GROUPS], value);
        }
        lanes
    }
    /// If the values leave this many bits unused, the count is kept in the low bits of the sum, so
    /// that one addition updates both.
    const COUNT_BITS: u32 = 12;
    let lanes = match values.len().div_ceil(LANES) < 1 << COUNT_BITS && spare_bits >= 2 * COUNT_BITS
    {
        true => by_lanes(groups, values, |both: &mut i64, value| {
            *both += (value << COUNT_BITS) + 1
        })
        .map(|lane| lane.map(|both| [both >> COUNT_BITS, both & ((1 << COUNT_BITS) - 1)])),
        false => by_lanes(groups, values, |state: &mut [i64; 2], value| {
            *state = [state[0] + value, state[1] + 1]
        }),
    };
    std::array::from_fn(|group| [0, 1].map(|part| lanes.iter().map(|lane| lane[group][part]).sum()))
}

/// Adds to a group's 64-bit sum. If that would overflow, it adds to the group's entry in
/// `overflows` instead.
#[inline(always)]
fn add(states: &mut [State<i64>], overflows: &mut Vec<i256>, group: usize, value: i64, count: i64) {
    states[group].count += count;
    match states[group].sum.checked_add(value) {
        Some(sum) => states[group].sum = sum,
        None => add_wide(
            overflows,
            states.len(),
            group,
            i256::from_i128(value.into()),
        ),
    }
}

#[cold]
fn add_wide(overflows: &mut Vec<i256>, groups: usize, group: usize, value: i256) {
    overflows.resize(groups, i256::ZERO);
    overflows[group] = overflows[group].wrapping_add(value);
}

impl ExactSum {
    /// Adds a batch with no nulls to few groups, if its values are too small to overflow within it.
    fn add_small(&mut self, groups: Groups, values: &[i64]) -> bool {
        let (total, magnitude) = sum_and_magnitude(values);
        let (spare_bits, row_bits) = (
            magnitude.leading_zeros(),
            usize::BITS - values.len().leading_zeros(),
        );
        let Self {
            states, overflows, ..
        } = self;
        match groups {
            _ if spare_bits < row_bits => return false,
            Groups::One { rows } => add(states, overflows, 0, total, rows as i64),
            Groups::Each(groups) => {
                let totals = sum_by_lanes(groups, values, spare_bits);
                for (group, [sum, count]) in (0..states.len()).zip(totals) {
                    add(states, overflows, group, sum, count);
                }
            }
        }
        true
    }

    fn add_rows(&mut self, groups: Groups, flat: &Flat, count: impl Fn(usize) -> i64) {
        let (states, overflows, nulls) = (
            self.states.as_mut_slice(),
            &mut self.overflows,
            flat.nulls.as_ref(),
        );
        if let Values::I128(wide) = &flat.values {
            overflows.resize(states.len(), i256::ZERO);
            return for_each_row(groups, nulls, |row, group| {
                states[group].count += count(row);
                overflows[group] = overflows[group].wrapping_add(i256::from_i128(wide[row]));
            });
        }
        let values = kernels::widen_integers(&flat.values);
        let values = &values[..];
        for_each_row(groups, nulls, |row, group| {
            add(states, overflows, group, values[row], count(row))
        });
    }

    fn total(&self, group: usize) -> i256 {
        let narrow = i256::from_i128(self.states[group].sum.into());
        narrow.wrapping_add(self.overflows.get(group).copied().unwrap_or(i256::ZERO))
    }

    /// Returns a group's sum or average, or `None` if that does not fit the result's type.
    fn result(&self, group: usize) -> Option<i128> {
        let (total, count) = (self.total(group), self.states[group].count);
        let (precision, scale) = decimal::shape(&self.input).unwrap_or_default();
        let wide_count = i256::from_i128(count.into());
        match self.data_type {
            T::Decimal {
                precision: digits,
                scale: places,
            } => {
                let exact = match self.averages {
                    false => total.to_i128(),
                    true if precision <= AVERAGED_AS_DOUBLES => {
                        let mean = total.as_i128() as f64 / count as f64;
                        decimal::from_double(
                            mean / decimal::power_of_ten(scale) as f64,
                            places.into(),
                        )
                    }
                    true => decimal::divide_rounding_wide(
                        decimal::shift_wide(total, i32::from(places) - scale)?,
                        wide_count,
                    ),
                };
                decimal::fit(exact?, digits.into())
            }
            _ if self.wraps => Some((total.as_i128() as i64).into()),
            _ => {
                let (least, greatest) = kernels::integer_bounds(&self.data_type);
                let total = total
                    .to_i128()
                    .filter(|total| (least.into()..=greatest.into()).contains(total))?;
                Some(if self.averages {
                    decimal::divide_rounding(total, count.into())
                } else {
                    total
                })
            }
        }
    }

    fn results(&self) -> Result<Flat> {
        let (groups, nulls) = (self.states.len(), empty_groups(&self.states));
        if self.data_type == T::Double {
            let mean =
                |group| Some(self.total(group).as_i128() as f64 / self.states[group].count as f64);
            return Ok(collect_rows(groups, nulls.as_ref(), mean));
        }
        let largest = match self.data_type {
            T::Decimal { precision, .. } => {
                decimal::narrow_power_of_ten(precision.into()).map_or(i64::MAX, |limit| limit - 1)
            }
            _ => kernels::integer_bounds(&self.data_type).1,
        };
        let fits = |state: &State<i64>| state.sum.unsigned_abs() <= largest as u64;
        let results =
            match !self.averages && self.overflows.is_empty() && self.states.iter().all(fits) {
                true => Flat::new(
                    map_numbers(&self.states, |state| state.sum).into(),
                    nulls.clone(),
                ),
                false => {
                    let wide = collect_rows(groups, nulls.as_ref(), |group| self.result(group));
                    kernels::narrowest_decimals(wide)
                }
            };
        if self.is_strict && !kernels::new_nulls(&results, nulls.as_ref()).is_empty() {
            let function = if self.averages { "try_avg" } else { "try_sum" };
            let error = if self.input.is_numeric() {
                overflow(&self.data_type)
            } else {
                interval_overflow()
            };
            return Err(error.with_help(tolerate_with(function)));
        }
        Ok(match results.values {
            Values::I64(narrow) => Flat::new(
                kernels::cut_to_width(narrow, &self.data_type),
                results.nulls,
            ),
            _ => results,
        })
    }
}

fn empty_groups<N>(states: &[State<N>]) -> Option<NullBuffer> {
    some_nulls(kernels::mask_of(states, |state| state.count > 0))
}

impl Accumulator for ExactSum {
    fn resize(&mut self, groups: usize) {
        self.states.resize(groups, State::default());
    }

    fn update(&mut self, groups: Groups, args: &[Vector]) -> Result<()> {
        let mut flat = args[0].flat().into_owned();
        if !matches!(flat.values, Values::I128(_)) {
            let values = kernels::widen_integers(&flat.values);
            let has_few_groups =
                matches!(groups, Groups::One { .. }) || self.states.len() <= FEW_GROUPS;
            if has_few_groups
                && flat.nulls.is_none()
                && values.len() >= 256
                && self.add_small(groups, &values)
            {
                return Ok(());
            }
            flat.values = Values::I64(values);
        }
        self.add_rows(groups, &flat, |_| 1);
        Ok(())
    }

    fn merge(&mut self, groups: Groups, state: &[Vector]) -> Result<()> {
        let counts = state[1].flat();
        let counts = numbers::<i64>(&counts);
        self.add_rows(groups, &state[0].flat(), |row| counts[row]);
        if let Some(highs) = state.get(2).map(Vector::flat) {
            let highs = numbers::<i64>(&highs);
            if highs.iter().any(|high| *high != 0) {
                for_each_row(groups, state[2].nulls().as_ref(), |row, group| {
                    add_wide(
                        &mut self.overflows,
                        self.states.len(),
                        group,
                        i256::from_parts(0, highs[row].into()),
                    );
                });
            }
        }
        Ok(())
    }

    fn take_state(&mut self) -> Vec<Flat> {
        let totals = || (0..self.states.len()).map(|group| self.total(group));
        let lows = match self.overflows.is_empty() {
            true => map_numbers(&self.states, |state| state.sum).into(),
            false => kernels::narrowest_decimals(totals().map(i256::as_i128).collect::<Vec<_>>()),
        };
        let mut state = vec![lows, map_numbers(&self.states, |state| state.count).into()];
        if self.may_pass_128_bits {
            // The low 128 bits are read back as a signed number, so the high part makes up for
            // their sign.
            let high = |total: i256| (total.to_parts().1 + i128::from(total.as_i128() < 0)) as i64;
            state.push(totals().map(high).collect::<Vec<_>>().into());
        }
        (self.states, self.overflows) = Default::default();
        state
    }

    fn finish(&mut self) -> Result<Flat> {
        let results = self.results();
        (self.states, self.overflows) = Default::default();
        results
    }

    fn bytes(&self) -> usize {
        capacity_bytes(&self.states) + capacity_bytes(&self.overflows)
    }
}

/// Adds in the order of the rows, as Spark does, since another order rounds differently.
struct FloatSum {
    states: Vec<State<f64>>,
    averages: bool,
}

impl FloatSum {
    fn add_rows(&mut self, groups: Groups, flat: &Flat, count: impl Fn(usize) -> i64) {
        let (states, values) = (self.states.as_mut_slice(), numbers::<f64>(flat));
        let add = |state: &mut State<f64>, row: usize| {
            state.sum += values[row];
            state.count += count(row);
        };
        if let Groups::One { .. } = groups {
            let mut state = states[0];
            for_each_row(groups, flat.nulls.as_ref(), |row, _| add(&mut state, row));
            states[0] = state;
        } else {
            for_each_row(groups, flat.nulls.as_ref(), |row, group| {
                add(&mut states[group], row)
            });
        }
    }
}

impl Accumulator for FloatSum {
    fn resize(&mut self, groups: usize) {
        self.states.resize(groups, State::default());
    }

    fn update(&mut self, groups: Groups, args: &[Vector]) -> Result<()> {
        self.add_rows(groups, &args[0].flat(), |_| 1);
        Ok(())
    }

    fn merge(&mut self, groups: Groups, state: &[Vector]) -> Result<()> {
        let counts = state[1].flat();
        let counts = numbers::<i64>(&counts);
        self.add_rows(groups, &state[0].flat(), |row| counts[row]);
        Ok(())
    }

    fn take_state(&mut self) -> Vec<Flat> {
        let states = std::mem::take(&mut self.states);
        vec![
            map_numbers(&states, |state| state.sum).into(),
            map_numbers(&states, |state| state.count).into(),
        ]
    }

    fn finish(&mut self) -> Result<Flat> {
        let states = std::mem::take(&mut self.states);
        let result = |State { sum, count }| {
            if self.averages {
                sum / count as f64
            } else {
                sum
            }
        };
        Ok(Flat::new(
            map_numbers(&states, result).into(),
            empty_groups(&states),
        ))
    }

    fn bytes(&self) -> usize {
        capacity_bytes(&self.states)
    }
}
