//! Decompresses into memory that was not cleared, with copies of a fixed size.
//!
//! All the `unsafe` in this file serves that. It was measured to be a third to two thirds faster
//! than the `snap` crate.

use multiversion::multiversion;

use super::Content;
use crate::varint::take_varint;

/// The output has this many spare bytes at its end, so that a copy of a fixed size may overshoot.
const SLACK: usize = 16;

/// The length and offset bits that a tag gives a short copy, for lookup in a table. For any other
/// tag the offset comes out as 0, which sends it to the general path.
#[derive(Clone, Copy)]
struct ShortCopy {
    len: u16,
    high_offset: u16,
    offset_mask: u32,
}

impl ShortCopy {
    const fn table(longest: u16) -> [Self; 256] {
        let mut table = [Self {
            len: 0,
            high_offset: 0,
            offset_mask: 0,
        }; 256];
        let mut tag = 0;
        while tag < 256 {
            let (len, high_offset, offset_mask) = match tag & 3 {
                1 => (4 + (tag >> 2 & 7), tag >> 5 << 8, 0xff),
                2 if tag >> 2 < longest => (1 + (tag >> 2), 0, 0xffff),
                _ => (0, 0, 0),
            };
            table[tag as usize] = Self {
                len,
                high_offset,
                offset_mask,
            };
            tag += 1;
        }
        table
    }

    /// The length and the offset of the copy at the low end of `word`.
    #[inline(always)]
    fn read(table: &[Self; 256], word: u64) -> (usize, usize) {
        let copy = &table[usize::from(word as u8)];
        let offset = ((word >> 8) as u32 & copy.offset_mask) + u32::from(copy.high_offset);
        (copy.len.into(), offset as usize)
    }
}

static UP_TO_12: [ShortCopy; 256] = ShortCopy::table(12);
static UP_TO_16: [ShortCopy; 256] = ShortCopy::table(16);

/// Adds exactly `len` bytes to `out`. `None` if the stream is damaged, or has another length.
pub(in crate::parquet) fn decompress(
    mut input: &[u8],
    len: usize,
    content: Content,
    out: &mut Vec<u8>,
) -> Option<()> {
    (take_varint(&mut input)? == len as u64).then_some(())?;
    out.reserve(len + SLACK);
    let start = out.spare_capacity_mut().as_mut_ptr().cast();
    run(
        Decoder {
            input,
            read: 0,
            start,
            written: 0,
            len,
        },
        content,
    )?;
    #[allow(unsafe_code)]
    // SAFETY: `run` succeeds only when it has written `len` bytes from `start`.
    unsafe {
        out.set_len(out.len() + len);
    }
    Some(())
}

/// If the stream is one long literal, gives where its bytes start, so that they need not be copied.
/// A page of dictionary codes often is.
pub(in crate::parquet) fn lone_literal(stream: &[u8], len: usize) -> Option<usize> {
    let mut rest = stream;
    let stated = take_varint(&mut rest)?;
    let [0xf4, low, high, literal @ ..] = rest else {
        return None;
    };
    let literal_len = usize::from(u16::from_le_bytes([*low, *high])) + 1;
    (stated == len as u64 && literal_len == len && literal.len() == len).then(|| stream.len() - len)
}

#[multiversion(targets("x86_64+avx2+bmi1+bmi2"))]
fn run(mut decoder: Decoder, content: Content) -> Option<()> {
    loop {
        match content {
            Content::Numbers => decoder.take_numbers(),
            Content::Text => decoder.take_text(),
        }
        if decoder.read == decoder.input.len() {
            return (decoder.written == decoder.len).then_some(());
        }
        decoder.take_any()?;
    }
}

/// The state of a decompression. The output at `start` has room for `len + SLACK` bytes, of which
/// the first `written`, at most `len`, are filled.
struct Decoder<'a> {
    input: &'a [u8],
    read: usize,
    start: *mut u8,
    written: usize,
    len: usize,
}

