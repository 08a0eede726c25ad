//! Creates the clients of a Kafka cluster, and retries their requests until a timeout.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientConfig, ClientContext};
use tributary_plan::{Error, Result};

const FIRST_TIMEOUT: Duration = Duration::from_millis(500);
const RETRY_BACKOFF: Duration = Duration::from_millis(100);

pub(super) type Consumer = BaseConsumer<Callbacks>;

/// Receives librdkafka's callbacks, and keeps what they report. librdkafka retries nearly every
/// failure, and a call that gives up says only that it timed out. The cause comes through a
/// callback.
#[derive(Default)]
pub(super) struct Callbacks(Mutex<ClientEvents>);

#[derive(Default)]
struct ClientEvents {
    has_answered: bool,
    /// Whether retrying is pointless: no broker has ever answered, and all are down or have refused
    /// the login or the certificate.
    is_unrecoverable: bool,
    last_error: Option<String>,
    undelivered: Option<KafkaError>,
    /// The offset at which a broker last said that it has no more of a partition.
    partition_end: Option<i64>,
}

impl ClientContext for Callbacks {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        log::debug!(target: "librdkafka", "{facility} {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        use RDKafkaErrorCode::{AllBrokersDown, Authentication, PartitionEOF, SSL};
        let mut events = self.0.lock();
        match error.rdkafka_error_code() {
            Some(PartitionEOF) => return events.partition_end = offset_of_partition_end(reason),
            Some(AllBrokersDown) => return events.is_unrecoverable |= !events.has_answered,
            Some(Authentication | SSL) => events.is_unrecoverable = !events.has_answered,
            _ => {}
        }
        events.last_error = Some(reason.to_owned());
    }
}

/// The Rust binding drops the offset of librdkafka's end-of-partition event, but passes on its text:
/// "Fetch from broker 2 reached end of partition at offset 7 (HighwaterMark 7)".
fn offset_of_partition_end(reason: &str) -> Option<i64> {
    let (_, rest) = reason.split_once("at offset ")?;
    rest.split(' ').next()?.parse().ok()
}

impl ConsumerContext for Callbacks {}

impl ProducerContext for Callbacks {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult, (): ()) {
        if let Err((error, _)) = result {
            self.0.lock().undelivered.get_or_insert(error.clone());
        }
    }
}

impl Callbacks {
    pub fn take_partition_end(&self) -> Option<i64> {
        self.0.lock().partition_end.take()
    }

    pub fn take_undelivered(&self) -> Option<KafkaError> {
        self.0.lock().undelivered.take()
    }

    /// Turns a client's error into ours, with the last error that a callback reported as its
    /// detail.
    pub fn explain(&self, error: &KafkaError) -> Error {
        let cause = error
            .rdkafka_error_code()
            .map_or(error.to_string(), |it| it.to_string());
        match self.0.lock().last_error.take() {
            Some(last_error) => Error::plain(cause).with_detail(last_error),
            None => Error::plain(cause),
        }
    }

    /// Repeats a request until it succeeds, fails for good, or `timeout` has passed. `poll_events`
    /// must run the client's callbacks.
    pub fn retry<T>(
        &self,
        timeout: Duration,
        poll_events: impl Fn(),
        request: impl Fn(Duration) -> KafkaResult<T>,
    ) -> Result<T> {
        let (deadline, mut attempt) = (Instant::now() + timeout, FIRST_TIMEOUT);
        loop {
            let outcome = request(attempt.min(deadline.saturating_duration_since(Instant::now())));
            poll_events();
            let mut events = self.0.lock();
            let error = match outcome {
                Ok(answer) => {
                    (
                        events.has_answered,
                        events.is_unrecoverable,
                        events.last_error,
                    ) = (true, false, None);
                    return Ok(answer);
                }
                Err(error) => error,
            };
            let gives_up = events.is_unrecoverable
                || is_permanent(&error)
                || Instant::now() + RETRY_BACKOFF >= deadline;
            drop(events);
            if gives_up {
                return Err(self.explain(&error));
            }
            std::thread::sleep(RETRY_BACKOFF);
            attempt = (attempt * 2).min(timeout);
        }
    }
}

/// Whether an error would come again if the request were retried.
pub(super) fn is_permanent(error: &KafkaError) -> bool {
    use RDKafkaErrorCode::{
        BadCompression, BadMessage, ClusterAuthorizationFailed, Fatal, InvalidMessage,
        InvalidTopic, MessageSizeTooLarge, NotImplemented, TopicAuthorizationFailed,
    };
    let is_permanent = |code| {
        matches!(
            code,
            TopicAuthorizationFailed
                | ClusterAuthorizationFailed
                | InvalidTopic
                | Fatal
                | BadMessage
                | BadCompression
                | NotImplemented
                | InvalidMessage
                | MessageSizeTooLarge
        )
    };
    matches!(error, KafkaError::MessageConsumptionFatal(_))
        || error.rdkafka_error_code().is_some_and(is_permanent)
}

pub(super) fn create<T: FromClientConfigAndContext<Callbacks>>(config: &ClientConfig) -> Result<T> {
    config
        .create_with_context(Callbacks::default())
        .map_err(|error| match error {
            // The library's own message repeats the value, which may be a password.
            KafkaError::ClientConfig(_, _, key, _) => Error::plain(format!(
                "the Kafka client does not accept the value of `{key}`"
            )),
            other => Error::plain("cannot make a Kafka client").with_detail(other.to_string()),
        })
}

/// A cluster, with a pool of idle consumers so that a stream need not connect again for each batch.
pub(super) struct Cluster {
    /// The cluster's name in lineage and in errors, such as `kafka://broker:9092`.
    pub name: String,
    pub timeout: Duration,
    config: ClientConfig,
    idle: Mutex<Vec<Consumer>>,
}

impl Cluster {
    pub fn new(name: String, config: ClientConfig, timeout: Duration) -> Self {
        Self {
            name,
            timeout,
            config,
            idle: Mutex::default(),
        }
    }

    /// Lends `work` a consumer that has no partition assigned. If `work` succeeds, it must leave
    /// the consumer that way, since it goes back into the pool.
    pub fn with_consumer<T>(&self, work: impl FnOnce(&Consumer) -> Result<T>) -> Result<T> {
        let idle = self.idle.lock().pop();
        let consumer = idle.map_or_else(|| create(&self.config), Ok)?;
        let result = work(&consumer)?;
        self.idle.lock().push(consumer);
        Ok(result)
    }

    pub fn request<T>(&self, request: impl Fn(&Consumer, Duration) -> KafkaResult<T>) -> Result<T> {
        use rdkafka::consumer::Consumer as _;
        self.with_consumer(|consumer| {
            let poll_events = || while consumer.poll(Duration::from_micros(100)).is_some() {};
            let answer = consumer
                .context()
                .retry(self.timeout, poll_events, |time| request(consumer, time));
            answer.map_err(|error| error.context(&self.name))
        })
    }
}
