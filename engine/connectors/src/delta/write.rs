//! A table as a sink. Its new files are written first, and one entry in its log then commits them.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tributary_io::logged::{Layout, NewFiles, check_holds_no_other_data};
use tributary_io::{NotNull, OptionReader, Options, SinkRequest};
use tributary_plan::{
    Batch, Chunk, DatasetName, Error, Result, SaveMode, Schema, Settings, Sink, Staged, WriteFacts,
};

use super::actions::Metadata;
use super::commit::{Commit, Replaces};
use super::evolve::{Freedom, Wish};
use super::log::{Head, Log};
use super::{protocol, schema};

#[derive(Clone)]
pub(super) struct DeltaSink(Arc<Shared>);

struct Shared {
    log: Log,
    /// Without the options that are table properties.
    request: SinkRequest,
    properties: BTreeMap<String, String>,
    options: WriteOptions,
    settings: Settings,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// The table when it was first looked at, or after our latest commit. So a stream's batch costs
    /// no look at the log, and an overwrite can tell what was committed since its job began.
    head: Option<Option<Head>>,
    committed: Option<u64>,
}

struct WriteOptions {
    freedom: Freedom,
    is_dynamic: bool,
    /// `txnAppId` and `txnVersion`, under which a batch job is committed at most once.
    transaction: Option<(String, u64)>,
    user_metadata: Option<String>,
}

impl WriteOptions {
    fn read(options: &mut OptionReader, mode: SaveMode) -> Result<Self> {
        if options.text("replaceWhere").is_some() {
            let help = "to replace partitions, set `partitionOverwriteMode` to dynamic";
            return Err(Error::unsupported("the option `replaceWhere`").with_help(help));
        }
        options.accept(&["optimizeWrite"]);
        options.only("dataChange", "true")?;
        let modes = [("static", false), ("dynamic", true)];
        let is_dynamic = options.choice("partitionOverwriteMode", &modes)? == Some(true);
        let replaces = options.is_on("overwriteSchema")? && mode == SaveMode::Overwrite;
        let transaction = match (options.text("txnAppId"), options.number("txnVersion")?) {
            (Some(id), Some(version)) => Some((id.to_owned(), version)),
            (None, None) => None,
            _ => return Err(Error::plain("`txnAppId` and `txnVersion` need each other")),
        };
        Ok(Self {
            freedom: match (replaces, options.is_on("mergeSchema")?) {
                (true, _) => Freedom::Replace,
                (_, true) => Freedom::AddColumns,
                _ => Freedom::None,
            },
            is_dynamic,
            transaction,
            user_metadata: options.text("userMetadata").map(String::from),
        })
    }
}

struct Plan {
    base: Option<Head>,
    metadata: Metadata,
    layout: Layout,
}

impl DeltaSink {
    pub fn new(log: Log, mut request: SinkRequest, settings: &Settings) -> Result<Self> {
        let is_property = |(name, _): &(&str, &str)| name.to_lowercase().starts_with("delta.");
        let properties = request.options.iter().filter(is_property);
        let properties = properties.map(|(name, value)| protocol::property(name, value));
        let properties = properties.collect::<Result<_>>()?;
        request.options = Options::from_iter(request.options.iter().filter(|it| !is_property(it)));
        Ok(Self(Arc::new(Shared {
            options: WriteOptions::read(&mut OptionReader::new(&request.options), request.mode)?,
            log,
            request,
            properties,
            settings: settings.clone(),
            known: Mutex::default(),
        })))
    }
}

impl Shared {
    fn head(&self) -> Result<Option<Head>> {
        let mut known = self.known.lock();
        if known.head.is_none() {
            known.head = Some(self.log.latest()?.map(|it| it.head));
        }
        Ok(known.head.clone().flatten())
    }

    fn epoch_of(&self, application: &str) -> Result<Option<u64>> {
        let Some(head) = self.head()? else {
            return Ok(None);
        };
        self.log.epoch_of(&self.log.at(head.version)?, application)
    }

    /// `None` if the table is to be left alone.
    fn plan(&self, columns: &Schema) -> Result<Option<Plan>> {
        let (base, root, mode) = (self.head()?, &self.log.root, self.request.mode);
        match (&base, mode) {
            (Some(_), SaveMode::ErrorIfExists) => return Err(already_exists(&self.log)),
            (Some(_), SaveMode::Ignore) => return Ok(None),
            (None, _) if !check_holds_no_other_data(root, mode)? => return Ok(None),
            _ => {}
        }
        let planned = self.plan_on(base, columns);
        planned.map(Some).map_err(|error| error.context(&self.log))
    }

