//! SIMD helpers for the parsers. They compare many bytes at once, and give a mask with a bit for
//! each byte.

use tributary_plan::StringView;
pub(crate) use tributary_plan::text::Lane;

/// 64 bytes, whose masks fill a `u64`.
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

/// Loads the first eight of `bytes` as a little-endian word. The caller's padding must ensure that
/// there are that many.
#[inline(always)]
pub(crate) fn load_word(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(*bytes.first_chunk().expect("padded bytes"))
}

/// Makes the string view of `len` bytes from `start` in padded text, which will be the column's
/// buffer 0. Unlike [`StringView::new`] it has no branch on the length, which would be mispredicted
/// where short and long strings are mixed.
#[inline(always)]
pub(crate) fn view_of(text: &[u8], start: usize, len: usize) -> u128 {
    /// A view holds a string of up to 12 bytes inline, and else its first 4 bytes and its offset.
    /// For each length up to 12, and then for any longer, these masks keep what belongs in the
    /// view: of the first 4 bytes, of the next 8, and of the offset.
    static MASKS: [[u64; 4]; 14] = {
        let mut masks = [[u64::MAX, 0, u64::MAX, 0]; 14];
        let mut len = 0;
        while len <= StringView::MAX_INLINE {
            let kept = (1u128 << (8 * len)) - 1;
            masks[len] = [kept as u64, (kept >> 32) as u64, 0, 0];
            len += 1;
        }
        masks
    };
    let (head, [prefix, rest, offset, _]) = (&text[start..start + 12], MASKS[len.min(13)]);
    let low = (load_word(head) & prefix) << 32 | len as u64;
    let high = load_word(&head[4..]) & rest | (start as u64) << 32 & offset;
    u128::from(high) << 64 | u128::from(low)
}
