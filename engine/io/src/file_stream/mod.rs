//! A folder that files arrive in, as a stream. Each file is read once, oldest first.

mod cleaning;
mod file_log;
mod replacement;

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use tributary_plan::{DatasetName, Error, HashMap, HashSet, Result, Schema, Settings, Source};

use crate::files::{self, DataFile, FolderValues, Listing, ListingOptions, Partitions};
use crate::format::Format;
use crate::options::invalid;
use crate::{Location, Offset, OptionReader, Options, SourceRequest, StreamSource};
use cleaning::{SourceCleaner, is_pattern};
use file_log::{FileLog, FileOffset, SeenFile};

/// Spark's default for `maxFileAge`: a week.
const DEFAULT_MAX_FILE_AGE_SECONDS: i64 = 7 * 24 * 60 * 60;

/// A listing fails if a file is removed while it runs, so it is tried this many times.
const LISTING_ATTEMPTS: usize = 3;

/// Opens a stream of the files in a folder or that match a pattern, both present and future. If the
/// request has no schema and `may_infer` is set, the schema is inferred from the present files.
pub fn open_file_stream(
    request: &SourceRequest,
    may_infer: bool,
    settings: &Settings,
) -> Result<Box<dyn StreamSource>> {
    let format = Format::named(&request.format)?;
    let [path] = &request.all_paths()[..] else {
        return Err(Error::plain(format!(
            "a stream of {format} files needs one `path`"
        )));
    };
    if request.schema.is_none() && !format.has_fixed_schema() && !may_infer {
        let message = format!("a stream of {format} files needs a `schema`");
        return Err(Error::plain(message).with_help(
            "its later files cannot be looked at; spark.sql.streaming.schemaInference=true takes \
             the columns of those that are there",
        ));
    }
    let root = Location::parse(path, settings)?;
    let mut stream = FileStream {
        format,
        stream_options: StreamOptions::read(
            &mut OptionReader::new(&request.options),
            &root,
            settings,
        )?,
        root,
        options: request.options.clone(),
        declared: request.schema.clone(),
        settings: settings.clone(),
        schema: Schema::default(),
        file_log: FileLog::default(),
        unread: VecDeque::new(),
        next_batch: Vec::new(),
        to_clean: HashMap::default(),
        is_frozen: false,
    };
    let mut listing = stream.list(is_pattern(path))?;
    if let Some(declared) = &request.schema {
        // The type of a partition column that is not declared must suit the folders of all the files.
        let mut inferred = Partitions::new(&listing, declared, settings)?.fields;
        inferred.retain(|field| !declared.contains(field));
        stream.declared = Some(declared.iter().cloned().chain(inferred).collect());
        // All types are known now, so one file is enough to put the columns in order.
        listing.files.truncate(1);
        listing.folders.truncate(1);
    }
    stream.schema = stream.open(listing)?.schema().clone();
    stream.declared = Some(stream.schema.clone());
    Ok(Box::new(stream))
}

struct FileStream {
    format: Format,
    root: Location,
    /// All the options: those of the file format, and those of the stream.
    options: Options,
    stream_options: StreamOptions,
    declared: Option<Schema>,
    settings: Settings,
    schema: Schema,
    file_log: FileLog,
    /// The new files that no batch has yet. The folder is listed again only when this is empty.
    unread: VecDeque<(DataFile, FolderValues)>,
    /// The files that the next batch will read.
    next_batch: Vec<(DataFile, FolderValues)>,
    /// The files to delete or archive, by name. Each may go once the committed
    /// [`FileOffset::files`] has reached the number beside it.
    to_clean: HashMap<String, (DataFile, u64)>,
    is_frozen: bool,
}

struct StreamOptions {
    listing: ListingOptions,
    max_files: usize,
    max_bytes: u64,
    is_latest_first: bool,
    ignores_changes: bool,
    cleaning: Option<SourceCleaner>,
    /// How long after reading a file we remember its name, if it is no longer in the folder.
    max_file_age_seconds: i64,
}

