//! Converts Spark's exceptions to our errors, with a class, a message and a place in the job, and
//! without the stack trace.

use std::collections::BTreeSet;
use std::error::Error as _;

use parking_lot::Mutex;
use prost::Message;
use tonic::{Code, Status};
use tributary::Error;
use tributary::lineage::Redactor;
use tributary::plan::Origin;
use tributary_connect_proto::errors::{
    ErrorInfo, Exception, QueryContext, RpcStatus, SparkThrowable,
};

use super::Address;

/// Exceptions that only say that another one happened.
const WRAPPERS: [&str; 4] = [
    "[STREAM_FAILED]",
    "Job aborted",
    "Exception thrown in awaitResult",
    "Multiple failures in stage",
];

/// What follows these in a message is a stack trace, a plan, or an excerpt of the SQL or the data.
const MESSAGE_ENDS: [&str; 7] = [
    " SQLSTATE",
    "\n\tat ",
    "\n== ",
    ";\n",
    "\nDriver stack",
    "\nInternal state",
    "\n=== ",
];

/// Our generated SQL starts a `raise_error` message with this when a value does not fit its column.
/// The error then gets the class that our own reader gives it.
pub(super) const MALFORMED: &str = "[MALFORMED_RECORD_IN_PARSING] ";

const MAX_MESSAGE_BYTES: usize = 1_000;

pub(super) enum Failure {
    Cancelled,
    /// The connection failed, for this reason.
    Lost(String),
    /// The server, or a proxy in front of it, rejected the request.
    Refused(Code),
    /// An exception with its causes, and the id with which its details can be fetched.
    Thrown(Vec<Exception>, Option<String>),
    /// The failure is on our side, for example in the code that consumes the rows.
    Local(Error),
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        let details = RpcStatus::decode(status.details())
            .unwrap_or_default()
            .details;
        let info = details
            .iter()
            .find_map(|it| ErrorInfo::decode(&*it.value).ok());
        let mut metadata = match (info, status.code()) {
            (Some(info), _) => info.metadata,
            (
                None,
                code @ (Code::Unauthenticated | Code::PermissionDenied | Code::Unimplemented),
            ) => {
                return Self::Refused(code);
            }
            (None, code)
                if status.source().is_some()
                    || matches!(code, Code::Unavailable | Code::Cancelled) =>
            {
                return Self::Lost(
                    status
                        .source()
                        .map_or_else(|| status.message().into(), root_cause),
                );
            }
            (None, _) => Default::default(),
        };
        let exception = Exception {
            message: status.message().into(),
            spark_throwable: Some(SparkThrowable {
                error_class: metadata.remove("errorClass"),
                ..SparkThrowable::default()
            }),
            ..Exception::default()
        };
        Self::Thrown(vec![exception], metadata.remove("errorId"))
    }
}

impl Failure {
    pub fn with_causes(self, fetch: impl FnOnce(String) -> Option<Vec<Exception>>) -> Self {
        match self {
            Self::Thrown(first, Some(id)) => {
                Self::Thrown(fetch(id).filter(|it| !it.is_empty()).unwrap_or(first), None)
            }
            other => other,
        }
    }

    pub fn into_connect_error(self, address: &Address) -> Error {
        match self {
            Self::Lost(why) => Error::plain(format!("cannot reach Spark at {address}: {why}")).with_help(
                "is a Spark Connect server listening there, and does `use_ssl` in the address match it?",
            ),
            other => other.into_error(address, &[], &[]),
        }
    }

