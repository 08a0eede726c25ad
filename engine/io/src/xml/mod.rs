//! XML: each element that `rowTag` names is a row, wherever it stands in its file.
//!
//! `records` finds those elements, and `read` makes two passes over them as for JSON. How an element
//! maps to columns is in [`tributary_plan::text::xml`], which the XML functions share. `head` looks at
//! the start of a file.

mod head;
mod options;
mod read;
mod records;
mod write;

use tributary_plan::text::xml::{Source, check_readable};
use tributary_plan::{Error, Flow, Result, Schema};

use self::head::XmlFile;
pub(crate) use self::head::guess_options;
use self::options::ReadOptions;
use self::read::{FileSummary, FirstPass};
pub(crate) use self::write::XmlWriter;
use crate::scan::{BlockConsumer, Opening, map_in_parallel};
use crate::text::{self, TextError, TextFile, TextTable};
use crate::values::Mode;

pub(crate) struct XmlTable {
    schema: Schema,
    options: ReadOptions,
    files: Vec<XmlFile>,
    /// The column for the text of malformed records.
    corrupt_column: Option<usize>,
    rows: f64,
}

impl XmlTable {
    pub fn open(opening: Opening) -> Result<Self> {
        let settings = opening.settings;
        let options = ReadOptions::read(opening.options, settings)?;
        let files = map_in_parallel(&opening.files, |file| {
            XmlFile::open(file, &options, settings)
        })?;
        let (schema, rows) = match opening.declared {
            Some(schema) => (schema, files.iter().map(|it| it.estimated_rows).sum()),
            None => infer_schema(&files, &options)?,
        };
        check_readable(&schema, Source::File)?;
        let corrupt_column = text::find_corrupt_column(&schema, &options.corrupt_name)?;
        Ok(Self {
            corrupt_column: corrupt_column.filter(|_| options.mode == Mode::Permissive),
            schema,
            options,
            files,
            rows,
        })
    }
}

fn infer_schema(files: &[XmlFile], options: &ReadOptions) -> Result<(Schema, f64)> {
    let summaries = map_in_parallel(files, |file| FirstPass::new(file, options, true).run())?;
    let mut all = FileSummary::default();
    for (file, found) in files.iter().zip(summaries) {
        (all.merge(found, options)).map_err(|error| error.context(&file.text.file))?;
    }
    if all.has_corrupt_records {
        all.inferred.add_field(&options.corrupt_name)?;
    }
    match (
        all.inferred.into_fields(&options.xml, options)?,
        files.first(),
    ) {
        (fields, Some(first)) if fields.is_empty() => {
            let (file, tag) = (&first.text.file, &options.row_tag);
            let problem = format!("{file} has no element <{tag}> to take columns from");
            let help = "check `rowTag`, or declare a schema to read it as empty";
            Err(Error::new("UNABLE_TO_INFER_SCHEMA", problem).with_help(help))
        }
        (fields, _) => Ok((fields.into(), all.rows as f64)),
    }
}

impl TextTable for XmlTable {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn estimated_rows(&self) -> f64 {
        self.rows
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
