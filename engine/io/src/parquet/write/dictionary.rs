//! Gives a chunk's values dictionary codes, or finds out early that they repeat too little.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::FixedState;
use parquet::basic::Type as Physical;
use tributary_plan::{Flat, Primitive, StringView, Strings, StringsBuilder, Values, Vector};

use super::plain::to_physical;
use super::shred::Leaf;

/// As in other writers. Readers hold a dictionary whole.
const LARGEST_DICTIONARY: usize = 1 << 20;
/// A dictionary pays if each entry stands for this many values.
const VALUES_PER_ENTRY: usize = 4;
/// The dictionary is judged after every so many values.
const SAMPLE: usize = 2048;
const NO_CODE: u32 = u32::MAX;

pub(super) struct Dictionary {
    pub entries: Flat,
    /// For all the leaves' values.
    pub codes: Vec<u32>,
}

impl Dictionary {
    pub fn of(leaves: &[Leaf], physical: Physical) -> Option<Self> {
        let total: usize = leaves.iter().map(|leaf| leaf.values.len()).sum();
        if total == 0 || matches!(physical, Physical::BOOLEAN | Physical::FIXED_LEN_BYTE_ARRAY) {
            return None;
        }
        let mut table = Table::new();
        let mut codes = Vec::with_capacity(total);
        // An incoming dictionary, and our code for each of its entries that has been met.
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
                if table.bytes > LARGEST_DICTIONARY
                    || !is_promising(table.len(), codes.len(), total)
                {
                    return None;
                }
            }
        }
        Some(Self {
            entries: table.into_entries(physical),
            codes,
        })
    }
}

/// Whether `entries` among the first `seen` values are few enough for a chunk of `total`.
fn is_promising(entries: usize, seen: usize, total: usize) -> bool {
    let (most, seen) = ((total / VALUES_PER_ENTRY).max(1) as f64, seen as f64);
    // As many as `seen` draws from that many values would meet, and a little for chance.
    let expected = -most * (-seen / most).exp_m1();
    entries as f64 <= expected + (2.0 * (seen - expected).sqrt()).min(most)
}

/// The length, a hash, and the top bit, which no offset in a view has.
#[inline(always)]
fn long_key(text: &[u8]) -> u128 {
    1 << 127 | u128::from(FixedState::default().hash_one(text)) << 32 | text.len() as u128
}

/// For strings of one length, which is more than 8.
#[inline(always)]
fn are_equal(a: &[u8], b: &[u8]) -> bool {
    let mut words = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
    words.all(|(a, b)| a == b) && a.last_chunk::<8>() == b.last_chunk::<8>()
}

/// Open addressing. An entry's key is a number's bits, a short string's view, or a long one's hash.
struct Table {
    slots: Vec<u32>,
    keys: Vec<u128>,
    /// Where each long string is in `long_strings`, by its code.
    starts: Vec<u32>,
    long_strings: Vec<u8>,
    bytes: usize,
}

impl Table {
    fn new() -> Self {
        Self {
            slots: vec![NO_CODE; 1024],
            keys: Vec::new(),
            starts: Vec::new(),
            long_strings: Vec::new(),
            bytes: 0,
        }
    }

    fn len(&self) -> usize {
        self.keys.len()
    }

    #[inline(always)]
    fn first_slot(&self, key: u128) -> usize {
        let folded = key as u64 ^ ((key >> 64) as u64).wrapping_mul(0x243f_6a88_85a3_08d3);
        let mixed = (folded ^ folded >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed >> 40) as usize & (self.slots.len() - 1)
    }

    /// `long_string` is empty for any other value.
    #[inline(always)]
    fn code(&mut self, key: u128, bytes: usize, long_string: &[u8]) -> u32 {
        let mut slot = self.first_slot(key);
        loop {
            let code = self.slots[slot];
            let Some(&found) = self.keys.get(code as usize) else {
                return self.insert(slot, key, bytes, long_string);
            };
            if found == key
                && (long_string.is_empty()
                    || are_equal(self.long_string(code as usize), long_string))
            {
                return code;
            }
            slot = (slot + 1) & (self.slots.len() - 1);
        }
    }

    #[inline(always)]
    fn long_string(&self, code: usize) -> &[u8] {
        &self.long_strings[self.starts[code] as usize..][..StringView::len(self.keys[code])]
    }

