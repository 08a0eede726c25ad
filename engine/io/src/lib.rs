//! Files: reading them as a [`Source`], and writing them through a [`tributary_plan::Sink`].
//!
//! - `files` finds a dataset's files and partitions, on the local disk or in a `store`.
//! - `scan` turns any format into a source, and filters rows while they are decoded.
//! - `parquet`, `avro`, `orc`, `csv`, `json` and `text` are the formats. The last also holds what
//!   all text shares. `excel` is only written.
//! - `output` stages a dataset and commits it whole.
//! - `logged` does both for tables whose files a log names.
//!
//! Opening a source reads footers or infers types on rayon's current pool.

mod avro;
mod calendar;
mod connector;
mod csv;
mod excel;
mod file_stream;
mod files;
mod format;
mod json;
pub mod logged;
mod not_null;
mod options;
mod orc;
mod output;
mod parquet;
pub mod rules;
#[cfg(feature = "runtime")]
mod runtime;
mod scan;
mod simd;
mod spark;
mod store;
mod text;
mod varint;
mod zstd_frame;

use std::sync::Arc;

use rayon::prelude::*;
use tributary_plan::{Error, Field, Result, Schema, Settings, Source};

pub use avro::{AvroResolution, AvroSchema};
pub use connector::{Connector, Offset, SourceRequest, StreamSource};
pub use file_stream::open_file_stream;
use files::{DataFile, Listing, ListingOptions, Partitions};
pub use files::{Location, dataset_at, is_delta_table};
use format::Format;
pub use not_null::NotNull;
pub use options::{OptionReader, Options};
pub use output::{EarlySync, Journal, SinkRequest, TextEncoder, check_overwrites, open_sink};
#[cfg(feature = "runtime")]
pub use runtime::{block_on, runtime_handle};
use scan::{FileSource, Table};
pub use spark::{type_json, type_name};

/// Opens files, folders or patterns with Spark's options and defaults.
pub fn open_source(
    format: &str,
    paths: &[String],
    options: &Options,
    schema: Option<Schema>,
    settings: &Settings,
) -> Result<Arc<dyn Source>> {
    let format = Format::named(format)?;
    format.check_is_readable()?;
    if paths.is_empty() {
        return Err(Error::plain(format!("reading {format} needs a `path`")));
    }
    let paths = paths.iter().map(|path| Location::parse(path, settings));
    let paths: Vec<Location> = paths.collect::<Result<_>>()?;
    let mut options = OptionReader::new(options);
    let listing = Listing::new(&paths, &ListingOptions::read(&mut options, settings)?)?;
    open(format, &paths, listing, options, schema, settings)
}

/// Opens a file, folder or pattern by its files' extension. CSV has a header and inferred types,
/// and its separator is taken from the file.
pub fn open_table(path: &str, settings: &Settings) -> Result<Arc<dyn Source>> {
    let paths = [Location::parse(path, settings)?];
    let listing = Listing::new(&paths, &ListingOptions::default())?;
    let (format, options) = guess(&paths[0], &listing, settings)?;
    open(
        format,
        &paths,
        listing,
        OptionReader::new(&options),
        None,
        settings,
    )
}

/// The format and options with which [`open_table`] would read a path.
pub fn guess_format(path: &str, settings: &Settings) -> Result<(String, Options)> {
    let paths = [Location::parse(path, settings)?];
    if is_delta_table(&paths[0])? {
        return Ok(("delta".into(), Options::default()));
    }
    let listing = Listing::new(&paths, &ListingOptions::default())?;
    let (format, options) = guess(&paths[0], &listing, settings)?;
    Ok((format.to_string(), options))
}

fn guess(path: &Location, listing: &Listing, settings: &Settings) -> Result<(Format, Options)> {
    let format = Format::of_files(&listing.files)?.ok_or_else(|| no_data(path))?;
    Ok(match format {
        Format::Csv => (format, csv::guess_options(&listing.files[0], settings)?),
        _ => (format, Options::default()),
    })
}

/// What a format needs to open its files.
struct Opening<'a> {
    files: Arc<[DataFile]>,
    options: OptionReader<'a>,
    /// The declared schema, without the partition columns.
    declared: Option<Schema>,
    settings: &'a Settings,
}

impl Opening<'_> {
    /// Refuses an option that the format has not read. It is for one whose files tell their own
    /// columns and compression, and so need none of the options that jobs give for those.
    fn finish_options(&mut self, format: Format) -> Result<()> {
        let needless = ["mergeSchema", "inferSchema", "header", "compression"];
        self.options.accept(&needless);
        self.options.finish(&format!("reading {format}"))
    }
}

/// Works on all cores. Of several errors, it gives that of the first item, whichever came first.
fn map_in_parallel<T: Sync, U: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<U> + Send + Sync,
) -> Result<Vec<U>> {
    let outcomes: Vec<Result<U>> = items.par_iter().map(work).collect();
    outcomes.into_iter().collect()
}

fn open(
    format: Format,
    paths: &[Location],
    listing: Listing,
    options: OptionReader,
    declared: Option<Schema>,
    settings: &Settings,
) -> Result<Arc<dyn Source>> {
    let names: Vec<_> = paths.iter().map(Location::to_string).collect();
    let names = names.join(", ");
    if listing.files.is_empty() && declared.is_none() && format != Format::Text {
        return Err(no_data(&names));
    }
    let partitions = Partitions::new(&listing, declared.as_deref().unwrap_or(&[]), settings)?;
    let is_stored = |field: &&Field| !partitions.fields.contains(field);
    let files: Arc<[DataFile]> = listing.files.into();
    let opening = Opening {
        files: files.clone(),
        options,
        declared: declared.map(|fields| fields.iter().filter(is_stored).cloned().collect()),
        settings,
    };
    let _kept = files::keep_small_files(&files);
    let table = match paths.iter().all(|path| path.store.is_none()) {
        true => open_files(format, opening)?,
        false => store::with_many_threads(|| open_files(format, opening))?,
    };
    let (description, dataset) = (format!("{format} {names}"), files::dataset_name(paths));
    let source = FileSource::new(description, dataset, files, partitions, table);
    Ok(Arc::new(source))
}

fn open_files(format: Format, opening: Opening) -> Result<Arc<dyn Table>> {
    Ok(match format {
        Format::Avro => Arc::new(avro::AvroTable::open(opening)?),
        Format::Orc => Arc::new(orc::OrcTable::open(opening)?),
        Format::Csv => Arc::new(csv::CsvTable::open(opening)?),
        Format::Excel => return Err(format::cannot_read_excel()),
        Format::Json => Arc::new(json::JsonTable::open(opening)?),
        Format::Parquet => Arc::new(parquet::ParquetTable::open(opening)?),
        Format::Text => Arc::new(text::LinesTable::open(opening)?),
    })
}

fn no_data(path: impl std::fmt::Display) -> Error {
    let problem = format!("{path} holds no data to take columns from");
    Error::new("UNABLE_TO_INFER_SCHEMA", problem).with_help("declare a schema to read it as empty")
}
