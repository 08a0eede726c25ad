//! Loads a job of spark-connectors: readers, transformers and writers in HOCON.

mod console;
mod syntax;
mod values;

use std::str::FromStr;
use std::sync::Arc;

use indexmap::IndexMap;
use tributary::plan::{Origin, SourceText, parse_schema};
use tributary::{Error, Result, Schema};

use crate::sql::identifier;
use crate::{
    DeclaredSchema, Files, Input, InputKind, Job, Output, Step, StepKind, Streaming, Variables,
    Watermark, substitutions,
};
use values::{Document, Kind, Value};

const SECTIONS: [&str; 4] = ["readers", "transformers", "transformer", "writers"];
const INLINE: [&str; 2] = ["com.zqh.spark.connectors.test", "inline"];
/// The name of the view that holds the rows of all readers without an `outputTable`.
const UNION: &str = "union";

pub(crate) fn load(source: &Arc<SourceText>, variables: &Variables) -> Result<Job> {
    let mut included = Vec::new();
    let assignments = syntax::parse(source, 0, &mut included)?;
    let connectors = Document::new(&assignments, variables).get("connectors")?;
    let missing = || Error::plain("the job has no `connectors`").at(&Origin::new(source, 0..0));
    let mut loader = Loader::default();
    for group in items(connectors.ok_or_else(missing)?) {
        for (section, entries) in Entry::new(group)?.0 {
            let add = match section.as_str() {
                "readers" => Loader::reader,
                "transformers" | "transformer" => Loader::transformer,
                "writers" => Loader::writer,
                _ => {
                    let error = Error::plain(format!("unknown key `{section}`"));
                    return Err(error.suggesting(&section, SECTIONS).at(&entries.origin));
                }
            };
            for entry in items(entries) {
                let origin = entry.origin.clone();
                let added = Entry::new(entry).and_then(|it| add(&mut loader, it, origin.clone()));
                added.map_err(|error| error.at(&origin))?;
            }
        }
    }
    loader.job.text = included.iter().map(|it| it.text.as_str()).collect();
    Ok(loader.finish())
}

fn items(value: Value) -> Vec<Value> {
    match value.kind {
        Kind::Array(items) => items,
        _ => vec![value],
    }
}

struct Connector {
    format: SourceText,
    table: Option<String>,
    is_stream: bool,
}

/// An object whose keys are taken out as they are read.
struct Entry(IndexMap<String, Value>);

impl Entry {
    fn new(value: Value) -> Result<Self> {
        match value.kind {
            Kind::Object(fields) => Ok(Self(fields)),
            _ => Err(Error::plain("expected an object in braces").at(&value.origin)),
        }
    }

    fn take(&mut self, name: &str) -> Option<Value> {
        let position = self
            .0
            .keys()
            .position(|key| key.eq_ignore_ascii_case(name))?;
        self.0.shift_remove_index(position).map(|(_, value)| value)
    }

    fn text(&mut self, name: &str) -> Result<Option<SourceText>> {
        self.take(name).as_ref().map(text).transpose()
    }

    fn required(&mut self, name: &str) -> Result<SourceText> {
        let missing = |entry: &Self| {
            let error = Error::plain(format!("the key `{name}` is missing"));
            match tributary::plan::nearest(name, entry.0.keys()) {
                Some(near) => error.with_help(format!("is `{near}` meant for it?")),
                None => error,
            }
        };
        self.text(name)?.ok_or_else(|| missing(self))
    }

    /// Takes the format, without its prefix, and the table's name. The name is required if the
    /// prefix is `sql.` or `ss.`, which means a stream.
    fn connector(&mut self, table_key: &str) -> Result<Connector> {
        let format = self.required("format")?;
        let is_stream = format.text.starts_with("ss.");
        let table = match is_stream || format.text.starts_with("sql.") {
            true => Some(self.required(table_key)?),
            false => self.text(table_key)?,
        };
        let bare = ["sql.", "df.", "ss."]
            .iter()
            .find_map(|it| format.text.strip_prefix(it));
        let format = match bare {
            Some(bare) => SourceText {
                text: bare.into(),
                ..SourceText::default()
            },
            None => format,
        };
        Ok(Connector {
            format,
            table: table.map(|it| it.text),
            is_stream,
        })
    }

    fn parsed<T: FromStr<Err = Error>>(&mut self, name: &str) -> Result<Option<T>> {
        self.text(name)?.as_ref().map(super::parse).transpose()
    }

    fn watermark(&mut self) -> Result<Option<Watermark>> {
        let Some(written) = self.take("watermark") else {
            return Ok(None);
        };
        let mut entry = Self::new(written)?;
        let watermark = Watermark {
            event_time: entry.required("eventTime")?.text,
            delay: entry.required("delayThreshold")?.text,
        };
        entry.finish().map(|()| Some(watermark))
    }

    /// Gives the keys that have not been taken as options, with nested keys joined by dots.
    fn options(self) -> Result<Vec<(String, String)>> {
        let mut options = Vec::new();
        for (key, value) in self.0 {
            match value.kind {
                Kind::Null => {}
                Kind::Object(fields) => {
                    let inner = Self(fields).options()?.into_iter();
                    options.extend(inner.map(|(inner, value)| (format!("{key}.{inner}"), value)));
                }
                _ => options.push((key, text(&value)?.text)),
            }
        }
        Ok(options)
    }

