//! Writes a job's outputs on Spark.
//!
//! Spark's overwrite removes the old data before it writes. So every check is made beforehand, and
//! staging an output has the cluster compute its rows and keep them. The commit then only copies
//! them out, which also lets a job overwrite what it reads.

use std::sync::Arc;

use tributary::backend::{TableWrite, Write};
use tributary::plan::{Batch, Chunk, DatasetName, Settings, Sink, Staged, WriteFacts};
use tributary::{Error, Result, SaveMode, Schema, SinkRequest};
use tributary_connect_proto::commands::{
    self, CommandKind, SaveTable, TableSaveMethod, WriteOperation,
};
use tributary_connect_proto::common::EncodedRelation;
use tributary_connect_proto::relations::{DataSource, RelationKind, Repartition};
use tributary_io::rules::{SPARK_METADATA, spark_stream_output};

use super::connection::{SparkConnection, column, encoded, renamed, sql};
use super::errors::cannot_run;
use super::formats;
use super::paths::{self, SparkOptions};
use super::read::{FILE_FORMATS, set_defaults};

#[derive(Clone)]
pub(super) struct RemoteSink {
    pub connection: SparkConnection,
    pub write: Write,
    pub format: String,
    pub options: SparkOptions,
    pub url: Option<String>,
    dataset: DatasetName,
}

impl RemoteSink {
    pub fn new(connection: SparkConnection, write: Write) -> Result<Self> {
        let request = &write.request;
        let format = formats::spark_name(&request.format);
        let mut options = paths::spark_options(&request.options)?;
        let path = Some(request.path.clone()).filter(|it| !it.is_empty());
        let dataset = match (&write.table, &path) {
            (Some(table), None) => connection.table_dataset(&table.name)?,
            (Some(_), Some(_)) => {
                return Err(Error::unsupported("writing a new table to a `path`"));
            }
            (None, None) if FILE_FORMATS.contains(&&*format) => {
                return Err(Error::plain(format!("writing {format} needs a `path`")));
            }
            (None, _) => connection.dataset(&format, path.as_slice(), &request.options)?,
        };
        set_defaults(&mut options, formats::find(&format).write_defaults);
        connection.record_secrets(&options);
        let url = path.as_deref().map(paths::url).transpose()?;
        Ok(Self {
            connection,
            write,
            format,
            options,
            url,
            dataset,
        })
    }

    /// Whether the output exists. It is `None` if we cannot tell, and Spark then applies the save
    /// mode as it writes.
    fn exists(&self) -> Result<Option<bool>> {
        if let Some(table) = &self.write.table {
            return self.connection.has_table(&table.name).map(Some);
        }
        match &self.url {
            Some(url) if FILE_FORMATS.contains(&&*self.format) => {
                self.connection.exists(url).map(Some)
            }
            _ if formats::find(&self.format).exists_if_readable => Ok(self
                .connection
                .schema(&self.read_back())
                .is_ok()
                .then_some(true)),
            _ => Ok(None),
        }
    }

    fn read_back(&self) -> EncodedRelation {
        let source = DataSource {
            format: Some(self.format.clone()),
            options: self.options.clone(),
            ..DataSource::default()
        };
        paths::read(source, false)
    }

    fn keeps_files(&self) -> bool {
        self.mode() == SaveMode::Append || self.mode() == SaveMode::Overwrite && self.is_dynamic()
    }

    fn is_dynamic(&self) -> bool {
        let mode = self.options.get("partitionoverwritemode");
        mode.is_some_and(|it| it.eq_ignore_ascii_case("dynamic"))
            && !self.write.request.partition_by.is_empty()
    }

    pub fn check_writable(&self, schema: &Schema) -> Result<()> {
        if FILE_FORMATS.contains(&&*self.format) {
            self.check_with_local_writer(schema)?;
        }
        self.check_format()
    }

    /// Refuses a format or a JDBC driver that the cluster lacks. Spark reports that only when asked
    /// to use it, so we try a read.
    fn check_format(&self) -> Result<()> {
        let is_missing = |error: &Error| {
            let message = error.detail().unwrap_or_default();
            error
                .class()
                .is_some_and(|it| it.contains("DATA_SOURCE_NOT_"))
                || message.contains("Failed to find")
                || message.contains("No suitable driver")
        };
        match self.connection.schema(&self.read_back()) {
            Err(error) if is_missing(&error) => Err(error),
            _ => Ok(()),
        }
    }

