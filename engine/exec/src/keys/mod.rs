//! One key encoder for groups, joins and sorts.
//!
//! Every key column becomes 64-bit `ordinals`: a number is its own, and a string gets one from an
//! `interner`. The `packer` keeps just the bits that vary, so most keys fit one word, and the
//! `table` numbers the distinct keys: through an array if the bits are few, else through `slots`.

mod hash;
mod interner;
mod nested;
mod ordinals;
mod packer;
mod runs;
mod slots;
mod table;

#[cfg(test)]
pub(crate) use hash::hash_integer;
pub(crate) use hash::hash_rows;
pub(crate) use nested::as_bytes;
pub(crate) use ordinals::{bounds, high_ordinals, is_number, ordinals};
pub(crate) use runs::by_runs;
pub(crate) use table::{KeyTable, Memos};

/// In place of the number of a key that is not there.
pub(crate) const ABSENT: u32 = u32::MAX;
