//! A message that is yet to be sent, and its encoding in the spool where it waits for the commit.

use tributary_plan::Result;

use crate::spool::{Cells, write_cell};

pub(super) struct OutgoingMessage {
    pub topic: String,
    pub partition: Option<i32>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl OutgoingMessage {
    pub fn bytes(&self) -> usize {
        let size = |part: &Option<Vec<u8>>| part.as_ref().map_or(0, Vec::len);
        let headers = self
            .headers
            .iter()
            .map(|(key, value)| key.len() + size(value));
        size(&self.key) + size(&self.value) + headers.sum::<usize>()
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        write_cell(out, Some(self.topic.as_bytes()));
        write_cell(
            out,
            self.partition
                .map(i32::to_be_bytes)
                .as_ref()
                .map(|it| &it[..]),
        );
        write_cell(out, self.key.as_deref());
        write_cell(out, self.value.as_deref());
        for (key, value) in &self.headers {
            write_cell(out, Some(key.as_bytes()));
            write_cell(out, value.as_deref());
        }
        write_cell(out, None);
    }

    pub fn read(cells: &mut Cells) -> Result<Self> {
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        let mut message = Self {
            topic: cells.take()?.map(text).unwrap_or_default(),
            partition: cells
                .take()?
                .and_then(|it| it.try_into().ok())
                .map(i32::from_be_bytes),
            key: cells.take()?,
            value: cells.take()?,
            headers: Vec::new(),
        };
        while let Some(key) = cells.take()? {
            message.headers.push((text(key), cells.take()?));
        }
        Ok(message)
    }
}
