//! Sorts row numbers by their keys, without moving any values.
//!
//! The keys are encoded as levels of 64-bit words. Rows are sorted by the first level, each run of
//! ties by the next level, and so on; a string gives one word for every seven bytes. So a later key
//! costs nothing where an earlier one decides.

use std::ops::Range;

use arrow_buffer::NullBuffer;
use tributary_plan::{Batch, StringView, Strings, Values, Vector};

use crate::keys::{as_bytes, bounds, high_ordinals, is_number, ordinals};

/// A sort key that is a column of the batch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct KeyColumn {
    pub at: usize,
    pub descending: bool,
    pub nulls_first: bool,
}

impl KeyColumn {
    pub fn ascending(at: usize) -> Self {
        Self {
            at,
            descending: false,
            nulls_first: true,
        }
    }
}

pub(crate) struct Order {
    levels: Vec<Level>,
}

enum Level {
    /// Numbers and null flags packed into the low `bits` bits, the first key highest.
    Words { words: Vec<u64>, bits: u32 },
    /// A string key. A null is an empty string here, and is told apart by a flag in the level
    /// before.
    Text { strings: Strings, descending: bool },
}

/// A word holds this many bytes of a string. Its last byte is their count, or one more if the
/// string continues.
const TEXT_STEP: usize = 7;

/// Runs with fewer rows than this are sorted by comparison, and longer ones by radix.
const LEAST_ROWS_FOR_RADIX: usize = 1024;
const DIGIT_BITS: u32 = 11;

impl Order {
    pub fn new(batch: &Batch, keys: &[KeyColumn]) -> Self {
        let mut order = Self { levels: Vec::new() };
        for key in keys {
            let column = &batch.columns[key.at];
            let nulls = column.nulls();
            if let Some(nulls) = &nulls {
                let is_valid: Vec<i64> = nulls.iter().map(i64::from).collect();
                order.add_numbers(&is_valid, None, !key.nulls_first);
            }
            if is_number(column.base()) {
                for lane in high_ordinals(column).into_iter().chain([ordinals(column)]) {
                    order.add_numbers(&lane, nulls.as_ref(), key.descending);
                }
            } else {
                order.add_text(column, nulls.as_ref(), key.descending);
            }
        }
        order
    }

    /// An order whose only key is these words.
    pub fn of_words(words: Vec<u64>) -> Self {
        let levels = vec![Level::Words { words, bits: 64 }];
        Self { levels }
    }

    fn add_numbers(&mut self, numbers: &[i64], nulls: Option<&NullBuffer>, descending: bool) {
        if let Some(nulls) = nulls {
            let placeholder = nulls.valid_indices().next().map_or(0, |row| numbers[row]);
            let fill = |(number, valid): (&i64, bool)| if valid { *number } else { placeholder };
            let filled: Vec<i64> = numbers.iter().zip(nulls).map(fill).collect();
            return self.add_numbers(&filled, None, descending);
        }
        let (least, greatest) = bounds(numbers);
        if least >= greatest {
            return;
        }
        let needed = 64 - greatest.abs_diff(least).leading_zeros();
        let first = if descending { greatest } else { least };
        let ranks = numbers.iter().map(|number| number.abs_diff(first));
        match self.levels.last_mut() {
            Some(Level::Words { words, bits }) if *bits + needed <= 64 => {
                words
                    .iter_mut()
                    .zip(ranks)
                    .for_each(|(word, rank)| *word = *word << needed | rank);
                *bits += needed;
            }
            _ => self.levels.push(Level::Words {
                words: ranks.collect(),
                bits: needed,
            }),
        }
    }

    fn add_text(&mut self, column: &Vector, nulls: Option<&NullBuffer>, descending: bool) {
        let Values::Bytes(mut strings) = as_bytes(column).into_flat().values else {
            unreachable!("the column was turned into bytes");
        };
        if let Some(nulls) = nulls {
            let view = |(view, valid): (&u128, bool)| if valid { *view } else { 0 };
            let views: Vec<u128> = strings.views.iter().zip(nulls).map(view).collect();
            strings = strings.with_views(views);
        }
        self.levels.push(Level::Text {
            strings,
            descending,
        });
    }

