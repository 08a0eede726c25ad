//! Gives each key of an object a number. Records mostly repeat their keys in the same order, so
//! each key remembers which followed it, and that one is tried before any hash lookup.

use tributary_plan::HashMap;
use tributary_plan::text::json::{Cursor, Syntax};

/// Objects with more different keys than this are taken for maps, and not for structs with that
/// many fields.
pub(super) const MOST_KEYS: usize = 20_000;

struct Key {
    name: Box<str>,
    /// The key as it was written, with its quotes and colon. `head` has its first 16 bytes and
    /// `head_mask` marks those in use, so that one comparison settles most matches.
    written: Box<[u8]>,
    head: u128,
    head_mask: u128,
    next_key: usize,
}

#[derive(Default)]
pub(super) struct Keys {
    keys: Vec<Key>,
    numbers: HashMap<Box<[u8]>, usize>,
    first: usize,
    scratch: Vec<u8>,
}

impl Keys {
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn name(&self, key: usize) -> &str {
        &self.keys[key].name
    }

    /// Takes the key at the cursor, and its colon. A new key gets the next number.
    #[inline(always)]
    pub fn take(&mut self, cursor: &mut Cursor, previous: Option<usize>) -> Syntax<usize> {
        cursor.peek();
        let expected = previous.map_or(self.first, |key| self.keys[key].next_key);
        let rest = &cursor.text[cursor.at..];
        if let (Some(key), Some(head)) = (self.keys.get(expected), rest.first_chunk())
            && u128::from_le_bytes(*head) & key.head_mask == key.head
            && (key.written.len() <= 16 || rest.starts_with(&key.written))
        {
            cursor.at += key.written.len();
            return Ok(expected);
        }
        self.take_unexpected(cursor, previous)
    }

    fn take_unexpected(&mut self, cursor: &mut Cursor, previous: Option<usize>) -> Syntax<usize> {
        let start = cursor.at;
        let name = cursor.key()?;
        self.scratch.clear();
        cursor.unescape(name, &mut self.scratch);
        let number = self
            .numbers
            .get(&self.scratch[..])
            .copied()
            .unwrap_or_else(|| {
                let written = &cursor.text[start..cursor.at];
                let head_mask = u128::MAX >> (128 - 8 * written.len().min(16));
                let head = cursor.text[start..].first_chunk().expect("padded text");
                self.numbers
                    .insert(self.scratch[..].into(), self.keys.len());
                self.keys.push(Key {
                    name: String::from_utf8_lossy(&self.scratch).into(),
                    written: written.into(),
                    head: u128::from_le_bytes(*head) & head_mask,
                    head_mask,
                    next_key: 0,
                });
                self.keys.len() - 1
            });
        *previous.map_or(&mut self.first, |key| &mut self.keys[key].next_key) = number;
        Ok(number)
    }
}
