//! A session holds names and settings: views, functions, formats, listeners and the configuration.
//!
//! - `lookup` gives the resolver those names, and `catalog` the tables and files behind the others.
//! - `pending` is what a transaction has changed and not committed, which names must already show.
//! - `backend` is the seam behind which Spark can compute the rows in place of our own engine.
//!
//! A session computes nothing. The layers above add the methods that do: see `frame`, `run` and
//! `statements`.

pub mod backend;
mod builder;
pub(crate) mod cache;
pub(crate) mod catalog;
mod clock;
mod conf;
pub(crate) mod lookup;
pub mod names;
pub(crate) mod openlineage;
pub(crate) mod pending;
pub(crate) mod streaming;
mod substitution;
pub(crate) mod table_change;
pub(crate) mod variables;
pub(crate) mod views;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, MutexGuard, RwLock};
use tributary_catalog::DEFAULT_DATABASE;
use tributary_exec::{Progress, QueryGroup, QueryHandle};
use tributary_functions::{Function, Output, Registry};
use tributary_io::{Capabilities, Connector};
use tributary_lineage::{Listener, Redactor};
use tributary_plan::{Catalog, DataType, Error, Result, Settings, Value};
use tributary_sql::OuterScopes;
use tributary_sql::ast::{Name, SqlFunction};

pub use builder::SessionBuilder;
pub use substitution::expand_script;

use crate::formats::{Formats, avro};
use backend::Backend;
use cache::CacheManager;
use catalog::Tables;
use conf::Conf;
use openlineage::Transport;
use pending::Pending;
use streaming::RunningStreams;
use variables::Scope;
use views::{Definition, Entry, Views};

/// Cheap to clone and safe to share between threads. Clones share everything.
#[derive(Clone)]
pub struct Session {
    state: Arc<State>,
    /// The changes of the transaction that this handle is in. Outside one, there are none.
    pending: Arc<Pending>,
    /// The variables of the blocks that the transaction's script is in, with the innermost last.
    blocks: Arc<Mutex<Vec<Scope>>>,
    /// The columns of the frames around the subquery that this handle builds, if it builds one.
    pub(crate) outer_scopes: OuterScopes,
}

struct State {
    queries: QueryGroup,
    conf: RwLock<Conf>,
    functions: RwLock<Registry>,
    /// The functions that SQL has defined, by their names in lower case.
    sql_functions: Mutex<BTreeMap<String, Arc<SqlFunction>>>,
    formats: RwLock<Arc<Formats>>,
    /// The catalogs that the program has registered, by their names in lower case.
    catalogs: Mutex<BTreeMap<String, Arc<dyn Catalog>>>,
    views: Mutex<Views>,
    /// The views of `global_temp`, which all sessions of a runtime share.
    global_views: Arc<Mutex<BTreeMap<String, Entry>>>,
    variables: Mutex<Scope>,
    /// The database that `USE` has chosen.
    database: Mutex<String>,
    cache: Arc<CacheManager>,
    listeners: RwLock<Vec<Arc<dyn Listener>>>,
    transport: Transport,
    backend: OnceLock<Arc<dyn Backend>>,
    streams: Arc<Mutex<RunningStreams>>,
}

impl Session {
    /// With every core and Spark 4's defaults.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// For a session with other threads, memory or settings.
    ///
    /// ```
    /// let builder = tributary::Session::builder().threads(1).memory_limit(64 << 20);
    /// let session = builder.config("spark.sql.ansi.enabled", "false").build()?;
    /// assert_eq!(session.sql("SELECT 1 / 0")?.rows()?, [[tributary::Value::Null]]);
    /// # Ok::<(), tributary::Error>(())
    /// ```
    pub fn builder() -> SessionBuilder {
        SessionBuilder::default()
    }

    /// Sets a key. One of Spark, Hadoop, Hive, Delta or Parquet is refused unless we honour it or
    /// know it to be harmless; `docs/settings.md` lists those. The program's own keys are free.
    pub fn set(&self, key: &str, value: &str) -> Result<()> {
        self.state.conf.write().set(key, value)
    }

    /// As [`Session::set`], unless the key has been set already.
    pub fn set_if_unset(&self, key: &str, value: &str) -> Result<()> {
        let mut conf = self.state.conf.write();
        match conf.given(key) {
            Some(_) => Ok(()),
            None => conf.set(key, value),
        }
    }

    /// A key's value, or its default.
    pub fn get(&self, key: &str) -> Option<String> {
        self.state.conf.read().get(key)
    }

    /// What the keys mean to the engine.
    pub fn settings(&self) -> Arc<Settings> {
        Arc::new(Settings {
            memory: self.state.queries.runtime().memory().clone(),
            ..self.state.conf.read().settings()
        })
    }

