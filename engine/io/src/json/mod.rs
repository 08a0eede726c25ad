//! JSON: one object a line, objects over many lines, or arrays of objects, with no option to set.

mod columns;
mod infer;
mod keys;
mod read;
mod records;
mod write;

use std::sync::{Arc, OnceLock};

use tributary_plan::{Flow, Result, Schema, Settings};

use self::read::{FileSummary, FirstPass};
pub(crate) use self::write::JsonWriter;
use crate::options::OptionReader;
use crate::scan::{BlockConsumer, Opening, Table, map_in_parallel, no_data};
use crate::text::{self, TextError, TextFile, TextTable};
use crate::values::{Mode, ValueFormat};

struct ReadOptions {
    encoding: Option<&'static encoding_rs::Encoding>,
    infers_timestamps: bool,
    primitives_as_string: bool,
    values: ValueFormat,
    bare_values: ValueFormat,
    mode: Mode,
    corrupt_name: String,
}

impl ReadOptions {
    fn read(mut options: OptionReader, settings: &Settings) -> Result<Self> {
        let (mode, corrupt_name) = Mode::read(&mut options)?;
        let read = Self {
            encoding: text::read_encoding(&mut options)?,
            infers_timestamps: options.is_on("inferTimestamp")?,
            primitives_as_string: options.is_on("primitivesAsString")?,
            values: ValueFormat::read(&mut options, settings)?,
            bare_values: ValueFormat::plain(settings),
            mode,
            corrupt_name,
        };
        text::read_line_end(&mut options)?;
        for name in [
            "prefersDecimal",
            "dropFieldIfAllNull",
            "allowComments",
            "allowUnquotedFieldNames",
            "allowUnquotedControlChars",
            "allowBackslashEscapingAnyCharacter",
        ] {
            options.only(name, "false")?;
        }
        options.only("allowSingleQuotes", "true")?;
        options.only("allowNonNumericNumbers", "true")?;
        options.accept(&["multiLine", "samplingRatio", "allowNumericLeadingZeros"]);
        options.accept(&["inferSchema", "mergeSchema", "header", "compression"]);
        options.finish("reading json")?;
        Ok(read)
    }
}

#[derive(Clone)]
pub(crate) struct JsonTable {
    schema: Schema,
    options: Arc<ReadOptions>,
    files: Arc<[TextFile]>,
    /// The column for the text of malformed records.
    corrupt_column: Option<usize>,
    rows: OnceLock<f64>,
}

impl JsonTable {
    pub fn open(opening: Opening) -> Result<Self> {
        let settings = opening.settings;
        let options = ReadOptions::read(opening.options, settings)?;
        let files = map_in_parallel(&opening.files, |file| {
            TextFile::new(file, options.encoding, settings)
        })?;
        let (schema, rows) = match opening.declared {
            Some(schema) => (schema, OnceLock::new()),
            None => {
                let (schema, rows) = infer_schema(&files, &options)?;
                (schema, OnceLock::from(rows as f64))
            }
        };
        let corrupt_column = text::find_corrupt_column(&schema, &options.corrupt_name)?;
        Ok(Self {
            corrupt_column: corrupt_column.filter(|_| options.mode == Mode::Permissive),
            schema,
            options: Arc::new(options),
            files: files.into(),
            rows,
        })
    }
}

fn infer_schema(files: &[TextFile], options: &ReadOptions) -> Result<(Schema, u64)> {
    let summaries = map_in_parallel(files, |file| FirstPass::new(file, options, true)?.run())?;
    let mut all = FileSummary::default();
    for (text, found) in files.iter().zip(summaries) {
        all.merge(found)
            .map_err(|error| error.context(&text.file))?;
    }
    if all.has_corrupt_records {
        all.inferred.add_text_field(&options.corrupt_name);
    }
    match (all.inferred.fields(options), files.first()) {
        (fields, Some(text)) if fields.is_empty() => Err(no_data(&text.file)),
        (fields, _) => Ok((fields.into(), all.rows)),
    }
}

impl TextTable for JsonTable {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn estimated_rows(&self) -> f64 {
        /// A file that is one array on one line has no lines to count, so its rows are estimated
        /// from this size.
        const BYTES_IN_A_LARGE_RECORD: f64 = 1000.0;
        *self.rows.get_or_init(|| {
            let bytes: u64 = self.files.iter().map(|text| text.file.bytes).sum();
            let lines = text::estimate_lines(self.files.iter());
            lines.max(bytes as f64 / BYTES_IN_A_LARGE_RECORD)
        })
    }

    fn narrowed(&self, schema: Schema) -> Option<Arc<dyn Table>> {
        // In the other modes, an invalid value in any field decides what becomes of its record, so
        // no field may be skipped.
        let can_skip = self.options.mode == Mode::FailFast;
        can_skip.then(|| {
            Arc::new(Self {
                schema,
                ..self.clone()
            }) as Arc<dyn Table>
        })
    }

    fn file_count(&self) -> usize {
        self.files.len()
    }

    fn file(&self, file: usize) -> &TextFile {
        &self.files[file]
    }

    fn split(&self, file: usize) -> Result<()> {
        FirstPass::new(&self.files[file], &self.options, false)?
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
