//! Writes a dataset: a folder of `part-*` files that appears whole or not at all.
//!
//! Any thread turns rows into bytes with an [`Encoder`], and [`parts`] puts those into files. They
//! wait at a [`destination`]: on the local disk in a [`staging`] folder beside the target, and in a
//! store as an [`upload`] that is not completed. The [`journal`] commits several outputs together,
//! and [`recovery`] finishes what a dead run left.

mod defaults;
mod destination;
mod early_sync;
mod encoder;
mod folder_change;
mod guard;
mod journal;
mod new_files;
mod parts;
mod progress;
mod recovery;
mod row_groups;
mod split;
mod staged;
mod staging;
mod upload;

use std::sync::{Arc, Mutex};

use tributary_plan::{
    DataType, DatasetName, Error, Field, HashSet, Result, SaveMode, Schema, Settings, Sink, Staged,
};

use self::destination::Destination;
pub use self::early_sync::EarlySync;
pub use self::encoder::TextEncoder;
pub use self::folder_change::{FolderChange, Removal};
pub use self::guard::check_overwrites;
pub use self::journal::{
    LogEntry, PreparedOutput, check_none_is_behind, commit_together, shared_transaction,
};
pub use self::new_files::{Layout, NewFile, NewFiles, check_holds_no_other_data};
use self::parts::{Limits, Numbering, Parts};
use self::progress::Progress;
use self::split::Splitter;
use self::staged::{StagedFiles, Written};
use crate::encode::{Encoded, Encoder, cannot_hold};
use crate::files::commit::{Keep, SUCCESS};
use crate::files::{Listing, ListingOptions};
use crate::format::Format;
use crate::options::OptionReader;
use crate::{Location, Options, files};

#[derive(Clone, Debug, Default)]
pub struct SinkRequest {
    pub format: String,
    /// Empty where the options give no `path`.
    pub path: String,
    pub options: Options,
    pub mode: SaveMode,
    pub partition_by: Vec<String>,
    /// From `coalesce` or `repartition`: the most files in a folder.
    pub files: Option<usize>,
    /// The name and text of a hidden file, such as a table's definition, that is committed with the
    /// rows. A commit that keeps old files also keeps an old file of this name.
    pub companion: Option<(String, String)>,
    /// Values of the first partition keys, whose folder a dynamic overwrite replaces even with no rows.
    pub replaced_partition: Vec<tributary_plan::Value>,
    /// The id of the stream that writes, if one does, which stays the same across restarts. Its
    /// sink is then staged again for each batch, in the mode `Append` or `Overwrite`.
    pub stream: Option<String>,
    /// Set where the commit makes the folder of a catalog's table, whatever the mode.
    pub new_table: Option<NewTable>,
    /// Whether the write stands for a `CREATE TABLE` without a query, and so has no rows.
    pub only_defines_table: bool,
}

/// A table that is made by the commit of its first rows. The write is planned as if nothing were at
/// its path.
#[derive(Clone, Debug, Default)]
pub struct NewTable {
    /// Whether the commit removes what is at the path. If not, it fails if anything is there.
    pub drops_folder: bool,
    /// Its columns, if a statement of their own has declared them before this write.
    pub columns: Option<Schema>,
}

impl NewTable {
    fn keep(&self) -> Keep {
        match self.drops_folder {
            true => Keep::Nothing,
            false => Keep::NothingIsThere,
        }
    }
}

/// Refuses an unknown format or option. Nothing is written until the sink is staged.
pub fn open_sink(request: SinkRequest, settings: &Settings) -> Result<Arc<dyn Sink>> {
    Ok(Arc::new(FileSink::new(request, settings)?))
}

struct FileSink {
    format: Format,
    place: Location,
    request: SinkRequest,
    /// The settings under which the sink was opened, which say how to reach the stores.
    settings: Settings,
}

