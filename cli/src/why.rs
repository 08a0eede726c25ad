//! `etl why` and `etl why-not`.

use std::path::Path;

use serde_json::{Value as Json, json};
use tributary::functions::expr;
use tributary::lineage::printable;
use tributary::plan::{Flow, Settings, text};
use tributary::{
    DataFrame, DataType, Dropped, Error, Fate, Field, InputRow, Result, Session, Value,
};
use tributary_connect::server::{self, ReplayedWrite};
use tributary_etl::{Job, Replay};

use crate::arguments::{AnswerFormat, Question, Why, WhyNot};
use crate::progress;
use crate::results::{print, print_text};

const FATES_SHOWN: usize = 50;
const BYTES_PRINTED_AT_ONCE: usize = 1 << 16;

/// A job as it was in the run that is asked about.
enum Replayed {
    Job(Replay),
    Program(ReplayedWrite),
}

impl Replayed {
    fn new(
        session: &Session,
        question: &Question,
        output: &Option<String>,
        log: &Path,
    ) -> Result<Self> {
        if question
            .job
            .extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("py"))
        {
            let write = server::replay(
                session,
                &question.job,
                log,
                output.as_deref(),
                question.current,
            );
            return write.map(Self::Program);
        }
        let job = Job::load(&question.job, &question.variables.values(session))?;
        Ok(Self::Job(match question.current {
            true => job.plan(session)?,
            false => job.replay(session, log)?,
        }))
    }

    /// The output's name and rows.
    fn output<'a>(&'a self, named: &'a Option<String>) -> Result<(&'a str, &'a DataFrame)> {
        match self {
            Self::Job(replay) => {
                output_id(replay, named).and_then(|id| Ok((id, replay.output(id)?)))
            }
            Self::Program(write) => Ok((&write.name, &write.frame)),
        }
    }

    fn input(&self, name: &str) -> Result<DataFrame> {
        match self {
            Self::Job(replay) => replay.view(name).cloned(),
            Self::Program(write) => write.input(name),
        }
    }
}

fn output_id<'a>(replay: &'a Replay, named: &'a Option<String>) -> Result<&'a str> {
    match (named, replay.outputs.as_slice()) {
        (Some(id), _) => Ok(id),
        (None, [(id, _), others @ ..]) if others.iter().all(|(other, _)| other == id) => Ok(id),
        (None, outputs) => {
            let ids: Vec<_> = outputs.iter().map(|(id, _)| id.as_str()).collect();
            let error = Error::plain("name the output to ask about with --output");
            Err(error.with_help(format!("the job has {}", ids.join(", "))))
        }
    }
}

fn caveats(output: &DataFrame, question: &Question) -> Vec<String> {
    let caveats = if question.current {
        Vec::new()
    } else {
        output.replay_caveats()
    };
    caveats.iter().for_each(
        |caveat| log::warn!(target: "tributary", "the answer may not be exact: {caveat}"),
    );
    caveats
}

pub fn why(session: &Session, arguments: &Why, log: &Path) -> Result<()> {
    let question = &arguments.question;
    let replayed = Replayed::new(session, question, &arguments.output, log)?;
    let (_, output) = replayed.output(&arguments.output)?;
    let asked = output.filter(expr(&question.condition))?;
    let caveats = caveats(output, question);
    if question.format == AnswerFormat::Text {
        return print_text(&progress::with_spinner(session, || asked.why_tree())?);
    }
    let (settings, mut answer) = (session.settings(), Answer::new(&caveats));
    asked.why_each(|row| answer.add(&input_row(&row, &settings)))?;
    answer.finish()
}

