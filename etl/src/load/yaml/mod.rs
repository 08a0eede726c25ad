//! Loads a YAML job. Variables are replaced after parsing, so no value can change the structure.

mod file;
mod mock;
mod quality;
mod shapes;
mod values;

use std::sync::Arc;

use tributary::plan::MemoryPool;
use tributary::plan::SourceText;
use tributary::{Error, Result, SaveMode};

use super::{comma_list, schemas};
use crate::schema::{Framing, RegistrySchema};
use crate::{
    Conversion, DeclaredSchema, Files, Input, InputKind, Job, Output, Setting, Step, StepKind,
    Streaming, Variables, Watermark,
};
use file::{
    InputEntry, JobFile, Options, OutputEntry, Repartition, SchemaEntry, SparkContext, StepEntry,
};
use shapes::Text;

const SCHEMA_KINDS: [&str; 3] = ["inline", "uri", "schema-registry"];
const SCHEMA_FORMATS: [&str; 3] = ["spark-ddl", "json-schema", "avro-schema"];
const KINDS: [&str; 2] = ["batch", "stream"];
const POLICIES: [&str; 2] = ["default", "failfast"];
const SUBTYPES: [&str; 2] = ["data-source", "table"];
const STEP_KINDS: [&str; 8] = [
    "sql",
    "cache",
    "unpersist",
    "checkpoint",
    "show",
    "from-json",
    "from-avro",
    "to-avro",
];
const LEVELS: [&str; 2] = ["error", "warning"];

/// The JSON Schema of a YAML job, for editors.
pub fn json_schema() -> String {
    let generator = schemars::generate::SchemaSettings::draft07().into_generator();
    format!(
        "{:#}\n",
        generator.into_root_schema_for::<JobFile>().to_value()
    )
}

pub(crate) fn load(source: &Arc<SourceText>, variables: &Variables) -> Result<Job> {
    let mut loader = Loader {
        source,
        variables,
        schemas: Vec::new(),
    };
    let parsed =
        serde_saphyr::from_str_with_options(&source.text, parser_options(variables.memory()));
    let file = parsed.map_err(|error| loader.parse_error(&error))?;
    loader.job(file)
}

/// Lowers the parser's limits on what aliases may expand to, if memory is short.
fn parser_options(memory: &MemoryPool) -> serde_saphyr::Options {
    /// A node takes a few times this much, and one value may take an eighth of the limit.
    const BYTES_PER_NODE: usize = 64;
    let (mut options, bytes) = (serde_saphyr::Options::default(), memory.max_value_bytes());
    if let Some(budget) = &mut options.budget {
        budget.max_total_scalar_bytes = budget.max_total_scalar_bytes.min(bytes);
        budget.max_nodes = budget.max_nodes.min(bytes / BYTES_PER_NODE);
    }
    options
}

struct Loader<'a> {
    source: &'a Arc<SourceText>,
    variables: &'a Variables,
    schemas: Vec<(String, DeclaredSchema)>,
}

fn each<T, U>(entries: &Option<Vec<T>>, load: impl Fn(&T) -> Result<U>) -> Result<Vec<U>> {
    entries.iter().flatten().map(load).collect()
}

