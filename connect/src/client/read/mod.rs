//! Reads a job's inputs on Spark.
//!
//! Where Spark's defaults would lose data that ours keep, it is given other options, or the input
//! is refused. The rules themselves come from [`tributary_io::rules`].

mod avro;
mod csv;
mod inference;
mod json;
mod sample;
mod text;

use std::collections::BTreeSet;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use tributary::plan::{DatasetName, FileColumn, Plan, Scan, ScanRequest, Source};
use tributary::{DataType, Error, Field, Options, Result, Schema, SourceRequest, Value};
use tributary_connect_proto::common::EncodedRelation;
use tributary_connect_proto::relations::DataSource;
pub(super) use tributary_io::rules::FILE_FORMATS;
use tributary_io::rules::{format_of_name, infer_partition_type, parse_folder};

use super::Defaults;
use super::connection::{SparkConnection, column, sql};
use super::errors::cannot_run;
use super::formats;
use super::paths::{self, SparkOptions};
use super::plans::select;
use crate::types::schema_ddl;

/// What our planner knows of rows that only Spark can read.
#[derive(Clone)]
pub(super) struct RemoteSource {
    description: String,
    schema: Schema,
    dataset: Option<DatasetName>,
}

impl RemoteSource {
    pub fn new(description: String, schema: Schema, dataset: DatasetName) -> Self {
        Self {
            description,
            schema,
            dataset: Some(dataset),
        }
    }

    pub fn like(source: &dyn Source) -> Self {
        Self {
            description: source.describe(),
            schema: source.schema().clone(),
            dataset: source.dataset(),
        }
    }

    pub fn anonymous(schema: Schema) -> Self {
        Self {
            description: "Spark".into(),
            schema,
            dataset: None,
        }
    }
}

impl Source for RemoteSource {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn describe(&self) -> String {
        self.description.clone()
    }

    fn dataset(&self) -> Option<DatasetName> {
        self.dataset.clone()
    }

    /// Spark optimizes the plans over this source, so our estimate is never used.
    fn estimated_rows(&self) -> f64 {
        0.0
    }

    /// The column is offered only so that `input_file_name()` can be planned.
    fn with_file_column(&self, column: FileColumn) -> Option<Arc<dyn Source>> {
        let added = Field::new("_file", column.data_type());
        let schema = self.schema.iter().cloned().chain([added]).collect();
        Some(Arc::new(Self {
            schema,
            ..self.clone()
        }))
    }

    fn scan(&self, _: ScanRequest) -> Result<Box<dyn Scan>> {
        Err(Error::plain(format!(
            "only Spark can read {}",
            self.description
        )))
    }
}

/// How a file format is read where Spark's own reader would not give our result.
struct Reader {
    format: &'static str,
    read: fn(&SparkConnection, Files) -> Result<EncodedRelation>,
    /// Finds the options of files that the user has given none for.
    guess_options: Option<fn(&SparkConnection, &Files) -> Result<Options>>,
}

static READERS: [Reader; 4] = [avro::READER, csv::READER, json::READER, text::READER];

fn reader_of(format: &str) -> Option<&'static Reader> {
    READERS.iter().find(|reader| reader.format == format)
}

/// Files that are about to be read.
struct Files<'a> {
    source: DataSource,
    declared: Option<&'a [Field]>,
    /// The URLs of the files.
    listed: Vec<String>,
    /// The paths as they were written.
    shown: String,
    is_streaming: bool,
}

impl Files<'_> {
    fn option(&self, name: &str) -> Option<&str> {
        self.source.options.get(name).map(String::as_str)
    }

    fn is_on(&self, name: &str) -> bool {
        self.option(name)
            .is_some_and(|it| it.trim().eq_ignore_ascii_case("true"))
    }

    fn fails_fast(&self) -> bool {
        self.option("mode")
            .is_none_or(|it| it.trim().eq_ignore_ascii_case("failfast"))
    }

    /// Whether the files' lines can be checked beforehand. Spark reads lines only as UTF-8, and a
    /// stream's files do not exist yet.
    fn can_check_lines(&self) -> bool {
        let encoding = self.option("encoding").or(self.option("charset"));
        let is_utf8 = |name: &str| name.replace('-', "").eq_ignore_ascii_case("utf8");
        !self.is_streaming && encoding.is_none_or(is_utf8)
    }

    fn refuse_options(&self, names: &[&str]) -> Result<()> {
        match names
            .iter()
            .find(|name| self.option(&name.to_lowercase()).is_some())
        {
            Some(name) => Err(cannot_run(format!("the option `{name}`"))),
            None => Ok(()),
        }
    }

    fn relation(&self) -> EncodedRelation {
        paths::read(self.source.clone(), self.is_streaming)
    }
}

pub(super) fn set_defaults(options: &mut SparkOptions, defaults: &[(&str, &str)]) {
    for (key, value) in defaults {
        options
            .entry(key.to_lowercase())
            .or_insert_with(|| (*value).into());
    }
}