    /// Has our own writer check the output. It refuses an unknown option, a repeated name, and a
    /// type that the format cannot hold.
    fn check_with_local_writer(&self, schema: &Schema) -> Result<()> {
        let nowhere = std::env::temp_dir().join(super::rpc::new_id());
        let request = SinkRequest {
            path: nowhere.display().to_string(),
            stream: None,
            ..self.write.request.clone()
        };
        tributary_io::open_sink(request, &self.connection.session.settings())?.check(schema)
    }

    /// Refuses to add files that are partitioned differently from those that stay, since the
    /// dataset would become unreadable.
    fn check_layout(&self, url: &str) -> Result<()> {
        let folder = paths::at(paths::escaped(url));
        let old = Vec::from_iter(
            self.connection
                .partitions_of(&folder)?
                .into_iter()
                .map(|it| it.name),
        )
        .join(", ");
        let new = self.write.request.partition_by.join(", ");
        if old.eq_ignore_ascii_case(&new) || self.connection.files_of(&folder)?.is_empty() {
            return Ok(());
        }
        let message = format!(
            "{} is partitioned by ({old}), but the new rows by ({new})",
            self.dataset.name
        );
        Err(Error::new("CONFLICTING_PARTITION_COLUMN_NAMES", message))
    }

    /// Refuses a CSV output whose only column may be null, since Spark writes no line for such a
    /// row.
    pub fn refuse_lone_csv_column(&self, may_be_null: impl Fn(usize) -> bool) -> Result<()> {
        let is_key = |name: &str| {
            self.write
                .request
                .partition_by
                .iter()
                .any(|it| it.eq_ignore_ascii_case(name))
        };
        let stored = self
            .write
            .plan
            .columns()
            .iter()
            .enumerate()
            .filter(|(_, it)| !is_key(&it.name));
        let shows_null = self
            .options
            .get("nullvalue")
            .is_some_and(|it| !it.is_empty());
        let drops_null = formats::find(&self.format).drops_lone_null && !shows_null;
        match Vec::from_iter(stored)[..] {
            [(only, _)] if drops_null && may_be_null(only) => {
                Err(cannot_run("writing a null to CSV with one column")
                    .with_help("Spark would drop the row; set `nullValue`"))
            }
            _ => Ok(()),
        }
    }

    /// Coalesces the rows to no more partitions than the output may have files.
    pub fn coalesced(&self, rows: EncodedRelation) -> EncodedRelation {
        let Some(files) = self.write.request.files else {
            return rows;
        };
        encoded(RelationKind::Repartition(Repartition {
            input: rows,
            num_partitions: files.clamp(1, i32::MAX as usize) as i32,
            shuffle: Some(false),
        }))
    }

    fn save(&self, view: &str) -> Result<()> {
        let (connection, request) = (&self.connection, &self.write.request);
        let names = self
            .write
            .plan
            .columns()
            .iter()
            .map(|it| it.name.to_string());
        let rows = renamed(sql(format!("SELECT * FROM {view}")), names);
        if let Some(TableWrite {
            insert: Some(head), ..
        }) = &self.write.table
        {
            let view = connection.shared.new_view_name();
            connection.create_view(&view, rows)?;
            return connection
                .statement(sql(format!("{head} SELECT * FROM {view}")))
                .map(drop);
        }
        let table = self
            .write
            .table
            .as_ref()
            .map(|it| connection.qualified(&it.name))
            .transpose()?;
        let mode = match request.mode {
            SaveMode::Append => commands::SaveMode::Append,
            SaveMode::Overwrite => commands::SaveMode::Overwrite,
            SaveMode::ErrorIfExists => commands::SaveMode::ErrorIfExists,
            SaveMode::Ignore => commands::SaveMode::Ignore,
        };
        connection.run(CommandKind::WriteOperation(WriteOperation {
            input: self.coalesced(rows),
            source: Some(self.format.clone()),
            path: self.url.clone(),
            table: table.map(|table_name| SaveTable {
                table_name,
                save_method: TableSaveMethod::SaveAsTable.into(),
            }),
            mode: mode.into(),
            partitioning_columns: request.partition_by.clone(),
            options: self.options.clone(),
            ..WriteOperation::default()
        }))
    }
}

