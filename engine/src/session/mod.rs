//! A session: settings, views, functions and listeners, and the threads that its queries run on.

mod catalog;
mod conf;
mod formats;
mod listing;
mod lookup;
mod statements;

use std::sync::{Arc, OnceLock};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parking_lot::{Mutex, RwLock};
use tributary_exec::{Progress, Runtime};
use tributary_functions::{Function, Output, Registry};
use tributary_lineage::Listener;
use tributary_plan::{DataType, Error, Plan, Result, Settings, Source};
use tributary_sql::ast::{Kind, Name};
use tributary_sql::{Relation, Resolver};

pub(crate) use catalog::Definition;

use crate::backend::Backend;
use crate::memory::MemorySource;
use crate::transaction::Pending;
use crate::{DataFrame, DataFrameReader};
use catalog::Catalog;
use conf::Conf;
use lookup::Lookup;

/// Cheap to clone and safe to share between threads. Clones share everything.
#[derive(Clone)]
pub struct Session(Arc<Shared>, Option<Arc<Pending>>);

struct Shared {
    runtime: Runtime,
    conf: RwLock<Conf>,
    functions: RwLock<Registry>,
    formats: RwLock<formats::Formats>,
    catalog: Mutex<Catalog>,
    listeners: RwLock<Vec<Arc<dyn Listener>>>,
    transport: crate::events::Transport,
    backend: OnceLock<Arc<dyn Backend>>,
    streams: Arc<Mutex<crate::stream::Running>>,
}

/// What must be chosen before a session starts.
#[derive(Clone, Debug, Default)]
pub struct SessionBuilder {
    threads: Option<usize>,
    memory_limit: Option<usize>,
    conf: Vec<(String, String)>,
    is_remote: bool,
}

