//! Spark as a session's backend, through Spark Connect.
//!
//! Each input and each query becomes a *pinned* view on the server: one with a name of its own, which stays what it
//! was. Our planner sees the same queries over sources that have only Spark's schemas, which is where lineage comes from.
//!
//! - `address`, `client`, `proto`, `types` and `errors` are the protocol, and `link` is what we ask through it.
//! - `settings`, `read` and `write` make Spark behave as we do, or refuse.
//! - `tables` is its catalog, `plans` what we put on top of pinned views, and `stream` its streaming queries.

mod address;
mod connection;
mod errors;
mod formats;
mod paths;
mod plans;
mod read;
mod rpc;
mod settings;
mod stream;
mod tables;
mod write;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use tributary::backend::{Backend, Connection, Input, StreamQuery, StreamWrite, Write};
use tributary::lineage::facets::ProcessingEngine;
use tributary::names::identifier;
use tributary::plan::{DatasetName, Emit, Origin, Plan, Sink, Source, View};
use tributary::{Result, Session};

pub use address::Address;
use connection::{Link, sql};
use read::RemoteSource;
use rpc::Client;

use crate::proto::Relation;

/// A Spark cluster, for [`Session::set_backend`]. Nothing is asked of it until the session needs it.
///
/// ```no_run
/// use tributary_connect::client::Spark;
///
/// let session = tributary::Session::new()?;
/// session.set_backend(Spark::at("sc://spark.example:15002".parse()?))?;
/// session.sql("SELECT count(*) FROM sales.orders")?.show(20)?;
/// # Ok::<(), tributary::Error>(())
/// ```
pub struct Spark(Arc<Shared>);

/// Whose defaults hold where a job sets nothing.
#[derive(Clone, Copy, PartialEq)]
enum Defaults {
    Ours,
    Sparks,
}

struct Shared {
    address: Address,
    defaults: Defaults,
    is_planned: bool,
    client: Mutex<Option<Arc<Client>>>,
    state: Mutex<State>,
    /// Keeps our views apart from those of others who share the session.
    view_prefix: String,
    views_made: AtomicUsize,
}

#[derive(Default)]
struct State {
    /// By [`plans::identity`]: a pinned view's name, and the plan whose address that is.
    pinned: HashMap<usize, (String, Plan)>,
    /// The users' SQL that has been sent.
    queries: Vec<Origin>,
    settings: BTreeMap<String, String>,
    secrets: Vec<String>,
    /// The sources that are streams, by their addresses.
    streams: Vec<usize>,
}

impl Spark {
    /// For jobs: they mean what they mean on our engine, and have the same lineage.
    pub fn at(address: Address) -> Self {
        Self::new(address, Defaults::Ours, true)
    }

    /// For queries without lineage, which may then use all of Spark's SQL.
    pub fn unplanned_at(address: Address) -> Self {
        Self::new(address, Defaults::Ours, false)
    }

    /// Spark as it is without us: options go to it as they were written.
    pub fn untouched_at(address: Address) -> Self {
        Self::new(address, Defaults::Sparks, false)
    }

    fn new(address: Address, defaults: Defaults, is_planned: bool) -> Self {
        Self(Arc::new(Shared {
            address,
            defaults,
            is_planned,
            client: Mutex::default(),
            state: Mutex::default(),
            view_prefix: format!("tributary_{}", &rpc::new_id()[..8]),
            views_made: AtomicUsize::new(0),
        }))
    }

    fn link(&self, session: &Session) -> Link {
        Link {
            shared: self.0.clone(),
            session: session.clone(),
        }
    }
}

impl Shared {
    fn client(&self, session: &Session) -> Result<Arc<Client>> {
        let mut client = self.client.lock();
        if let Some(client) = &*client {
            return Ok(client.clone());
        }
        Ok(client
            .insert(Client::connect(&self.address, session)?.into())
            .clone())
    }

    fn new_view_name(&self) -> String {
        format!(
            "{}_{}",
            self.view_prefix,
            self.views_made.fetch_add(1, Ordering::Relaxed)
        )
    }

    fn remember(&self, plan: &Plan, view: String) {
        let entry = plans::identity(plan).map(|identity| (identity, (view, plan.clone())));
        self.state.lock().pinned.extend(entry);
    }

    fn view_of(&self, plan: &Plan) -> Option<String> {
        let state = self.state.lock();
        state
            .pinned
            .get(&plans::identity(plan)?)
            .map(|(view, _)| view.clone())
    }

    fn holds(&self, plan: &Plan) -> bool {
        let mut holds = false;
        plan.walk_with_views(&mut |part| holds |= self.view_of(part).is_some());
        holds
    }

    fn note_stream(&self, source: Arc<dyn Source>) -> Arc<dyn Source> {
        self.state.lock().streams.push(Arc::as_ptr(&source).addr());
        source
    }

