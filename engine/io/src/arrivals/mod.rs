//! A folder that files arrive in, as a stream. Each file is read once, oldest first.

mod cleaning;
mod replacement;
mod taken;

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use tributary_plan::{DatasetName, Error, HashMap, HashSet, Result, Schema, Settings, Source};

use crate::files::{self, DataFile, FolderValues, Listing, ListingOptions};
use crate::format::Format;
use crate::options::invalid;
use crate::{Location, Offset, OptionReader, Options, SourceRequest, StreamSource};
use cleaning::{Cleaning, is_pattern};
use taken::{Mark, Seen, Taken};

/// Spark's default for `maxFileAge`: a week.
const SECONDS_REMEMBERED: i64 = 7 * 24 * 60 * 60;

/// A listing fails if a file goes away under it.
const LISTING_ATTEMPTS: usize = 3;

/// Reads the files that are in a folder, or that match a pattern, and those that come later.
/// With `may_infer`, a request without a schema gets that of the files that are there.
pub fn open_arrivals(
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
    if request.schema.is_none() && format != Format::Text && !may_infer {
        let message = format!("a stream of {format} files needs a `schema`");
        return Err(Error::plain(message).with_help(
            "its later files cannot be looked at; spark.sql.streaming.schemaInference=true takes \
             the columns of those that are there",
        ));
    }
    let root = Location::parse(path, settings)?;
    let mut arrivals = Arrivals {
        format,
        own: StreamOptions::read(&mut OptionReader::new(&request.options), &root, settings)?,
        root,
        options: request.options.clone(),
        declared: request.schema.clone(),
        settings: settings.clone(),
        schema: Schema::default(),
        taken: Taken::default(),
        waiting: VecDeque::new(),
        in_hand: Vec::new(),
        to_clean: HashMap::default(),
        is_frozen: false,
    };
    let mut listing = arrivals.list(is_pattern(path))?;
    if request.schema.is_some() {
        // One file's folders tell the partition columns.
        listing.files.truncate(1);
        listing.folders.truncate(1);
    }
    arrivals.schema = arrivals.open(listing)?.schema().clone();
    arrivals.declared = Some(arrivals.schema.clone());
    Ok(Box::new(arrivals))
}

struct Arrivals {
    format: Format,
    root: Location,
    /// The format's and the stream's own together.
    options: Options,
    own: StreamOptions,
    declared: Option<Schema>,
    settings: Settings,
    schema: Schema,
    taken: Taken,
    /// Listed and not yet taken. The folder is listed again only when none is left.
    waiting: VecDeque<(DataFile, FolderValues)>,
    /// Taken for the next batch.
    in_hand: Vec<(DataFile, FolderValues)>,
    /// By name, each with the [`Mark::files`] that must be committed before it may go.
    to_clean: HashMap<String, (DataFile, u64)>,
    is_frozen: bool,
}

struct StreamOptions {
    listing: ListingOptions,
    most_files: usize,
    most_bytes: u64,
    is_latest_first: bool,
    ignores_changes: bool,
    cleaning: Option<Cleaning>,
    /// How long the name of a file that has gone is still known.
    seconds_remembered: i64,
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
        let most_files = options.number("maxFilesPerTrigger")?;
        if most_files == Some(0) {
            return Err(invalid("maxFilesPerTrigger", "above 0", "0"));
        }
        Ok(Self {
            listing: ListingOptions::read(options, settings)?,
            most_files: most_files.unwrap_or(usize::MAX),
            most_bytes: options.size("maxBytesPerTrigger")?.unwrap_or(u64::MAX),
            is_latest_first: options.is_on("latestFirst")?,
            ignores_changes: options.is_on("ignoreChanges")?,
            cleaning: Cleaning::read(options, root, settings)?,
            seconds_remembered: age
                .transpose()?
                .map_or(SECONDS_REMEMBERED, |it| it.as_secs()),
        })
    }
}

fn mark_of(offset: &Offset) -> Result<Mark> {
    Mark::deserialize(offset).map_err(Error::internal)
}