impl SessionBuilder {
    /// By default, one for each core.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// How many bytes operators may hold before they use the disk.
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.memory_limit = Some(bytes);
        self
    }

    /// The job's name in lineage events.
    pub fn app_name(self, name: impl Into<String>) -> Self {
        self.config("spark.app.name", name)
    }

    /// As [`Session::set`].
    pub fn config(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.conf.push((key.into(), value.into()));
        self
    }

    /// Says that the session's jobs will run on Spark, which honours keys that we would refuse.
    pub fn remote(mut self, is_remote: bool) -> Self {
        self.is_remote = is_remote;
        self
    }

    /// Starts the threads. It fails on a key that [`Session::set`] would refuse.
    pub fn build(self) -> Result<Session> {
        let conf = Conf::new(&self.conf, self.is_remote)?;
        Ok(Session(
            Arc::new(Shared {
                runtime: Runtime::new(self.threads, self.memory_limit)?,
                conf: RwLock::new(conf),
                functions: RwLock::new(crate::avro::registry()),
                formats: RwLock::default(),
                catalog: Mutex::default(),
                listeners: RwLock::default(),
                transport: Default::default(),
                backend: OnceLock::new(),
                streams: Arc::default(),
            }),
            None,
        ))
    }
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
        self.0.conf.write().set(key, value, self.has_backend())
    }

    /// As [`Session::set`], unless the key has been set already.
    #[doc(hidden)]
    pub fn set_if_unset(&self, key: &str, value: &str) -> Result<()> {
        let mut conf = self.0.conf.write();
        match conf.given(key) {
            Some(_) => Ok(()),
            None => conf.set(key, value, self.has_backend()),
        }
    }

    /// A key's value, or its default.
    pub fn get(&self, key: &str) -> Option<String> {
        self.0.conf.read().get(key)
    }

    /// What the keys mean to the engine.
    pub fn settings(&self) -> Arc<Settings> {
        Arc::new(self.0.conf.read().settings())
    }

    /// While `work` runs, `current_timestamp` and `current_date` give one moment in every query.
    /// Otherwise they give the time at which each step of a frame was made.
    pub fn with_one_clock<T>(&self, work: impl FnOnce() -> T) -> T {
        self.0.conf.write().stop_clock();
        let result = work();
        self.0.conf.write().start_clock();
        result
    }

    /// From now on, the time is always this many microseconds after 1970.
    pub fn set_clock(&self, now: i64) {
        self.0.conf.write().set_clock(now);
    }

    /// As [`Session::set_clock`], for a time as SQL writes it. Without a zone of its own, it is in
    /// the session's, even if that is set later.
    #[doc(hidden)]
    pub fn set_wall_clock(&self, timestamp: &str) -> Result<()> {
        self.0.conf.write().set_wall_clock(timestamp)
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
        self.0.listeners.write().push(Arc::new(listener));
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
        self.0.functions.write().register(name, function);
    }

    /// Adds a function that turns a message's bytes into a value, which must be of this type. A null
    /// stays null.
    #[doc(hidden)]
    pub fn register_decoder(
        &self,
        name: &str,
        data_type: tributary_plan::DataType,
        decode: impl Fn(&[u8]) -> Result<tributary_plan::Value> + Send + Sync + 'static,
    ) {
        let (own_name, decode) = (name.to_owned(), Arc::new(decode));
        let bind = move |args, settings: &Settings| {
            crate::avro::decoding(&own_name, args, &data_type, decode.clone(), settings)
        };
        self.0.functions.write().register_binder(name, bind);
    }

    /// Reads files, tables and topics, as Parquet unless told otherwise.
    pub fn read(&self) -> DataFrameReader {
        DataFrameReader::new(self)
    }

    /// Makes a view of a file, folder or pattern, in the format that the files' extension names.
    /// CSV has a header and inferred types.
    pub fn register_table(&self, name: &str, path: &str) -> Result<()> {
        self.define_view(name, Definition::Path(path.to_owned()), true)
    }

    /// A temporary view, or else the warehouse's table `name` or `database.name`.
    pub fn table(&self, name: &str) -> Result<DataFrame> {
        let parts = match self.0.catalog.lock().has_view(name) {
            true => vec![name.into()],
            false => crate::names::name_parts(name),
        };
        self.named_table(&parts)
    }

    /// The warehouse's table, even where a temporary view has its name.
    #[doc(hidden)]
    pub fn stored_table(&self, name: &str) -> Result<DataFrame> {
        let mut parts = crate::names::name_parts(name);
        if parts.len() == 1 {
            parts.insert(0, self.database().into());
        }
        self.named_table(&parts)
    }

    fn named_table(&self, name: &[Name]) -> Result<DataFrame> {
        match self.backend() {
            Some(backend) => self.named_table_on(&**backend, name),
            None => self.frame(|resolver| resolver.named_table(name)),
        }
    }

    /// The rows of any source, such as one that the program implements.
    pub fn from_source(&self, source: Arc<dyn Source>) -> Result<DataFrame> {
        self.frame(|_| Ok(Plan::scan(source).into()))
    }

    /// The temporary views, and then the current database's tables.
    #[doc(hidden)]
    pub fn relation_names(&self) -> Vec<String> {
        let views = self.0.catalog.lock().view_names();
        [views, self.table_names()].concat()
    }

    /// The built-in functions and the session's own, in order.
    #[doc(hidden)]
    pub fn function_names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.0.catalog.lock().functions.keys().cloned().collect();
        let built_in = self.0.functions.read();
        let built_in = built_in.names().into_iter();
        names.extend(
            built_in
                .chain(tributary_sql::function_names())
                .map(String::from),
        );
        names.sort_unstable();
        names.dedup();
        names
    }

    /// The numbers in one bigint column, `id`.
    pub fn range(&self, range: std::ops::Range<i64>) -> Result<DataFrame> {
        let bounds = [range.start, range.end].map(|it| Kind::integer(it, DataType::BigInt).into());
        self.frame(|resolver| resolver.table_function("range", &bounds))
    }

    /// Rows that the program holds. Each batch must have the given schema's types.
    pub fn from_arrow(&self, schema: &SchemaRef, batches: &[RecordBatch]) -> Result<DataFrame> {
        self.frame(|_| Ok(Plan::scan(Arc::new(MemorySource::new(schema, batches)?)).into()))
    }

    /// How much work has been done. Another thread may ask while a query runs.
    pub fn progress(&self) -> Progress {
        self.0.runtime.progress()
    }

    /// Makes the running queries fail soon, with nothing written. If none is running, the next fails.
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
        self.0.runtime.cancel();
    }

    /// Takes back a [`Session::cancel`] that came when nothing was running.
    pub fn resume(&self) {
        self.0.runtime.resume();
    }

    /// Ends every open stream, and any opened later, once its batch in hand is committed. It says
    /// whether one was open.
    pub fn stop_streams(&self) -> bool {
        self.streams().stop_all()
    }

    pub(crate) fn streams(&self) -> parking_lot::MutexGuard<'_, crate::stream::Running> {
        self.0.streams.lock()
    }

    /// A session on the same threads, with copies of these settings, views and functions.
    pub fn fork(&self) -> Self {
        Self(
            Arc::new(Shared {
                runtime: self.0.runtime.clone(),
                conf: self.0.conf.read().clone().into(),
                functions: self.0.functions.read().clone().into(),
                formats: self.0.formats.read().clone().into(),
                catalog: self.0.catalog.lock().clone().into(),
                listeners: self.0.listeners.read().clone().into(),
                transport: Default::default(),
                backend: self.0.backend.clone(),
                streams: self.0.streams.clone(),
            }),
            None,
        )
    }

    /// The same rows, as a frame of this session.
    #[doc(hidden)]
    pub fn adopt(&self, frame: &DataFrame) -> DataFrame {
        DataFrame::new(self, frame.relation())
    }

    /// The same session, as the statements of one transaction see it.
    pub(crate) fn within(&self, transaction: Arc<Pending>) -> Self {
        Self(self.0.clone(), Some(transaction))
    }

    pub(crate) fn pending(&self) -> Option<&Arc<Pending>> {
        self.1.as_ref()
    }

    pub(crate) fn backend_slot(&self) -> &OnceLock<Arc<dyn Backend>> {
        &self.0.backend
    }

    pub(crate) fn runtime(&self) -> &Runtime {
        &self.0.runtime
    }

    /// Those that were added, and then the one that the settings ask for.
    pub(crate) fn listeners(&self) -> Vec<Arc<dyn Listener>> {
        let mut listeners = self.0.listeners.read().clone();
        listeners.extend(self.0.transport.listener(self));
        listeners
    }

    /// The keys that have been set.
    pub(crate) fn keys(&self) -> Vec<String> {
        self.0.conf.read().keys()
    }

    /// A frame of what the resolver makes, on a stack that is deep enough for any query.
    pub(crate) fn frame(
        &self,
        resolve: impl FnOnce(&mut Resolver) -> Result<Relation> + Send,
    ) -> Result<DataFrame> {
        self.frame_under(&self.settings(), resolve)
    }

    pub(crate) fn frame_under(
        &self,
        settings: &Settings,
        resolve: impl FnOnce(&mut Resolver) -> Result<Relation> + Send,
    ) -> Result<DataFrame> {
        self.runtime().install(|| {
            let lookup = Lookup::new(self, settings, self.database());
            let relation = lookup.resolve(resolve)?;
            if lookup.reads_clock.get() && self.has_backend() && self.0.conf.read().has_wall_clock()
            {
                let error = Error::unsupported("setting the clock of another engine");
                return Err(error.with_help("take the time from a template or a variable"));
            }
            Ok(DataFrame::new(self, &relation.within_limits()?))
        })
    }
}