struct WriteOptions {
    encoder: Box<dyn Encoder>,
    limits: Limits,
    /// An overwrite replaces only the partitions that get new rows.
    is_dynamic: bool,
}

impl FileSink {
    fn new(mut request: SinkRequest, settings: &Settings) -> Result<Self> {
        let format = Format::named(&request.format)?;
        request.options.add_write_defaults(format, settings);
        if request.path.is_empty() {
            return Err(Error::plain(format!("writing {format} needs a `path`")));
        }
        let place = Location::parse(&request.path, settings)?;
        if place.store.as_ref().is_some_and(|it| !it.has_folders()) {
            return Err(place.has_no_folders());
        }
        let sink = Self {
            format,
            place,
            request,
            settings: settings.clone(),
        };
        let any_schema: Schema = Arc::new([Field::new("value", DataType::String)]);
        // The options are checked now against a placeholder column, so that a mistake shows early.
        // An `avroSchema` can be checked only against the real columns.
        if sink.request.options.get("avroSchema").is_none() {
            sink.read_options(&any_schema, settings)?;
        }
        Ok(sink)
    }

    fn read_options(&self, stored: &Schema, settings: &Settings) -> Result<WriteOptions> {
        let mut options = OptionReader::new(&self.request.options);
        let modes = [("static", false), ("dynamic", true)];
        let is_dynamic = options.choice("partitionOverwriteMode", &modes)?;
        let read = WriteOptions {
            encoder: encoder::open(self.format, stored, &mut options, settings)?,
            limits: Limits::read(&self.request, &mut options)?,
            is_dynamic: is_dynamic == Some(true) && !self.request.partition_by.is_empty(),
        };
        options.finish(&format!("writing {}", self.format))?;
        Ok(read)
    }

    fn plan(&self, schema: &Schema, settings: &Settings) -> Result<(Splitter, WriteOptions)> {
        let mut names = HashSet::default();
        if let Some(twice) = schema
            .iter()
            .find(|it| !names.insert(it.name.to_lowercase()))
        {
            let problem = format!("the output has two columns named `{}`", twice.name);
            return Err(
                Error::new("COLUMN_ALREADY_EXISTS", problem).with_help("rename one with AS")
            );
        }
        let splitter = Splitter::new(schema, &self.request.partition_by, settings)?;
        let options = self.read_options(&splitter.stored_schema(), settings)?;
        let keeps_files = self.request.mode == SaveMode::Append || options.is_dynamic;
        let is_new = self.request.new_table.is_some();
        files::check_is_outside_spark_stream(&self.place, keeps_files && !is_new)?;
        Ok((splitter, options))
    }

    fn progress(&self) -> Result<Option<Progress>> {
        let stream = self.request.stream.as_ref();
        stream.map_or(Ok(None), |stream| Progress::read(&self.place, stream))
    }

    /// How new files are numbered to sort after the kept ones. It fails if those are partitioned by
    /// other columns.
    fn numbering(&self, partition_by: &[&str]) -> Result<Numbering> {
        if let Some(progress) = self
            .progress()?
            .filter(|it| it.partition_by == partition_by)
        {
            return Ok(Numbering::From(progress.next_number));
        }
        if !self.place.exists()? {
            return Ok(Numbering::From(0));
        }
        let places = std::slice::from_ref(&self.place);
        // A store lists everything in one go, and a stream stores one number for all its folders.
        if self.place.is_local() && self.request.stream.is_none() && !partition_by.is_empty() {
            let first_partition = Listing::new(places, &ListingOptions::for_layout())?;
            if !first_partition.files.is_empty() {
                guard::check_layout(&self.place, &first_partition, partition_by)?;
                return Ok(Numbering::AfterEachFolder);
            }
        }
        let listing = Listing::new(places, &ListingOptions::for_append())?;
        guard::check_layout(&self.place, &listing, partition_by)?;
        Ok(Numbering::From(parts::next_number(&listing)))
    }

