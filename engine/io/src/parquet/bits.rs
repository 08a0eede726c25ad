//! Parquet's bit-packing: numbers of a few bits each, least significant bit first, in groups of
//! eight.

use crate::simd::load_word;
use crate::varint::write_varint;

/// How many bits the numbers up to `greatest` need.
pub(super) fn width_of(greatest: u32) -> usize {
    (u32::BITS - greatest.leading_zeros()) as usize
}

/// Gives the number at `index` among those of `width` bits. `packed` must be padded.
#[inline(always)]
pub(super) fn extract(packed: &[u8], width: usize, index: usize) -> u32 {
    let bit = index * width;
    (load_word(&packed[bit / 8..]) >> (bit % 8) & ((1 << width) - 1)) as u32
}

/// Unpacks numbers of one width.
pub(super) struct Unpacker {
    pub width: usize,
    #[cfg(target_arch = "x86_64")]
    vectors: Option<avx2::Plan>,
}

impl Unpacker {
    pub fn new(width: usize) -> Self {
        Self {
            width,
            #[cfg(target_arch = "x86_64")]
            vectors: avx2::Plan::new(width),
        }
    }

    /// Adds the numbers at `start..end` to `out`. `packed` is padded.
    #[inline]
    pub fn unpack(&self, packed: &[u8], mut start: usize, end: usize, out: &mut Vec<u32>) {
        let one_by_one = |index| extract(packed, self.width, index);
        #[cfg(target_arch = "x86_64")]
        if let Some(plan) = &self.vectors {
            let first_group = start.next_multiple_of(8).min(end);
            out.extend((start..first_group).map(one_by_one));
            plan.unpack(
                &packed[first_group / 8 * self.width..],
                end - first_group,
                out,
            );
            start = end;
        }
        out.extend((start..end).map(one_by_one));
    }
}

/// Unpacking with AVX2 needs `unsafe`. On 8,192 numbers of 3 to 17 bits, it was measured to be
/// about 15 times as fast as calling [`extract`] for each.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod avx2 {
    use std::arch::x86_64::{
        _mm256_and_si256, _mm256_loadu2_m128i, _mm256_set1_epi32, _mm256_shuffle_epi8,
        _mm256_srlv_epi32, _mm256_storeu_si256,
    };

    /// The widest numbers that this unpacks. Each must fit in a 32-bit lane together with a shift
    /// of up to 7 bits.
    const WIDEST: usize = 25;

    /// The shuffle and the shifts that move a group's eight numbers into eight lanes. One can be
    /// made only on a processor with AVX2.
    pub struct Plan {
        width: usize,
        /// For each lane, the four bytes that hold its number, within its half of the vector.
        bytes: [u32; 8],
        shifts: [u32; 8],
    }

    impl Plan {
        pub fn new(width: usize) -> Option<Self> {
            let bit = |lane: usize| (lane * width - lane / 4 * (width / 2) * 8) as u32;
            (width <= WIDEST && is_x86_feature_detected!("avx2")).then(|| Self {
                width,
                bytes: std::array::from_fn(|lane| bit(lane) / 8 * 0x0101_0101 + 0x0302_0100),
                shifts: std::array::from_fn(|lane| bit(lane) % 8),
            })
        }

        #[inline]
        pub fn unpack(&self, packed: &[u8], count: usize, out: &mut Vec<u32>) {
            let groups = count.div_ceil(8);
            assert!(packed.len() >= groups * self.width + 32);
            out.reserve(groups * 8);
            // SAFETY: the processor has AVX2. Each group reads at most 32 bytes from its start,
            // which the assertion covers, and writes 8 numbers, for which room was reserved.
            unsafe {
                self.unpack_groups(packed.as_ptr(), groups, out.as_mut_ptr().add(out.len()));
                out.set_len(out.len() + count);
            }
        }

        #[target_feature(enable = "avx2")]
        unsafe fn unpack_groups(&self, packed: *const u8, groups: usize, out: *mut u32) {
            let (bytes, shifts) = (bytemuck::cast(self.bytes), bytemuck::cast(self.shifts));
            let (width, mask) = (self.width, _mm256_set1_epi32((1 << self.width) - 1));
            for group in 0..groups {
                // SAFETY: the caller vouches for both pointers.
                unsafe {
                    let low = packed.add(group * width);
                    let halves = _mm256_loadu2_m128i(low.add(width / 2).cast(), low.cast());
                    let lanes = _mm256_srlv_epi32(_mm256_shuffle_epi8(halves, bytes), shifts);
                    _mm256_storeu_si256(out.add(group * 8).cast(), _mm256_and_si256(lanes, mask));
                }
            }
        }
    }
}

