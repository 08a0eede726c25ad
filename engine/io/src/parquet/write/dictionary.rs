//! Gives a chunk's values dictionary codes, or finds out early that they repeat too little.

use std::sync::Arc;

use parquet::basic::Type as Physical;
use tributary_plan::{Flat, Vector};

use super::interner::{Interner, NO_CODE};
use super::plain::to_physical;
use super::shred::Leaf;

/// The limit in bytes is the one that other writers use, since readers must hold a dictionary
/// whole.
const LARGEST_DICTIONARY: usize = 1 << 20;
/// A dictionary is worth its cost only if each entry stands for at least this many values.
const VALUES_PER_ENTRY: usize = 4;
/// After each run of this many values, the writer checks whether the dictionary is still worth
/// building.
const SAMPLE: usize = 2048;

pub(super) struct Dictionary {
    pub entries: Flat,
    /// The code of each value of the chunk, in order.
    pub codes: Vec<u32>,
}

impl Dictionary {
    pub fn of(leaves: &[Leaf], physical: Physical) -> Option<Self> {
        let total: usize = leaves.iter().map(|leaf| leaf.values.len()).sum();
        if total == 0 || matches!(physical, Physical::BOOLEAN | Physical::FIXED_LEN_BYTE_ARRAY) {
            return None;
        }
        let mut table = Interner::new(physical);
        let mut codes = Vec::with_capacity(total);
        // The input may have a dictionary already. This holds it, with our code for each of its
        // entries that has been met.
        let mut incoming: Option<(&Arc<Flat>, Vec<u32>)> = None;
        for leaf in leaves {
            for start in (0..leaf.values.len()).step_by(SAMPLE) {
                let len = SAMPLE.min(leaf.values.len() - start);
                match &leaf.values {
                    Vector::Dictionary {
                        codes: theirs,
                        values,
                    } if values.len() * VALUES_PER_ENTRY
                        <= leaf.values.len().max(total / leaves.len().min(16)) =>
                    {
                        incoming.take_if(|(known, _)| !Arc::ptr_eq(known, values));
                        let (_, ours) =
                            incoming.get_or_insert_with(|| (values, vec![NO_CODE; values.len()]));
                        table.translate(
                            values,
                            &theirs[start..start + len],
                            ours,
                            physical,
                            &mut codes,
                        );
                    }
                    other => table.intern(
                        &to_physical(other.slice(start, len).into_flat(), physical),
                        &mut codes,
                    ),
                }
                if table.bytes() > LARGEST_DICTIONARY
                    || !is_promising(table.len(), codes.len(), total)
                {
                    return None;
                }
            }
        }
        Some(Self {
            entries: table.into_entries(),
            codes,
        })
    }
}

/// Whether a dictionary that has `entries` after the first `seen` values is likely to stay small
/// enough for a chunk of `total` values.
fn is_promising(entries: usize, seen: usize, total: usize) -> bool {
    let (most, seen) = ((total / VALUES_PER_ENTRY).max(1) as f64, seen as f64);
    // This is how many distinct values `seen` random draws would give if the chunk had the most
    // that are allowed. A margin for chance is added below.
    let expected = -most * (-seen / most).exp_m1();
    entries as f64 <= expected + (2.0 * (seen - expected).sqrt()).min(most)
}

impl Interner {
    /// Looks up each entry of an incoming dictionary once, when a row first has it.
    fn translate(
        &mut self,
        values: &Flat,
        theirs: &[u32],
        ours: &mut [u32],
        physical: Physical,
        codes: &mut Vec<u32>,
    ) {
        let start = codes.len();
        codes.extend(theirs.iter().map(|&code| ours[code as usize]));
        if !codes[start..].contains(&NO_CODE) {
            return;
        }
        let is_new = |code: &u32| ours[*code as usize] == NO_CODE;
        let (new, mut new_codes) = (
            Vec::from_iter(theirs.iter().copied().filter(is_new)),
            Vec::new(),
        );
        self.intern(&to_physical(values.take(&new), physical), &mut new_codes);
        for (their_code, our_code) in new.into_iter().zip(new_codes) {
            ours[their_code as usize] = our_code;
        }
        codes.truncate(start);
        codes.extend(theirs.iter().map(|&code| ours[code as usize]));
    }
}