    /// `queries` are the texts that Spark may point into.
    pub fn into_error(self, address: &Address, queries: &[Origin], secrets: &[String]) -> Error {
        let chain = match self {
            Self::Cancelled => return Error::plain("the query was cancelled"),
            Self::Local(error) => return error,
            Self::Lost(why) => {
                return Error::plain(format!(
                    "the connection to Spark at {address} was lost: {why}"
                ));
            }
            Self::Refused(Code::Unimplemented) => {
                return Error::plain(format!("{address} is not a Spark Connect server"));
            }
            Self::Refused(_) => {
                return Error::plain(format!("Spark at {address} does not let us in")).with_help(
                    "the address needs the server's token, as in sc://HOST:PORT/;token=TOKEN",
                );
            }
            Self::Thrown(chain, _) => chain,
        };
        let raised = chain
            .iter()
            .rev()
            .find_map(|it| it.message.split_once(MALFORMED));
        if let Some((_, text_raised)) =
            raised.filter(|(before, _)| before.ends_with("[USER_RAISED_EXCEPTION] "))
        {
            let (message, value) = first_part(text_raised)
                .split_once(": '")
                .unwrap_or_default();
            return Error::new("MALFORMED_RECORD_IN_PARSING", message)
                .with_detail(format!("'{value}"));
        }
        let throwables = || chain.iter().filter_map(|it| it.spark_throwable.as_ref());
        let mut classes = throwables().filter_map(|it| it.error_class.as_deref());
        // Spark's message may hold cell values, so it goes in the detail, which lineage leaves out.
        let error = match classes
            .find(|class| !class.starts_with("_LEGACY") && *class != "STREAM_FAILED")
        {
            Some(class) => Error::new(interned(class), "Spark failed"),
            None => Error::plain("Spark failed"),
        };
        let mut message = Redactor::default().redact(&describe_chain(&chain, error.class()));
        for secret in address
            .secrets
            .iter()
            .chain(secrets)
            .filter(|it| it.len() > 3)
        {
            message = message.replace(secret, "***");
        }
        let mut places = throwables()
            .flat_map(|it| &it.query_contexts)
            .filter_map(|it| place(it, queries));
        error
            .with_detail(message)
            .at(&places.next().unwrap_or_default())
    }
}

/// Joins the messages of an exception and its causes, without those that add nothing.
fn describe_chain(chain: &[Exception], class: Option<&str>) -> String {
    let mut parts: Vec<&str> = Vec::new();
    for (position, Exception { message, .. }) in chain.iter().enumerate() {
        let message = first_part(message);
        let is_wrapper =
            position + 1 < chain.len() && WRAPPERS.iter().any(|it| message.contains(it));
        if !is_wrapper && !parts.iter().any(|earlier| earlier.contains(message)) {
            parts.push(message);
        }
    }
    let describe_chain = parts.join("\n  because ");
    match class {
        Some(class) => describe_chain.replacen(&format!("[{class}] "), "", 1),
        None => describe_chain,
    }
}

fn first_part(message: &str) -> &str {
    let ends = MESSAGE_ENDS.iter().filter_map(|mark| message.find(mark));
    message[..message.floor_char_boundary(ends.fold(MAX_MESSAGE_BYTES, usize::min))].trim()
}

/// Finds the place in the job that Spark's error points at. That is the latest query with Spark's
/// fragment at Spark's position, or else anywhere, since Spark's positions are off after an emoji.
fn place(context: &QueryContext, queries: &[Origin]) -> Option<Origin> {
    let fragment = Some(context.fragment.as_str()).filter(|it| !it.is_empty())?;
    let search = |find: &dyn Fn(&str) -> Option<usize>| {
        queries.iter().rev().find_map(|query| {
            let span = query.span()?;
            let start = span.range.start + find(&span.source.text[span.range.clone()])?;
            Some(Origin::new(&span.source, start..start + fragment.len()))
        })
    };
    let at_its_position = |text: &str| {
        let (offset, _) = text
            .char_indices()
            .nth(context.start_index.try_into().ok()?)?;
        text[offset..].starts_with(fragment).then_some(offset)
    };
    search(&at_its_position).or_else(|| search(&|text| text.find(fragment)))
}

/// Gives the `'static` string that an error's class must be. The leak is bounded, since Spark has a
/// fixed set of classes.
fn interned(class: &str) -> &'static str {
    static CLASSES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut classes = CLASSES.lock();
    let known = classes
        .get(class)
        .copied()
        .unwrap_or_else(|| class.to_owned().leak());
    classes.insert(known);
    known
}

pub(super) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

/// The error for a feature that Spark lacks, or that would give another result there.
pub(super) fn cannot_run(what: impl std::fmt::Display) -> Error {
    Error::new("UNSUPPORTED_FEATURE", format!("{what} cannot run on Spark"))
}
