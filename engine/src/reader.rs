//! Reading files into a DataFrame.

use std::sync::Arc;

use tributary_io::Options;
use tributary_plan::{Plan, Result, Schema, Settings, Source};

use crate::{DataFrame, Session};

#[derive(Clone, Default)]
pub(crate) struct FileSpec {
    pub format: String,
    /// Besides the option `path`.
    pub paths: Vec<String>,
    pub options: Options,
    pub schema: Option<Schema>,
}

impl FileSpec {
    pub fn open(&self, settings: &Settings) -> Result<Arc<dyn Source>> {
        let mut paths = self.paths.clone();
        paths.extend(self.options.get("path").map(String::from));
        tributary_io::open_source(
            &self.format,
            &paths,
            &self.options,
            self.schema.clone(),
            settings,
        )
    }
}

/// From [`Session::read`]. Options have Spark's names and defaults, so CSV has no header and only
/// strings unless `header` and `inferSchema` say otherwise. An unknown option is an error.
#[derive(Clone)]
#[must_use]
pub struct DataFrameReader {
    session: Session,
    files: FileSpec,
}

impl DataFrameReader {
    pub(crate) fn new(session: &Session) -> Self {
        let (session, files) = (session.clone(), FileSpec::default());
        Self { session, files }.format("parquet")
    }

    /// Parquet unless this says otherwise.
    pub fn format(mut self, format: &str) -> Self {
        self.files.format = format.to_owned();
        self
    }

    pub fn option(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.files.options.set(key, value.to_string());
        self
    }

    pub fn options(self, options: impl IntoIterator<Item = (String, String)>) -> Self {
        let set = |reader: Self, (key, value)| reader.option(key, value);
        options.into_iter().fold(self, set)
    }

    /// Declares the columns, so that none is inferred. [`crate::plan::parse_schema`] reads DDL.
    pub fn schema(mut self, schema: Schema) -> Self {
        self.files.schema = Some(schema);
        self
    }

    /// Reads a file, a folder or a pattern.
    pub fn load(self, path: &str) -> Result<DataFrame> {
        self.load_all([path])
    }

    /// Reads several as one dataset, together with the option `path` if that is set.
    pub fn load_all<'a>(mut self, paths: impl IntoIterator<Item = &'a str>) -> Result<DataFrame> {
        self.files.paths.extend(paths.into_iter().map(String::from));
        let settings = self.session.settings();
        self.session
            .frame(|_| Ok(Plan::scan(self.files.open(&settings)?).into()))
    }

    pub fn parquet(self, path: &str) -> Result<DataFrame> {
        self.format("parquet").load(path)
    }

    pub fn csv(self, path: &str) -> Result<DataFrame> {
        self.format("csv").load(path)
    }

    pub fn json(self, path: &str) -> Result<DataFrame> {
        self.format("json").load(path)
    }

    /// One row for each line, in the column `value`.
    pub fn text(self, path: &str) -> Result<DataFrame> {
        self.format("text").load(path)
    }
}
