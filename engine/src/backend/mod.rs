//! The boundary behind which another engine computes a session's rows.
//!
//! All that is no computing stays on this side: jobs, the order of checks and commits, and lineage, which comes from
//! our planner over the schemas that the backend reports.

mod computation;
mod statements;
mod stream;

use std::sync::Arc;

use tributary_io::{SinkRequest, SourceRequest};
use tributary_lineage::facets::ProcessingEngine;
use tributary_plan::{Batch, DatasetName, Emit, Error, Flow, Origin, Plan, Result, Sink, Source};

pub(crate) use computation::Computation;
pub(crate) use statements::joined;
pub(crate) use stream::ReadElsewhere;
pub use stream::{BackendStream, StreamQuery};
pub use tributary_connectors::dataset_of;

use crate::stream::StreamSetup;
use crate::{DataFrame, Session};

/// An engine that speaks Spark SQL and has a session of its own, whose views mirror ours.
///
/// It knows again the sources and the plans that it has given out, wherever they turn up inside a later plan.
pub trait Backend: Send + Sync {
    /// Its name in lineage.
    fn engine(&self) -> ProcessingEngine;

    /// Whether queries go through our planner too. Without that they may use all that the backend has, and have no
    /// lineage.
    fn is_planned(&self) -> bool;

    fn source(&self, session: &Session, request: &SourceRequest) -> Result<Arc<dyn Source>>;

    /// The format and options for a path that comes with none.
    fn guess(&self, session: &Session, path: &str) -> Result<SourceRequest>;

    /// What ``format.`path` `` reads in a query; `None` if `format` is not one.
    fn files(&self, session: &Session, format: &str, path: &str)
    -> Result<Option<Arc<dyn Source>>>;

    /// A table of its catalog.
    fn table(&self, session: &Session, name: &[Arc<str>]) -> Result<Option<Arc<dyn Source>>>;

    /// Where a table's rows are, or would be.
    fn table_dataset(&self, session: &Session, name: &[Arc<str>]) -> Result<DatasetName>;

    /// The rows of the query that is written at `text`, over the views as they are now. `plan` is ours for it.
    fn query(&self, session: &Session, text: &Origin, plan: Option<Plan>) -> Result<Plan>;

    /// Runs the statement that is written at `text`, and gives its result if it has one.
    fn command(&self, session: &Session, text: &Origin) -> Result<Option<Plan>>;

    fn define_view(&self, session: &Session, name: &str, plan: &Plan) -> Result<()>;

    /// Makes a view that the statement at `text` has defined give the same random values at each use, as `plan` does.
    fn fix_random_view(
        &self,
        session: &Session,
        name: &str,
        plan: &Plan,
        text: &Origin,
    ) -> Result<()>;

    /// To stage this sink is to compute `write.plan`, and nothing is encoded for it here.
    fn sink(&self, session: &Session, write: Write) -> Result<Arc<dyn Sink>>;

    /// Whether a plan reads anything that the backend has given out.
    fn holds(&self, plan: &Plan) -> bool;

    /// Computes a plan, and hands over its rows in order.
    fn rows(&self, session: &Session, plan: &Plan, emit: Emit) -> Result<()>;

    /// Computes a plan, keeps its rows, and gives a plan that reads them.
    fn computed(&self, session: &Session, plan: &Plan) -> Result<Plan>;

    fn stream_source(&self, session: &Session, request: &SourceRequest) -> Result<Arc<dyn Source>>;

    fn stream_table(&self, session: &Session, name: &[Arc<str>]) -> Result<Arc<dyn Source>>;

    fn with_watermark(
        &self,
        session: &Session,
        source: &Arc<dyn Source>,
        column: usize,
        delay: &str,
    ) -> Result<Arc<dyn Source>>;

    /// Refuses what it cannot run, and starts nothing.
    fn stream_query(
        &self,
        session: &Session,
        write: Write,
        setup: &StreamSetup,
    ) -> Result<Box<dyn StreamQuery>>;

    /// Frees what the session holds on the other side.
    fn close(&self);
}

/// Rows, and where a backend is to put them.
#[derive(Clone, Debug)]
pub struct Write {
    pub plan: Plan,
    pub request: SinkRequest,
    pub table: Option<TableWrite>,
}

/// A table of the backend's catalog, in place of a path.
#[derive(Clone, Debug)]
pub struct TableWrite {
    pub name: Vec<Arc<str>>,
    /// An `INSERT` as it was written, up to its query.
    pub insert: Option<String>,
}

impl Session {
    /// From now on, `backend` reads, computes and writes. It must come before any view is defined.
    pub fn set_backend(&self, backend: impl Backend + 'static) -> Result<()> {
        let set = self.backend_slot().set(Arc::new(backend));
        set.map_err(|_| Error::plain("the session has a backend already"))
    }

    /// Frees what the session holds on its backend, as dropping it does.
    pub fn close(&self) {
        self.backend().inspect(|backend| backend.close());
    }

    /// Computes a plan with no run in lineage: on the backend if that holds any of its rows, and else here.
    #[doc(hidden)]
    pub fn compute(
        &self,
        plan: &Plan,
        mut consume: impl FnMut(Batch) -> Result<Flow> + Send,
    ) -> Result<()> {
        let roots = std::slice::from_ref(plan);
        self.runtime()
            .install(|| Computation::new(self, roots)?.stream(0, &mut consume))
    }

    /// Whether [`Session::cancel`] was called for what is running.
    #[doc(hidden)]
    pub fn is_cancelled(&self) -> bool {
        self.runtime().check_cancelled().is_err()
    }

    /// The keys that have been set, with their values.
    #[doc(hidden)]
    pub fn configuration(&self) -> Vec<(String, String)> {
        let pair = |key: String| self.get(&key).map(|value| (key, value));
        self.keys().into_iter().filter_map(pair).collect()
    }

    #[doc(hidden)]
    pub fn has_backend(&self) -> bool {
        self.backend().is_some()
    }

    pub(crate) fn backend(&self) -> Option<&Arc<dyn Backend>> {
        self.backend_slot().get()
    }

    pub(crate) fn needed_backend(&self) -> Result<&Arc<dyn Backend>> {
        self.backend()
            .ok_or_else(|| Error::plain("the session has no backend"))
    }
}

impl DataFrame {
    /// Has the session's backend compute the rows and keep them.
    #[doc(hidden)]
    pub fn computed(&self) -> Result<Self> {
        let session = self.session();
        session.frame(|_| {
            session
                .needed_backend()?
                .computed(session, &self.plan())
                .map(Plan::into)
        })
    }

    /// Hands over the rows from the session's backend, on the caller's thread and with no run in lineage.
    #[doc(hidden)]
    pub fn fetch(&self, emit: Emit) -> Result<()> {
        self.session()
            .needed_backend()?
            .rows(self.session(), &self.plan(), emit)
    }
}