    fn plan_on(&self, base: Option<Head>, columns: &Schema) -> Result<Plan> {
        let request = &self.request;
        if let Some(head) = &base {
            protocol::check_writable(&head.protocol, &head.metadata)?;
            if request.mode == SaveMode::Overwrite && head.metadata.is_on(protocol::APPEND_ONLY) {
                let problem = "it allows only appends, by its property `delta.appendOnly`";
                return Err(Error::new("DELTA_CANNOT_MODIFY_APPEND_ONLY", problem));
            }
        }
        let wish = Wish {
            columns,
            partition_by: &request.partition_by,
            properties: &self.properties,
            freedom: self.options.freedom,
        };
        let metadata = wish.metadata(base.as_ref().map(|it| &it.metadata))?;
        let layout = schema::layout(&metadata)?;
        if wish.freedom == Freedom::Replace && self.is_dynamic(&layout) {
            let problem = "`overwriteSchema` would leave the other partitions with the old schema";
            return Err(Error::plain(problem).with_help("set `partitionOverwriteMode` to static"));
        }
        let mut options = OptionReader::new(&request.options);
        WriteOptions::read(&mut options, request.mode)?;
        NewFiles::check(&self.log.root, &layout, request, &mut options)?;
        options.finish("writing delta")?;
        Ok(Plan {
            base,
            metadata,
            layout,
        })
    }

    fn is_dynamic(&self, layout: &Layout) -> bool {
        self.options.is_dynamic && !layout.keys.is_empty()
    }
}

pub(super) fn already_exists(log: &Log) -> Error {
    Error::new("DELTA_PATH_EXISTS", format!("{log} already exists"))
        .with_help("set the mode to overwrite, append or ignore")
}

impl Sink for DeltaSink {
    fn describe(&self) -> String {
        format!("delta {}", self.0.log.root)
    }

    fn dataset(&self) -> DatasetName {
        self.0.log.root.dataset()
    }

    fn mode(&self) -> SaveMode {
        self.0.request.mode
    }

    fn check(&self, schema: &Schema) -> Result<()> {
        self.0.plan(schema).map(drop)
    }

    fn recover(&self) -> Result<()> {
        NewFiles::recover(&self.0.log.root, &self.0.settings)
    }

    fn committed_epoch(&self) -> Result<Option<u64>> {
        let stream = self.0.request.stream.as_ref();
        stream.map_or(Ok(None), |stream| self.0.epoch_of(stream))
    }

    fn stream_ids(&self) -> Result<Vec<String>> {
        let latest = self.0.log.latest()?;
        latest.map_or(Ok(Vec::new()), |it| self.0.log.application_ids(&it))
    }

    fn note_version_read(&self, version: u64) -> Result<()> {
        let is_later = |head: Head| head.version > version;
        if self.mode() == SaveMode::Overwrite && self.0.head()?.is_some_and(is_later) {
            self.0.known.lock().head = Some(Some(self.0.log.at(version)?.head));
        }
        Ok(())
    }

    fn committed_version(&self) -> Option<u64> {
        self.0.known.lock().committed
    }

    fn stage(&self, schema: &Schema, settings: &Arc<Settings>) -> Result<Option<Box<dyn Staged>>> {
        let sink = self.0.clone();
        if let Some((application, version)) = &sink.options.transaction
            && sink.epoch_of(application)? >= Some(*version)
        {
            return Ok(None);
        }
        let Some(plan) = sink.plan(schema)? else {
            return Ok(None);
        };
        let json = schema::parse(&plan.metadata)?;
        Ok(Some(Box::new(StagedTable {
            files: NewFiles::new(
                &sink.log.root,
                &plan.layout,
                schema,
                &sink.request,
                settings,
            )?,
            not_null: NotNull::new(&plan.layout.schema, schema::required(&json)),
            sink,
            plan,
        })))
    }
}

struct StagedTable {
    sink: Arc<Shared>,
    plan: Plan,
    files: NewFiles,
    not_null: NotNull,
}

impl Staged for StagedTable {
    fn chunk_rows(&self) -> usize {
        self.files.chunk_rows()
    }

    fn encode(&self, batches: &[Batch]) -> Result<Box<dyn Chunk + '_>> {
        let batches = Vec::from_iter(batches.iter().map(|batch| self.files.arrange(batch)));
        if let Some(name) = self.not_null.violated_by(&batches) {
            let problem = format!("`{name}` has a null, which {} forbids", self.sink.log);
            return Err(Error::new("DELTA_NOT_NULL_CONSTRAINT_VIOLATED", problem));
        }
        self.files.encode(&batches)
    }

    fn prepare(&mut self) -> Result<WriteFacts> {
        self.files.prepare()
    }

    fn commit(self: Box<Self>, epoch: u64) -> Result<()> {
        let Self {
            sink, plan, files, ..
        } = *self;
        let (request, options) = (&sink.request, &sink.options);
        let replaces = match request.mode {
            SaveMode::Overwrite if sink.is_dynamic(&plan.layout) => {
                Replaces::Partitions(files.replaced_partition())
            }
            SaveMode::Overwrite => Replaces::All,
            _ => Replaces::Nothing,
        };
        let stream = request.stream.clone().map(|stream| (stream, epoch));
        let commit = Commit {
            log: &sink.log,
            mode: request.mode,
            metadata: plan.metadata,
            layout: plan.layout,
            files: files.publish()?,
            replaces,
            is_streaming: stream.is_some(),
            transaction: stream.or(options.transaction.clone()),
            user_metadata: options.user_metadata.as_deref(),
            settings: &sink.settings,
        };
        if let Some(head) = commit.run(plan.base)? {
            *sink.known.lock() = Known {
                committed: Some(head.version),
                head: Some(Some(head)),
            };
        }
        Ok(())
    }
}