pub fn why_not(session: &Session, arguments: &WhyNot, log: &Path) -> Result<()> {
    let question = &arguments.question;
    let replayed = Replayed::new(session, question, &arguments.output, log)?;
    let asked = replayed
        .input(&arguments.input)?
        .filter(expr(&question.condition))?;
    let (id, output) = replayed.output(&arguments.output)?;
    let caveats = caveats(output, question);
    let fates = progress::with_spinner(session, || output.why_not(&asked))?;
    let settings = session.settings();
    if question.format == AnswerFormat::Text {
        return print_text(&describe(&fates, id, &settings));
    }
    let mut answer = Answer::new(&caveats);
    for fate in &fates {
        let mut row = input_row(&fate.row, &settings);
        row["reached"] = fate.reached.into();
        row["dropped"] = fate
            .dropped
            .iter()
            .map(|it| dropped(it, &settings))
            .collect();
        if answer.add(&row)? == Flow::Stop {
            break;
        }
    }
    answer.finish()
}

fn describe(fates: &[Fate], output: &str, settings: &Settings) -> String {
    let describe = |fate: &Fate| {
        let ends: Vec<String> = match (fate.reached, fate.dropped.as_slice()) {
            (true, _) => vec![format!("reached `{output}`")],
            (false, []) => vec![format!("no row of `{output}` is made from it")],
            (false, dropped) => dropped.iter().map(|it| it.describe(settings)).collect(),
        };
        format!("{}\n  {}\n", fate.row.describe(settings), ends.join("\n  "))
    };
    let shown: String = fates.iter().take(FATES_SHOWN).map(describe).collect();
    match fates.len() {
        0 => "no input row matches\n".to_owned(),
        1..=FATES_SHOWN => shown,
        all => format!(
            "{shown}… and {} more; --format json lists all\n",
            all - FATES_SHOWN
        ),
    }
}

/// One JSON object, printed as its rows come.
struct Answer {
    pending: Vec<u8>,
    separator: &'static str,
}

impl Answer {
    fn new(caveats: &[String]) -> Self {
        let caveats = (!caveats.is_empty()).then(|| format!("\"caveats\": {}, ", json!(caveats)));
        Self {
            pending: format!("{{{}\"rows\": [", printable(&caveats.unwrap_or_default())).into(),
            separator: "\n",
        }
    }

    fn add(&mut self, row: &Json) -> Result<Flow> {
        self.pending
            .extend(format!("{}{}", self.separator, printable(&row.to_string())).bytes());
        self.separator = ",\n";
        match self.pending.len() < BYTES_PRINTED_AT_ONCE {
            true => Ok(Flow::Continue),
            false => print(&mut self.pending),
        }
    }

    fn finish(mut self) -> Result<()> {
        self.pending.extend(b"\n]}\n");
        print(&mut self.pending).map(drop)
    }
}

fn input_row(row: &InputRow, settings: &Settings) -> Json {
    json!({
        "input": &*row.input,
        "file": row.file.as_deref(),
        "row": row.row,
        "values": object(&row.schema, &row.values, settings),
    })
}

fn dropped(dropped: &Dropped, settings: &Settings) -> Json {
    json!({
        "step": dropped.step.as_deref(),
        "operator": dropped.operator,
        "condition": dropped.condition,
        "values": object(&dropped.schema, &dropped.values, settings),
    })
}

fn object(fields: &[Field], values: &[Value], settings: &Settings) -> Json {
    let entry = |(field, value): (&Field, _)| {
        (
            field.name.to_string(),
            to_json(value, &field.data_type, settings),
        )
    };
    fields.iter().zip(values).map(entry).collect()
}

/// Converts a value to JSON. One that JSON cannot hold exactly, such as a decimal or a date,
/// becomes the text that a cast gives.
fn to_json(value: &Value, data_type: &DataType, settings: &Settings) -> Json {
    match (value, data_type, data_type.item_type()) {
        (Value::Null, ..) => Json::Null,
        (Value::Boolean(boolean), ..) => json!(boolean),
        (Value::Integer(integer), ..) if data_type.is_integer() => json!(integer),
        (Value::Double(double), ..) if double.is_finite() => json!(double),
        (Value::Struct(values), DataType::Struct(fields), _) => object(fields, values, settings),
        (Value::List(items), _, Some(item_type)) => items
            .iter()
            .map(|item| to_json(item, &item_type, settings))
            .collect(),
        _ => text::format_value(value, data_type, &settings.time_zone).into(),
    }
}
