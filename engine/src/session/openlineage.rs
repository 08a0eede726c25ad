//! The listener and the redaction that OpenLineage's settings and environment variables ask for. A
//! setting wins over a variable.
//!
//! A mistake in them is a warning: lineage never fails a job.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tributary_lineage::{FileListener, HttpConfig, HttpListener, Listener, Redactor, RunEvent};

use super::Session;

pub(crate) const PREFIX: &str = "spark.openlineage.";

pub(crate) fn setting(session: &Session, key: &str) -> Option<String> {
    session
        .get(&format!("{PREFIX}{key}"))
        .filter(|it| !it.is_empty())
}

pub(crate) fn variable(name: &str) -> Option<String> {
    let value = std::env::var(format!("OPENLINEAGE_{name}")).ok();
    value
        .map(|it| it.trim().to_owned())
        .filter(|it| !it.is_empty())
}

pub(super) fn redactor(session: &Session) -> Redactor {
    let Some(pattern) = session.get("spark.redaction.regex") else {
        return Redactor::default();
    };
    // To hide too much is the safe mistake.
    let everything = |_| {
        log::warn!(
            "spark.redaction.regex is not a pattern that we can read, so every name counts as secret"
        );
        Redactor::with_names("").unwrap_or_default()
    };
    Redactor::with_names(&pattern).unwrap_or_else(everything)
}

/// Keeps the HTTP listener from run to run, with its connection and its memory of failures.
#[derive(Default)]
pub(super) struct Transport(Mutex<Option<Arc<HttpListener>>>);

impl Transport {
    pub fn listener(&self, session: &Session) -> Option<Arc<dyn Listener>> {
        self.open(session)
            .unwrap_or_else(|error| Some(Arc::new(Misconfigured(error.to_string()))))
    }

    fn open(&self, session: &Session) -> io::Result<Option<Arc<dyn Listener>>> {
        let disabled = setting(session, "disabled").or_else(|| variable("DISABLED"));
        if disabled.is_some_and(|it| it.eq_ignore_ascii_case("true")) {
            return Ok(None);
        }
        let missing = |key: &str| io::Error::other(format!("{PREFIX}{key} is not set"));
        let url = setting(session, "transport.url").or_else(|| variable("URL"));
        let kind = setting(session, "transport.type").map(|it| it.to_lowercase());
        match (kind.as_deref(), url) {
            (None, None) => Ok(None),
            (None | Some("http"), Some(url)) => Ok(Some(self.http(http_config(session, url)?)?)),
            (Some("http"), None) => Err(missing("transport.url")),
            (Some("file"), _) => {
                let path = setting(session, "transport.location");
                let path = path.ok_or_else(|| missing("transport.location"))?;
                Ok(Some(Arc::new(FileListener::new(path))))
            }
            (Some(other), _) => Err(io::Error::other(format!(
                "the transport `{other}` is not supported; `http` and `file` are"
            ))),
        }
    }

    fn http(&self, config: HttpConfig) -> io::Result<Arc<HttpListener>> {
        let mut kept = self.0.lock();
        match &*kept {
            Some(listener) if *listener.config() == config => Ok(listener.clone()),
            _ => Ok(kept.insert(Arc::new(HttpListener::new(config)?)).clone()),
        }
    }
}

fn http_config(session: &Session, url: String) -> io::Result<HttpConfig> {
    let mut config = HttpConfig::new(url);
    if let Some(endpoint) = setting(session, "transport.endpoint").or_else(|| variable("ENDPOINT"))
    {
        config.endpoint = endpoint;
    }
    config.api_key = setting(session, "transport.auth.apiKey").or_else(|| variable("API_KEY"));
    if let Some(millis) = setting(session, "transport.timeoutInMillis") {
        let invalid = |_| {
            io::Error::other(format!(
                "{PREFIX}transport.timeoutInMillis must be a whole number"
            ))
        };
        config.timeout = Duration::from_millis(millis.parse::<u32>().map_err(invalid)?.into());
    }
    let under = |prefix: &str| {
        let prefix = format!("{PREFIX}transport.{prefix}.");
        let pair = |(key, value): (String, _)| Some((key.strip_prefix(&prefix)?.to_owned(), value));
        session
            .configuration()
            .into_iter()
            .filter_map(pair)
            .collect()
    };
    config.headers = under("headers");
    config.parameters = under("urlParams");
    Ok(config)
}

/// Stands for a transport that cannot be opened, so that each lost event is reported.
struct Misconfigured(String);

impl Listener for Misconfigured {
    fn on_event(&self, _: &RunEvent) -> io::Result<()> {
        Err(io::Error::other(self.0.clone()))
    }
}
