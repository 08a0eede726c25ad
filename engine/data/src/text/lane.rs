//! Sixteen bytes classified at once. Each answer is a mask with one bit for each byte.

use wide::u8x16;

/// 16 bytes in a vector register.
#[derive(Clone, Copy)]
pub struct Lane(u8x16);

impl Lane {
    /// Loads the first 16 of `bytes`. The caller's padding must ensure that there are that many.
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