impl SparkConnection {
    pub fn source(&self, view: String, source: RemoteSource) -> Arc<dyn Source> {
        let source: Arc<dyn Source> = Arc::new(source);
        self.shared.record_view(&Plan::scan(source.clone()), view);
        source
    }

    pub fn read(&self, request: &SourceRequest, is_streaming: bool) -> Result<Arc<dyn Source>> {
        let (format, written) = (formats::spark_name(&request.format), request.all_paths());
        let dataset = self.dataset(&format, &written, &request.options)?;
        let source = DataSource {
            format: Some(format.clone()),
            schema: request.schema.as_deref().map(schema_ddl),
            options: paths::spark_options(&request.options)?,
            paths: written
                .iter()
                .map(|it| paths::pattern(it))
                .collect::<Result<_>>()?,
            predicates: Vec::new(),
        };
        self.record_secrets(&source.options);
        let relation = match self.shared.defaults {
            Defaults::Ours if FILE_FORMATS.contains(&&*format) => {
                self.read_files(request, source, is_streaming)?
            }
            _ => paths::read(source, is_streaming),
        };
        let schema = self.schema(&relation)?;
        let view = self.create_internal_view(relation, schema.len())?;
        let description = format!("{format} {}", dataset.name);
        Ok(self.source(view, RemoteSource::new(description, schema, dataset)))
    }

    fn read_files(
        &self,
        request: &SourceRequest,
        source: DataSource,
        is_streaming: bool,
    ) -> Result<EncodedRelation> {
        if source.paths.is_empty() {
            return Err(Error::plain(format!(
                "reading {} needs a `path`",
                request.format
            )));
        }
        if !is_streaming {
            self.check_options(request)?;
        }
        let mut files = Files {
            listed: self.files_of(&source)?,
            source,
            declared: request.schema.as_deref(),
            shown: request.all_paths().join(", "),
            is_streaming,
        };
        self.check_no_folder_is_skipped(&files)?;
        let format = files.source.format.clone().unwrap_or_default();
        // A reader that infers its columns gives the partition columns their types too.
        if !tributary_io::file_capabilities(&format).infers_schema {
            self.declare_partition_types(&mut files)?;
        }
        match reader_of(&format) {
            Some(reader) => (reader.read)(self, files),
            None => Ok(files.relation()),
        }
    }

    /// Refuses an unknown option, which Spark would ignore. Our own reader finds it, when it is
    /// opened on an empty folder.
    fn check_options(&self, request: &SourceRequest) -> Result<()> {
        let empty = tempfile::tempdir()
            .map_err(|error| Error::plain(format!("cannot make a folder: {error}")))?;
        let is_place = |key: &str| {
            ["path", "basePath"]
                .iter()
                .any(|it| it.eq_ignore_ascii_case(key))
        };
        let options = Options::from_iter(request.options.iter().filter(|(key, _)| !is_place(key)));
        let schema = request
            .schema
            .clone()
            .unwrap_or_else(|| [Field::new("value", DataType::String)].into());
        let paths = [empty.path().display().to_string()];
        let settings = self.session.settings();
        tributary_io::open_source(&request.format, &paths, &options, Some(schema), &settings)
            .map(drop)
    }

    fn check_no_folder_is_skipped(&self, files: &Files) -> Result<()> {
        if files.option("recursivefilelookup").is_some() {
            return Ok(());
        }
        let mut all = files.source.clone();
        all.options
            .insert("recursivefilelookup".into(), "true".into());
        match self
            .files_of(&all)?
            .into_iter()
            .find(|it| files.listed.binary_search(it).is_err())
        {
            None => Ok(()),
            Some(skipped) => Err(Error::plain(format!(
                "{skipped} is in a folder that is no partition of {}",
                files.shown
            ))
            .with_help(
                "set `recursiveFileLookup` to true to read such folders, or to false to skip them",
            )),
        }
    }

    /// The view of the files' lines, or of their whole texts, in the column `c0`.
    fn text_of(&self, files: &Files, is_whole: bool) -> Result<String> {
        let mut source = paths::listed_as("text", &files.source);
        source
            .options
            .insert("wholetext".into(), is_whole.to_string());
        let relation = paths::read(source, false);
        let columns = self.schema(&relation)?.len();
        self.create_internal_view(relation, columns)
    }

    /// Gives partition columns the types that we infer. Spark would take `007` for 7.
    fn correct_partition_types(&self, files: &Files, partitions: &mut [Field]) {
        let folders = files.listed.iter().flat_map(|url| url.rsplit('/').skip(1));
        // A folder's name has escapes of its own, and is escaped once more in the URL.
        let decoded = BTreeSet::from_iter(folders)
            .into_iter()
            .map(|it| percent_decode_str(it).decode_utf8_lossy());
        let values = Vec::from_iter(decoded.filter_map(|name| parse_folder(&name)));
        for field in partitions {
            let own = values
                .iter()
                .filter(|(name, _)| name.eq_ignore_ascii_case(&field.name));
            let texts = Vec::from_iter(own.filter_map(|(_, value)| value.as_deref()));
            field.data_type = infer_partition_type(&field.name, &texts, &self.session.settings());
        }
    }

