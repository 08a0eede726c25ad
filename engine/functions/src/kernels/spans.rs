//! Works on all of a column's strings at once.
//!
//! The long strings of a batch mostly lie side by side in a buffer, such as a Parquet page or a
//! block of text. One pass over that span of the buffer costs far less than a short loop for each
//! string, whose end the processor mispredicts.

use std::ops::Range;

use arrow_buffer::Buffer;
use tributary_plan::{StringView, Strings};

/// A column with more buffers than this has its strings scattered, so spans are not worth trying.
const MOST_BUFFERS: usize = 64;
/// The bit that no ASCII byte has, in each byte that a view can hold inline.
const HIGH_BITS: u128 = 0x8080_8080_8080_8080_8080_8080 << 32;

/// For each length of a string, a mask of the bytes of its view that hold its text. The last entry
/// is for all longer strings.
const HELD_BYTES: [u128; StringView::MAX_INLINE + 2] = {
    let mut masks = [(u32::MAX as u128) << 32; StringView::MAX_INLINE + 2];
    let mut len = 0;
    while len <= StringView::MAX_INLINE {
        masks[len] = ((1 << (8 * len)) - 1) << 32;
        len += 1;
    }
    masks
};

/// The buffer, the start and the length of a string that is too long to lie in its view.
#[inline(always)]
pub(crate) fn location(view: u128) -> Option<(usize, usize, usize)> {
    let len = StringView::len(view);
    (len > StringView::MAX_INLINE).then_some((
        (view >> 64) as u32 as usize,
        (view >> 96) as usize,
        len,
    ))
}

/// For each of a column's buffers, the span of it that holds the column's strings.
pub(crate) struct Spans<'a> {
    strings: &'a Strings,
    ranges: Vec<Range<usize>>,
}

impl<'a> Spans<'a> {
    /// Returns `None` if the strings are so far apart that the spans would be mostly other bytes.
    pub fn of(strings: &'a Strings) -> Option<Self> {
        let buffers = Some(strings.buffers.len()).filter(|count| *count <= MOST_BUFFERS)?;
        // The last slot takes the inline strings, so that the loop has no branch.
        let (mut bounds, mut used) = ([(usize::MAX, 0); MOST_BUFFERS + 1], 0);
        for &view in &strings.views[..] {
            let (len, start) = (StringView::len(view), (view >> 96) as usize);
            let is_long = len > StringView::MAX_INLINE;
            let slot = std::hint::select_unpredictable(
                is_long,
                (view >> 64) as usize % MOST_BUFFERS,
                MOST_BUFFERS,
            );
            bounds[slot] = (bounds[slot].0.min(start), bounds[slot].1.max(start + len));
            used += len;
        }
        let ranges: Vec<_> = bounds[..buffers]
            .iter()
            .map(|&(start, end)| start.min(end)..end)
            .collect();
        (ranges.iter().map(Range::len).sum::<usize>() <= 4 * used)
            .then_some(Self { strings, ranges })
    }

    /// As [`Spans::of`], but also returns `None` unless every string is known to be ASCII.
    pub fn of_ascii(strings: &'a Strings) -> Option<Self> {
        let inline_bytes = |view: &u128| if location(*view).is_some() { 0 } else { *view };
        let inline = strings
            .views
            .iter()
            .fold(0, |all, view| all | inline_bytes(view));
        (inline & HIGH_BITS == 0).then_some(())?;
        Self::of(strings).filter(|spans| spans.iter().all(|(_, bytes)| bytes.is_ascii()))
    }

    /// Returns each span, with the offset at which it starts in its buffer.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &'a [u8])> {
        let buffers = self.strings.buffers.iter().zip(&self.ranges);
        buffers.map(|(buffer, range)| (range.start, &buffer.as_slice()[range.clone()]))
    }

    /// The strings with each byte changed by a function that leaves zero as it is.
    pub fn map_bytes(&self, change: impl Fn(&u8) -> u8 + Copy) -> Strings {
        let buffers = self
            .iter()
            .map(|(_, bytes)| Buffer::from_vec(bytes.iter().map(change).collect()));
        let views = self.strings.views.iter().map(|&view| {
            const LENGTH: u128 = u32::MAX as u128;
            let changed = u128::from_le_bytes(view.to_le_bytes().each_ref().map(change));
            match location(view) {
                None => changed & !LENGTH | view & LENGTH,
                Some((buffer, ..)) => {
                    let moved = view - ((self.ranges[buffer].start as u128) << 96);
                    changed & LENGTH << 32 | moved & !(LENGTH << 32)
                }
            }
        });
        Strings {
            views: views.collect::<Vec<_>>().into(),
            buffers: buffers.collect(),
        }
    }
}

/// Returns a view's string together with whatever follows it in its buffer, so that the caller can
/// load many bytes at once past the string's end.
#[inline(always)]
pub(crate) fn with_slack<'a>(strings: &'a Strings, view: &'a u128) -> &'a [u8] {
    match location(*view) {
        Some((buffer, start, _)) => &strings.buffers[buffer].as_slice()[start..],
        None => strings.resolve(view),
    }
}

/// Returns the view of a substring. `bytes` must come from [`with_slack`]. Short and long
/// substrings alternate unpredictably, so this builds both kinds of view and picks one without a
/// branch.
#[inline(always)]
pub(crate) fn view_of_part(view: u128, bytes: &[u8], part: Range<usize>) -> u128 {
    let len = part.end - part.start;
    let Some(first) = bytes[part.start..]
        .first_chunk()
        .map(|first| u128::from_le_bytes(*first))
    else {
        return last_part(view, bytes, part);
    };
    let place = (view >> 64) as u64 + ((part.start as u64) << 32);
    let place = std::hint::select_unpredictable(len > StringView::MAX_INLINE, place, 0);
    (first << 32) & HELD_BYTES[len.min(HELD_BYTES.len() - 1)]
        | len as u128
        | u128::from(place) << 64
}

fn last_part(view: u128, bytes: &[u8], part: Range<usize>) -> u128 {
    let Some((buffer, start, _)) = location(view) else {
        return StringView::inline(&bytes[part]);
    };
    let own = StringView::new(bytes, buffer as u32, part.start, part.len());
    if location(own).is_some() {
        own + ((start as u128) << 96)
    } else {
        own
    }
}
