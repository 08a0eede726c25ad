//! Hashes of values, the same in every layout, thread and run.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::FixedState;
use tributary_plan::{Batch, StringView, Strings, Values, Vector};

use super::{as_bytes, is_number, ordinals};

/// 2^64 divided by the golden ratio.
const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
const SEED: u64 = 0x243f_6a88_85a3_08d3;
const NULL_HASH: u64 = 0x1319_8a2e_0370_7344;

/// Every bit of the result depends on every bit of both arguments.
#[inline(always)]
pub(super) fn mix(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash ^ word) * u128::from(MULTIPLIER);
    (product as u64 ^ (product >> 64) as u64).wrapping_mul(MULTIPLIER)
}

#[inline(always)]
pub(crate) fn hash_integer(integer: i64) -> u64 {
    mix(SEED, integer as u64)
}

#[inline(always)]
pub(super) fn hash_string(strings: &Strings, view: &u128) -> u64 {
    if StringView::len(*view) <= StringView::MAX_INLINE {
        return mix(hash_integer(*view as i64), (*view >> 64) as u64);
    }
    let mut hasher = FixedState::default().build_hasher();
    hasher.write(strings.resolve(view));
    hash_integer(hasher.finish() as i64)
}

/// A hash of each row, over all of the batch's columns.
pub(crate) fn hash_rows(batch: &Batch) -> Vec<u64> {
    let mut hashes = vec![SEED; batch.rows];
    for column in &batch.columns {
        let mut words = match is_number(column.base()) {
            true => ordinals(column),
            false => hash_bytes(&as_bytes(column)).into(),
        };
        if let Some(nulls) = column.nulls() {
            let word = |(word, valid): (&i64, bool)| if valid { *word } else { NULL_HASH as i64 };
            words = words.iter().zip(&nulls).map(word).collect();
        }
        for (hash, word) in hashes.iter_mut().zip(&words) {
            *hash = mix(*hash, *word as u64);
        }
    }
    hashes
}

fn hash_bytes(column: &Vector) -> Vec<i64> {
    let Values::Bytes(strings) = &column.base().values else {
        unreachable!("the column was turned into bytes");
    };
    let hash = |view: &u128| hash_string(strings, view) as i64;
    let base_rows = (0..column.len()).map(|row| column.base_row(row));
    if strings.len() < column.len() {
        let entries: Vec<i64> = strings.views.iter().map(hash).collect();
        return base_rows.map(|row| entries[row]).collect();
    }
    base_rows.map(|row| hash(&strings.views[row])).collect()
}