    /// Declares the schema that Spark infers, but with our types for its partition columns.
    fn declare_partition_types(&self, files: &mut Files) -> Result<()> {
        if files.declared.is_some() || !files.listed.iter().any(|url| url.contains('=')) {
            return Ok(());
        }
        let sparks = self.partitions_of(&files.source)?;
        let mut ours = sparks.clone();
        self.correct_partition_types(files, &mut ours);
        if ours != sparks {
            let corrected = |field: &Field| {
                let partition = ours
                    .iter()
                    .find(|it| it.name.eq_ignore_ascii_case(&field.name));
                partition.unwrap_or(field).clone()
            };
            let schema = Vec::from_iter(self.schema(&files.relation())?.iter().map(corrected));
            files.source.schema = Some(schema_ddl(&schema));
        }
        Ok(())
    }

    /// Reads the files' lines once, and fails if any is not UTF-8, since Spark would replace such
    /// bytes in silence.
    ///
    /// Each of the `tests` is an aggregate over one file's lines, which are in `c0` and are ordered
    /// by `place`. For each test, this gives a file for which it is true, if there is one.
    fn find_files_where<const N: usize>(
        &self,
        lines: &str,
        tests: [String; N],
    ) -> Result<[Option<String>; N]> {
        let tests = ["any(NOT is_valid_utf8(c0))".to_owned()]
            .into_iter()
            .chain(tests);
        let place = "struct(input_file_block_start(), monotonically_increasing_id())";
        let files = format!(
            "(SELECT input_file_name() AS file, {place} AS place, c0 FROM {lines}) GROUP BY file"
        );
        let files = select(tests.map(|test| format!("if({test}, file, NULL)")), &files);
        let query = select(
            (0..=N).map(|at| format!("min({})", column(at))),
            &format!("({files})"),
        );
        let mut found = self
            .values(sql(query))?
            .concat()
            .into_iter()
            .map(|file| match file {
                Value::String(url) => Some(url.to_string()),
                _ => None,
            });
        match found.next().flatten() {
            Some(file) => {
                Err(Error::plain(format!("{file} is not UTF-8"))
                    .with_help("set the option `encoding`"))
            }
            None => Ok(std::array::from_fn(|_| found.next().flatten())),
        }
    }

    fn has_row(&self, view: &str, condition: &str) -> Result<bool> {
        let rows = self.values(sql(format!(
            "SELECT 1 FROM {view} WHERE {condition} LIMIT 1"
        )))?;
        Ok(!rows.is_empty())
    }

    /// Finds the format and options for a path, as `--table` does without Spark.
    pub fn guess(&self, path: &str) -> Result<SourceRequest> {
        let mut request = SourceRequest {
            paths: vec![path.into()],
            ..SourceRequest::default()
        };
        for log in &tributary_io::logged::TABLE_LOGS {
            if self.exists(&format!("{}/{}", paths::url(path)?, log.folder))? {
                request.format = log.format.into();
                return Ok(request);
            }
        }
        let source = paths::at(paths::pattern(path)?);
        let listed = self.files_of(&source)?;
        let formats = listed.iter().map(|url| format_of_name(url));
        let formats: BTreeSet<_> = formats.collect::<Result<_>>()?;
        let (Some(Some(format)), 1) = (formats.first(), formats.len()) else {
            return Err(Error::plain(format!(
                "the names of the files in {path} do not tell one format"
            ))
            .with_help("name it: CREATE TEMP VIEW t USING csv OPTIONS (path '...')"));
        };
        request.format = format.clone();
        if let Some(guess_options) = reader_of(format).and_then(|it| it.guess_options) {
            let files = Files {
                source,
                declared: None,
                listed,
                shown: path.into(),
                is_streaming: false,
            };
            request.options = guess_options(self, &files)?;
        }
        Ok(request)
    }

    /// Resolves ``format.`path` `` inside a query. Spark reads such a path by itself, from the
    /// query's text, so we cannot add options to it.
    pub fn files_in_query(&self, format: &str, path: &str) -> Result<Option<Arc<dyn Source>>> {
        let format = format.to_lowercase();
        if !FILE_FORMATS.contains(&&*format)
            && !tributary_io::logged::TABLE_LOGS
                .iter()
                .any(|log| log.format == format)
        {
            return Ok(None);
        }
        let is_absolute = path.starts_with('/') || path.contains(":/");
        if !is_absolute || tributary_io::file_capabilities(&format).infers_schema {
            let what = if is_absolute {
                format!("{format}.`PATH`")
            } else {
                "a relative path inside a query".into()
            };
            return Err(cannot_run(what).with_help("make an input or a view of the files"));
        }
        let request = SourceRequest {
            format,
            paths: vec![path.into()],
            ..SourceRequest::default()
        };
        self.read(&request, false).map(Some)
    }
}