impl Loader<'_> {
    fn job(&mut self, file: JobFile) -> Result<Job> {
        let mut schema_texts = String::new();
        for entry in file.schemas.iter().flatten() {
            let (text, schema) = self
                .schema(entry)
                .map_err(|error| error.at(&self.origin(&entry.id)))?;
            self.schemas.push((self.text(&entry.id)?, schema));
            schema_texts += &text;
        }
        let app = file.app.unwrap_or_default();
        if let Some(SparkContext {
            archive, file, jar, ..
        }) = &app.spark_context
        {
            for (key, _) in [("archive", archive), ("file", file), ("jar", jar)]
                .iter()
                .filter(|it| it.1.is_some())
            {
                log::warn!("`{key}` in `sparkContext` is not used: there is no JVM to give it to");
            }
        }
        let hadoop = app.spark_context.and_then(|it| it.hadoop_configuration);
        let hadoop = self
            .options(&hadoop)
            .map(|(key, value)| (format!("spark.hadoop.{key}"), value));
        let own = self
            .options(&app.spark_conf)
            .map(|(key, value)| (key.clone(), value));
        let settings = own.chain(hadoop).map(|(key, value)| {
            Ok(Setting {
                key,
                value: self.text(&value)?,
                origin: self.origin(&value),
            })
        });
        Ok(Job {
            name: self.optional(&app.name)?.unwrap_or_default(),
            text: schema_texts,
            fails_fast: self.choice("streamingPolicy", &app.streaming_policy, &POLICIES)?
                == "failfast",
            settings: settings.collect::<Result<_>>()?,
            inputs: each(&file.inputs, |entry| self.input(entry))?,
            steps: each(&file.steps, |entry| self.step(entry))?,
            outputs: each(&file.outputs, |entry| self.output(entry))?,
            ..Job::default()
        })
    }

    /// Reads a schema, and gives the text that it was read from too.
    fn schema(&self, entry: &SchemaEntry) -> Result<(String, DeclaredSchema)> {
        let (id, options) = (&entry.id, &entry.options);
        let kind = self.choice("kind", &entry.kind, &SCHEMA_KINDS)?;
        let parse = match self.choice("format", &entry.format, &SCHEMA_FORMATS)? {
            "json-schema" => DeclaredSchema::from_json_schema,
            "avro-schema" => DeclaredSchema::from_avro,
            _ if entry.format.is_none() && kind == "schema-registry" => DeclaredSchema::from_avro,
            _ => DeclaredSchema::from_ddl,
        };
        let text = match kind {
            "inline" => self.text(&self.only_option(id, options, "value")?)?,
            "uri" => schemas::fetch(&self.text(&self.only_option(id, options, "path")?)?)?,
            _ => {
                self.check_options(options, &["schemaRegistryUrls", "id", "subject"])?;
                let urls =
                    self.text(&self.required_option(id, options, "schemaRegistryUrls")?)?;
                let [id, subject] =
                    ["id", "subject"].map(|it| self.optional(&self.option(options, it)));
                let registered =
                    RegistrySchema::fetch(comma_list(&urls), id?.as_deref(), subject?.as_deref())?;
                let (text, mut schema) = (registered.text.clone(), parse(&registered.text)?);
                schema.registered = Some(Arc::new(registered));
                return Ok((text, schema));
            }
        };
        parse(&text).map(|schema| (text, schema))
    }

    fn schema_named(&self, written: &Option<Text>) -> Result<Option<DeclaredSchema>> {
        let Some(written) = written else {
            return Ok(None);
        };
        let id = self.text(written)?;
        match self.schemas.iter().rfind(|(known, _)| *known == id) {
            Some((_, schema)) => Ok(Some(schema.clone())),
            None => Err(
                Error::plain(format!("there is no schema `{}`", written.0.value))
                    .with_help("name the `id` of an entry under `schemas`")
                    .suggesting(&id, self.schemas.iter().map(|(id, _)| id))
                    .at(&self.origin(written)),
            ),
        }
    }

    fn input(&self, entry: &InputEntry) -> Result<Input> {
        let (id, options) = (&entry.id, &entry.options);
        let is_table = self.is_table(&entry.subtype)?;
        let watermark = entry.watermark.as_ref().map(|watermark| {
            Ok::<_, Error>(Watermark {
                event_time: self.text(&watermark.event_time)?,
                delay: self.text(&watermark.delay_threshold)?,
            })
        });
        // These keys do nothing on an input, but an invalid value is still reported.
        self.max_files(&entry.coalesce, &entry.repartition)?;
        let kind = if is_table {
            if let Some(schema) = &entry.schema {
                return Err(
                    Error::plain("a table has a schema of its own").at(&self.origin(schema))
                );
            }
            InputKind::Table(self.text(&self.only_option(id, options, "tableName")?)?)
        } else {
            let files = self.files(id, &entry.format, options, false)?;
            let mock = self.mock(&files.format.text, options)?;
            mock.map_or(InputKind::Files(files), InputKind::Mock)
        };
        Ok(Input {
            id: self.text(id)?,
            kind,
            schema: self.schema_named(&entry.schema)?.map(|it| it.fields),
            is_stream: self.is_stream(&entry.kind)?,
            watermark: watermark.transpose()?,
            origin: self.origin(id),
        })
    }

    fn step(&self, entry: &StepEntry) -> Result<Step> {
        let (id, options) = (self.text(&entry.id)?, &entry.options);
        let kind = match self.choice("kind", &entry.kind, &STEP_KINDS)? {
            "sql" => {
                let query = self.only_option(&entry.id, options, "query")?;
                StepKind::Sql(Arc::new(SourceText {
                    file: self.source.file.clone(),
                    lines_before: (query.0.defined.line() as usize).saturating_sub(1),
                    step: Some(id.clone()),
                    ..self.expand(&query)?
                }))
            }
            "show" => {
                self.check_options(options, &["numRows", "truncate"])?;
                let truncate = self.choice(
                    "truncate",
                    &self.option(options, "truncate"),
                    &["true", "false"],
                )?;
                StepKind::show(
                    self.number(&self.option(options, "numRows"))?,
                    truncate == "true",
                )
            }
            "from-json" => self.conversion("from_json", entry)?,
            "from-avro" => self.conversion("from_avro", entry)?,
            "to-avro" => self.conversion("to_avro", entry)?,
            _ => {
                self.check_options(options, &["storageLevel", "eager", "reliableCheckpoint"])?;
                StepKind::Cache
            }
        };
        Ok(Step {
            id,
            kind,
            quality: entry
                .dq
                .as_ref()
                .map(|dq| self.quality(&entry.id, dq))
                .transpose()?,
            origin: self.origin(&entry.id),
        })
    }

    fn conversion(&self, function: &'static str, entry: &StepEntry) -> Result<StepKind> {
        let (id, options) = (&entry.id, &entry.options);
        self.check_options(
            options,
            &[
                "dataframe",
                "columns",
                "alias",
                "schema",
                "select",
                "framing",
            ],
        )?;
        let required_option = |name| self.text(&self.required_option(id, options, name)?);
        let columns = comma_list(&required_option("columns")?);
        let aliases = comma_list(&required_option("alias")?);
        if columns.len() != aliases.len() {
            return Err(
                Error::plain("`columns` and `alias` must be lists of one length")
                    .at(&self.origin(id)),
            );
        }
        let framings = ["auto", "confluent", "none"];
        Ok(StepKind::Convert(Conversion {
            function,
            framing: match self.choice("framing", &self.option(options, "framing"), &framings)? {
                "confluent" => Framing::Confluent,
                "none" => Framing::None,
                _ => Framing::Auto,
            },
            view: required_option("dataframe")?,
            columns: columns.into_iter().zip(aliases).collect(),
            schema: self.schema_named(&self.option(options, "schema"))?,
            select: comma_list(
                &self
                    .optional(&self.option(options, "select"))?
                    .unwrap_or_default(),
            ),
        }))
    }

    fn output(&self, entry: &OutputEntry) -> Result<Output> {
        let (id, options) = (&entry.id, &entry.options);
        let is_table = self.is_table(&entry.subtype)?;
        if entry.watermark.is_some() {
            log::warn!("an output's `watermark` does nothing: nothing comes after it to close");
        }
        let mut files = self.files(id, &entry.format, options, is_table)?;
        let (mode, stream) = match (self.is_stream(&entry.kind)?, &entry.trigger) {
            (true, trigger) => {
                let stream =
                    Streaming::new(self.parsed(&entry.mode)?, self.parsed(trigger)?, &mut files);
                (
                    SaveMode::Append,
                    Some(stream.map_err(|error| error.at(&self.origin(id)))?),
                )
            }
            (false, None) => (self.parsed(&entry.mode)?, None),
            (false, Some(trigger)) => {
                let message = "only an output with `kind: stream` has a `trigger`";
                return Err(Error::plain(message).at(&self.origin(trigger)));
            }
        };
        let table = is_table.then(|| self.text(&self.required_option(id, options, "tableName")?));
        let keys = entry
            .repartition
            .as_ref()
            .map(|it| self.texts(&it.partition_exprs));
        Ok(Output {
            id: self.text(id)?,
            files,
            stream,
            table: table.transpose()?,
            mode,
            partition_by: self.texts(&entry.partition_by)?,
            coalesce: self.max_files(&entry.coalesce, &entry.repartition)?,
            distribute_by: keys.transpose()?.unwrap_or_default(),
            schema: self.schema_named(&entry.schema)?,
            quality: entry
                .dq
                .as_ref()
                .map(|dq| self.quality(id, dq))
                .transpose()?,
            origin: self.origin(id),
        })
    }

    fn max_files(
        &self,
        coalesce: &Option<Text>,
        repartition: &Option<Repartition>,
    ) -> Result<Option<usize>> {
        let parts = repartition
            .as_ref()
            .map(|it| self.count(&it.num_partitions));
        Ok(self
            .count(coalesce)?
            .into_iter()
            .chain(parts.transpose()?.flatten())
            .min())
    }

    fn is_stream(&self, kind: &Option<Text>) -> Result<bool> {
        Ok(self.choice("kind", kind, &KINDS)? == "stream")
    }

    fn is_table(&self, subtype: &Option<Text>) -> Result<bool> {
        Ok(self.choice("subtype", subtype, &SUBTYPES)? == "table")
    }

    /// Reads a format and its options. Only a table may leave out the format, which is then
    /// Parquet.
    fn files(
        &self,
        id: &Text,
        format: &Option<Text>,
        options: &Option<Options>,
        is_table: bool,
    ) -> Result<Files> {
        let format = match format {
            Some(format) => self.expand(format)?,
            None if is_table => self.variables.expand("parquet")?,
            None => {
                let message = format!("`{}` needs a `format`", id.0.value);
                return Err(Error::plain(message).at(&self.origin(id)));
            }
        };
        let options = self.options(options);
        let options =
            options.filter(|(key, _)| !(is_table && key.eq_ignore_ascii_case("tableName")));
        let options = options.map(|(key, value)| Ok((key.clone(), self.text(&value)?)));
        Ok(Files {
            format,
            options: options.collect::<Result<_>>()?,
        })
    }
}
