//! The relations of streams.

use tributary::{DataFrame, Error, Result};
use tributary_connect_proto::relations::{Deduplicate, Read, WithWatermark};

use super::Planner;
use crate::server::errors::malformed;

impl Planner<'_> {
    pub(super) fn read_stream(&mut self, read: Read) -> Result<DataFrame> {
        if let Some(table) = read.named_table {
            self.note_options(&table.options);
            let reader = self.session.read().options(table.options);
            return reader.load_table_stream(&table.unparsed_identifier);
        }
        let source = read
            .data_source
            .ok_or_else(|| malformed("a read has no source"))?;
        self.note_options(&source.options);
        let reader = self.reader(&source)?;
        match &source.paths[..] {
            [] => reader.load_stream(),
            [path] => reader.option("path", path).load_stream(),
            _ => Err(Error::unsupported("a stream of several paths")),
        }
    }

    pub(super) fn with_watermark(&mut self, it: WithWatermark) -> Result<DataFrame> {
        self.same_partitions(&it.input)?
            .with_watermark(&it.event_time, &it.delay_threshold)
    }

    pub(super) fn deduplicate_within_watermark(&mut self, it: Deduplicate) -> Result<DataFrame> {
        let input = self.frame(&it.input)?;
        let keys = match it.all_columns_as_keys {
            Some(true) => input.columns(),
            _ => it.column_names,
        };
        input.drop_duplicates_within_watermark(keys.iter().map(String::as_str))
    }
}
