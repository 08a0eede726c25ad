//! Reads and writes CSV.
//!
//! Opening a table reads the start of each file (`header`), and infers types if it is asked to. A
//! scan then takes an excerpt of the text at a time, finds all its fields (`index`), and converts
//! each wanted column in a loop of its own (`convert`). `units`, `totals`, `backslash` and
//! `grouping` each catch one way in which a file would be misread in silence.

mod backslash;
mod convert;
mod dialect;
mod grouping;
mod guess;
mod header;
mod index;
mod read;
mod record;
mod sample;
mod totals;
mod units;
mod value_formats;
mod write;

use std::sync::OnceLock;

use tributary_plan::{DataType, Error, Field, Flow, Result, Schema, Settings};

pub use self::backslash::ambiguous_backslashes;
use self::dialect::{Dialect, Escape};
pub use self::grouping::{PointEvidence, columns_with_ambiguous_points};
pub(crate) use self::guess::guess_options;
pub use self::header::check_header_positions;
pub(crate) use self::header::column_names;
use self::header::{FileStart, is_part_file};
use self::read::FirstPass;
pub use self::totals::TOTAL_WORDS;
pub(crate) use self::totals::{LAST_ROWS, TotalsCheck, line_of_totals};
pub(crate) use self::units::{is_line_of_units, line_of_units};
pub(crate) use self::write::CsvWriter;
use crate::encode::cannot_hold;
use crate::options::OptionReader;
use crate::scan::{BlockConsumer, Opening, field_finder, map_in_parallel, no_data};
use crate::text::{self, TextError, TextFile, TextTable};
use crate::values::{Mode, TypeSummary, ValueFormat};

/// Options that are accepted and ignored. They ask for what we do anyway, tune Spark's parser, or
/// apply only to writing.
const HARMLESS_OPTIONS: &[&str] = &[
    "columnPruning",
    "compression",
    "escapeQuotes",
    "inputBufferSize",
    "maxCharsPerColumn",
    "maxColumns",
    "mergeSchema",
    "multiLine",
    "quoteAll",
    "samplingRatio",
];

struct ReadOptions {
    dialect: Dialect,
    encoding: Option<&'static encoding_rs::Encoding>,
    has_header: bool,
    /// Whether a file may lack the last of the declared columns, as after `ALTER TABLE ... ADD COLUMNS`.
    may_lack_columns: bool,
    skipped_lines: usize,
    /// `skipRowsAfterHeader`. If it is not set, a line of units is an error.
    skipped_below_header: Option<usize>,
    /// `skipFooter`. If it is not set, a line of totals is an error.
    skipped_footer: Option<usize>,
    has_locale: bool,
    infers_types: bool,
    /// `enforceSchema`: whether a declared schema applies by position, whatever the header says.
    enforces_schema: Option<bool>,
    null_value: String,
    values: ValueFormat,
    /// Whether `1.5` and `2024-01-31` have their standard meaning under these options, so that the
    /// fast parsers may read them.
    allows_fast_path: bool,
    mode: Mode,
    corrupt_name: String,
}

impl ReadOptions {
    fn read(mut options: OptionReader, settings: &Settings) -> Result<Self> {
        let (mode, corrupt_name) = Mode::read(&mut options)?;
        let values = ValueFormat::read(&mut options, settings)?;
        let null_value = options.text("nullValue").unwrap_or("").to_owned();
        let read = Self {
            dialect: Dialect::read(&mut options)?,
            encoding: text::read_encoding(&mut options)?,
            has_header: options.is_on("header")?,
            may_lack_columns: options.is_on("allowMissingColumns")?,
            skipped_lines: options.number("skipRows")?.unwrap_or(0),
            skipped_below_header: options.number("skipRowsAfterHeader")?,
            skipped_footer: options.number("skipFooter")?,
            has_locale: options.text("locale").is_some(),
            infers_types: options.is_on("inferSchema")?,
            enforces_schema: options.flag("enforceSchema")?,
            allows_fast_path: values.is_standard() && !null_value.contains(char::is_numeric),
            null_value,
            values,
            mode,
            corrupt_name,
        };
        if !read.has_header && read.skipped_below_header > Some(0) {
            let error = Error::plain("the option `skipRowsAfterHeader` needs `header`");
            return Err(error.with_help("`skipRows` skips lines at the top of a file without one"));
        }
        text::read_line_end(&mut options)?;
        options.only("emptyValue", "")?;
        options.only("unescapedQuoteHandling", "STOP_AT_DELIMITER")?;
        options.accept(HARMLESS_OPTIONS);
        options.finish("reading csv")?;
        Ok(read)
    }
}

