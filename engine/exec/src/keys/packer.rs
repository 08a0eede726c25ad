//! Packs the ordinals of a key's columns into as few words as their ranges allow. Each column of
//! ordinals is called a lane.

use arrow_buffer::ScalarBuffer;
use multiversion::multiversion;

use super::bounds;

/// One ordinal for each row; `None` if all are 0.
pub(super) type Lane = Option<ScalarBuffer<i64>>;

#[derive(Clone, Default)]
pub(super) struct Packer {
    /// Where each lane is stored. It is empty until a row has been seen.
    fields: Vec<Field>,
    /// How many words a key takes.
    pub width: usize,
    pub bits: u32,
}

/// Where a lane is in the packed key: `ordinal - least`, in `bits` bits.
#[derive(Clone, Copy, Default)]
struct Field {
    least: i64,
    bits: u32,
    word: usize,
    shift: u32,
}

impl Field {
    fn covering(least: i64, greatest: i64) -> Self {
        let mut field = Self {
            bits: 64 - greatest.abs_diff(least).leading_zeros(),
            ..Self::default()
        };
        // The range must not wrap around.
        field.least = least.min(i64::MAX.wrapping_sub_unsigned(field.mask()));
        field
    }

    fn mask(&self) -> u64 {
        u64::MAX.checked_shr(64 - self.bits).unwrap_or(0)
    }

    /// A field that also covers these ordinals. If it must grow, its range at least doubles, and
    /// the spare room is on the side where it overflowed.
    fn widened(&self, least: i64, greatest: i64) -> Self {
        let known_greatest = self.least.wrapping_add_unsigned(self.mask());
        if self.least <= least && greatest <= known_greatest {
            return *self;
        }
        let greatest = greatest.max(known_greatest);
        let mut field = Self::covering(least.min(self.least), greatest);
        if least < self.least {
            field.least = greatest.saturating_sub_unsigned(field.mask());
        }
        field
    }
}

impl Packer {
    /// A packer for these lanes and for all that this one could pack.
    pub fn widened(&self, lanes: &[Lane]) -> Self {
        let field = |(index, lane): (usize, &Lane)| {
            let (least, greatest) = lane.as_deref().map_or((0, 0), bounds);
            match self.fields.get(index) {
                Some(known) => known.widened(least, greatest),
                None => Field::covering(least, greatest),
            }
        };
        let mut fields: Vec<Field> = lanes.iter().enumerate().map(field).collect();
        let mut used = vec![0];
        for field in fields.iter_mut().filter(|field| field.bits > 0) {
            let roomy = used.iter().position(|used| used + field.bits <= 64);
            field.word = roomy.unwrap_or(used.len());
            used.resize(used.len().max(field.word + 1), 0);
            field.shift = used[field.word];
            used[field.word] += field.bits;
        }
        Self {
            fields,
            width: used.len(),
            bits: used.iter().sum(),
        }
    }

    pub fn is_unset(&self) -> bool {
        self.width == 0
    }

    /// The packed keys one after another, and whether all of them were within the fields' ranges.
    pub fn pack(&self, lanes: &[Lane], rows: usize) -> (Vec<u64>, bool) {
        let mut keys = vec![0; rows * self.width];
        let mut beyond = 0;
        for (field, lane) in self.fields.iter().zip(lanes) {
            let zeros;
            let ordinals: &[i64] = match lane {
                Some(ordinals) => ordinals,
                None if field.least == 0 => continue,
                None => {
                    zeros = vec![0; rows];
                    &zeros
                }
            };
            beyond |= place(ordinals, field, &mut keys, self.width) & !field.mask();
        }
        (keys, beyond == 0)
    }

    /// Visits the rows that [`Packer::pack`] could not pack.
    pub fn for_each_out_of_range(&self, lanes: &[Lane], rows: usize, mut visit: impl FnMut(usize)) {
        for (field, lane) in self.fields.iter().zip(lanes) {
            let is_beyond = |ordinal: i64| ordinal.wrapping_sub(field.least) as u64 > field.mask();
            match lane {
                Some(lane) => (0..rows)
                    .filter(|row| is_beyond(lane[*row]))
                    .for_each(&mut visit),
                None if is_beyond(0) => (0..rows).for_each(&mut visit),
                None => {}
            }
        }
    }

    /// Extracts one lane from packed keys. `None` if it is 0 in every key.
    pub fn unpack(&self, keys: &[u64], lane: usize) -> Option<Vec<i64>> {
        let field = self
            .fields
            .get(lane)
            .filter(|field| field.bits > 0 || field.least != 0)?;
        let ordinal = |key: &[u64]| {
            let offset = key[field.word] >> field.shift & field.mask();
            field.least.wrapping_add_unsigned(offset)
        };
        Some(keys.chunks_exact(self.width).map(ordinal).collect())
    }
}

/// Writes one lane into the packed keys. Returns the bitwise OR of all its offsets, which shows
/// whether any is out of range.
#[multiversion(targets("x86_64+avx2"))]
fn place(ordinals: &[i64], field: &Field, keys: &mut [u64], width: usize) -> u64 {
    let (least, mask, shift) = (field.least, field.mask(), field.shift);
    let mut all = 0;
    let mut add = |word: &mut u64, ordinal: &i64| {
        let offset = ordinal.wrapping_sub(least) as u64;
        all |= offset;
        *word |= (offset & mask) << shift;
    };
    if width == 1 {
        keys.iter_mut()
            .zip(ordinals)
            .for_each(|(word, ordinal)| add(word, ordinal));
    } else {
        let words = keys.chunks_exact_mut(width).map(|key| &mut key[field.word]);
        words
            .zip(ordinals)
            .for_each(|(word, ordinal)| add(word, ordinal));
    }
    all
}