#[allow(unsafe_code)]
impl Decoder<'_> {
    /// The fast loop for pages of numbers. It runs while the elements are what a number usually
    /// compresses to: a literal of a few bytes, and a short copy.
    #[inline(always)]
    fn take_numbers(&mut self) {
        // Each round loads 8 bytes of input and stores 16 of output, and advances by no more than
        // that. This many rounds therefore need no bounds checks.
        let mut rounds = ((self.input.len() - self.read) / 8).min((self.len - self.written) / 16);
        let (mut input, mut written) = (self.input[self.read..].as_ptr(), self.written);
        while rounds > 0 {
            rounds -= 1;
            // SAFETY: `rounds` keeps the input and the output within their ends. An offset from 8 to
            // `written` makes each load read bytes that are filled, the second with the first store.
            unsafe {
                let word = load(input);
                let (mut literal, mut copy, mut taken) = (0, word, 1);
                if word & 0xf3 == 0 {
                    literal = usize::from(word as u8 >> 2) + 1;
                    // A literal's tag is its length less one, times 4. Doubling it gives the number
                    // of bits to shift by.
                    copy = (word >> 16).wrapping_shr((word as u32).wrapping_mul(2));
                    taken = literal + 2;
                }
                let (len, offset) = ShortCopy::read(&UP_TO_12, copy);
                if offset < 8 || offset > written {
                    break;
                }
                // The literal is merged into a copy that starts as many bytes earlier, so that
                // whole 8-byte words are stored. The processor can then forward each store to the
                // next load without waiting for the cache.
                let (to, copied) = (self.start.add(written), u64::MAX << (8 * literal));
                store(to, load(to.sub(offset)) & copied | word >> 8 & !copied);
                store(to.add(8), load(to.add(8).sub(offset)));
                written += literal + len;
                input = input.add(taken).add(copy as usize & 3);

                // In sorted numbers, the same two tags repeat with different literals. A loop that
                // predicts this need not decode one tag to find the next.
                if offset == 8 && literal + len == 8 {
                    let taken = taken + (copy as usize & 3);
                    let structure = u64::MAX >> (64 - 8 * taken) & !(!copied << 8);
                    let high_bytes = load(to) & copied;
                    while rounds > 0 && (load(input) ^ word) & structure == 0 {
                        store(
                            self.start.add(written),
                            high_bytes | load(input) >> 8 & !copied,
                        );
                        (input, written, rounds) = (input.add(taken), written + 8, rounds - 1);
                    }
                }
            }
        }
        (self.read, self.written) = (input.addr() - self.input.as_ptr().addr(), written);
    }

    /// The fast loop for pages of text. It takes two elements a round, while they are short
    /// literals or short copies from at least 16 bytes back.
    #[inline(always)]
    fn take_text(&mut self) {
        let (input, mut read, mut written) = (self.input.as_ptr(), self.read, self.written);
        let (read_limit, write_limit) = (
            self.input.len().saturating_sub(32),
            self.len.saturating_sub(32),
        );
        'usual: while read < read_limit && written < write_limit {
            // SAFETY: a round reads and writes at most 32 bytes, which the limits leave. An offset
            // from 16 to `written` makes a copy read bytes that are filled.
            unsafe {
                let mut word = load(input.add(read));
                for _ in 0..2 {
                    let (len, offset) = ShortCopy::read(&UP_TO_16, word);
                    if offset >= 16 && offset <= written {
                        self.start
                            .add(written)
                            .copy_from_nonoverlapping(self.start.add(written - offset), 16);
                        (read, written) = (read + 1 + (word as usize & 3), written + len);
                        word = word >> 8 >> (8 * (word & 3));
                    } else if word & 0xc3 == 0 {
                        let len = usize::from(word as u8 >> 2) + 1;
                        self.start
                            .add(written)
                            .copy_from_nonoverlapping(input.add(read + 1), 16);
                        (read, written) = (read + 1 + len, written + len);
                        break;
                    } else {
                        break 'usual;
                    }
                }
            }
        }
        (self.read, self.written) = (read, written);
    }

    /// Reads a little-endian number of so many `bytes` from the input.
    #[inline(always)]
    fn take_number(&mut self, bytes: usize) -> Option<usize> {
        let number = self.input.get(self.read..self.read + bytes)?;
        self.read += bytes;
        Some(
            number
                .iter()
                .rev()
                .fold(0, |it, &byte| it << 8 | usize::from(byte)),
        )
    }

    /// Takes one element of any kind.
    #[inline(always)]
    fn take_any(&mut self) -> Option<()> {
        let tag = self.take_number(1)?;
        let (len, offset) = match tag & 3 {
            0 => return self.take_literal(tag >> 2),
            1 => (4 + (tag >> 2 & 7), tag >> 5 << 8 | self.take_number(1)?),
            2 => (1 + (tag >> 2), self.take_number(2)?),
            _ => (1 + (tag >> 2), self.take_number(4)?),
        };
        if offset == 0 || offset > self.written || len > self.len - self.written {
            return None;
        }
        // SAFETY: each byte is read from `offset` or a multiple of it before its place, where it
        // has been filled. Up to 7 bytes past the copy are written, into the slack at most.
        unsafe {
            let to = self.start.add(self.written);
            let (mut done, mut distance) = (0, offset);
            if offset < 8 {
                // The output repeats with a period below 8. It also repeats at a multiple of that
                // period, which is far enough back to copy whole words.
                (0..8).for_each(|at| *to.add(at) = *to.add(at).sub(offset));
                (done, distance) = (8, [0, 8, 8, 9, 8, 10, 12, 14][offset]);
            }
            while done < len {
                store(to.add(done), load(to.add(done).sub(distance)));
                done += 8;
            }
        }
        self.written += len;
        Some(())
    }

    #[inline(always)]
    fn take_literal(&mut self, code: usize) -> Option<()> {
        let len = 1 + if code < 60 {
            code
        } else {
            self.take_number(code - 59)?
        };
        let rest = &self.input[self.read..];
        if len > rest.len() || len > self.len - self.written {
            return None;
        }
        // SAFETY: `rest` has the bytes that are read, and the output and its slack have room.
        unsafe {
            let to = self.start.add(self.written);
            match len <= 16 && rest.len() >= 16 {
                true => to.copy_from_nonoverlapping(rest.as_ptr(), 16),
                false => to.copy_from_nonoverlapping(rest.as_ptr(), len),
            }
        }
        (self.read, self.written) = (self.read + len, self.written + len);
        Some(())
    }
}

#[allow(unsafe_code)]
#[inline(always)]
unsafe fn load(from: *const u8) -> u64 {
    // SAFETY: the caller vouches for 8 bytes.
    u64::from_le(unsafe { from.cast::<u64>().read_unaligned() })
}

#[allow(unsafe_code)]
#[inline(always)]
unsafe fn store(to: *mut u8, word: u64) {
    // SAFETY: the caller vouches for 8 bytes.
    unsafe { to.cast::<u64>().write_unaligned(word.to_le()) }
}