    /// The row numbers in sorted order. Rows that tie keep their input order.
    pub fn sorted(&self, rows: usize) -> Vec<u32> {
        sort_by_levels(self.levels.iter().collect(), rows)
    }

    /// The row numbers sorted by this order, and where that ties by `other`.
    pub fn sorted_then_by(&self, other: &Order, rows: usize) -> Vec<u32> {
        sort_by_levels(self.levels.iter().chain(&other.levels).collect(), rows)
    }

    /// Sets `starts[i]` where `rows[i]` does not tie with the row before it.
    pub fn mark_changes(&self, rows: &[u32], starts: &mut [bool]) {
        for level in &self.levels {
            for (pair, starts) in rows.windows(2).zip(starts.iter_mut().skip(1)) {
                let (before, row) = (pair[0] as usize, pair[1] as usize);
                *starts |= match level {
                    Level::Words { words, .. } => words[before] != words[row],
                    Level::Text { strings, .. } => strings.get(before) != strings.get(row),
                };
            }
        }
    }
}

impl Level {
    #[inline(always)]
    fn word(&self, row: u32, depth: usize) -> u64 {
        match self {
            Self::Words { words, .. } => words[row as usize],
            Self::Text {
                strings,
                descending,
            } => {
                let word = text_word(&strings.get(row as usize)[depth..]);
                if *descending { !word } else { word }
            }
        }
    }

    fn goes_on(&self, row: u32, depth: usize) -> bool {
        match self {
            Self::Words { .. } => false,
            Self::Text { strings, .. } => {
                StringView::len(strings.views[row as usize]) > depth + TEXT_STEP
            }
        }
    }
}

#[inline]
fn text_word(text: &[u8]) -> u64 {
    if let Some(bytes) = text.first_chunk() {
        return u64::from_be_bytes(*bytes) & !0xff | (TEXT_STEP as u64 + 1);
    }
    let place = |(at, byte): (usize, &u8)| u64::from(*byte) << (56 - 8 * at);
    text.iter().enumerate().map(place).sum::<u64>() | text.len() as u64
}

/// Rows that are still to be sorted. They tie in all levels before `level`, and in its first
/// `depth` bytes.
struct Run {
    rows: Range<usize>,
    level: usize,
    depth: usize,
}

fn sort_by_levels(levels: Vec<&Level>, rows: usize) -> Vec<u32> {
    let mut sorted: Vec<u32> = (0..rows as u32).collect();
    let mut runs = vec![Run {
        rows: 0..rows,
        level: 0,
        depth: 0,
    }];
    let mut pairs: Vec<(u64, u32)> = Vec::new();
    while let Some(run) = runs.pop() {
        let Some(level) = levels.get(run.level) else {
            continue;
        };
        let rows = &mut sorted[run.rows.clone()];
        let is_last = run.level + 1 == levels.len() && matches!(level, Level::Words { .. });
        let mut start = run.rows.start;
        let mut note_ties = |count: usize, row: u32, is_word_done: bool| {
            start += count;
            if count > 1 {
                let (level, depth) = match is_word_done {
                    false => (run.level, run.depth),
                    true if level.goes_on(row, run.depth) => (run.level, run.depth + TEXT_STEP),
                    true => (run.level + 1, 0),
                };
                let rows = start - count..start;
                runs.push(Run { rows, level, depth });
            }
        };
        if rows.len() < LEAST_ROWS_FOR_RADIX {
            pairs.clear();
            pairs.extend(rows.iter().map(|&row| (level.word(row, run.depth), row)));
            pairs.sort_unstable();
            rows.iter_mut()
                .zip(&pairs)
                .for_each(|(row, pair)| *row = pair.1);
            if !is_last {
                let ties = pairs.chunk_by(|a, b| a.0 == b.0);
                ties.for_each(|ties| note_ties(ties.len(), ties[0].1, true));
            }
        } else {
            let words = rows.iter().map(|&row| level.word(row, run.depth)).collect();
            let (packed, is_word_done) = sort_by_high_bits(words, rows);
            rows.iter_mut()
                .zip(&packed)
                .for_each(|(row, packed)| *row = *packed as u32);
            if !(is_last && is_word_done) {
                let ties = packed.chunk_by(|a, b| a >> 32 == b >> 32);
                ties.for_each(|ties| note_ties(ties.len(), ties[0] as u32, is_word_done));
            }
        }
    }
    sorted
}

