//! Compresses 64-bit integers several times faster than a search for repeats would.
//!
//! Neighbours in a column mostly share their high bytes, and little else. So each number becomes
//! its low bytes as a literal, and a copy of the rest from the number before it.

use multiversion::multiversion;

use crate::varint::write_varint;

const SHORTEST_COPY: usize = 4;
/// This many pairs of neighbouring values are compared to decide whether a page suits this method.
const SAMPLE: usize = 64;

/// Compresses a page that ends in 64-bit integers, into `out`. Gives false and does nothing if
/// ordinary snappy would do better, as it does where neighbouring values are far apart or equal.
pub(in crate::parquet) fn compress_integers(page: &[u8], out: &mut Vec<u8>) -> bool {
    let (head, words) = page.as_rchunks::<8>();
    if words.len() <= SAMPLE {
        return false;
    }
    let difference = |at: usize| u64::from_le_bytes(words[at]) ^ u64::from_le_bytes(words[at + 1]);
    let sample = (0..SAMPLE).map(|step| difference(step * (words.len() - 1) / SAMPLE));
    if sample.filter(|it| (1..1 << 32).contains(it)).count() < SAMPLE * 3 / 4 {
        return false;
    }
    out.clear();
    write_varint(out, page.len() as u64);
    let first_literal = head.len() + 8;
    out.push((first_literal as u8 - 1) << 2);
    out.extend_from_slice(&page[..first_literal]);
    write_words(words, out);
    true
}

#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt"))]
fn write_words(words: &[[u8; 8]], out: &mut Vec<u8>) {
    const BLOCK: usize = 256;
    let mut elements = [0; BLOCK * 9 + 16];
    let mut previous = u64::from_le_bytes(words[0]);
    for block in words[1..].chunks(BLOCK) {
        let mut len = 0;
        for bytes in block {
            let word = u64::from_le_bytes(*bytes);
            let shared = (word ^ previous).leading_zeros() as usize / 8;
            let copied = if shared >= SHORTEST_COPY { shared } else { 0 };
            // To avoid branches, the literal and the copy are both always written. `len` moves past
            // each only if it is not empty.
            let literal = 8 - copied;
            elements[len] = (literal as u8).wrapping_sub(1) << 2;
            elements[len + 1..len + 9].copy_from_slice(bytes);
            len += literal + usize::from(literal > 0);
            let tag = (copied.wrapping_sub(SHORTEST_COPY) as u8) << 2 | 1;
            elements[len..len + 2].copy_from_slice(&[tag, 8]);
            len += 2 * usize::from(copied > 0);
            previous = word;
        }
        out.extend_from_slice(&elements[..len]);
    }
}
