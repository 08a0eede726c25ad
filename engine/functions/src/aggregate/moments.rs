//! Variance, correlation and regression, by Welford's updates and Chan's merges, as in Spark.

use tributary_plan::{Accumulator, AggregateCall, DataType as T, Flat, Groups, Result, Vector};

use super::{Signature, capacity_bytes, for_each_row};
use crate::bind::{Builtins, Call};
use crate::kernels::{self, Operand, collect_rows, map_numbers};

pub(super) fn register(functions: &mut Builtins) {
    functions.aggregate("var_pop", |call| {
        of_one(call, |[n, _, m2, ..]| Some(m2 / n))
    });
    functions.aggregate("var_samp variance", |call| of_one(call, sample_variance));
    functions.aggregate("stddev_pop", |call| {
        of_one(call, |[n, _, m2, ..]| Some((m2 / n).sqrt()))
    });
    functions.aggregate("stddev_samp stddev std", |call| {
        of_one(call, |state| sample_variance(state).map(f64::sqrt))
    });
    functions.aggregate("skewness", |call| {
        of_one(call, |[n, _, m2, m3, _]| {
            (m2 != 0.0).then(|| n.sqrt() * m3 / (m2 * m2 * m2).sqrt())
        })
    });
    functions.aggregate("kurtosis", |call| {
        of_one(call, |[n, _, m2, _, m4]| {
            (m2 != 0.0).then(|| n * m4 / (m2 * m2) - 3.0)
        })
    });

    functions.aggregate("covar_pop", |call| of_two(call, |[n, .., xy]| Some(xy / n)));
    functions.aggregate("covar_samp", |call| {
        of_two(call, |[n, .., xy]| (n > 1.0).then(|| xy / (n - 1.0)))
    });
    functions.aggregate("corr", |call| {
        correlating(call, |state @ [n, ..]| {
            correlation(state).filter(|_| n > 1.0)
        })
    });
    functions.aggregate("regr_syy", |call| of_two(call, |[.., yy, _, _]| Some(yy)));
    functions.aggregate("regr_sxx", |call| of_two(call, |[.., xx, _]| Some(xx)));
    functions.aggregate("regr_sxy", |call| of_two(call, |[.., xy]| Some(xy)));
    // These two functions take x first, as Spark's do. The order changes the last digit of the
    // result.
    functions.aggregate("regr_slope", |mut call| {
        call.args.reverse();
        of_two(call, |[.., xx, _, xy]| (xx != 0.0).then(|| xy / xx))
    });
    functions.aggregate("regr_intercept", |mut call| {
        call.args.reverse();
        of_two(call, |[_, x, y, xx, _, xy]| {
            (xx != 0.0).then(|| y - xy / xx * x)
        })
    });
    functions.aggregate("regr_r2", |call| {
        correlating(call, |state @ [.., xx, _]| {
            (xx != 0.0).then(|| correlation(state).map_or(1.0, |r| r * r))
        })
    });
}

/// The count, the mean, and the sums of the second to fourth powers of the distances from it.
type OneVariable = [f64; 5];
/// The count, the means of y and x, and the sums of the products yy, xx and xy of the distances.
type TwoVariables = [f64; 6];

fn sample_variance([n, _, m2, ..]: OneVariable) -> Option<f64> {
    (n > 1.0).then(|| m2 / (n - 1.0))
}

fn add_one([n, mean, m2, m3, m4]: OneVariable, value: f64, _: f64) -> OneVariable {
    let (n, delta) = (n + 1.0, value - mean);
    let step = delta / n;
    let (delta2, step2) = (delta * delta, step * step);
    let m2 = m2 + delta * (delta - step);
    let m3 = m3 - 3.0 * step * m2 + delta * (delta2 - step2);
    let m4 = m4 - 4.0 * step * m3 - 6.0 * step2 * m2 + delta * (delta * delta2 - step * step2);
    [n, mean + step, m2, m3, m4]
}

fn merge_one(
    [n, mean, a2, a3, a4]: OneVariable,
    [k, other_mean, b2, b3, b4]: OneVariable,
) -> OneVariable {
    let delta = other_mean - mean;
    let step = delta / (n + k);
    let m2 = a2 + b2 + delta * step * n * k;
    let m3 = a3 + b3 + step * step * delta * n * k * (n - k) + 3.0 * step * (n * b2 - k * a2);
    let m4 = a4
        + b4
        + step * step * step * delta * n * k * (n * n - n * k + k * k)
        + 6.0 * step * step * (n * n * b2 + k * k * a2)
        + 4.0 * step * (n * b3 - k * a3);
    [n + k, mean + step * k, m2, m3, m4]
}

fn correlation([.., yy, xx, xy]: TwoVariables) -> Option<f64> {
    (xx * yy != 0.0).then(|| xy / (xx * yy).sqrt())
}

