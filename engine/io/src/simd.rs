//! Bytes classified many at a time, as masks with a bit for each byte.

use wide::u8x16;

/// 16 bytes in a vector register.
#[derive(Clone, Copy)]
pub(crate) struct Lane(u8x16);

impl Lane {
    /// The first 16 of `bytes`, which padding makes sure are there.
    #[inline(always)]
    pub fn new(bytes: &[u8]) -> Self {
        Self(u8x16::from_array(
            *bytes.first_chunk().expect("padded text"),
        ))
    }

    #[inline(always)]
    pub fn find(self, byte: u8) -> u32 {
        self.0.simd_eq(u8x16::splat(byte)).to_bitmask()
    }

    #[inline(always)]
    pub fn between(self, least: u8, greatest: u8) -> u32 {
        let above_least = self.0 - u8x16::splat(least);
        let capped = above_least.min(u8x16::splat(greatest - least));
        capped.simd_eq(above_least).to_bitmask()
    }

    #[inline(always)]
    pub fn digits(self) -> u32 {
        self.between(b'0', b'9')
    }
}

/// 64 bytes.
#[derive(Clone, Copy)]
pub(crate) struct Window([Lane; 4]);

impl Window {
    #[inline(always)]
    pub fn new(bytes: &[u8]) -> Self {
        let bytes = &bytes[..64];
        let lane = |at: usize| Lane::new(&bytes[at..]);
        Self([lane(0), lane(16), lane(32), lane(48)])
    }

    #[inline(always)]
    pub fn find(self, byte: u8) -> u64 {
        let mask = |index: usize| u64::from(self.0[index].find(byte)) << (16 * index);
        mask(0) | mask(1) | mask(2) | mask(3)
    }
}

/// The first eight of `bytes`, which padding makes sure are there.
#[inline(always)]
pub(crate) fn load_word(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(*bytes.first_chunk().expect("padded bytes"))
}