/// Equal numbers are written as a run if they fill this many groups.
const GROUPS_IN_A_RUN: usize = 4;

/// Writes numbers in Parquet's hybrid of runs and bit-packing.
pub(super) fn write_hybrid<T: Copy + Eq + Into<u32>>(
    numbers: &[T],
    width: usize,
    out: &mut Vec<u8>,
) {
    const SHORTEST_RUN: usize = GROUPS_IN_A_RUN * 8;
    let (mut written, mut next) = (0, 0);
    while let Some(stretch) = numbers[next..].first_chunk::<SHORTEST_RUN>() {
        let first = stretch[0];
        if stretch
            .iter()
            .fold(false, |differs, &it| differs | (it != first))
        {
            next += SHORTEST_RUN;
            continue;
        }
        write_packed(&numbers[written..next], width, out);
        let run = numbers[next..]
            .iter()
            .take_while(|&&it| it == first)
            .count();
        write_varint(out, (run as u64) << 1);
        out.extend_from_slice(&first.into().to_le_bytes()[..width.div_ceil(8)]);
        next += run;
        written = next;
    }
    write_packed(&numbers[written..], width, out);
}

fn write_packed<T: Copy + Into<u32>>(numbers: &[T], width: usize, out: &mut Vec<u8>) {
    if numbers.is_empty() {
        return;
    }
    let groups = numbers.len().div_ceil(8);
    write_varint(out, (groups as u64) << 1 | 1);
    let start = out.len();
    out.resize(start + groups * width + 32, 0);
    let (whole, rest) = numbers.as_chunks::<8>();
    for (index, group) in whole.iter().enumerate() {
        pack_group(group.map(T::into), width, &mut out[start + index * width..]);
    }
    if !rest.is_empty() {
        let group = std::array::from_fn(|index| rest.get(index).map_or(0, |&it| it.into()));
        pack_group(group, width, &mut out[start + whole.len() * width..]);
    }
    out.truncate(start + groups * width);
}

/// Packs eight numbers into `width` bytes. It also overwrites some bytes after those with zeros, so
/// `out` needs room for 32.
#[inline(always)]
fn pack_group(group: [u32; 8], width: usize, out: &mut [u8]) {
    let pair = |at: usize| u64::from(group[at]) | u64::from(group[at + 1]) << width;
    if width <= 16 {
        let half = |at: usize| pair(at) | pair(at + 2) << (2 * width);
        let bits = u128::from(half(0)) | u128::from(half(4)) << (4 * width);
        out[..16].copy_from_slice(&bits.to_le_bytes());
    } else {
        let half = |at: usize| u128::from(pair(at)) | u128::from(pair(at + 2)) << (2 * width);
        let low = half(0) | half(4).unbounded_shl(4 * width as u32);
        out[..16].copy_from_slice(&low.to_le_bytes());
        out[16..32].copy_from_slice(&(half(4) >> (128 - 4 * width)).to_le_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::{Unpacker, write_packed};

    #[test]
    fn every_width_unpacks_from_every_start() {
        for width in 0..=32 {
            let number =
                |n: u64| (n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32 >> (32 - width)) as u32;
            let numbers: Vec<u32> = (0..45).map(number).collect();
            let mut packed = Vec::new();
            write_packed(&numbers, width, &mut packed);
            packed.extend([0; crate::files::PADDING]);
            for start in 0..numbers.len() {
                let mut read = Vec::new();
                Unpacker::new(width).unpack(&packed[1..], start, numbers.len(), &mut read);
                assert_eq!(read, numbers[start..], "width {width}");
            }
        }
    }
}
