//! From tests on values to bit masks.

use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use multiversion::multiversion;

/// Packs 64 answers of one byte each into bits. A loop that writes bytes is vectorised by the
/// compiler, whereas one that shifts each answer into place is not.
#[inline(always)]
fn pack(answers: &[u8; 64]) -> u64 {
    /// Moves the lowest bit of each byte into the top byte.
    const COLLECT: u64 = 0x0102_0408_1020_4080;
    let mut word = 0;
    for (index, eight) in answers.as_chunks::<8>().0.iter().enumerate() {
        word |= (u64::from_le_bytes(*eight).wrapping_mul(COLLECT) >> 56) << (8 * index);
    }
    word
}

#[multiversion(targets("x86_64+avx2+bmi2"))]
pub(crate) fn mask_of<T, F: Fn(&T) -> bool>(values: &[T], test: F) -> BooleanBuffer {
    let mut words = Vec::with_capacity(values.len().div_ceil(64));
    for chunk in values.chunks(64) {
        let mut answers = [0; 64];
        for (answer, value) in answers.iter_mut().zip(chunk) {
            *answer = u8::from(test(value));
        }
        words.push(pack(&answers));
    }
    BooleanBuffer::new(words.into(), 0, values.len())
}

#[multiversion(targets("x86_64+avx2+bmi2"))]
pub(crate) fn mask_of_pairs<T, F: Fn(&T, &T) -> bool>(
    left: &[T],
    right: &[T],
    test: F,
) -> BooleanBuffer {
    let mut words = Vec::with_capacity(left.len().div_ceil(64));
    for (left, right) in left.chunks(64).zip(right.chunks(64)) {
        let mut answers = [0; 64];
        for ((answer, left), right) in answers.iter_mut().zip(left).zip(right) {
            *answer = u8::from(test(left, right));
        }
        words.push(pack(&answers));
    }
    BooleanBuffer::new(words.into(), 0, left.len())
}

/// A bit for each of 64 bytes.
#[inline(always)]
pub(crate) fn word_of(bytes: &[u8; 64], test: impl Fn(u8) -> bool) -> u64 {
    let mut answers = [0; 64];
    for (answer, byte) in answers.iter_mut().zip(bytes) {
        *answer = u8::from(test(*byte));
    }
    pack(&answers)
}

/// A mask of `rows` bits in which bit `positions[i]` is `bits[i]`, and the others are unset.
pub(crate) fn scatter_bits(bits: &BooleanBuffer, positions: &[u32], rows: usize) -> BooleanBuffer {
    let mut scattered = BooleanBufferBuilder::new(rows);
    scattered.append_n(rows, false);
    let bytes = scattered.as_slice_mut();
    for index in bits.set_indices() {
        let row = positions[index] as usize;
        bytes[row / 8] |= 1 << (row % 8);
    }
    scattered.build()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_has_each_answer_in_its_place() {
        let values: Vec<u32> = (0..150).collect();
        let mask = mask_of(&values, |value| value % 3 == 0);
        assert!(mask.set_indices().eq((0..150).step_by(3)));
        let doubled: Vec<_> = values.iter().map(|value| value * 2).collect();
        let scattered = scatter_bits(&mask, &doubled, 300);
        assert!(scattered.set_indices().eq((0..300).step_by(6)));
    }
}
