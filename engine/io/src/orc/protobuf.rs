//! As much of Protocol Buffers as ORC's footers need.

use crate::varint::take_varint;

enum Content<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

/// Each field's number and content, in order.
pub(super) struct Message<'a>(Vec<(u64, Content<'a>)>);

impl<'a> Message<'a> {
    pub fn parse(mut input: &'a [u8]) -> Option<Self> {
        let mut fields = Vec::new();
        while !input.is_empty() {
            let key = take_varint(&mut input)?;
            let content = match key & 7 {
                0 => Content::Number(take_varint(&mut input)?),
                1 => Content::Bytes(input.split_off(..8)?),
                2 => {
                    let len = take_varint(&mut input)? as usize;
                    Content::Bytes(input.split_off(..len)?)
                }
                5 => Content::Bytes(input.split_off(..4)?),
                _ => return None,
            };
            fields.push((key >> 3, content));
        }
        Some(Self(fields))
    }

    fn contents(&self, field: u64) -> impl Iterator<Item = &Content<'a>> {
        self.0
            .iter()
            .filter(move |(number, _)| *number == field)
            .map(|(_, content)| content)
    }

    /// 0 if it is missing.
    pub fn number(&self, field: u64) -> u64 {
        self.numbers(field).pop().unwrap_or(0)
    }

    /// Packed or not.
    pub fn numbers(&self, field: u64) -> Vec<u64> {
        let mut numbers = Vec::new();
        for content in self.contents(field) {
            match *content {
                Content::Number(number) => numbers.push(number),
                Content::Bytes(mut packed) => {
                    numbers.extend(std::iter::from_fn(|| take_varint(&mut packed)))
                }
            }
        }
        numbers
    }

    fn bytes(&self, field: u64) -> impl Iterator<Item = &'a [u8]> {
        self.contents(field).filter_map(|content| match content {
            Content::Bytes(bytes) => Some(*bytes),
            Content::Number(_) => None,
        })
    }

    pub fn texts(&self, field: u64) -> impl Iterator<Item = &'a str> {
        self.bytes(field)
            .map(|bytes| str::from_utf8(bytes).unwrap_or("\u{fffd}"))
    }

    pub fn messages(&self, field: u64) -> Option<Vec<Self>> {
        self.bytes(field).map(Self::parse).collect()
    }
}