    /// `current_timestamp` and `current_date` give one moment in every query that `work` makes.
    /// Otherwise they give the time at which each step of a frame was made. Other threads that use
    /// the session keep clocks of their own.
    pub fn with_one_clock<T>(&self, work: impl FnOnce() -> T) -> T {
        clock::stopped(work)
    }

    /// From now on, the time is always this many microseconds after 1970.
    pub fn set_clock(&self, now: i64) {
        self.state.conf.write().set_clock(now);
    }

    /// As [`Session::set_clock`], for a time as SQL writes it. Without a zone of its own, it is in
    /// the session's, even if that is set later.
    pub fn set_wall_clock(&self, timestamp: &str) -> Result<()> {
        self.state.conf.write().set_wall_clock(timestamp)
    }

    /// Sends the lineage events of every later action to `listener`.
    ///
    /// ```
    /// use tributary::lineage::{EventType, MemoryListener};
    ///
    /// let (session, listener) = (tributary::Session::new()?, MemoryListener::default());
    /// session.add_listener(listener.clone());
    /// session.range(0..3)?.count()?;
    /// assert_eq!(listener.events()[1].event_type, EventType::Complete);
    /// # Ok::<(), tributary::Error>(())
    /// ```
    pub fn add_listener(&self, listener: impl Listener + 'static) {
        self.state.listeners.write().push(Arc::new(listener));
    }

    /// Adds a scalar function, whose Rust signature gives its SQL types. It must give the same
    /// result for the same arguments.
    ///
    /// ```
    /// let session = tributary::Session::new()?;
    /// session.register_function("initial", |name: &str| name.chars().next().map(String::from));
    /// assert_eq!(session.sql("SELECT initial('Ada')")?.rows()?, [["A".into()]]);
    /// # Ok::<(), tributary::Error>(())
    /// ```
    pub fn register_function<Args, Out: Output>(
        &self,
        name: &str,
        function: impl Function<Args, Out>,
    ) {
        self.state.functions.write().register(name, function);
    }

    /// Adds a function that turns a message's bytes into a value, which must be of this type. A null
    /// stays null.
    pub fn register_decoder(
        &self,
        name: &str,
        data_type: DataType,
        decode: impl Fn(&[u8]) -> Result<Value> + Send + Sync + 'static,
    ) {
        let (own_name, decode) = (name.to_owned(), Arc::new(decode));
        let bind = move |args, settings: &Settings| {
            avro::decoding(&own_name, args, &data_type, decode.clone(), settings)
        };
        self.state.functions.write().register_binder(name, bind);
    }

    /// Adds a format for readers, writers, SQL and jobs. It takes the place of any of that name.
    pub fn register_format(&self, name: &str, connector: impl Connector + 'static) {
        Arc::make_mut(&mut self.state.formats.write()).register(name, Arc::new(connector));
    }

    /// Adds a catalog, whose tables SQL then reads and inserts into as `name.table` or
    /// `name.database.table`. It hides a database of the same name.
    pub fn register_catalog(&self, name: &str, catalog: impl Catalog + 'static) {
        let catalogs = &mut self.state.catalogs.lock();
        catalogs.insert(name.to_lowercase(), Arc::new(catalog));
    }

    /// What the engine knows of a format. An unknown one has the defaults.
    pub fn capabilities(&self, format: &str) -> Capabilities {
        self.formats().capabilities(format)
    }

    /// Makes a view of a file, folder or pattern, in the format that the files' extension names.
    /// CSV has a header and inferred types.
    pub fn register_table(&self, name: &str, path: &str) -> Result<()> {
        lookup::define_view(self, name, Definition::Path(path.to_owned()), true)
    }

    /// Drops a temporary view, and says whether there was one of that name.
    pub fn drop_view(&self, name: &str) -> bool {
        // Frames may still hold the view, and would otherwise keep its cached rows alive.
        let planned = self.views().get(name).and_then(|it| it.view.clone());
        if let Some(view) = planned {
            self.cache().remove_view(&view);
        }
        self.views().remove(name)
    }

    /// Makes every temporary view whose rows are not cached look for its files again when it is
    /// next read.
    pub fn refresh_views(&self) {
        self.views().refresh_uncached();
    }

    /// The names of the temporary views, and then those of the current database's tables.
    pub fn relation_names(&self) -> Vec<String> {
        let views = self.views().names();
        [views, Tables::of(self).names(&self.database())].concat()
    }

