//! Opens a dataset of files: lists them, finds its partitions, and hands them to their format.

use std::sync::Arc;

use tributary_plan::{Error, Field, Result, Schema, Settings, Source};

use crate::capabilities::Capabilities;
use crate::files::{self, DataFile, Listing, ListingOptions, Location, Partitions};
use crate::format::Format;
use crate::options::{OptionReader, Options};
use crate::scan::{FileSource, Opening, Table, no_data};
use crate::storable::check_can_hold;
use crate::{avro, csv, excel, json, orc, parquet, store, text, xml};

/// Opens files, folders or patterns with Spark's options and defaults.
pub fn open_source(
    format: &str,
    paths: &[String],
    options: &Options,
    schema: Option<Schema>,
    settings: &Settings,
) -> Result<Arc<dyn Source>> {
    let format = Format::named(format)?;
    if paths.is_empty() {
        return Err(Error::plain(format!("reading {format} needs a `path`")));
    }
    let paths = paths.iter().map(|path| Location::parse(path, settings));
    let paths: Vec<Location> = paths.collect::<Result<_>>()?;
    let mut options = OptionReader::new(options);
    let listing = Listing::new(&paths, &ListingOptions::read(&mut options, settings)?)?;
    open(format, &paths, listing, options, schema, settings)
}

/// Opens a file, folder or pattern by its files' extension. CSV and Excel have a header and inferred
/// types. The separator of CSV, and the `rowTag` of XML, are taken from the first file.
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
    if let Some(format) = files::format_at(&paths[0])? {
        return Ok((format.into(), Options::default()));
    }
    let listing = Listing::new(&paths, &ListingOptions::default())?;
    let (format, options) = guess(&paths[0], &listing, settings)?;
    Ok((format.to_string(), options))
}

fn guess(path: &Location, listing: &Listing, settings: &Settings) -> Result<(Format, Options)> {
    let format = Format::of_files(&listing.files)?.ok_or_else(|| no_data(path))?;
    Ok(match format {
        Format::Csv => (format, csv::guess_options(&listing.files[0], settings)?),
        Format::Excel => (format, Options::from_iter([("inferSchema", "true")])),
        Format::Xml => (format, xml::guess_options(&listing.files[0], settings)?),
        _ => (format, Options::default()),
    })
}

/// The capabilities of a file format, or the defaults for any other name.
pub fn file_capabilities(name: &str) -> Capabilities {
    let Ok(format) = Format::named(name) else {
        return Capabilities::default();
    };
    let mut capabilities = format.capabilities();
    // `STORED AS` never gives a format the name of the package that it once came in.
    capabilities.in_hive.take_if(|_| name.contains('.'));
    capabilities
}

/// Opens the files of a `listing` that was taken of `paths`.
pub(crate) fn open(
    format: Format,
    paths: &[Location],
    mut listing: Listing,
    options: OptionReader,
    declared: Option<Schema>,
    settings: &Settings,
) -> Result<Arc<dyn Source>> {
    let names: Vec<_> = paths.iter().map(Location::to_string).collect();
    let names = names.join(", ");
    if listing.files.is_empty() && declared.is_none() && !format.has_fixed_schema() {
        return Err(no_data(&names));
    }
    check_can_hold(format, declared.as_deref().unwrap_or(&[]))?;
    let partitions = Partitions::new(&listing, declared.as_deref().unwrap_or(&[]), settings)?;
    let is_stored = |field: &&Field| !partitions.fields.contains(field);
    let request = listing.request.take();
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
    Ok(Arc::new(source.listed_by(request, settings)))
}

fn open_files(format: Format, opening: Opening) -> Result<Arc<dyn Table>> {
    Ok(match format {
        Format::Avro => Arc::new(avro::AvroTable::open(opening)?),
        Format::Orc => Arc::new(orc::OrcTable::open(opening)?),
        Format::Csv => Arc::new(csv::CsvTable::open(opening)?),
        Format::Excel => Arc::new(excel::ExcelTable::open(opening)?),
        Format::HiveText => Arc::new(crate::hive_text::open(opening)?),
        Format::Json => Arc::new(json::JsonTable::open(opening)?),
        Format::Parquet => Arc::new(parquet::ParquetTable::open(opening)?),
        Format::Xml => Arc::new(xml::XmlTable::open(opening)?),
        Format::Text => Arc::new(text::LinesTable::open(opening)?),
    })
}