impl StreamOptions {
    fn read(options: &mut OptionReader, root: &Location, settings: &Settings) -> Result<Self> {
        options.only("fileNameOnly", "false")?;
        options.accept(&["maxCachedFiles", "discardCachedInputRatio"]);
        let age = options.text("maxFileAge").map(|text| {
            let days = jiff::SpanRelativeTo::days_are_24_hours();
            let age = text
                .parse::<jiff::Span>()
                .and_then(|it| it.to_duration(days));
            age.map_err(|_| invalid("maxFileAge", "a time such as 7d", text))
        });
        let max_files = options.number("maxFilesPerTrigger")?;
        if max_files == Some(0) {
            return Err(invalid("maxFilesPerTrigger", "above 0", "0"));
        }
        Ok(Self {
            listing: ListingOptions::read(options, settings)?,
            max_files: max_files.unwrap_or(usize::MAX),
            max_bytes: options.size("maxBytesPerTrigger")?.unwrap_or(u64::MAX),
            is_latest_first: options.is_on("latestFirst")?,
            ignores_changes: options.is_on("ignoreChanges")?,
            cleaning: SourceCleaner::read(options, root, settings)?,
            max_file_age_seconds: age
                .transpose()?
                .map_or(DEFAULT_MAX_FILE_AGE_SECONDS, |it| it.as_secs()),
        })
    }
}

fn file_offset(offset: &Offset) -> Result<FileOffset> {
    FileOffset::deserialize(offset).map_err(Error::internal)
}

impl FileStream {
    fn list(&self, may_be_missing: bool) -> Result<Listing> {
        let list = || {
            Listing::new(
                std::slice::from_ref(&self.root),
                &self.stream_options.listing,
            )
        };
        match (1..LISTING_ATTEMPTS).fold(list(), |listed, _| listed.or_else(|_| list())) {
            Err(error) if may_be_missing && error.class() == Some("PATH_NOT_FOUND") => {
                Ok(Listing::default())
            }
            listed => listed,
        }
    }

    fn open(&self, listing: Listing) -> Result<Arc<dyn Source>> {
        let mut options = OptionReader::new(&self.options);
        StreamOptions::read(&mut options, &self.root, &self.settings)?;
        let (roots, declared) = (std::slice::from_ref(&self.root), self.declared.clone());
        crate::open::open(
            self.format,
            roots,
            listing,
            options,
            declared,
            &self.settings,
        )
    }

    fn name_of(&self, file: &DataFile) -> String {
        let below = file
            .path()
            .strip_prefix(&self.root.path)
            .unwrap_or(file.path());
        below.to_string_lossy().into_owned()
    }

    /// Whether the stream has yet to read a listed file. If an earlier run read it but did not get
    /// to clean it, it is queued for cleaning.
    fn is_new(&mut self, name: &str, file: &DataFile) -> Result<bool> {
        let Some(seen) = self.file_log.files.get_mut(name) else {
            return Ok(true);
        };
        if self.stream_options.cleaning.is_none() {
            if !self.stream_options.ignores_changes {
                replacement::check_is_unchanged(file, seen)?;
            }
            return Ok(false);
        }
        if self.to_clean.contains_key(name) {
            return Ok(false);
        }
        let offset = self.file_log.offset;
        if (seen.bytes, seen.modified) == (file.bytes, file.modified) {
            self.to_clean
                .insert(name.into(), (file.clone(), offset.files));
            return Ok(false);
        }
        // The name is known but the file differs. If `cleanSource` removed the earlier file, this
        // is a new one. Otherwise the earlier file itself has changed.
        match offset.is_cleaned {
            true => Ok(true),
            false => Err(cleaning::changed(file)),
        }
    }

    fn add_to_next_batch(&mut self, count: usize) -> Result<()> {
        let now = jiff::Timestamp::now().as_second();
        let new: Vec<_> = self.unread.drain(..count).collect();
        let names: Vec<_> = new.iter().map(|(file, _)| self.name_of(file)).collect();
        let files = || names.iter().cloned().zip(new.iter().map(|(file, _)| file));
        let seen = files().map(|(name, file)| {
            (
                name,
                SeenFile {
                    bytes: file.bytes,
                    modified: file.modified,
                    read_at: now,
                    checksum: replacement::checksum(file),
                },
            )
        });
        self.file_log.add(seen)?;
        self.file_log.offset.is_cleaned = self.stream_options.cleaning.is_some();
        if self.file_log.offset.is_cleaned {
            let due = self.file_log.offset.files;
            let to_clean = files().map(|(name, file)| (name, (file.clone(), due)));
            self.to_clean.extend(to_clean);
        }
        self.next_batch.extend(new);
        Ok(())
    }

    fn look_for_new_files(&mut self) -> Result<()> {
        let listing = self.list(true)?;
        let (mut present, mut new) = (HashSet::default(), Vec::new());
        for (file, folders) in listing.files.into_iter().zip(listing.folders) {
            let name = self.name_of(&file);
            if self.is_new(&name, &file)? {
                new.push((file, folders));
            }
            present.insert(name);
        }
        let oldest = jiff::Timestamp::now().as_second() - self.stream_options.max_file_age_seconds;
        let is_remembered =
            |name: &String, seen: &mut SeenFile| seen.read_at > oldest || present.contains(name);
        self.file_log.files.retain(is_remembered);
        new.sort_by_key(|(file, _)| file.modified);
        if self.stream_options.is_latest_first {
            new.reverse();
        }
        self.unread = new.into();
        Ok(())
    }
}