impl Arrivals {
    fn list(&self, may_be_missing: bool) -> Result<Listing> {
        let list = || Listing::new(std::slice::from_ref(&self.root), &self.own.listing);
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
        crate::open(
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

    /// A file that an earlier run read and did not take away is noted for cleaning.
    fn is_new(&mut self, name: &str, file: &DataFile) -> Result<bool> {
        let Some(seen) = self.taken.files.get_mut(name) else {
            return Ok(true);
        };
        if self.own.cleaning.is_none() {
            if !self.own.ignores_changes {
                replacement::check_is_unchanged(file, seen)?;
            }
            return Ok(false);
        }
        if self.to_clean.contains_key(name) {
            return Ok(false);
        }
        let mark = self.taken.mark;
        if (seen.bytes, seen.modified) == (file.bytes, file.modified) {
            self.to_clean
                .insert(name.into(), (file.clone(), mark.files));
            return Ok(false);
        }
        // Only if the earlier one was taken away can this be known for another.
        match mark.is_cleaned {
            true => Ok(true),
            false => Err(cleaning::changed(file)),
        }
    }

    fn take(&mut self, count: usize) -> Result<()> {
        let now = jiff::Timestamp::now().as_second();
        let new: Vec<_> = self.waiting.drain(..count).collect();
        let names: Vec<_> = new.iter().map(|(file, _)| self.name_of(file)).collect();
        let files = || names.iter().cloned().zip(new.iter().map(|(file, _)| file));
        let seen = files().map(|(name, file)| {
            (
                name,
                Seen {
                    bytes: file.bytes,
                    modified: file.modified,
                    taken: now,
                    checksum: replacement::checksum(file),
                },
            )
        });
        self.taken.add(seen)?;
        self.taken.mark.is_cleaned = self.own.cleaning.is_some();
        if self.taken.mark.is_cleaned {
            let due = self.taken.mark.files;
            let to_clean = files().map(|(name, file)| (name, (file.clone(), due)));
            self.to_clean.extend(to_clean);
        }
        self.in_hand.extend(new);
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
        let oldest = jiff::Timestamp::now().as_second() - self.own.seconds_remembered;
        let is_remembered =
            |name: &String, seen: &mut Seen| seen.taken > oldest || present.contains(name);
        self.taken.files.retain(is_remembered);
        new.sort_by_key(|(file, _)| file.modified);
        if self.own.is_latest_first {
            new.reverse();
        }
        self.waiting = new.into();
        Ok(())
    }
}

impl StreamSource for Arrivals {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn dataset(&self) -> Option<DatasetName> {
        Some(files::dataset_name(std::slice::from_ref(&self.root)))
    }

    fn resume(&mut self, folder: &Path, done: Option<&Offset>) -> Result<()> {
        let mark = done.map(mark_of).transpose()?;
        self.taken = Taken::open(folder, mark.unwrap_or_default())?;
        Ok(())
    }

    fn start(&mut self) -> Result<Offset> {
        serde_json::to_value(Mark::default()).map_err(Error::internal)
    }

    fn freeze(&mut self, _: &Offset) -> Result<()> {
        self.is_frozen = true;
        self.look_for_new_files()
    }

    fn next_end(&mut self, _: &Offset) -> Result<Offset> {
        if self.waiting.is_empty() && !self.is_frozen {
            self.look_for_new_files()?;
        }
        let (options, mut bytes) = (&self.own, 0);
        let fits = |(at, (file, _)): &(usize, &(DataFile, FolderValues))| {
            bytes += file.bytes;
            *at == 0 || *at < options.most_files && bytes <= options.most_bytes
        };
        let count = self.waiting.iter().enumerate().take_while(fits).count();
        if count > 0 {
            self.take(count)?;
        }
        serde_json::to_value(self.taken.mark).map_err(Error::internal)
    }

    fn batch(&mut self, _: &Offset, _: &Offset) -> Result<Arc<dyn Source>> {
        let (files, folders) = self.in_hand.drain(..).unzip();
        self.open(Listing { files, folders })
    }

    fn persist(&mut self) -> Result<()> {
        self.taken.sync()
    }

    fn removes_what_it_reads(&self) -> bool {
        self.own.cleaning.is_some()
    }

    fn release(&mut self, done: &Offset) -> Result<()> {
        let done = mark_of(done)?;
        self.taken.drop_log_before(done);
        let Some(cleaning) = &self.own.cleaning else {
            return Ok(());
        };
        for (name, (file, _)) in self.to_clean.extract_if(|_, (_, due)| *due <= done.files) {
            cleaning.take_away(&file)?;
            self.taken.files.remove(&name);
        }
        Ok(())
    }

    fn lag(&self, _: &Offset) -> u64 {
        self.waiting.len() as u64
    }
}
