//! From a format's name to what reads and writes it: the session's own, a built-in connector, or
//! else a file format.

use std::sync::Arc;

use tributary_io::{Capabilities, Connector, SinkRequest, SourceRequest, StreamSource};
use tributary_plan::{Error, HashMap, Result, Settings, Sink, Source};

use crate::Session;
use crate::backend::Backend;
use crate::console::Console;
use crate::rate::Rate;

/// By their names in lower case.
pub(super) type Formats = HashMap<String, Arc<dyn Connector>>;

impl Session {
    /// Adds a format for readers, writers, SQL and jobs. It takes the place of any of that name.
    pub fn register_format(&self, name: &str, connector: impl Connector + 'static) {
        let mut formats = self.0.formats.write();
        formats.insert(name.to_lowercase(), Arc::new(connector));
    }

    /// `None` for a file format, or a name that nothing has.
    pub(crate) fn connector(&self, format: &str) -> Result<Option<Arc<dyn Connector>>> {
        let name = format.to_lowercase();
        Ok(Some(
            match (self.0.formats.read().get(&name), name.as_str()) {
                (Some(own), _) => own.clone(),
                (None, "console") => Arc::new(Console),
                (None, "rate") => Arc::new(Rate::BySecond),
                (None, "rate-micro-batch") => Arc::new(Rate::ByBatch),
                (None, _) => return tributary_connectors::built_in(&name).transpose(),
            },
        ))
    }

    /// The session's backend, if it has one and the format is its business. The console is ours.
    pub(crate) fn backend_for(&self, format: &str) -> Result<Option<&Arc<dyn Backend>>> {
        let name = format.to_lowercase();
        match self.backend() {
            Some(_) if self.0.formats.read().contains_key(&name) => Err(Error::unsupported(
                format!("the program's own format `{format}` on another engine"),
            )),
            backend => Ok(backend.filter(|_| name != "console")),
        }
    }

    /// A file format has none, and nor has a name that this build does not know.
    pub(crate) fn capabilities(&self, format: &str) -> Capabilities {
        let connector = self.connector(format).ok().flatten();
        connector.map(|it| it.capabilities()).unwrap_or_default()
    }

    pub(crate) fn open_source(
        &self,
        request: &SourceRequest,
        settings: &Settings,
    ) -> Result<Arc<dyn Source>> {
        if let Some(backend) = self.backend_for(&request.format)? {
            return backend.source(self, request);
        }
        match self.connector(&request.format)? {
            Some(connector) => connector.source(request, settings),
            None => tributary_io::open_source(
                &request.format,
                &request.all_paths(),
                &request.options,
                request.schema.clone(),
                settings,
            ),
        }
    }

    pub(crate) fn open_stream(&self, request: &SourceRequest) -> Result<Box<dyn StreamSource>> {
        let settings = self.settings();
        let infers = self.get("spark.sql.streaming.schemaInference");
        let infers = infers.is_some_and(|it| it.eq_ignore_ascii_case("true"));
        self.runtime()
            .install(|| match self.connector(&request.format)? {
                Some(connector) => connector.stream(request, &settings),
                None => tributary_io::open_file_stream(request, infers, &settings),
            })
    }

    pub(crate) fn open_sink(&self, request: SinkRequest) -> Result<Arc<dyn Sink>> {
        match self.connector(&request.format)? {
            Some(connector) => connector.sink(request, &self.settings()),
            None => tributary_io::open_sink(request, &self.settings()),
        }
    }
}
