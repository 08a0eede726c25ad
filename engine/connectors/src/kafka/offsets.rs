//! Partitions, offsets in Spark's JSON, and the options that say where to start and end.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};
use serde_json::{Value as Json, json};
use tributary_io::OptionReader;
use tributary_plan::{Error, Result};

use super::client::{Cluster, Consumer};

/// These numbers mean the latest and the earliest offset, both in Spark's JSON and as a timestamp
/// in Kafka's `ListOffsets` request.
const LATEST: i64 = -1;
const EARLIEST: i64 = -2;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Partition {
    pub topic: String,
    pub number: i32,
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "partition {} of `{}`", self.number, self.topic)
    }
}

pub(super) type Offsets = BTreeMap<Partition, i64>;

/// Writes offsets as Spark's JSON, such as `{"orders": {"0": 23, "1": 7}}`.
pub(super) fn to_json(offsets: &Offsets) -> Json {
    let mut json = json!({});
    for (Partition { topic, number }, offset) in offsets {
        json[topic][number.to_string()] = json!(offset);
    }
    json
}

pub(super) fn from_json(json: &Json) -> Option<Offsets> {
    let mut offsets = Offsets::new();
    for (topic, partitions) in json.as_object()? {
        for (number, offset) in partitions.as_object()? {
            let (topic, number) = (topic.clone(), number.parse().ok()?);
            offsets.insert(Partition { topic, number }, offset.as_i64()?);
        }
    }
    Some(offsets)
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Start,
    End,
}

pub(super) enum Bound {
    Earliest,
    Latest,
    /// An offset for each partition, with the name of the option that gave them, for errors.
    Offsets(&'static str, Offsets),
    /// The first message at or after a time, in milliseconds since 1970.
    Time {
        times: Times,
        may_be_latest: bool,
    },
}

pub(super) enum Times {
    One(i64),
    Each(&'static str, Offsets),
}

impl Bound {
    /// Reads where a query starts or ends. As in Spark, a single timestamp takes precedence over
    /// timestamps by partition, and those over offsets.
    pub fn read(options: &mut OptionReader, side: Side) -> Result<Option<Self>> {
        let [time_key, times_key, offsets_key] = match side {
            Side::Start => [
                "startingTimestamp",
                "startingOffsetsByTimestamp",
                "startingOffsets",
            ],
            Side::End => [
                "endingTimestamp",
                "endingOffsetsByTimestamp",
                "endingOffsets",
            ],
        };
        let strategies = [("error", false), ("latest", true)];
        let strategy = options.choice("startingOffsetsByTimestampStrategy", &strategies)?;
        let may_be_latest = side == Side::End || strategy == Some(true);
        let by_time = |times| Self::Time {
            times,
            may_be_latest,
        };
        let time = options
            .number::<u64>(time_key)?
            .map(|it| it.min(i64::MAX as u64) as i64);
        Ok(Some(
            match (
                time,
                options.text(times_key),
                options.text(offsets_key).map(str::trim),
            ) {
                (Some(time), ..) => by_time(Times::One(time)),
                (_, Some(times), _) => by_time(Times::Each(times_key, parse(times_key, times, 0)?)),
                (.., Some(word)) if word.eq_ignore_ascii_case("earliest") => Self::Earliest,
                (.., Some(word)) if word.eq_ignore_ascii_case("latest") => Self::Latest,
                (.., Some(json)) => Self::Offsets(offsets_key, parse(offsets_key, json, EARLIEST)?),
                (None, None, None) => return Ok(None),
            },
        ))
    }

    pub fn resolve(&self, cluster: &Cluster, partitions: &BTreeSet<Partition>) -> Result<Offsets> {
        let all = |value: i64| partitions.iter().map(|it| (it.clone(), value)).collect();
        let mut offsets = match self {
            Self::Earliest => all(EARLIEST),
            Self::Latest => all(LATEST),
            Self::Offsets(key, offsets) => check_covers(key, offsets, partitions)?,
            Self::Time {
                times,
                may_be_latest,
            } => {
                let found = match times {
                    Times::One(time) => look_up(cluster, &all(*time))?,
                    Times::Each(key, times) => {
                        look_up(cluster, &check_covers(key, times, partitions)?)?
                    }
                };
                if let Some((partition, _)) =
                    found.iter().find(|(_, it)| **it < 0 && !may_be_latest)
                {
                    return Err(Error::plain(format!(
                        "{partition} has no message from the starting time on"
                    ))
                    .with_help("set `startingOffsetsByTimestampStrategy` to latest"));
                }
                found
            }
        };
        let mut open = offsets.clone();
        open.retain(|_, offset| *offset < 0);
        offsets.extend(look_up(cluster, &open)?);
        Ok(offsets)
    }
}

fn parse(key: &str, text: &str, minimum: i64) -> Result<Offsets> {
    let offsets = serde_json::from_str(text)
        .ok()
        .and_then(|json| from_json(&json));
    offsets
        .filter(|it| it.values().all(|&value| value >= minimum))
        .ok_or_else(|| {
            let words = if minimum < 0 {
                "earliest, latest, or "
            } else {
                ""
            };
            let example = r#"{"orders": {"0": 23, "1": 7}}"#;
            Error::plain(format!(
                "the option `{key}` must be {words}JSON such as {example}"
            ))
        })
}

fn check_covers(key: &str, given: &Offsets, partitions: &BTreeSet<Partition>) -> Result<Offsets> {
    let missing = partitions.iter().find(|it| !given.contains_key(it));
    let problem = match (missing, given.keys().find(|it| !partitions.contains(it))) {
        (Some(missing), _) => format!("`{key}` leaves out {missing}"),
        (_, Some(extra)) => format!("`{key}` names {extra}, which is not read"),
        (None, None) => return Ok(given.clone()),
    };
    Err(Error::new(
        "KAFKA_START_OFFSET_DOES_NOT_MATCH_ASSIGNED",
        problem,
    ))
}

/// Looks up each partition's first offset at or after a time. The result is [`LATEST`] where no
/// message is that late.
fn look_up(cluster: &Cluster, times: &Offsets) -> Result<Offsets> {
    if times.is_empty() {
        return Ok(Offsets::new());
    }
    // An error in one partition fails the request for all of them, so we then ask for each
    // separately.
    cluster.request(|consumer, timeout| {
        list_offsets(consumer, times, timeout).or_else(|_| {
            let mut offsets = Offsets::new();
            for (partition, &time) in times {
                offsets.extend(list_offsets(
                    consumer,
                    &[(partition.clone(), time)].into(),
                    timeout,
                )?);
            }
            Ok(offsets)
        })
    })
}

fn list_offsets(consumer: &Consumer, times: &Offsets, timeout: Duration) -> KafkaResult<Offsets> {
    let mut list = TopicPartitionList::new();
    for (Partition { topic, number }, &time) in times {
        list.add_partition(topic, *number)
            .set_offset(Offset::from_raw(time))?;
    }
    let mut offsets = Offsets::new();
    for found in consumer.offsets_for_times(list, timeout)?.elements() {
        found.error()?;
        let (topic, number) = (found.topic().to_owned(), found.partition());
        let partition = Partition { topic, number };
        let offset = found.offset().to_raw().unwrap_or(LATEST);
        if offset < 0 && times[&partition] < 0 {
            return Err(KafkaError::OffsetFetch(
                RDKafkaErrorCode::OffsetNotAvailable,
            ));
        }
        offsets.insert(partition, offset);
    }
    Ok(offsets)
}