    fn finish(self) -> Result<()> {
        match self.0.first() {
            Some((key, value)) => {
                Err(Error::plain(format!("unknown key `{key}`")).at(&value.origin))
            }
            None => Ok(()),
        }
    }
}

fn text(value: &Value) -> Result<SourceText> {
    match &value.kind {
        Kind::Text(text) => Ok(substitutions::decode(text)),
        _ => Err(Error::plain("expected text").at(&value.origin)),
    }
}

fn schema(written: SourceText) -> Result<Schema> {
    match written.text.trim_start().starts_with('[') {
        true => DeclaredSchema::from_names_and_types(&written.text),
        false => parse_schema(&written.text),
    }
}

#[derive(Default)]
struct Loader {
    job: Job,
    /// The ids and places of the readers without an `outputTable`.
    unnamed_readers: Vec<(String, Origin)>,
    /// The console writers, which become `show` steps after the last transformer.
    show_steps: Vec<Step>,
}

impl Loader {
    fn reader(&mut self, mut entry: Entry, origin: Origin) -> Result<()> {
        let Connector {
            format,
            table,
            is_stream,
        } = entry.connector("outputTable")?;
        let watermark = entry.watermark()?;
        let id = table.unwrap_or_else(|| {
            let id = format!("reader{}", self.unnamed_readers.len() + 1);
            self.unnamed_readers.push((id.clone(), origin.clone()));
            id
        });
        let (kind, declared) = if INLINE.contains(&format.text.as_str()) {
            let (data, declared) = (entry.required("data")?, entry.required("schema")?);
            entry.finish()?;
            (InputKind::Inline(data.text), Some(declared))
        } else {
            let (declared, options) = (entry.text("schema")?, entry.options()?);
            (InputKind::Files(Files { format, options }), declared)
        };
        let schema = declared.map(schema).transpose()?;
        self.job.inputs.push(Input {
            id,
            kind,
            schema,
            is_stream,
            watermark,
            origin,
        });
        Ok(())
    }

    fn transformer(&mut self, mut entry: Entry, origin: Origin) -> Result<()> {
        if entry.text("format")?.is_some_and(|it| it.text != "sql") {
            return Err(Error::unsupported(
                "a transformer whose format is not `sql`",
            ));
        }
        let place = entry
            .0
            .get("sql")
            .map_or(&origin, |it| &it.origin)
            .span()
            .cloned();
        let (id, sql) = (entry.required("outputTable")?.text, entry.required("sql")?);
        entry.finish()?;
        let kind = StepKind::Sql(Arc::new(SourceText {
            file: place.as_ref().and_then(|it| it.source.file.clone()),
            lines_before: place.map_or(0, |it| it.line_and_column().0 - 1),
            step: Some(id.clone()),
            ..sql
        }));
        self.job.steps.push(Step {
            id,
            kind,
            quality: None,
            origin,
        });
        Ok(())
    }

    fn writer(&mut self, mut entry: Entry, origin: Origin) -> Result<()> {
        let Connector {
            mut format,
            table,
            is_stream,
        } = entry.connector("inputTable")?;
        let id = table.unwrap_or(UNION.into());
        if INLINE.contains(&format.text.as_str()) {
            format.text = console::FORMAT.into();
        }
        if !is_stream && let Some(kind) = entry.console_step(&format.text)? {
            entry.finish()?;
            self.show_steps.push(Step {
                id,
                kind,
                quality: None,
                origin,
            });
            return Ok(());
        }
        let mut partition_by = Vec::new();
        for names in entry.take("partitionBy").map(items).unwrap_or_default() {
            partition_by.extend(super::comma_list(&text(&names)?.text));
        }
        let (mut mode, mut running) = (None, None);
        if is_stream {
            let mode = entry.parsed("outputMode")?.or(entry.parsed("mode")?);
            running = Some((
                mode.unwrap_or_default(),
                entry.parsed("trigger")?.unwrap_or_default(),
            ));
        } else {
            mode = entry.parsed("mode")?;
        }
        let options = entry.options()?;
        let mut files = Files { format, options };
        let stream = running.map(|(mode, trigger)| Streaming::new(mode, trigger, &mut files));
        self.job.outputs.push(Output {
            id,
            mode: mode.unwrap_or_default(),
            partition_by,
            stream: stream.transpose()?,
            files,
            origin,
            ..Output::default()
        });
        Ok(())
    }

    fn finish(mut self) -> Job {
        if let Some((_, origin)) = self.unnamed_readers.last() {
            let parts = self
                .unnamed_readers
                .iter()
                .map(|(id, _)| format!("SELECT * FROM {}", identifier(id)));
            let sql = parts.collect::<Vec<_>>().join(" UNION ALL ");
            let (id, kind) = (UNION.into(), StepKind::Sql(SourceText::new(sql)));
            self.job.steps.insert(
                0,
                Step {
                    id,
                    kind,
                    quality: None,
                    origin: origin.clone(),
                },
            );
        }
        self.job.steps.extend(self.show_steps);
        self.job
    }
}
