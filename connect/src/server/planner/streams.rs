//! The relations of streams.

use tributary::{DataFrame, Error, Result};
use tributary_connect_proto::relations::{Deduplicate, Read, WithWatermark};

use super::Planner;

impl Planner<'_> {
    pub(super) fn read_stream(&mut self, _read: Read) -> Result<DataFrame> {
        Err(Error::unsupported("`readStream`"))
    }

    pub(super) fn with_watermark(&mut self, _it: WithWatermark) -> Result<DataFrame> {
        Err(Error::unsupported("`withWatermark`"))
    }

    pub(super) fn deduplicate_within_watermark(&mut self, _it: Deduplicate) -> Result<DataFrame> {
        Err(Error::unsupported("`dropDuplicatesWithinWatermark`"))
    }
}
