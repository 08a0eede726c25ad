//! Reads topics as a stream. The stream's offset is Spark's JSON of the next offset to read in each
//! partition.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tributary_io::{Location, Offset, OptionReader, SourceRequest, StreamSource};
use tributary_plan::{DatasetName, Error, Result, Schema, Settings, Source};

use super::config;
use super::offsets::{Bound, Offsets, Side, from_json, to_json};
use super::source::Messages;
use super::topics::Topics;

/// The options that only a stream uses. A batch read accepts and ignores them, as Spark's does.
pub(super) const OPTIONS: &[&str] = &[
    "maxOffsetsPerTrigger",
    "maxTriggerDelay",
    "minOffsetsPerTrigger",
];
const DEFAULT_MAX_DELAY: Duration = Duration::from_secs(15 * 60);

pub(super) struct KafkaStream {
    topics: Arc<Topics>,
    start: Bound,
    max_offsets: Option<u64>,
    /// A batch waits for this many offsets, but no longer than `max_delay`.
    min_offsets: u64,
    max_delay: Duration,
    last_batch: Instant,
    /// The end of each partition when we last asked.
    latest: Offsets,
    is_frozen: bool,
}

pub(super) fn open(request: &SourceRequest, settings: &Settings) -> Result<KafkaStream> {
    let own = config::without_client_keys(&request.options);
    let mut options = OptionReader::new(&own);
    let stream = KafkaStream {
        topics: Arc::new(Topics::open(request, &mut options, settings)?),
        start: Bound::read(&mut options, Side::Start)?.unwrap_or(Bound::Latest),
        max_offsets: options.number("maxOffsetsPerTrigger")?,
        min_offsets: options.number("minOffsetsPerTrigger")?.unwrap_or(0),
        max_delay: options
            .text("maxTriggerDelay")
            .map_or(Ok(DEFAULT_MAX_DELAY), parse_delay)?,
        last_batch: Instant::now(),
        latest: Offsets::new(),
        is_frozen: false,
    };
    if Bound::read(&mut options, Side::End)?.is_some() {
        return Err(Error::plain("a stream has no ending offsets"));
    }
    if stream
        .max_offsets
        .is_some_and(|limit| limit < stream.min_offsets.max(1))
    {
        return Err(Error::plain(
            "`maxOffsetsPerTrigger` must be at least 1, and no less than `minOffsetsPerTrigger`",
        ));
    }
    options.finish("reading kafka")?;
    Ok(stream)
}

/// Parses a duration such as `15m`. A bare number means milliseconds.
fn parse_delay(text: &str) -> Result<Duration> {
    let delay = text.trim().parse().map(Duration::from_millis).ok();
    let delay = delay.or_else(|| {
        text.trim()
            .parse::<jiff::SignedDuration>()
            .ok()?
            .try_into()
            .ok()
    });
    delay.ok_or_else(|| Error::plain("the option `maxTriggerDelay` must be a time such as 15m"))
}

fn offsets(offset: &Offset) -> Result<Offsets> {
    let offsets = from_json(offset).filter(|it| it.values().all(|&offset| offset >= 0));
    offsets.ok_or_else(|| Error::plain("the checkpoint's offsets are not Kafka's"))
}

/// The number of offsets from `from` to `to`, summed over the partitions.
fn distance(from: &Offsets, to: &Offsets) -> u64 {
    let each = to
        .iter()
        .map(|(partition, end)| end - from.get(partition).unwrap_or(&0));
    each.map(|offsets| offsets.max(0) as u64).sum()
}

impl KafkaStream {
    fn fetch_latest_offsets(&mut self) -> Result<()> {
        self.latest =
            Bound::Latest.resolve(&self.topics.cluster, &self.topics.partitions(true)?)?;
        Ok(())
    }

    /// Gives the ends of a batch of about `limit` offsets, shared among the partitions in
    /// proportion to their backlogs. As in Spark, each partition advances by at least one offset,
    /// so that none starves.
    fn limited(&self, from: &Offsets, limit: u64) -> Result<Offsets> {
        let partitions = self.latest.keys().cloned().collect();
        // Offsets that have expired do not count towards the limit. Otherwise the stream would run
        // many empty batches to get past them.
        let mut starts = Bound::Earliest.resolve(&self.topics.cluster, &partitions)?;
        for (partition, start) in &mut starts {
            *start = from.get(partition).map_or(*start, |own| *own.max(start));
        }
        let waiting = u128::from(distance(&starts, &self.latest).max(limit));
        let mut ends = self.latest.clone();
        for (partition, end) in &mut ends {
            let own = (*end - starts[partition]).max(0);
            let share = (own as u128 * u128::from(limit) / waiting) as i64;
            *end = (starts[partition] + share.max(1)).min(*end);
        }
        Ok(ends)
    }
}

impl StreamSource for KafkaStream {
    fn schema(&self) -> &Schema {
        &self.topics.schema
    }

    fn dataset(&self) -> Option<DatasetName> {
        Some(self.topics.dataset.clone())
    }

    fn start(&mut self) -> Result<Offset> {
        let partitions = self.topics.partitions(false)?;
        Ok(to_json(
            &self.start.resolve(&self.topics.cluster, &partitions)?,
        ))
    }

    fn start_after_spark(&mut self, offset: &Offset, _: &Location) -> Result<Offset> {
        let (reached, partitions) = (offsets(offset)?, self.topics.partitions(false)?);
        match reached.is_empty() || partitions.iter().any(|it| reached.contains_key(it)) {
            true => Ok(to_json(&reached)),
            false => Err(Error::plain("Spark's stream read other topics")),
        }
    }

    fn freeze(&mut self, _from: &Offset) -> Result<()> {
        self.is_frozen = true;
        self.fetch_latest_offsets()
    }

    fn next_end(&mut self, offset: &Offset) -> Result<Offset> {
        let from = offsets(offset)?;
        if !self.is_frozen {
            self.fetch_latest_offsets()?;
        }
        let mut has_lost = false;
        for (partition, &reached) in &from {
            self.topics
                .report_data_loss(match self.latest.get(partition) {
                    None => format!("{partition} is gone, or is no longer subscribed to"),
                    Some(&end) if end < reached => {
                        format!("{partition} went back from offset {reached} to {end}")
                    }
                    Some(_) => continue,
                })?;
            has_lost = true;
        }
        let waiting = distance(&from, &self.latest);
        let may_wait = !self.is_frozen && self.last_batch.elapsed() < self.max_delay;
        if !has_lost && (waiting == 0 || waiting < self.min_offsets && may_wait) {
            return Ok(offset.clone());
        }
        self.last_batch = Instant::now();
        Ok(match self.max_offsets.filter(|&limit| waiting > limit) {
            Some(limit) => to_json(&self.limited(&from, limit)?),
            None => to_json(&self.latest),
        })
    }

    fn batch(&mut self, from: &Offset, to: &Offset) -> Result<Arc<dyn Source>> {
        let (from, to) = (offsets(from)?, offsets(to)?);
        Ok(Arc::new(Messages::between(self.topics.clone(), &from, &to)))
    }

    fn lag(&self, end: &Offset) -> u64 {
        from_json(end).map_or(0, |end| distance(&end, &self.latest))
    }
}