pub(crate) struct CsvTable {
    schema: Schema,
    options: ReadOptions,
    files: Vec<CsvFile>,
    /// The column for the text of malformed records.
    corrupt_column: Option<usize>,
    rows: OnceLock<f64>,
}

struct CsvFile {
    text: TextFile,
    dialect: Dialect,
    data_start: u64,
    /// How many fields a record has.
    width: usize,
    /// Whether each row ends in a separator. `width` then counts the empty field after it.
    rows_end_in_separator: bool,
    may_have_totals: bool,
    /// What the file shows of how it escapes, once a record has needed to know.
    found_escape: OnceLock<Result<Option<Escape>>>,
    /// For each of the table's columns, which field holds it.
    positions: Vec<Option<usize>>,
}

impl CsvFile {
    fn escape(&self) -> Result<Option<Escape>> {
        let found = self
            .found_escape
            .get_or_init(|| backslash::find_escape(self));
        found.clone()
    }
}

impl CsvTable {
    pub fn open(opening: Opening) -> Result<Self> {
        let (declared, settings) = (opening.declared, opening.settings);
        let options = ReadOptions::read(opening.options, settings)?;
        let file_starts = map_in_parallel(&opening.files, |file| {
            let mut text = TextFile::new(file, options.encoding, settings)?;
            text.skip_last_lines(options.skipped_footer.unwrap_or(0))?;
            let file_start = FileStart::read(&text, &options)?;
            Ok((text, file_start))
        })?;
        let is_declared = declared.is_some();
        let schema =
            declared.map_or_else(|| merge_headers(&file_starts, options.has_header), Ok)?;
        if let Some(nested) = schema.iter().find(|field| field.data_type.is_nested()) {
            return Err(cannot_hold("csv", nested));
        }
        let corrupt_column = text::find_corrupt_column(&schema, &options.corrupt_name)?;
        let mut table = Self {
            corrupt_column: corrupt_column.filter(|_| is_declared),
            schema,
            options,
            files: Vec::new(),
            rows: OnceLock::new(),
        };
        let mut first_header = None;
        for (text, file_start) in file_starts {
            let file = table.describe_file(text, &file_start, is_declared, &mut first_header)?;
            table.files.push(file);
        }
        if table.options.infers_types && !is_declared {
            table.infer_types()?;
        }
        Ok(table)
    }

    /// `first_header` is that of the first file that is read by position, with which others must agree.
    fn describe_file(
        &self,
        text: TextFile,
        file_start: &FileStart,
        is_declared: bool,
        first_header: &mut Option<Vec<String>>,
    ) -> Result<CsvFile> {
        let names = file_start.names(self.options.has_header);
        let header: Vec<Field> = names.iter().map(|name| string_field(name)).collect();
        let stored = || (0..self.schema.len()).filter(|&it| Some(it) != self.corrupt_column);
        let (find_in_header, find_in_schema) = (field_finder(&header), field_finder(&self.schema));
        let by_name: Vec<_> = self
            .schema
            .iter()
            .map(|it| find_in_header(&it.name))
            .collect();
        let are_all_named = stored().all(|column| by_name[column].is_some())
            || header.iter().all(|it| find_in_schema(&it.name).is_some());
        let goes_by_name = self.options.has_header
            && (!is_declared || are_all_named && self.options.enforces_schema != Some(true));
        if self.options.has_header && !goes_by_name && self.options.enforces_schema == Some(false) {
            let problem =
                "the header does not have the schema's names, and `enforceSchema` is false";
            return Err(Error::plain(problem).context(&text.file));
        }
        if self.options.has_header && !goes_by_name && self.options.enforces_schema.is_none() {
            let own = Vec::from_iter(file_start.first_record.iter().map(String::as_str));
            let declared = Vec::from_iter(stored().map(|column| &*self.schema[column].name));
            let first = first_header.get_or_insert_with(|| file_start.first_record.clone());
            for expected in [declared, first.iter().map(String::as_str).collect()] {
                check_header_positions(&expected, &own).map_err(|it| it.context(&text.file))?;
            }
        }
        let (width, positions) = if goes_by_name {
            (header.len(), by_name)
        } else {
            let own_width = header.len().max(1);
            let stored = || {
                stored().take(if self.options.may_lack_columns {
                    own_width
                } else {
                    usize::MAX
                })
            };
            let mut positions = vec![None; self.schema.len()];
            stored()
                .enumerate()
                .for_each(|(field, column)| positions[column] = Some(field));
            (stored().count(), positions)
        };
        // Spark and we write a row that is a single null as a blank line, so such lines count in
        // written files.
        let keeps_blank_lines = width == 1 && is_part_file(&text);
        let rows_end_in_separator = width > 0 && file_start.width_before_separator == Some(width);
        let starts_with_data = !self.options.has_header && self.options.skipped_lines == 0;
        Ok(CsvFile {
            dialect: Dialect {
                keeps_blank_lines,
                ..self.options.dialect.clone()
            },
            data_start: match keeps_blank_lines && starts_with_data {
                true => text.start,
                false => file_start.data_start,
            },
            may_have_totals: self.options.skipped_footer.is_none() && !is_part_file(&text),
            text,
            width: width.max(1) + usize::from(rows_end_in_separator),
            rows_end_in_separator,
            found_escape: OnceLock::new(),
            positions,
        })
    }

