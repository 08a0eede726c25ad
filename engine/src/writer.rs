//! Writing a DataFrame to files.

use tributary_io::{Options, SinkRequest};
use tributary_plan::{Error, Result, SaveMode};

use crate::{DataFrame, Output, OutputReport};

/// From [`DataFrame::write`]. The output is a folder of `part-*` files, and appears whole or not
/// at all.
#[derive(Clone)]
#[must_use]
pub struct DataFrameWriter {
    frame: DataFrame,
    format: String,
    options: Options,
    mode: SaveMode,
    partition_by: Vec<String>,
    files: Option<usize>,
}

impl DataFrameWriter {
    pub(crate) fn new(frame: &DataFrame) -> Self {
        Self {
            frame: frame.clone(),
            format: "parquet".to_owned(),
            options: Options::default(),
            mode: SaveMode::default(),
            partition_by: Vec::new(),
            files: None,
        }
    }

    /// Parquet unless this says otherwise.
    pub fn format(mut self, format: &str) -> Self {
        self.format = format.to_owned();
        self
    }

    /// By default it is an error if the output exists.
    pub fn mode(mut self, mode: SaveMode) -> Self {
        self.mode = mode;
        self
    }

    pub fn option(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.options.set(key, value.to_string());
        self
    }

    pub fn options(self, options: impl IntoIterator<Item = (String, String)>) -> Self {
        let set = |writer: Self, (key, value)| writer.option(key, value);
        options.into_iter().fold(self, set)
    }

    /// Writes a folder `column=value` for each value of these columns.
    pub fn partition_by(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.partition_by = columns.into_iter().map(Into::into).collect();
        self
    }

    /// Writes at most this many files, in each partition's folder.
    pub fn coalesce(mut self, files: usize) -> Self {
        self.files = Some(files);
        self
    }

    pub fn save(self, path: &str) -> Result<OutputReport> {
        let (session, action) = (self.frame.session().clone(), self.frame.action());
        let output = || Ok(vec![self.option("path", path).output()?]);
        Ok(session.run(action, output)?.remove(0))
    }

    pub fn parquet(self, path: &str) -> Result<OutputReport> {
        self.format("parquet").save(path)
    }

    pub fn csv(self, path: &str) -> Result<OutputReport> {
        self.format("csv").save(path)
    }

    pub fn json(self, path: &str) -> Result<OutputReport> {
        self.format("json").save(path)
    }

    pub fn text(self, path: &str) -> Result<OutputReport> {
        self.format("text").save(path)
    }

    /// The write to the option `path`, for [`crate::Session::run`] to commit together with others.
    pub fn output(mut self) -> Result<Output<'static>> {
        self.default_from_session("partitionOverwriteMode", "sources.partitionOverwriteMode");
        if self.format.eq_ignore_ascii_case("parquet") {
            self.default_from_session("compression", "parquet.compression.codec");
        }
        let Some(path) = self.options.get("path").map(String::from) else {
            return Err(Error::plain(format!(
                "writing {} needs a `path`",
                self.format
            )));
        };
        let sink = tributary_io::open_sink(SinkRequest {
            format: self.format,
            path,
            options: self.options,
            mode: self.mode,
            partition_by: self.partition_by,
            files: self.files,
        })?;
        Ok(Output::to_sink(&self.frame, sink))
    }

    fn default_from_session(&mut self, option: &str, key: &str) {
        if self.options.get(option).is_none()
            && let Some(value) = self.frame.session().get(&format!("spark.sql.{key}"))
        {
            self.options.set(option, value);
        }
    }
}