impl Sink for RemoteSink {
    fn describe(&self) -> String {
        match &self.write.table {
            Some(table) => format!("table {}", table.name.join(".")),
            None if self.dataset.namespace == "file" => {
                format!("{} {}", self.format, self.write.request.path)
            }
            None => {
                let DatasetName { namespace, name } = &self.dataset;
                format!(
                    "{} {namespace}/{}",
                    self.format,
                    name.trim_start_matches('/')
                )
            }
        }
    }

    fn dataset(&self) -> DatasetName {
        self.dataset.clone()
    }

    fn mode(&self) -> SaveMode {
        self.write.request.mode
    }

    fn check(&self, schema: &Schema) -> Result<()> {
        if self
            .write
            .table
            .as_ref()
            .is_some_and(|it| it.insert.is_some())
        {
            return Ok(());
        }
        self.check_writable(schema)?;
        if !(self.keeps_files() || self.mode() == SaveMode::ErrorIfExists)
            || self.exists()? != Some(true)
        {
            return Ok(());
        }
        match (self.mode(), &self.url) {
            (SaveMode::ErrorIfExists, url) => {
                let class = if url.is_some() {
                    "PATH_ALREADY_EXISTS"
                } else {
                    "TABLE_OR_VIEW_ALREADY_EXISTS"
                };
                Err(
                    Error::new(class, format!("{} already exists", self.describe()))
                        .with_help("set the mode to overwrite, append or ignore"),
                )
            }
            (_, Some(url)) => self.check_layout(url),
            (SaveMode::Overwrite, None) => Err(cannot_run("a dynamic overwrite of a table")
                .with_help(
                    "Spark would drop its other partitions; write INSERT OVERWRITE in a SQL job",
                )),
            _ => Ok(()),
        }
    }

    fn stage(&self, schema: &Schema, _: &Arc<Settings>) -> Result<Option<Box<dyn Staged>>> {
        if self.mode() == SaveMode::Ignore && self.exists()? == Some(true) {
            return Ok(None);
        }
        // This is not in `check`, which a stream that resumes its own output must pass too.
        if let Some(url) = self.url.as_ref().filter(|_| self.keeps_files())
            && self.connection.exists(&format!("{url}/{SPARK_METADATA}"))?
        {
            return Err(spark_stream_output(url));
        }
        let view = self.connection.materialize(&self.write.plan)?;
        let counts = Vec::from_iter((0..schema.len()).map(|at| format!("count({})", column(at))));
        let counts = self
            .connection
            .values(sql(format!(
                "SELECT count(*), {} FROM {view}",
                counts.join(", ")
            )))?
            .concat();
        let with_nulls =
            Vec::from_iter((0..schema.len()).filter(|at| counts.get(at + 1) != counts.first()));
        self.refuse_lone_csv_column(|at| with_nulls.contains(&at))?;
        let rows = counts
            .first()
            .and_then(|it| it.as_integer())
            .unwrap_or(0)
            .cast_unsigned();
        Ok(Some(Box::new(StagedOnSpark {
            sink: self.clone(),
            view,
            rows,
            with_nulls,
        })))
    }
}

/// An output's rows, which the cluster holds.
struct StagedOnSpark {
    sink: RemoteSink,
    view: String,
    rows: u64,
    with_nulls: Vec<usize>,
}

impl Staged for StagedOnSpark {
    fn chunk_rows(&self) -> usize {
        1
    }

    fn encode(&self, _: &[Batch]) -> Result<Box<dyn Chunk + '_>> {
        Err(Error::internal(
            "rows were given to an output that Spark computes",
        ))
    }

    fn computed_nulls(&self) -> Option<&[usize]> {
        Some(&self.with_nulls)
    }

    fn prepare(&mut self) -> Result<WriteFacts> {
        Ok(WriteFacts {
            rows: self.rows,
            ..WriteFacts::default()
        })
    }

    fn commit(self: Box<Self>, _epoch: u64) -> Result<()> {
        self.sink.save(&self.view).map_err(|error| {
            error.context(format!("while writing {}", self.sink.describe())).with_help(
                "the job's earlier outputs are written, and this one may be missing or partial; run the job again",
            )
        })
    }
}