    #[inline(never)]
    fn insert(&mut self, slot: usize, key: u128, bytes: usize, long_string: &[u8]) -> u32 {
        let code = self.keys.len() as u32;
        self.slots[slot] = code;
        self.keys.push(key);
        self.starts.push(self.long_strings.len() as u32);
        self.long_strings.extend_from_slice(long_string);
        self.bytes += bytes;
        // A sparse table keeps the branch on the first slot predictable.
        if self.keys.len() * 8 > self.slots.len() {
            self.slots = vec![NO_CODE; self.slots.len() * 4];
            for code in 0..self.keys.len() {
                let mut slot = self.first_slot(self.keys[code]);
                while self.slots[slot] != NO_CODE {
                    slot = (slot + 1) & (self.slots.len() - 1);
                }
                self.slots[slot] = code as u32;
            }
        }
        code
    }

    fn intern(&mut self, flat: &Flat, codes: &mut Vec<u32>) {
        match &flat.values {
            Values::I32(numbers) => {
                self.intern_numbers::<u32>(bytemuck::cast_slice(numbers), codes)
            }
            Values::F32(numbers) => {
                self.intern_numbers::<u32>(bytemuck::cast_slice(numbers), codes)
            }
            Values::I64(numbers) => {
                self.intern_numbers::<u64>(bytemuck::cast_slice(numbers), codes)
            }
            Values::F64(numbers) => {
                self.intern_numbers::<u64>(bytemuck::cast_slice(numbers), codes)
            }
            Values::Bytes(strings) => self.intern_strings(strings, codes),
            _ => unreachable!("only these types get a dictionary"),
        }
    }

    fn intern_numbers<T: Copy + Into<u64>>(&mut self, numbers: &[T], codes: &mut Vec<u32>) {
        let key = |bits: &T| u128::from((*bits).into());
        self.intern_with(numbers, codes, key, |table, bits| {
            table.code(key(bits), size_of::<T>(), &[])
        });
    }

    fn intern_strings(&mut self, strings: &Strings, codes: &mut Vec<u32>) {
        // A long string's view never equals a key, since its top bit is not set.
        self.intern_with(
            &strings.views,
            codes,
            |view| *view,
            |table, view| {
                let text = strings.resolve(view);
                match text.len() {
                    len @ ..=StringView::MAX_INLINE => table.code(*view, 4 + len, &[]),
                    len => table.code(long_key(text), 4 + len, text),
                }
            },
        );
    }

    /// Most values are found in their first slot, by a loop that has nothing else to do.
    #[inline(always)]
    fn intern_with<T>(
        &mut self,
        values: &[T],
        codes: &mut Vec<u32>,
        key: impl Fn(&T) -> u128,
        search: impl Fn(&mut Self, &T) -> u32,
    ) {
        let (start, mut missed, mut misses) = (codes.len(), [0; SAMPLE], 0);
        codes.resize(start + values.len(), 0);
        let codes = &mut codes[start..];
        let last = self.keys.len().saturating_sub(1);
        for (row, (value, code)) in values.iter().zip(codes.iter_mut()).enumerate() {
            *code = self.slots[self.first_slot(key(value))];
            let is_found = self.keys.get(last.min(*code as usize)) == Some(&key(value));
            missed[misses % SAMPLE] = row as u16;
            misses += usize::from(!is_found | (*code == NO_CODE));
        }
        for &row in &missed[..misses] {
            codes[usize::from(row)] = search(self, &values[usize::from(row)]);
        }
    }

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

    fn into_entries(self, physical: Physical) -> Flat {
        fn numbers<T: Primitive>(keys: &[u128], convert: fn(u128) -> T) -> Flat {
            Vec::from_iter(keys.iter().map(|&key| convert(key))).into()
        }
        match physical {
            Physical::INT32 => numbers(&self.keys, |key| key as i32),
            Physical::INT64 => numbers(&self.keys, |key| key as i64),
            Physical::FLOAT => numbers(&self.keys, |key| f32::from_bits(key as u32)),
            Physical::DOUBLE => numbers(&self.keys, |key| f64::from_bits(key as u64)),
            _ => {
                let mut strings = StringsBuilder::with_capacity(self.len());
                for (code, &key) in self.keys.iter().enumerate() {
                    match StringView::len(key) {
                        len @ ..=StringView::MAX_INLINE => {
                            strings.push(&key.to_le_bytes()[4..4 + len])
                        }
                        _ => strings.push(self.long_string(code)),
                    }
                }
                Values::Bytes(strings.finish()).into()
            }
        }
    }
}
