//! Plans a write of a program's run again, from the run's record and without running the program.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use prost::Message;
use tributary::{DataFrame, Error, Executed, Result, Session, Transaction};
use tributary_connect_proto::commands::{Command, CommandKind};

use super::commands::statements::{note_effect, sql_relation};
use super::frames::{RELEASED, sources};
use super::planner::Planner;
use super::program::{Program, canonical};
use super::record::{self, Step, Written, input_versions};
use super::session::{ClientSession, Shared};
use super::{commands, config};

/// An error lists this many changes, and counts the rest.
const MAX_CHANGES_NAMED: usize = 10;

/// The rows of one write of a program.
pub struct ReplayedWrite {
    /// The name of the folder or the table that they went to.
    pub name: String,
    pub frame: DataFrame,
    /// Its Python functions run in this session's workers.
    _client: Arc<ClientSession>,
}

impl ReplayedWrite {
    /// The rows of the input that has this path, or whose path ends in it.
    pub fn input(&self, path: &str) -> Result<DataFrame> {
        let inputs = sources(&self.frame)
            .into_iter()
            .filter_map(|it| Some((it.dataset()?.url(), it)));
        let inputs = Vec::from_iter(inputs);
        let url = only_match(
            "input",
            Some(path),
            inputs.iter().map(|(url, _)| url.as_str()).collect(),
        )?;
        let mut scans = inputs
            .iter()
            .filter(|(other, _)| other == url)
            .map(|(_, source)| source);
        match scans.next() {
            Some(first) if scans.all(|other| Arc::ptr_eq(first, other)) => {
                self.frame.session().from_source(first.clone())
            }
            _ => Err(Error::unsupported(
                "asking about an input that one write reads in several ways",
            )),
        }
    }
}

/// Finds the last write of `program` to `output`, in the records beside the lineage log `log`. It
/// is refused if what it read has changed since, unless `current` asks about today's data.
pub fn replay(
    session: &Session,
    program: &Path,
    log: &Path,
    output: Option<&str>,
    current: bool,
) -> Result<ReplayedWrite> {
    let (steps, dataset) = last_write(program, log, output)?;
    let shared = Arc::new(Shared {
        session: session.clone(),
        address: String::new(),
        token: String::new(),
        program: Some(Program::replayed(program)?),
    });
    let client = Arc::new(ClientSession::new(&shared, "", "")?);
    let Some((write, earlier)) = steps.split_last() else {
        return Err(Error::internal("a record has no write"));
    };
    let replay = |step: &Step| {
        client
            .engine
            .with_handle(&Default::default(), || replay_step(&client, step, &dataset))
    };
    // A definition that cannot be made again matters only if the write reads it, and then fails there.
    let failures = earlier
        .iter()
        .filter(|it| it.session == write.session)
        .filter_map(|it| replay(it).err());
    let first_failure = Vec::from_iter(failures).into_iter().next();
    let frame = replay(write).map_err(|error| match first_failure {
        Some(cause) => error.with_help(format!("an earlier step could not be replayed: {cause}")),
        None if error.class() == Some(RELEASED) => Error::unsupported(
            "replaying a write of rows that only the run held, such as a batch of `foreachBatch`",
        ),
        None => error,
    })?;
    let frame =
        frame.ok_or_else(|| Error::plain("the recorded command no longer writes that output"))?;
    if !current {
        write
            .writes
            .iter()
            .rfind(|it| it.dataset == dataset)
            .map(|it| check_inputs(it, &frame))
            .transpose()?;
    }
    let name = dataset.rsplit('/').next().unwrap_or_default().to_owned();
    Ok(ReplayedWrite {
        name,
        frame,
        _client: client,
    })
}

/// The steps of a run up to its last write to the output, and that output's URL.
fn last_write(program: &Path, log: &Path, output: Option<&str>) -> Result<(Vec<Step>, String)> {
    let mut first_error = None;
    for path in record::latest_first(&record::folder(&canonical(program)?, log)) {
        let mut steps = record::read(&path)?;
        let written = steps
            .iter()
            .flat_map(|it| &it.writes)
            .map(|it| it.dataset.as_str());
        match only_match("output", output, written.clone().collect()).map(String::from) {
            Ok(dataset) => {
                let last = steps
                    .iter()
                    .rposition(|step| step.writes.iter().any(|it| it.dataset == dataset));
                steps.truncate(last.map_or(0, |it| it + 1));
                return Ok((steps, dataset));
            }
            // An earlier run may have written what the last one has not.
            Err(error)
                if output.is_some_and(|name| !written.clone().any(|url| is_named(url, name))) =>
            {
                first_error.get_or_insert(error);
            }
            Err(error) => return Err(error),
        }
    }
    Err(first_error.unwrap_or_else(|| {
        let message = format!(
            "no run of {} that wrote anything is recorded beside {}",
            program.display(),
            log.display()
        );
        Error::plain(message).with_help("run it with `etl run` first")
    }))
}