/// Radix-sorts the rows by the highest 32 bits of their words that vary. Each result has those bits
/// in its high half and the row in its low half. The flag says whether they were all the bits that
/// vary.
fn sort_by_high_bits(mut words: Vec<u64>, rows: &[u32]) -> (Vec<u64>, bool) {
    let least = words.iter().copied().min().unwrap_or(0);
    let bits = 64
        - words
            .iter()
            .fold(0, |all, word| all | (word - least))
            .leading_zeros();
    let dropped = bits.saturating_sub(32);
    for (word, &row) in words.iter_mut().zip(rows) {
        *word = (*word - least) >> dropped << 32 | u64::from(row);
    }
    if !words.is_sorted() {
        let mut spare = vec![0; words.len()];
        for shift in (32..32 + bits - dropped).step_by(DIGIT_BITS as usize) {
            sort_by_digit(&words, &mut spare, shift);
            std::mem::swap(&mut words, &mut spare);
        }
    }
    (words, dropped == 0)
}

fn sort_by_digit(words: &[u64], sorted: &mut [u64], shift: u32) {
    const DIGITS: usize = 1 << DIGIT_BITS;
    let digit = |word: u64| (word >> shift) as usize % DIGITS;
    let mut places = [0_u32; DIGITS];
    words.iter().for_each(|word| places[digit(*word)] += 1);
    let mut next = 0;
    for place in &mut places {
        next += std::mem::replace(place, next);
    }
    for &word in words {
        let place = &mut places[digit(word)];
        sorted[*place as usize] = word;
        *place += 1;
    }
}

#[cfg(test)]
mod tests {
    use tributary_plan::{DataType, Flat, Value};

    use super::*;
    use crate::keys::hash_integer;

    #[test]
    fn agrees_with_a_stable_sort_of_values() {
        let types = [DataType::String, DataType::Double, DataType::Int];
        let value = |column: usize, row: i64| match hash_integer(row * 3 + column as i64) % 600 {
            ..30 => Value::Null,
            n if column == 0 => "a long prefix\0\0 and so on"[..n as usize % 20].into(),
            n if column == 1 => Value::Double((n as f64 - 300.0).powi(3) / 7.0),
            n => Value::Integer(n as i64 % 3),
        };
        let rows = 40_000;
        let values = [0, 1, 2].map(|at| (0..rows).map(|row| value(at, row)).collect::<Vec<_>>());
        let columns = [0, 1, 2].map(|at| Flat::from_values(&types[at], &values[at]).into());
        let batch = Batch::new(columns.to_vec(), rows as usize);
        for columns in [[0, 1, 2], [1, 2, 0], [2, 0, 1]] {
            let descending = |at| at == 0 && columns[0] == 2 || at == 1;
            let keys = columns.map(|at| KeyColumn {
                at,
                descending: descending(at),
                nulls_first: !descending(at),
            });
            let mut expected: Vec<u32> = (0..rows as u32).collect();
            for at in columns.into_iter().rev() {
                expected.sort_by(|&a, &b| {
                    let order = values[at][a as usize].compare(&values[at][b as usize]);
                    if descending(at) {
                        order.reverse()
                    } else {
                        order
                    }
                });
            }
            assert!(Order::new(&batch, &keys).sorted(batch.rows) == expected);
        }
    }
}
