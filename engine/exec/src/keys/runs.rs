//! Rows often come in runs of one key: an order's lines, a session's events. Each run is looked up once.

use multiversion::multiversion;
use tributary_plan::{Batch, Values, Vector};

use super::{high_ordinals, is_number, ordinals};

/// The first rows speak for the batch.
const ROWS_SAMPLED: usize = 64;
const MOST_RUNS_IN_SAMPLE: usize = 40;

/// A number for each row, where `look_up` gives one for each row that it is shown.
pub(crate) fn by_runs(keys: &Batch, look_up: impl FnOnce(&Batch) -> Vec<u32>) -> Vec<u32> {
    let sample = run_starts(&keys.slice(0, keys.rows.min(ROWS_SAMPLED)));
    if sample.iter().filter(|starts| **starts).count() > MOST_RUNS_IN_SAMPLE || is_tiny(keys) {
        return look_up(keys);
    }
    let starts = run_starts(keys);
    let (mut firsts, mut runs) = (vec![0; keys.rows + 1], 0);
    let run_of = |(row, starts): (u32, &bool)| {
        firsts[runs] = row;
        runs += usize::from(*starts);
        runs as u32 - 1
    };
    let mut numbers: Vec<u32> = (0..keys.rows as u32).zip(&starts).map(run_of).collect();
    firsts.truncate(runs);
    let by_run = look_up(&keys.select(&firsts.into()));
    numbers
        .iter_mut()
        .for_each(|run| *run = by_run[*run as usize]);
    numbers
}

/// Whether so few keys are possible that to look one up costs no more than to find a run.
fn is_tiny(keys: &Batch) -> bool {
    keys.columns.len() <= 2
        && keys
            .columns
            .iter()
            .all(|column| column.base().len() <= ROWS_SAMPLED)
}

/// A run may end where the key does not change, but never goes on where it does.
fn run_starts(keys: &Batch) -> Vec<bool> {
    let mut starts: Vec<bool> = (0..keys.rows).map(|row| row == 0).collect();
    let mut seen_codes = std::ptr::null();
    for column in &keys.columns {
        match (column, &column.base().values) {
            (Vector::Constant { .. }, _) => {}
            (Vector::Dictionary { codes, .. }, _) if codes.as_ptr() == seen_codes => {}
            // Rows that a filter left have codes of their own, even where their numbers are equal.
            _ if is_number(column.base()) => {
                for lane in high_ordinals(column).into_iter().chain([ordinals(column)]) {
                    mark_changes(&lane, &mut starts);
                }
                if let Some(nulls) = column.nulls() {
                    mark_changes(&Vec::from_iter(&nulls), &mut starts);
                }
            }
            (Vector::Dictionary { codes, .. }, _) => {
                mark_changes(codes, &mut starts);
                seen_codes = codes.as_ptr();
            }
            (Vector::Flat(flat), Values::Bytes(strings)) if flat.nulls.is_none() => {
                mark_changes(&strings.views, &mut starts);
            }
            _ => starts.fill(true),
        }
    }
    starts
}

#[multiversion(targets("x86_64+avx2"))]
fn mark_changes<T: PartialEq>(values: &[T], starts: &mut [bool]) {
    let (Some(later), Some(starts)) = (values.get(1..), starts.get_mut(1..)) else {
        return;
    };
    for ((before, value), starts) in values.iter().zip(later).zip(starts) {
        *starts |= before != value;
    }
}
