//! Reads one range of a partition's offsets. Compaction and transaction markers leave gaps in the
//! offsets, and those do not count as lost data.

use std::ops::Range;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};
use tributary_plan::{Error, Flow, Result};

use super::client::{Consumer, is_permanent};
use super::offsets::Partition;
use super::topics::Topics;

const POLL: Duration = Duration::from_millis(200);

type MessageConsumer<'a> = &'a mut dyn FnMut(&BorrowedMessage) -> Result<Flow>;

pub(super) struct Fetch<'a> {
    topics: &'a Topics,
    consumer: &'a Consumer,
    partition: &'a Partition,
    remaining: Range<i64>,
    /// Whether the partition's leader has said that it has all the offsets that are left.
    leader_has_range: bool,
}

impl<'a> Fetch<'a> {
    pub fn new(
        topics: &'a Topics,
        consumer: &'a Consumer,
        partition: &'a Partition,
        range: Range<i64>,
    ) -> Self {
        Self {
            topics,
            consumer,
            partition,
            remaining: range,
            leader_has_range: false,
        }
    }

    /// Passes each message of the range to `take`. If it succeeds, it leaves the consumer with no
    /// partition assigned.
    pub fn run(mut self, take: MessageConsumer) -> Result<Flow> {
        self.assign()?;
        let flow = self.poll_to_end(take)?;
        self.consumer
            .unassign()
            .map_err(|error| self.failed(&error))?;
        Ok(flow)
    }

    fn poll_to_end(&mut self, take: MessageConsumer) -> Result<Flow> {
        let mut idle_since = None;
        while !self.remaining.is_empty() {
            match self.consumer.poll(POLL) {
                Some(Ok(message)) if message.offset() >= self.remaining.end => break,
                Some(Ok(message)) => {
                    (self.remaining.start, idle_since) = (message.offset() + 1, None);
                    if take(&message)? == Flow::Stop {
                        return Ok(Flow::Stop);
                    }
                    continue;
                }
                Some(Err(KafkaError::PartitionEOF(_))) if self.has_passed_end() => break,
                // With `client.rack` we read from a follower, which may lag behind the leader. Its end
                // is not the partition's, so we wait for the rest.
                Some(Err(KafkaError::PartitionEOF(_))) if self.leader_has_range => {}
                Some(Err(
                    KafkaError::PartitionEOF(_)
                    | KafkaError::MessageConsumption(RDKafkaErrorCode::AutoOffsetReset),
                )) => self.clamp_to_log()?,
                Some(Err(error)) if is_permanent(&error) => return Err(self.failed(&error)),
                // librdkafka reconnects by itself, so we keep polling until the timeout.
                Some(Err(_)) | None => {}
            }
            if idle_since.get_or_insert_with(Instant::now).elapsed() > self.topics.cluster.timeout {
                let error = self.failed(&KafkaError::Global(RDKafkaErrorCode::OperationTimedOut));
                return Err(match self.leader_has_range {
                    true => error.with_help(
                        "the leader has more messages than were sent; if a follower lags, read \
                         without `kafka.client.rack`",
                    ),
                    false => error,
                });
            }
        }
        Ok(Flow::Continue)
    }

    fn assign(&self) -> Result<()> {
        let (mut list, Partition { topic, number }) = (TopicPartitionList::new(), self.partition);
        list.add_partition_offset(topic, *number, Offset::Offset(self.remaining.start))
            .and_then(|()| self.consumer.assign(&list))
            .map_err(|error| self.failed(&error))
    }

    /// Whether the broker, which has just reported its end, has sent all that there is of the range.
    fn has_passed_end(&self) -> bool {
        let end = self.consumer.context().take_partition_end();
        end.is_some_and(|it| it >= self.remaining.end)
    }

    /// Asks the leader which offsets the partition has, reports those of the range that are gone as
    /// data loss, and starts reading again within the rest.
    fn clamp_to_log(&mut self) -> Result<()> {
        let (partition, Partition { topic, number }) = (self.partition, self.partition);
        let (first, end) = self
            .topics
            .cluster
            .request(|it, timeout| it.fetch_watermarks(topic, *number, timeout))?;
        let wanted = self.remaining.clone();
        if first > wanted.start {
            let (from, to) = (wanted.start, first.min(wanted.end) - 1);
            self.topics.report_data_loss(format!(
                "{partition} no longer has the offsets {from} to {to}"
            ))?;
        }
        if end < wanted.end {
            let wanted = wanted.end;
            self.topics.report_data_loss(format!(
                "{partition} ends at offset {end}, short of {wanted}"
            ))?;
        }
        (self.remaining, self.leader_has_range) =
            (wanted.start.max(first)..wanted.end.min(end), true);
        self.assign()
    }

    fn failed(&self, error: &KafkaError) -> Error {
        let (partition, cluster) = (self.partition, &self.topics.cluster.name);
        self.consumer
            .context()
            .explain(error)
            .context(format!("reading {partition} at {cluster}"))
    }
}
