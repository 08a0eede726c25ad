//! Gives each distinct value a dictionary code, in the order in which the values first come.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use parquet::basic::Type as Physical;
use tributary_plan::{Flat, Primitive, StringView, Strings, StringsBuilder, Values};

pub(super) const NO_CODE: u32 = u32::MAX;

const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

pub(super) struct Interner {
    physical: Physical,
    /// Numbers are looked up by their bits.
    numbers: Table<u64>,
    /// A short string is looked up by its view, which holds all of it, and a long one by its length
    /// and a hash.
    strings: Table<u128>,
    /// The long strings, and for each code where its string would start.
    text: Vec<u8>,
    starts: Vec<u32>,
}

impl Interner {
    pub fn new(physical: Physical) -> Self {
        Self {
            physical,
            numbers: Table::new(),
            strings: Table::new(),
            text: Vec::new(),
            starts: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.numbers.keys.len() + self.strings.keys.len()
    }

    /// About how many bytes the dictionary's page would have.
    pub fn bytes(&self) -> usize {
        self.len() * 8 + self.text.len()
    }

    /// Adds the code of each value to `codes`. The values must be of the column's physical type.
    pub fn intern(&mut self, flat: &Flat, codes: &mut Vec<u32>) {
        let start = codes.len();
        codes.resize(start + flat.len(), 0);
        let codes = &mut codes[start..];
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

    fn intern_numbers<T: Copy + Into<u64>>(&mut self, numbers: &[T], codes: &mut [u32]) {
        for (&bits, code) in numbers.iter().zip(codes) {
            let found = self.numbers.find(bits.into(), |_| true);
            *code = found.unwrap_or_else(|| self.numbers.insert(bits.into()));
        }
    }

    fn intern_strings(&mut self, strings: &Strings, codes: &mut [u32]) {
        for (view, code) in strings.views.iter().zip(codes) {
            *code = match StringView::len(*view) {
                ..=StringView::MAX_INLINE => {
                    let found = self.strings.find(*view, |_| true);
                    found.unwrap_or_else(|| self.insert_string(*view, &[]))
                }
                len => {
                    let text = strings.resolve(view);
                    let key = u128::from(FixedState::default().hash_one(text)) << 32 | len as u128;
                    let found = self
                        .strings
                        .find(key, |code| are_equal(self.long_string(code, len), text));
                    found.unwrap_or_else(|| self.insert_string(key, text))
                }
            };
        }
    }

    #[inline(always)]
    fn long_string(&self, code: u32, len: usize) -> &[u8] {
        &self.text[self.starts[code as usize] as usize..][..len]
    }

    #[inline(never)]
    fn insert_string(&mut self, key: u128, long_string: &[u8]) -> u32 {
        self.starts.push(self.text.len() as u32);
        self.text.extend_from_slice(long_string);
        self.strings.insert(key)
    }

    pub fn into_entries(self) -> Flat {
        fn numbers<T: Primitive>(table: &Table<u64>, convert: fn(u64) -> T) -> Flat {
            Vec::from_iter(table.keys.iter().map(|&key| convert(key))).into()
        }
        match self.physical {
            Physical::INT32 => numbers(&self.numbers, |key| key as i32),
            Physical::INT64 => numbers(&self.numbers, |key| key as i64),
            Physical::FLOAT => numbers(&self.numbers, |key| f32::from_bits(key as u32)),
            Physical::DOUBLE => numbers(&self.numbers, f64::from_bits),
            _ => {
                let mut strings = StringsBuilder::with_capacity(self.len());
                for (code, &key) in self.strings.keys.iter().enumerate() {
                    match StringView::len(key) {
                        len @ ..=StringView::MAX_INLINE => {
                            strings.push(&key.to_le_bytes()[4..4 + len])
                        }
                        len => strings.push(self.long_string(code as u32, len)),
                    }
                }
                Values::Bytes(strings.finish()).into()
            }
        }
    }
}

/// Compares two strings that have the same length, which must be more than 8.
#[inline(always)]
fn are_equal(a: &[u8], b: &[u8]) -> bool {
    let mut words = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
    words.all(|(a, b)| a == b) && a.last_chunk::<8>() == b.last_chunk::<8>()
}

trait Key: Copy + Default + Eq {
    /// Only the high bits of the hash are well mixed, so those choose the slot.
    fn hash(self) -> u64;
}

impl Key for u64 {
    #[inline(always)]
    fn hash(self) -> u64 {
        (self ^ self >> 32).wrapping_mul(GOLDEN_RATIO)
    }
}

impl Key for u128 {
    #[inline(always)]
    fn hash(self) -> u64 {
        Key::hash(self as u64 ^ ((self >> 64) as u64).wrapping_mul(GOLDEN_RATIO))
    }
}

/// A hash table with open addressing. It is kept sparse, so that a lookup nearly always ends at its
/// first slot and the branch is predictable.
struct Table<K> {
    slots: Vec<u32>,
    keys: Vec<K>,
    /// Shifting a hash right by this many bits gives the number of its slot.
    shift: u32,
}

impl<K: Key> Table<K> {
    const SLOTS_PER_KEY: usize = 8;

    fn new() -> Self {
        Self {
            slots: vec![NO_CODE; 1 << 10],
            keys: Vec::new(),
            shift: u64::BITS - 10,
        }
    }

    #[inline(always)]
    fn find(&self, key: K, is_it: impl Fn(u32) -> bool) -> Option<u32> {
        let mut slot = (key.hash() >> self.shift) as usize;
        loop {
            let code = self.slots[slot];
            if *self.keys.get(code as usize)? == key && is_it(code) {
                return Some(code);
            }
            slot = (slot + 1) & (self.slots.len() - 1);
        }
    }

    #[inline(never)]
    fn insert(&mut self, key: K) -> u32 {
        let code = self.keys.len();
        self.keys.push(key);
        let mut unplaced = code..code + 1;
        if self.keys.len() * Self::SLOTS_PER_KEY > self.slots.len() {
            (self.slots, self.shift) = (vec![NO_CODE; self.slots.len() * 4], self.shift - 2);
            unplaced.start = 0;
        }
        for code in unplaced {
            let mut slot = (self.keys[code].hash() >> self.shift) as usize;
            while self.slots[slot] != NO_CODE {
                slot = (slot + 1) & (self.slots.len() - 1);
            }
            self.slots[slot] = code as u32;
        }
        code as u32
    }
}