    /// The names of the built-in functions and of the session's own, in order.
    pub fn function_names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.sql_functions().keys().cloned().collect();
        let registry = self.state.functions.read();
        let built_in = registry.names().into_iter();
        names.extend(
            built_in
                .chain(tributary_sql::function_names())
                .map(String::from),
        );
        names.sort_unstable();
        names.dedup();
        names
    }

    /// The keys that have been set, as they were spelled, with their values.
    pub fn configuration(&self) -> Vec<(String, String)> {
        self.state.conf.read().entries()
    }

    /// Hides secrets as events and plans do, `spark.redaction.regex` included.
    pub fn redactor(&self) -> Redactor {
        openlineage::redactor(self)
    }

    /// How much work the session's queries have done. Another thread may ask while they run.
    pub fn progress(&self) -> Progress {
        self.state.queries.progress()
    }

    /// Makes the session's running queries fail soon, with nothing written. If none is running, the
    /// next one fails.
    ///
    /// ```
    /// let session = tributary::Session::new()?;
    /// session.cancel();
    /// let numbers = session.range(0..3)?;
    /// assert!(numbers.count().is_err());
    /// assert_eq!(numbers.count()?, 3);
    /// # Ok::<(), tributary::Error>(())
    /// ```
    pub fn cancel(&self) {
        self.state.queries.cancel();
    }

    /// Takes back a [`Session::cancel`] that came when nothing was running.
    pub fn resume(&self) {
        self.state.queries.resume();
    }

    /// Whether the query that calls this has been cancelled. A source, sink or backend that waits
    /// for long should ask now and then.
    pub fn is_cancelled(&self) -> bool {
        self.state.queries.check_cancelled().is_err()
    }

    /// Runs `work` as one query, which another thread can watch and cancel through `handle`
    /// without touching the session's other queries.
    ///
    /// ```
    /// let (session, handle) = (tributary::Session::new()?, tributary::QueryHandle::default());
    /// let numbers = session.range(0..3)?;
    /// handle.cancel();
    /// assert!(session.with_handle(&handle, || numbers.count()).is_err());
    /// assert_eq!(numbers.count()?, 3);
    /// # Ok::<(), tributary::Error>(())
    /// ```
    pub fn with_handle<T: Send>(
        &self,
        handle: &QueryHandle,
        work: impl FnOnce() -> Result<T> + Send,
    ) -> Result<T> {
        self.state.queries.install_as(handle, clock::carried(work))
    }

    /// Ends every open stream, and any opened later, once its current batch is committed. It says
    /// whether one was open.
    pub fn stop_streams(&self) -> bool {
        self.streams().stop_all()
    }

    /// A session with copies of these settings, views and functions. Its queries count as this
    /// session's, for [`Session::cancel`] and [`Session::progress`].
    pub fn fork(&self) -> Self {
        let state = &self.state;
        let state = Arc::new(State {
            queries: state.queries.clone(),
            conf: state.conf.read().clone().into(),
            functions: state.functions.read().clone().into(),
            sql_functions: state.sql_functions.lock().clone().into(),
            formats: state.formats.read().clone().into(),
            catalogs: state.catalogs.lock().clone().into(),
            views: state.views.lock().clone().into(),
            global_views: state.global_views.clone(),
            variables: state.variables.lock().clone().into(),
            database: state.database.lock().clone().into(),
            cache: state.cache.clone(),
            listeners: state.listeners.read().clone().into(),
            transport: Transport::default(),
            backend: state.backend.clone(),
            streams: state.streams.clone(),
        });
        Self {
            state,
            pending: Arc::default(),
            blocks: Arc::default(),
            outer_scopes: OuterScopes::default(),
        }
    }

    /// A session that shares only this one's memory limit, number of threads and global views, and
    /// starts with the settings that this one started with. It is cancelled and watched by itself.
    ///
    /// ```
    /// let first = tributary::Session::new()?;
    /// first.range(0..3)?.create_temp_view("numbers")?;
    /// assert!(first.new_session()?.table("numbers").is_err());
    /// # Ok::<(), tributary::Error>(())
    /// ```
    pub fn new_session(&self) -> Result<Self> {
        let queries = QueryGroup::new(self.state.queries.runtime().clone());
        let conf = self.state.conf.read().as_it_began()?;
        Ok(Self::start(queries, conf, self.state.global_views.clone()))
    }

    /// As [`Session::new_session`], with this session's present settings, clock and listeners.
    pub fn sibling(&self) -> Self {
        let queries = QueryGroup::new(self.state.queries.runtime().clone());
        let conf = self.state.conf.read().as_a_beginning();
        let sibling = Self::start(queries, conf, self.state.global_views.clone());
        (sibling.state.listeners.write()).clone_from(&self.state.listeners.read());
        sibling
    }

    /// From now on, `backend` reads, computes and writes. It must come before any view is defined.
    pub fn set_backend(&self, backend: impl Backend + 'static) -> Result<()> {
        let set = self.state.backend.set(Arc::new(backend));
        set.map_err(|_| Error::plain("the session has a backend already"))?;
        self.state.conf.write().is_remote = true;
        Ok(())
    }

    /// The engine that computes the session's rows, unless that is our own.
    pub fn backend(&self) -> Option<&Arc<dyn Backend>> {
        self.state.backend.get()
    }

    /// Frees what the session holds on its backend, as dropping it does.
    pub fn close(&self) {
        self.backend().inspect(|backend| backend.close());
    }

    fn start(
        queries: QueryGroup,
        conf: Conf,
        global_views: Arc<Mutex<BTreeMap<String, Entry>>>,
    ) -> Self {
        let state = Arc::new(State {
            queries,
            conf: RwLock::new(conf),
            functions: RwLock::new(avro::registry()),
            sql_functions: Mutex::default(),
            formats: RwLock::default(),
            catalogs: Mutex::default(),
            views: Mutex::default(),
            global_views,
            variables: Mutex::default(),
            database: Mutex::new(DEFAULT_DATABASE.into()),
            cache: Arc::default(),
            listeners: RwLock::default(),
            transport: Transport::default(),
            backend: OnceLock::new(),
            streams: Arc::default(),
        });
        Self {
            state,
            pending: Arc::default(),
            blocks: Arc::default(),
            outer_scopes: OuterScopes::default(),
        }
    }

    /// The same session, as the statements of one transaction see it.
    pub(crate) fn within(&self, pending: Pending) -> Self {
        let (state, pending) = (self.state.clone(), Arc::new(pending));
        let blocks = Arc::new(self.blocks.lock().clone().into());
        Self {
            state,
            pending,
            blocks,
            outer_scopes: self.outer_scopes.clone(),
        }
    }

    pub(crate) fn pending(&self) -> &Pending {
        &self.pending
    }

    pub(crate) fn queries(&self) -> &QueryGroup {
        &self.state.queries
    }

    /// Does `work` on a query's threads, whose stacks are deep enough to plan any query. Calls that
    /// are nested in it belong to the same query.
    pub(crate) fn install<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.state.queries.install(clock::carried(work))
    }

    /// Sets a key back to the value that the session started with. Without a key, it resets all.
    pub fn reset(&self, key: Option<&str>) -> Result<()> {
        self.state.conf.write().reset(key)
    }

    pub(crate) fn formats(&self) -> Arc<Formats> {
        self.state.formats.read().clone()
    }

    pub(crate) fn catalog_names(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.state.catalogs.lock().keys().cloned());
        names.push("spark_catalog".into());
        names.sort();
        names
    }

    /// The registered catalog that a table's name begins with, if any.
    pub(crate) fn catalog_of(&self, table: &[Name]) -> Option<Arc<dyn Catalog>> {
        let [catalog, _, ..] = table else {
            return None;
        };
        let catalogs = self.state.catalogs.lock();
        catalogs.get(&catalog.to_lowercase()).cloned()
    }

    pub(crate) fn views(&self) -> MutexGuard<'_, Views> {
        self.state.views.lock()
    }

    pub(crate) fn global_views(&self) -> MutexGuard<'_, BTreeMap<String, Entry>> {
        self.state.global_views.lock()
    }

    /// The settings that a stored view keeps, since they bear on what its text means.
    pub(crate) fn settings_to_store(&self) -> Vec<(String, String)> {
        self.state.conf.read().to_store()
    }

    pub(crate) fn cache(&self) -> &CacheManager {
        &self.state.cache
    }

    /// Makes the views and the cached tables that read what is at `path` read it again.
    pub fn refresh_at(&self, path: &std::path::Path) {
        self.views().refresh_at(path);
        self.cache().refresh_at(path);
    }

    pub(crate) fn sql_functions(&self) -> MutexGuard<'_, BTreeMap<String, Arc<SqlFunction>>> {
        self.state.sql_functions.lock()
    }

    pub(crate) fn has_function(&self, key: &str) -> bool {
        self.sql_functions().contains_key(key) || self.state.functions.read().kind(key).is_some()
    }

    pub(crate) fn database(&self) -> String {
        self.state.database.lock().clone()
    }

    pub(crate) fn use_database(&self, name: &str) {
        *self.state.database.lock() = name.to_lowercase();
    }

    pub(crate) fn streams(&self) -> MutexGuard<'_, RunningStreams> {
        self.state.streams.lock()
    }

    /// The listeners that were added, and then the one that the settings ask for.
    pub(crate) fn listeners(&self) -> Vec<Arc<dyn Listener>> {
        let mut listeners = self.state.listeners.read().clone();
        listeners.extend(self.state.transport.listener(self));
        listeners
    }
}