    fn infer_types(&mut self) -> Result<()> {
        let summaries = map_in_parallel(&self.files, |file| {
            FirstPass::new(file, &self.options, true).run()
        })?;
        let (mut type_summaries, mut rows) = (vec![TypeSummary::default(); self.schema.len()], 0);
        for (file, found) in self.files.iter().zip(summaries) {
            rows += found.rows;
            for (summary, position) in type_summaries.iter_mut().zip(&file.positions) {
                summary.merge(
                    position
                        .map(|at| found.type_summaries[at])
                        .unwrap_or_default(),
                );
            }
        }
        if !self.options.has_locale {
            for column in grouping::ambiguous_columns(&self.files, &type_summaries)? {
                type_summaries[column].observe_text();
                log::warn!(
                    "{}: `{}` is read as STRING, since its points may stand between thousands; \
                     a view or a job can set `locale` to de-DE or en-US",
                    self.files[0].text.file,
                    self.schema[column].name
                );
            }
        }
        let typed = |(field, summary): (&Field, TypeSummary)| {
            Field::new(
                field.name.clone(),
                self.options.values.column_type(summary.data_type()),
            )
        };
        self.schema = self.schema.iter().zip(type_summaries).map(typed).collect();
        self.rows = OnceLock::from(rows as f64);
        Ok(())
    }
}

fn string_field(name: &str) -> Field {
    Field::new(name, DataType::String)
}

/// The columns of all files, in the order in which they first appear.
fn merge_headers(file_starts: &[(TextFile, FileStart)], has_header: bool) -> Result<Schema> {
    let mut fields: Vec<Field> = Vec::new();
    for (text, file_start) in file_starts {
        let names = file_start.names(has_header);
        let new: Vec<Field> = {
            let find_known = field_finder(&fields);
            let new_names = names.iter().filter(|name| find_known(name).is_none());
            new_names.map(|it| string_field(it)).collect()
        };
        if fields.is_empty() || has_header && new.len() < names.len() {
            fields.extend(new);
        } else if has_header && !new.is_empty() {
            let problem = format!(
                "its header has no name in common with that of {}",
                file_starts[0].0.file
            );
            return Err(Error::plain(problem).context(&text.file));
        }
    }
    match file_starts.first() {
        Some((text, _)) if fields.is_empty() => Err(no_data(&text.file)),
        _ => Ok(fields.into()),
    }
}

impl TextTable for CsvTable {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn estimated_rows(&self) -> f64 {
        let estimate = || text::estimate_lines(self.files.iter().map(|file| &file.text));
        *self.rows.get_or_init(estimate)
    }

    fn file_count(&self) -> usize {
        self.files.len()
    }

    fn file(&self, file: usize) -> &TextFile {
        &self.files[file].text
    }

    fn split(&self, file: usize) -> Result<()> {
        FirstPass::new(&self.files[file], &self.options, false)
            .run()
            .map(drop)
    }

    fn read_part(
        &self,
        file: usize,
        part: usize,
        columns: &[usize],
        consume: BlockConsumer,
    ) -> Result<Flow, TextError> {
        read::read_part(self, &self.files[file], part, columns, consume)
    }
}
