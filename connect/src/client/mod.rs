//! The client for `--remote`, which makes a Spark cluster the backend of a session.
//!
//! Each input and each query becomes an *internal view* on the server: a temporary view with a
//! generated name, which is never redefined, and whose columns are `c0`, `c1` and so on. Our
//! planner plans the same queries over sources that have only the schemas that Spark reports.
//! Lineage comes from those plans.
//!
//! - `rpc` makes gRPC calls to an `address`, and `errors` converts their failures.
//! - `connection` builds on it the requests that the other modules share.
//! - `settings`, `read`, `write` and `formats` make Spark behave as we do, or refuse the job.
//! - `tables` uses Spark's catalog, and `paths` lists files through Spark.
//! - `plans` turns our own plans into SQL over internal views.
//! - `stream` runs streaming queries.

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
use tributary_connect_proto::common::EncodedRelation;

pub use address::Address;
use connection::{SparkConnection, sql};
use read::RemoteSource;
use rpc::Client;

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

/// Whose defaults apply to the options and settings that a job leaves out.
#[derive(Clone, Copy, PartialEq)]
enum Defaults {
    Ours,
    Sparks,
}

/// What a [`Spark`] shares with the connections of all the sessions that use it.
struct Shared {
    address: Address,
    defaults: Defaults,
    is_planned: bool,
    client: Mutex<Option<Arc<Client>>>,
    state: Mutex<State>,
    /// The start of our views' names. It is random, since other clients may share Spark's session.
    view_prefix: String,
    views_created: AtomicUsize,
}

#[derive(Default)]
struct State {
    /// The name of the internal view for each [`plans::identity`]. The plan is kept with it, so
    /// that its address is not reused.
    internal_views: HashMap<usize, (String, Plan)>,
    /// The users' SQL that has been sent, in which to locate Spark's errors.
    queries: Vec<Origin>,
    settings: BTreeMap<String, String>,
    secrets: Vec<String>,
    /// The [`plans::identity`] of each source that is a stream.
    streams: Vec<usize>,
}

impl Spark {
    /// A backend for jobs. They give the same results as on our engine, and have the same lineage.
    pub fn at(address: Address) -> Self {
        Self::new(address, Defaults::Ours, true)
    }

    /// A backend that bypasses our planner. Queries may use all of Spark's SQL, and have no
    /// lineage.
    pub fn unplanned_at(address: Address) -> Self {
        Self::new(address, Defaults::Ours, false)
    }

    /// A backend that keeps Spark's own defaults, for comparing its results with ours. Options go
    /// to it as they were written.
    pub fn with_spark_defaults_at(address: Address) -> Self {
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
            views_created: AtomicUsize::new(0),
        }))
    }

    fn connection(&self, session: &Session) -> SparkConnection {
        SparkConnection {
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
            self.views_created.fetch_add(1, Ordering::Relaxed)
        )
    }

    fn record_view(&self, plan: &Plan, view: String) {
        let entry = plans::identity(plan).map(|identity| (identity, (view, plan.clone())));
        self.state.lock().internal_views.extend(entry);
    }

    fn view_of(&self, plan: &Plan) -> Option<String> {
        let state = self.state.lock();
        state
            .internal_views
            .get(&plans::identity(plan)?)
            .map(|(view, _)| view.clone())
    }

    fn holds(&self, plan: &Plan) -> bool {
        let mut holds = false;
        plan.walk_with_views(&mut |part| holds |= self.view_of(part).is_some());
        holds
    }

    fn record_stream(&self, source: Arc<dyn Source>) -> Arc<dyn Source> {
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

impl SparkConnection {
    /// Gives a plan that reads `relation`, of which our planner knows only the columns. It gives
    /// `None` for a relation without columns.
    fn unplanned(&self, relation: EncodedRelation) -> Result<Option<Plan>> {
        let schema = self.schema(&relation)?;
        if schema.is_empty() {
            return Ok(None);
        }
        let view = self.create_internal_view(relation, schema.len())?;
        Ok(Some(Plan::scan(
            self.source(view, RemoteSource::anonymous(schema)),
        )))
    }

    /// Creates the internal view for `relation`, and ties it to `plan`, our plan of the same query.
    fn planned(&self, mut relation: EncodedRelation, plan: Plan) -> Result<Plan> {
        // Spark computes checks and outputs one by one, and all must see the same random values.
        if is_random(&plan) && !self.shared.reads_stream(&plan) {
            relation = self.checkpoint(relation, false)?;
        }
        let view = self.create_internal_view(relation, plan.columns().len())?;
        // A view without a name is no step in lineage.
        let plan = Plan::reference(&Arc::new(View {
            name: "".into(),
            plan,
        }));
        self.shared.record_view(&plan, view);
        Ok(plan)
    }
}

/// Whether the query itself, and not a view that it reads, calls a function such as `rand` or
/// `uuid`.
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
        Box::new(self.connection(session))
    }

    fn holds(&self, plan: &Plan) -> bool {
        self.0.holds(plan)
    }

    fn close(&self) {
        self.0.close();
    }
}

impl Connection for SparkConnection {
    fn open(&self, input: Input) -> Result<Option<Arc<dyn Source>>> {
        let stream = |source| Some(self.shared.record_stream(source));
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
        SparkConnection::table_dataset(self, name)
    }

    fn query(&self, text: &Origin, plan: Option<Plan>) -> Result<Plan> {
        let relation = self.written(text);
        match plan {
            Some(plan) => self.planned(relation, plan),
            None => self
                .unplanned(relation)?
                .ok_or_else(|| errors::cannot_run("a query without columns")),
        }
    }

    fn command(&self, text: &Origin) -> Result<Option<Plan>> {
        let result = self.statement(self.written(text))?;
        result.map_or(Ok(None), |relation| self.unplanned(relation))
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
        let kept = SparkConnection::checkpoint(self, sql(format!("SELECT * FROM {view}")), false)?;
        self.create_view(name, kept)
    }

    fn rows(&self, plan: &Plan, emit: Emit) -> Result<()> {
        self.stream(self.typed_relation(plan)?, emit)
    }

    fn checkpoint(&self, plan: &Plan) -> Result<Plan> {
        let rows = RemoteSource::anonymous(plan.schema());
        Ok(Plan::scan(self.source(self.materialize(plan)?, rows)))
    }

    fn sink(&self, write: Write) -> Result<Arc<dyn Sink>> {
        Ok(Arc::new(write::RemoteSink::new(self.clone(), write)?))
    }

    fn stream_query(&self, write: StreamWrite) -> Result<Box<dyn StreamQuery>> {
        Ok(Box::new(stream::SparkStream::new(self.clone(), write)?))
    }
}
