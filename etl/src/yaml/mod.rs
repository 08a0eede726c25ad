//! Loads a YAML job. Variables are replaced after parsing, so no value can change the structure.

mod file;

use std::path::Path;
use std::sync::Arc;

use serde_saphyr::{Location, MessageFormatter, UserMessageFormatter};
use tributary::plan::{Origin, SourceText, parse_schema};
use tributary::{Error, Result, Schema};

use crate::{Files, Input, Job, Output, Setting, Step, StepKind, Variables};
use file::*;

pub(crate) fn load(path: &Path, text: String, variables: &Variables) -> Result<Job> {
    let source = Arc::new(SourceText {
        text: text.trim_start_matches('\u{feff}').to_owned(),
        file: Some(path.display().to_string()),
        ..SourceText::default()
    });
    let loader = Loader { source, variables };
    let parsed = serde_saphyr::from_str(&loader.source.text);
    loader.job(path, parsed.map_err(|error| loader.parse_error(&error))?)
}

struct Loader<'a> {
    source: Arc<SourceText>,
    variables: &'a Variables,
}

impl Loader<'_> {
    fn job(&self, path: &Path, file: JobFile) -> Result<Job> {
        let app = file.app.unwrap_or_default();
        self.refuse([("sparkContext", &app.spark_context)])?;
        let settings = self.options(&app.spark_conf).map(|(key, value)| {
            Ok(Setting {
                key: key.clone(),
                value: self.text(&value)?,
                origin: self.origin(&value),
            })
        });
        let schemas = file
            .schemas
            .iter()
            .flatten()
            .map(|entry| self.schema(entry));
        let schemas = schemas.collect::<Result<Vec<_>>>()?;
        let inputs = file.inputs.iter().flatten();
        let job = Job {
            text: String::new(),
            variables: Default::default(),
            name: match &app.name {
                Some(name) => self.text(name)?,
                None => crate::run::name_of(path),
            },
            file: Some(path.to_owned()),
            settings: settings.collect::<Result<_>>()?,
            inputs: inputs
                .map(|entry| self.input(entry, &schemas))
                .collect::<Result<_>>()?,
            steps: file
                .steps
                .iter()
                .flatten()
                .map(|entry| self.step(entry))
                .collect::<Result<_>>()?,
            outputs: file
                .outputs
                .iter()
                .flatten()
                .map(|entry| self.output(entry))
                .collect::<Result<_>>()?,
        };
        if job.outputs.is_empty() {
            return Err(Error::plain("the job has no `outputs`").context(path.display()));
        }
        Ok(job)
    }

    fn schema(&self, entry: &SchemaEntry) -> Result<(String, Schema)> {
        self.choice(
            "kind",
            &entry.kind,
            &["inline"],
            &["uri", "schema-registry"],
        )?;
        self.choice(
            "format",
            &entry.format,
            &["spark-ddl"],
            &["json-schema", "avro-schema"],
        )?;
        let ddl = &self.only_option(&entry.id, &entry.options, "value")?;
        let schema = parse_schema(&self.text(ddl)?).map_err(|error| error.at(&self.origin(ddl)))?;
        Ok((self.text(&entry.id)?, schema))
    }

    fn input(&self, entry: &InputEntry, schemas: &[(String, Schema)]) -> Result<Input> {
        self.check_is_batch_of_files(&entry.kind, &entry.subtype)?;
        self.refuse([
            ("repartition", &entry.repartition),
            ("watermark", &entry.watermark),
        ])?;
        // An input has no partitions to merge, but a mistake here is still one.
        self.count(&entry.coalesce)?;
        let schema = entry.schema.as_ref().map(|written| {
            let id = self.text(written)?;
            let found = schemas.iter().rfind(|(known, _)| *known == id);
            found.map(|(_, schema)| schema.clone()).ok_or_else(|| {
                Error::plain(format!("there is no schema `{id}`"))
                    .suggesting(&id, schemas.iter().map(|(id, _)| id))
                    .at(&self.origin(written))
            })
        });
        Ok(Input {
            id: self.text(&entry.id)?,
            files: self.files(&entry.format, &entry.options)?,
            schema: schema.transpose()?,
            origin: self.origin(&entry.id),
        })
    }

    fn step(&self, entry: &StepEntry) -> Result<Step> {
        const KINDS: [&str; 4] = ["sql", "cache", "unpersist", "checkpoint"];
        const REFUSED: [&str; 4] = ["show", "from-json", "from-avro", "to-avro"];
        self.refuse([("dq", &entry.dq)])?;
        let id = self.text(&entry.id)?;
        let kind = match self.choice("kind", &entry.kind, &KINDS, &REFUSED)? {
            "sql" => {
                let query = self.only_option(&entry.id, &entry.options, "query")?;
                StepKind::Sql(self.query(&id, &query)?)
            }
            _ => {
                self.check_options(
                    &entry.options,
                    &["storageLevel", "eager", "reliableCheckpoint"],
                )?;
                StepKind::Cache
            }
        };
        let origin = self.origin(&entry.id);
        Ok(Step { id, kind, origin })
    }

    fn query(&self, step: &str, query: &Text) -> Result<Arc<SourceText>> {
        let is_between = |open, close| {
            let after = query.value.split_once(open);
            after.is_some_and(|(_, after)| after.contains(close))
        };
        if is_between("{{", "}}") || is_between("{%", "%}") {
            return Err(Error::unsupported("a template in SQL").at(&self.origin(query)));
        }
        Ok(Arc::new(SourceText {
            file: self.source.file.clone(),
            lines_before: (query.defined.line() as usize).saturating_sub(1),
            step: Some(step.to_owned()),
            ..self.expand(query)?
        }))
    }

    fn output(&self, entry: &OutputEntry) -> Result<Output> {
        self.check_is_batch_of_files(&entry.kind, &entry.subtype)?;
        self.refuse([
            ("schema", &entry.schema),
            ("repartition", &entry.repartition),
            ("watermark", &entry.watermark),
            ("trigger", &entry.trigger),
            ("dq", &entry.dq),
        ])?;
        let mode = entry.mode.as_ref().map(|mode| {
            let parsed = self.text(mode)?.parse();
            parsed.map_err(|error: Error| error.at(&self.origin(mode)))
        });
        let partition_by = entry.partition_by.iter().flatten();
        Ok(Output {
            id: self.text(&entry.id)?,
            files: self.files(&entry.format, &entry.options)?,
            mode: mode.transpose()?.unwrap_or_default(),
            partition_by: partition_by
                .map(|it| self.text(it))
                .collect::<Result<_>>()?,
            coalesce: self.count(&entry.coalesce)?,
            origin: self.origin(&entry.id),
        })
    }

    fn check_is_batch_of_files(&self, kind: &Option<Text>, subtype: &Option<Text>) -> Result<()> {
        self.choice("kind", kind, &["batch"], &["stream"])?;
        self.choice("subtype", subtype, &["data-source"], &["table"])?;
        Ok(())
    }

    fn files(&self, format: &Text, options: &Option<Options>) -> Result<Files> {
        let options = self.options(options);
        let options = options.map(|(key, value)| Ok((key.clone(), self.text(&value)?)));
        Ok(Files {
            format: self.text(format)?,
            options: options.collect::<Result<_>>()?,
        })
    }

    /// Each value as it was typed.
    fn options<'o>(
        &self,
        options: &'o Option<Options>,
    ) -> impl Iterator<Item = (&'o String, Text)> {
        options.iter().flatten().map(|(key, written)| {
            let typed = || Some(self.place(written.defined).span()?.as_written());
            let text = Text {
                value: written.value.clone().or_else(typed).unwrap_or_default(),
                referenced: written.referenced,
                defined: written.defined,
            };
            (key, text)
        })
    }

    fn check_options(&self, options: &Option<Options>, known: &[&str]) -> Result<()> {
        let mut options = self.options(options);
        match options.find(|(key, _)| !known.iter().any(|name| name.eq_ignore_ascii_case(key))) {
            None => Ok(()),
            Some((key, value)) => Err(Error::plain(format!("unknown option `{key}`"))
                .with_help(format!("the options here are {}", known.join(", ")))
                .suggesting(key, known)
                .at(&self.origin(&value))),
        }
    }

    fn only_option(&self, id: &Text, options: &Option<Options>, name: &str) -> Result<Text> {
        self.check_options(options, &[name])?;
        let value = self.options(options).map(|(_, value)| value).last();
        value.ok_or_else(|| {
            Error::plain(format!("`{}` needs the option `{name}`", id.value)).at(&self.origin(id))
        })
    }

    /// One of `supported`, of which the first is the default.
    fn choice(
        &self,
        key: &str,
        written: &Option<Text>,
        supported: &[&'static str],
        refused: &[&str],
    ) -> Result<&'static str> {
        let Some(written) = written else {
            return Ok(supported[0]);
        };
        let word = self.text(written)?.to_lowercase();
        let error = match supported.iter().find(|known| **known == word) {
            Some(known) => return Ok(known),
            None if refused.contains(&word.as_str()) => {
                Error::unsupported(format!("`{key}: {word}`"))
            }
            None => Error::plain(format!("unknown {key} `{}`", written.value))
                .with_help(format!("it may be {}", supported.join(", ")))
                .suggesting(&word, supported),
        };
        Err(error.at(&self.origin(written)))
    }

    fn count(&self, written: &Option<Text>) -> Result<Option<usize>> {
        let count = |written: &Text| match self.text(written)?.trim().parse() {
            Ok(count @ 1..) => Ok(count),
            _ => Err(Error::plain("expected a whole number above 0").at(&self.origin(written))),
        };
        written.as_ref().map(count).transpose()
    }

    fn refuse<const N: usize>(&self, keys: [(&str, &Refused); N]) -> Result<()> {
        match keys
            .into_iter()
            .find_map(|(key, it)| Some((key, it.as_ref()?)))
        {
            None => Ok(()),
            Some((key, value)) => {
                Err(Error::unsupported(format!("the key `{key}`"))
                    .at(&self.place(value.referenced)))
            }
        }
    }

    fn expand(&self, written: &Text) -> Result<SourceText> {
        let expanded = self.variables.expand(&written.value);
        expanded.map_err(|error| error.at(&self.origin(written)))
    }

    fn text(&self, written: &Text) -> Result<String> {
        Ok(self.expand(written)?.text)
    }

    fn origin(&self, written: &Text) -> Origin {
        self.place(written.defined)
    }

    fn place(&self, location: Location) -> Origin {
        let (span, text) = (location.span(), &self.source.text);
        let start = span.byte_offset().unwrap_or(0);
        let end = start + span.byte_len().unwrap_or(0);
        let [start, end] = [start, end].map(|offset| text.floor_char_boundary(offset as usize));
        Origin::new(&self.source, start..end)
    }

    fn parse_error(&self, error: &serde_saphyr::Error) -> Error {
        let described = match error.without_snippet() {
            serde_saphyr::Error::SerdeUnknownField {
                field, expected, ..
            } => Error::plain(format!("unknown key `{field}`"))
                .with_help(format!("the keys here are {}", expected.join(", ")))
                .suggesting(field, expected),
            // The parser's words may quote the file, which may hold secrets.
            other => Error::plain("not a valid job file")
                .with_detail(UserMessageFormatter.format_message(other)),
        };
        match error.location() {
            Some(location) => described.at(&self.place(location)),
            None => described.at(&Origin::new(&self.source, 0..0)),
        }
    }
}
