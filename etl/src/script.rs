//! A SQL script as a job. Its views are its steps, and its writes are its outputs.
//!
//! The writes are gathered into one run and committed together. A statement that needs an earlier
//! write to be done, to read it for example, ends that stage and begins the next.

use std::sync::Arc;

use tributary::plan::{Origin, SourceText};
use tributary::{
    DataFrame, Error, NEEDS_COMMIT, Output, Result, Session, Statement, StatementKind,
};

use crate::{Job, Variables};

/// Settings that rows are computed under, which so must not change while a write waits.
const READ_WHILE_RUNNING: [&str; 2] = ["spark.sql.ansi.enabled", "spark.sql.session.timeZone"];

pub(crate) fn load(source: &Arc<SourceText>, variables: &Variables) -> Result<Job> {
    if source.text.trim().is_empty() {
        return Err(Error::plain("the script is empty").at(&Origin::new(source, 0..0)));
    }
    let outside = |name: &str| variables.value(name);
    Ok(Job {
        script: Some(tributary::expand_script(source, outside)?),
        ..Job::default()
    })
}

/// Statements whose writes are committed together.
#[derive(Default)]
pub(crate) struct Stage {
    pub statements: usize,
    pub views: Vec<(String, DataFrame)>,
    /// The results that are to be printed.
    pub results: Vec<DataFrame>,
    /// Each write's id and rows.
    pub written: Vec<(String, DataFrame)>,
    pub outputs: Vec<Output<'static>>,
}

impl Stage {
    /// Takes as many of the statements as can go together, and at least one.
    pub fn of(session: &Session, statements: &[Statement]) -> Result<Self> {
        let mut stage = Self::default();
        let outcome = statements.iter().try_for_each(|statement| {
            stage
                .add(session, statement)
                .map_err(|error| error.at(&statement.origin))?;
            stage.statements += 1;
            Ok::<_, Error>(())
        });
        session.forget_deferred();
        stage.tell_outputs_apart();
        match outcome {
            Err(error) if error.class() != Some(NEEDS_COMMIT) || stage.statements == 0 => {
                Err(error)
            }
            _ => Ok(stage),
        }
    }

    /// The whole script, with nothing written, made or dropped.
    pub fn rehearse(session: &Session, script: &Arc<SourceText>) -> Result<Self> {
        let statements = session.parse(script)?;
        let stage = session.rehearsing(|| Self::of(session, &statements))?;
        match statements.get(stage.statements) {
            None => Ok(stage),
            Some(next) => Err(
                Error::unsupported("planning a script that commits in stages")
                    .with_help(
                        "this statement needs an earlier write to be done; make two jobs of it",
                    )
                    .at(&next.origin),
            ),
        }
    }

    /// Outputs that share an id go by as much of their paths' ends as differs.
    fn tell_outputs_apart(&mut self) {
        let ids = Vec::from_iter(self.written.iter().map(|(id, _)| id.to_lowercase()));
        let paths = Vec::from_iter(self.outputs.iter().map(path_of));
        for (own, (id, _)) in self.written.iter_mut().enumerate() {
            let rivals = (0..ids.len()).filter(|other| *other != own && ids[*other] == ids[own]);
            let shared = rivals.map(|other| shared_ending(&paths[own], &paths[other]));
            if let Some(shared) = shared.max() {
                let parts = Vec::from_iter(paths[own].split('/'));
                *id = parts[parts.len().saturating_sub(shared + 1)..].join("/");
            }
        }
    }

    fn add(&mut self, session: &Session, statement: &Statement) -> Result<()> {
        if statement.writes() {
            if let Some(writer) = session.writer(statement)? {
                let frame = writer.frame().clone();
                let output = writer.output()?.at(&statement.origin);
                session.defer(&output)?;
                self.written.push((output_id(statement, &output), frame));
                self.outputs.push(output);
            }
            return Ok(());
        }
        let must_wait = match &statement.kind {
            StatementKind::Set(key, _) => READ_WHILE_RUNNING.contains(&key.as_str()),
            StatementKind::Reset(_) => true,
            // A result is computed with its stage, and needs its table until then.
            StatementKind::DropTable { .. } | StatementKind::CreateTable(_) => {
                return match self.results.is_empty() {
                    true => session.execute(statement).map(drop),
                    false => Err(Error::new(NEEDS_COMMIT, "a result comes first")),
                };
            }
            _ => false,
        };
        if must_wait && !(self.outputs.is_empty() && self.results.is_empty()) {
            return Err(Error::new(NEEDS_COMMIT, "a write comes first"));
        }
        self.results.extend(session.execute(statement)?);
        if let StatementKind::CreateView { name, .. } = &statement.kind {
            self.views.push((name.to_string(), session.table(name)?));
        }
        Ok(())
    }
}

/// A table's name, or a folder's own.
fn output_id(statement: &Statement, output: &Output) -> String {
    match &statement.kind {
        StatementKind::Insert(insert) => insert.table.join("."),
        StatementKind::CreateTable(table) => table.name.join("."),
        _ => path_of(output)
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .into(),
    }
}

fn path_of(output: &Output) -> String {
    let url = output.dataset().map(|it| it.url()).unwrap_or_default();
    url.trim_end_matches('/').into()
}

/// How many parts two paths have in common at their ends.
fn shared_ending(a: &str, b: &str) -> usize {
    let pairs = a.rsplit('/').zip(b.rsplit('/'));
    pairs.take_while(|(a, b)| a.eq_ignore_ascii_case(b)).count()
}
