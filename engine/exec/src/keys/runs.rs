//! Rows often come in runs with the same key, such as an order's lines or a session's events. Each
//! run is then looked up in the hash table only once.

use multiversion::multiversion;
use tributary_plan::{Batch, Values, Vector};

use super::{high_ordinals, is_number, ordinals};

/// Whether a batch has runs is judged from this many of its first rows.
const ROWS_SAMPLED: usize = 64;
const MOST_RUNS_IN_SAMPLE: usize = 40;

/// The number of each row's key. `look_up` is given either all rows, or the first row of each run.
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

/// Whether so few distinct keys are possible that looking each row up costs no more than finding
/// the runs.
fn is_tiny(keys: &Batch) -> bool {
    keys.columns.len() <= 2
        && keys
            .columns
            .iter()
            .all(|column| column.base().len() <= ROWS_SAMPLED)
}

/// Whether each row starts a run. A run may be split where the key does not change, but never
/// continues where it does.
fn run_starts(keys: &Batch) -> Vec<bool> {
    let mut starts: Vec<bool> = (0..keys.rows).map(|row| row == 0).collect();
    let mut seen_codes = std::ptr::null();
    for column in &keys.columns {
        match (column, &column.base().values) {
            (Vector::Constant { .. }, _) => {}
            (Vector::Dictionary { codes, .. }, _) if codes.as_ptr() == seen_codes => {}
            // Numbers are compared by value. In a filtered batch every row has its own code, so
            // equal codes would find no runs.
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