    fn reads_stream(&self, plan: &Plan) -> bool {
        let (state, mut reads) = (self.state.lock(), false);
        plan.walk_with_views(&mut |part| {
            reads |= plans::identity(part).is_some_and(|it| state.streams.contains(&it))
        });
        reads
    }

    fn close(&self) {
        if let Some(client) = self.client.lock().take().and_then(Arc::into_inner) {
            client.release();
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.close();
    }
}

impl Link {
    /// Rows that our planner knows nothing about but their columns.
    fn opaque(&self, relation: Relation) -> Result<Option<Plan>> {
        let schema = self.schema(&relation)?;
        if schema.is_empty() {
            return Ok(None);
        }
        let view = self.pin(relation, schema.len())?;
        Ok(Some(Plan::scan(
            self.source(view, RemoteSource::nameless(schema)),
        )))
    }

    fn planned(&self, mut relation: Relation, plan: Plan) -> Result<Plan> {
        // Checks and outputs are computed one by one there, and must still see the same random values.
        if is_random(&plan) && !self.shared.reads_stream(&plan) {
            relation = self.checkpoint(relation, false)?;
        }
        let view = self.pin(relation, plan.columns().len())?;
        // A view without a name is no step in lineage.
        let plan = Plan::reference(&Arc::new(View {
            name: "".into(),
            plan,
        }));
        self.shared.remember(&plan, view);
        Ok(plan)
    }
}

/// Whether the query itself, and not a view that it reads, calls such as `rand` or `uuid`.
fn is_random(plan: &Plan) -> bool {
    let mut is_random = false;
    plan.walk(&mut |part| is_random |= !part.node().exprs().iter().all(|it| it.is_deterministic()));
    is_random
}

impl Backend for Spark {
    fn engine(&self) -> ProcessingEngine {
        let version = self.0.client.lock().as_ref().map(|it| it.version.clone());
        ProcessingEngine {
            name: "spark".into(),
            version: version.unwrap_or("unknown".into()),
        }
    }

    fn is_planned(&self) -> bool {
        self.0.is_planned
    }

    fn connect(&self, session: &Session) -> Box<dyn Connection> {
        Box::new(self.link(session))
    }

    fn holds(&self, plan: &Plan) -> bool {
        self.0.holds(plan)
    }

    fn close(&self) {
        self.0.close();
    }
}

impl Connection for Link {
    fn open(&self, input: Input) -> Result<Option<Arc<dyn Source>>> {
        let stream = |source| Some(self.shared.note_stream(source));
        match input {
            Input::Source(request) => self.read(request, false).map(Some),
            Input::Path(path) => self.read(&self.guess(path)?, false).map(Some),
            Input::Files { format, path } => self.files_in_query(format, path),
            Input::Table(name) => self.table(name),
            Input::Stream(request) => self.read(request, true).map(stream),
            Input::TableStream(name) => self.stream_table(name).map(stream),
            Input::Watermarked {
                source,
                column,
                delay,
            } => self.with_watermark(source, column, delay).map(stream),
        }
    }

    fn table_dataset(&self, name: &[Arc<str>]) -> Result<DatasetName> {
        Link::table_dataset(self, name)
    }

    fn query(&self, text: &Origin, plan: Option<Plan>) -> Result<Plan> {
        let relation = self.written(text);
        match plan {
            Some(plan) => self.planned(relation, plan),
            None => self
                .opaque(relation)?
                .ok_or_else(|| errors::cannot_run("a query without columns")),
        }
    }

    fn command(&self, text: &Origin) -> Result<Option<Plan>> {
        let result = self.statement(self.written(text))?;
        result.map_or(Ok(None), |relation| self.opaque(relation))
    }

    fn mirror_view(&self, name: &str, plan: &Plan, statement: Option<&Origin>) -> Result<()> {
        let Some(statement) = statement else {
            return self.create_view(name, self.relation(plan)?);
        };
        if !is_random(plan) {
            return Ok(());
        }
        // Spark would draw new random values at each use of the view, so its rows are kept.
        let view = identifier(name);
        self.statement(sql(format!("DROP VIEW IF EXISTS {view}")))?;
        self.statement(self.written(statement))?;
        let kept = Link::checkpoint(self, sql(format!("SELECT * FROM {view}")), false)?;
        self.create_view(name, kept)
    }

    fn rows(&self, plan: &Plan, emit: Emit) -> Result<()> {
        self.stream(self.typed_relation(plan)?, emit)
    }

    fn checkpoint(&self, plan: &Plan) -> Result<Plan> {
        let rows = RemoteSource::nameless(plan.schema());
        Ok(Plan::scan(self.source(self.computed(plan)?, rows)))
    }

    fn sink(&self, write: Write) -> Result<Arc<dyn Sink>> {
        Ok(Arc::new(write::RemoteSink::new(self.clone(), write)?))
    }

    fn stream_query(&self, write: StreamWrite) -> Result<Box<dyn StreamQuery>> {
        Ok(Box::new(stream::SparkStream::new(self.clone(), write)?))
    }
}