fn add_two([n, mean_y, mean_x, yy, xx, xy]: TwoVariables, y: f64, x: f64) -> TwoVariables {
    let (n, dy, dx) = (n + 1.0, y - mean_y, x - mean_x);
    let (mean_y, mean_x) = (mean_y + dy / n, mean_x + dx / n);
    [
        n,
        mean_y,
        mean_x,
        yy + dy * (dy - dy / n),
        xx + dx * (dx - dx / n),
        xy + dy * (x - mean_x),
    ]
}

/// Adds a row for a correlation. Spark updates the sums of squares by another formula there, which
/// rounds differently.
fn add_correlated(
    state @ [_, old_y, old_x, yy, xx, _]: TwoVariables,
    y: f64,
    x: f64,
) -> TwoVariables {
    let [n, mean_y, mean_x, .., xy] = add_two(state, y, x);
    [
        n,
        mean_y,
        mean_x,
        yy + (y - old_y) * (y - mean_y),
        xx + (x - old_x) * (x - mean_x),
        xy,
    ]
}

fn merge_two([n, mean_y, mean_x, yy, xx, xy]: TwoVariables, other: TwoVariables) -> TwoVariables {
    let (k, dy, dx) = (other[0], other[1] - mean_y, other[2] - mean_x);
    let (step_y, step_x) = (dy / (n + k), dx / (n + k));
    [
        n + k,
        mean_y + step_y * k,
        mean_x + step_x * k,
        yy + other[3] + dy * step_y * n * k,
        xx + other[4] + dx * step_x * n * k,
        xy + other[5] + dy * step_x * n * k,
    ]
}

fn of_one(call: Call, result: fn(OneVariable) -> Option<f64>) -> Result<AggregateCall> {
    call.arity(1..=1)?;
    bind(call, add_one, merge_one, result)
}

fn of_two(call: Call, result: fn(TwoVariables) -> Option<f64>) -> Result<AggregateCall> {
    call.arity(2..=2)?;
    bind(call, add_two, merge_two, result)
}

fn correlating(call: Call, result: fn(TwoVariables) -> Option<f64>) -> Result<AggregateCall> {
    call.arity(2..=2)?;
    bind(call, add_correlated, merge_two, result)
}

fn bind<const N: usize>(
    mut call: Call,
    add: impl Fn([f64; N], f64, f64) -> [f64; N] + Copy + Send + Sync + 'static,
    merge: fn([f64; N], [f64; N]) -> [f64; N],
    result: fn([f64; N]) -> Option<f64>,
) -> Result<AggregateCall> {
    (0..call.args.len()).try_for_each(|index| call.coerce(index, &T::Double))?;
    Signature::new(T::Double, vec![T::Double; N]).bind(call, move || Moments {
        states: Vec::new(),
        add,
        merge,
        result,
    })
}

struct Moments<const N: usize, F> {
    states: Vec<[f64; N]>,
    add: F,
    merge: fn([f64; N], [f64; N]) -> [f64; N],
    /// Computes the result from a state. It is called only for a group that has rows.
    result: fn([f64; N]) -> Option<f64>,
}

impl<const N: usize, F: Fn([f64; N], f64, f64) -> [f64; N] + Send> Accumulator for Moments<N, F> {
    fn resize(&mut self, groups: usize) {
        self.states.resize(groups, [0.0; N]);
    }

    fn update(&mut self, groups: Groups, args: &[Vector]) -> Result<()> {
        let (first, second) = (
            Operand::new(&args[0]),
            args.get(1).map_or(Operand::Constant(0.0), Operand::new),
        );
        for_each_row(groups, kernels::any_null(args).as_ref(), |row, group| {
            self.states[group] = (self.add)(self.states[group], first.get(row), second.get(row));
        });
        Ok(())
    }

    fn merge(&mut self, groups: Groups, state: &[Vector]) -> Result<()> {
        let columns: [Operand<f64>; N] = std::array::from_fn(|index| Operand::new(&state[index]));
        for_each_row(groups, state[0].nulls().as_ref(), |row, group| {
            let (own, other) = (
                &mut self.states[group],
                columns.each_ref().map(|column| column.get(row)),
            );
            if own[0] == 0.0 {
                *own = other;
            } else if other[0] > 0.0 {
                *own = (self.merge)(*own, other);
            }
        });
        Ok(())
    }

    fn take_state(&mut self) -> Vec<Flat> {
        let states = std::mem::take(&mut self.states);
        (0..N)
            .map(|index| map_numbers(&states, |state| state[index]).into())
            .collect()
    }

    fn finish(&mut self) -> Result<Flat> {
        let states = std::mem::take(&mut self.states);
        Ok(collect_rows(states.len(), None, |group| {
            Some(states[group])
                .filter(|state| state[0] > 0.0)
                .and_then(self.result)
        }))
    }

    fn bytes(&self) -> usize {
        capacity_bytes(&self.states)
    }
}