fn is_named(url: &str, name: &str) -> bool {
    Path::new(url).ends_with(name.trim_start_matches("./").trim_start_matches('/'))
}

/// The one dataset that `name` stands for. Without a name, there must be only one.
fn only_match<'a>(kind: &str, name: Option<&str>, urls: BTreeSet<&'a str>) -> Result<&'a str> {
    let matching = Vec::from_iter(
        urls.iter()
            .copied()
            .filter(|url| name.is_none_or(|name| is_named(url, name))),
    );
    let (message, listed) = match (&matching[..], name) {
        ([only], _) => return Ok(only),
        ([], Some(name)) => (
            format!("the program has no {kind} `{name}`"),
            Vec::from_iter(urls),
        ),
        (_, Some(name)) => (
            format!("the program has several {kind}s `{name}`"),
            matching,
        ),
        (_, None) => (
            format!("name the {kind} to ask about with --{kind}"),
            matching,
        ),
    };
    Err(Error::plain(message).with_help(format!("it has {}", listed.join(", "))))
}

/// Defines again what the step defined, and changes nothing outside the session. It gives the rows
/// that the step wrote to `dataset`, if any.
fn replay_step(
    client: &Arc<ClientSession>,
    step: &Step,
    dataset: &str,
) -> Result<Option<DataFrame>> {
    config::change(client, step.settings.clone())?;
    let Some(command) = step
        .encoded_command()
        .and_then(|it| Command::decode(&it[..]).ok()?.kind)
    else {
        return Ok(None);
    };
    client.engine.set_clock(step.now);
    client.engine.settings().seeds.restart(step.seed);
    let mut planner = Planner::new(client);
    planner.lines.clone_from(&step.lines);
    let is_asked = step.writes.iter().any(|it| it.dataset == dataset);
    match command {
        CommandKind::WriteOperation(it) if is_asked => return planner.frame(&it.input).map(Some),
        CommandKind::WriteOperationV2(it) if is_asked => return planner.frame(&it.input).map(Some),
        CommandKind::SqlCommand(it) => return replay_sql(&mut planner, &sql_relation(it), dataset),
        CommandKind::CreateDataframeView(it) => commands::create_view(&mut planner, it)?,
        CommandKind::RegisterFunction(it) => planner.register_function(it)?,
        CommandKind::RegisterTableFunction(it) => planner.register_table_function(it)?,
        CommandKind::CheckpointCommand(it) => {
            let frame = planner.frame(&it.relation)?;
            client
                .frames()
                .stored
                .extend(step.stored_as.clone().map(|id| (id, frame)));
        }
        _ => {}
    }
    Ok(None)
}

fn replay_sql(
    planner: &mut Planner,
    relation: &prost::bytes::Bytes,
    dataset: &str,
) -> Result<Option<DataFrame>> {
    let script = planner.script_of(relation)?;
    if script.is_query() {
        drop(script);
        return planner.frame(relation).map(|_| None);
    }
    let (transaction, mut written) = (Transaction::dry_run(&planner.session), None);
    for statement in &script.statements {
        transaction.execute_each(statement, |statement, executed| {
            note_effect(planner, statement);
            if let Executed::Write(frame, Some(to)) = executed
                && to.url() == dataset
            {
                written = Some(planner.session.adopt(&frame));
            }
            Ok(())
        })?;
    }
    Ok(written)
}

fn check_inputs(write: &Written, frame: &DataFrame) -> Result<()> {
    let mut present: BTreeMap<_, _> = input_versions(&sources(frame));
    let mut changes = Vec::new();
    for (input, then) in &write.inputs {
        match present.remove(input) {
            None => changes.push(format!("{input} is gone")),
            Some(now) if now != *then => changes.push(format!("{input} has changed")),
            Some(_) => {}
        }
    }
    changes.extend(present.into_keys().map(|input| format!("{input} is new")));
    let more = changes
        .split_off(changes.len().min(MAX_CHANGES_NAMED))
        .len();
    changes.extend((more > 0).then(|| format!("and {more} more")));
    match changes.is_empty() {
        true => Ok(()),
        false => Err(Error::plain(format!(
            "since the program wrote {}, {}",
            write.dataset,
            changes.join("; ")
        ))
        .with_help("run it again, or pass --current to ask about today's data")),
    }
}