impl StreamSource for FileStream {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn dataset(&self) -> Option<DatasetName> {
        Some(files::dataset_name(std::slice::from_ref(&self.root)))
    }

    fn resume(&mut self, folder: &Path, done: Option<&Offset>) -> Result<()> {
        let offset = done.map(file_offset).transpose()?;
        self.file_log = FileLog::open(folder, offset.unwrap_or_default())?;
        Ok(())
    }

    fn start(&mut self) -> Result<Offset> {
        serde_json::to_value(FileOffset::default()).map_err(Error::internal)
    }

    fn freeze(&mut self, _: &Offset) -> Result<()> {
        self.is_frozen = true;
        self.look_for_new_files()
    }

    fn next_end(&mut self, _: &Offset) -> Result<Offset> {
        if self.unread.is_empty() && !self.is_frozen {
            self.look_for_new_files()?;
        }
        let (options, mut bytes) = (&self.stream_options, 0);
        let fits = |(at, (file, _)): &(usize, &(DataFile, FolderValues))| {
            bytes += file.bytes;
            *at == 0 || *at < options.max_files && bytes <= options.max_bytes
        };
        let count = self.unread.iter().enumerate().take_while(fits).count();
        if count > 0 {
            self.add_to_next_batch(count)?;
        }
        serde_json::to_value(self.file_log.offset).map_err(Error::internal)
    }

    fn batch(&mut self, _: &Offset, _: &Offset) -> Result<Arc<dyn Source>> {
        let (files, folders) = self.next_batch.drain(..).unzip();
        self.open(Listing {
            files,
            folders,
            request: None,
        })
    }

    fn repeat_batch(&mut self, from: &Offset, to: &Offset) -> Result<Arc<dyn Source>> {
        let Listing { files, folders, .. } = self.list(true)?;
        let named = files
            .into_iter()
            .zip(folders)
            .map(|it| (self.name_of(&it.0), it));
        let mut present: HashMap<_, _> = named.collect();
        for name in self.file_log.advance_to(file_offset(to)?)? {
            match present.remove(&name) {
                Some(file) => self.next_batch.push(file),
                None => log::warn!("`{name}` is gone, so its batch is repeated without it"),
            }
        }
        self.batch(from, to)
    }

    fn start_after_spark(&mut self, offset: &Offset, log: &Location) -> Result<Offset> {
        let Some(last_batch) = offset["logOffset"].as_u64() else {
            return Err(Error::plain("Spark's stream did not read files"));
        };
        let read = files::files_read_by_spark(log, last_batch)?;
        // If Spark knew the files by other paths, all of them would be read again.
        let root = files::absolute(&self.root.path);
        let is_literal = |it: &&Path| !is_pattern(&it.to_string_lossy());
        let folder = root.ancestors().find(is_literal).unwrap_or(&root);
        if let Some(other) = read.iter().filter(|it| !it.starts_with(folder)).min() {
            let (other, root) = (other.display(), &self.root);
            return Err(Error::plain(format!(
                "Spark's stream read {other}, which is not in {root}"
            )));
        }
        let Listing { files, folders, .. } = self.list(true)?;
        let was_read = |(file, _): &(DataFile, _)| read.contains(&files::absolute(file.path()));
        self.unread = files.into_iter().zip(folders).filter(was_read).collect();
        self.add_to_next_batch(self.unread.len())?;
        self.next_batch.clear();
        self.file_log.sync()?;
        serde_json::to_value(self.file_log.offset).map_err(Error::internal)
    }

    fn persist(&mut self) -> Result<()> {
        self.file_log.sync()
    }

    fn removes_what_it_reads(&self) -> bool {
        self.stream_options.cleaning.is_some()
    }

    fn release(&mut self, done: &Offset) -> Result<()> {
        let done = file_offset(done)?;
        self.file_log.drop_log_before(done);
        let Some(cleaning) = &self.stream_options.cleaning else {
            return Ok(());
        };
        for (name, (file, _)) in self.to_clean.extract_if(|_, (_, due)| *due <= done.files) {
            cleaning.clean(&file)?;
            self.file_log.files.remove(&name);
        }
        Ok(())
    }

    fn lag(&self, _: &Offset) -> u64 {
        self.unread.len() as u64
    }
}