    fn start(
        &self,
        (splitter, options): (Splitter, WriteOptions),
        keep: Keep,
        numbering: Numbering,
        settings: &Settings,
    ) -> Result<StagedFiles> {
        let mut metadata_files = Vec::from_iter(self.request.companion.clone());
        if let [(name, _)] = &metadata_files[..]
            && keep.keeps_files()
            && self.place.join(name).exists()?
        {
            metadata_files.clear();
        }
        if keep != Keep::InPlace || !self.place.join(SUCCESS).exists()? {
            metadata_files.push((SUCCESS.into(), String::new()));
        }
        let destination = Destination::new(&self.place, keep, settings)?;
        let parts = Parts::new(
            &destination,
            self.place.clone(),
            numbering,
            options.limits,
            settings,
        );
        Ok(StagedFiles {
            place: self.place.clone(),
            keep,
            encoder: options.encoder,
            most_rows: options.limits.rows,
            needs_a_file: !splitter.is_partitioned() && keep != Keep::InPlace,
            replaced: splitter.folder_of(&self.request.replaced_partition),
            splitter,
            metadata_files,
            stream: self.request.stream.clone(),
            reads: Vec::new(),
            written: Mutex::new(Written { parts, destination }),
        })
    }

    fn keep(&self, options: &WriteOptions) -> Keep {
        match (&self.request.new_table, self.request.mode) {
            (Some(table), _) => table.keep(),
            (_, SaveMode::Ignore) => Keep::OldDataset,
            (_, SaveMode::ErrorIfExists) => Keep::NothingIsThere,
            (_, SaveMode::Append) if self.request.stream.is_some() => Keep::InPlace,
            (_, SaveMode::Append) => Keep::AllFiles,
            (_, SaveMode::Overwrite) if options.is_dynamic => Keep::OtherPartitions,
            (_, SaveMode::Overwrite) => Keep::Nothing,
        }
    }

    /// What the commit keeps, or `None` if the mode says to leave the dataset alone.
    fn check_target(&self, options: &WriteOptions) -> Result<Option<Keep>> {
        let keep = self.keep(options);
        if guard::check_mode(&self.place, keep)? == guard::Verdict::Skip {
            return Ok(None);
        }
        // A table that is dropped may have been of any format.
        if self.request.new_table.is_none() {
            files::check_is_outside_logged_table(&self.place)?;
        }
        guard::check_is_folder(&self.place, keep).map(|()| Some(keep))
    }
}

impl Sink for FileSink {
    fn describe(&self) -> String {
        format!("{} {}", self.format, self.place)
    }

    fn dataset(&self) -> DatasetName {
        self.place.dataset()
    }

    fn mode(&self) -> SaveMode {
        self.request.mode
    }

    fn check(&self, schema: &Schema) -> Result<()> {
        let (_, options) = self.plan(schema, &self.settings)?;
        self.check_target(&options).map(drop)
    }

    fn recover(&self, settings: &Settings) -> Result<()> {
        recovery::recover(&self.place, &self.settings.in_run_of(settings))
    }

    fn folder(&self) -> Option<String> {
        Some(self.place.url())
    }

    fn committed_epoch(&self) -> Result<Option<u64>> {
        Ok(self.progress()?.map(|progress| progress.epoch))
    }

    fn stream_ids(&self) -> Result<Vec<String>> {
        progress::stream_ids(&self.place)
    }

    fn stage(&self, schema: &Schema, settings: &Arc<Settings>) -> Result<Option<Box<dyn Staged>>> {
        let (splitter, options) = self.plan(schema, settings)?;
        self.recover(settings)?;
        let Some(keep) = self.check_target(&options)? else {
            return Ok(None);
        };
        let numbering = match keep.keeps_files() {
            true => self.numbering(&splitter.partition_names())?,
            false => Numbering::From(0),
        };
        let staged = self.start((splitter, options), keep, numbering, settings)?;
        Ok(Some(Box::new(staged)))
    }
}
