//! `etl sql` and `etl explain`.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::sync::Arc;

use tributary::plan::{Flow, SourceText};
use tributary::{Error, ExplainMode, Result, Session};
use tributary_etl::Job;

use crate::arguments::{Explain, Format, Sql};
use crate::results::{print_rows, print_text};
use crate::{progress, shell};

pub fn run(session: &Session, arguments: &Sql) -> Result<()> {
    let script = match (&arguments.query, &arguments.file) {
        (Some(query), _) => Some(SourceText::new(query)),
        (None, Some(path)) => Some(read_file(path)?),
        (None, None) if io::stdin().is_terminal() => None,
        (None, None) => Some(SourceText::new(
            io::read_to_string(io::stdin()).map_err(unreadable)?,
        )),
    };
    register_tables(session, &arguments.tables)?;
    match script {
        Some(script) => {
            crate::interrupt::cancel_on_signal(session)?;
            run_script(session, &script, arguments.format)
        }
        None => shell::run(session, arguments.format),
    }
}

pub fn explain(session: &Session, arguments: &Explain) -> Result<()> {
    let mode = ExplainMode {
        extended: arguments.extended,
        analyze: arguments.analyze,
    };
    register_tables(session, &arguments.tables)?;
    let subject = arguments.subject.as_deref().unwrap_or_default();
    let plan = match &arguments.file {
        Some(path) => explain_script(session, &read_file(path)?, mode)?,
        None if names_a_job(subject) => {
            let variables = arguments.variables.iter().cloned().collect();
            Job::load(subject.as_ref(), &variables)?.explain(session, mode)?
        }
        None => explain_script(session, &SourceText::new(subject), mode)?,
    };
    print_text(&plan)
}

/// A query has a blank in it, and is not the name of a file.
fn names_a_job(subject: &str) -> bool {
    Path::new(subject).is_file() || !subject.contains(char::is_whitespace) && subject.contains('.')
}

fn register_tables(session: &Session, tables: &[(String, String)]) -> Result<()> {
    let mut tables = tables.iter();
    tables.try_for_each(|(name, path)| session.register_table(name, path))
}

/// The whole script is parsed before any of it runs.
pub fn run_script(session: &Session, script: &Arc<SourceText>, format: Format) -> Result<()> {
    let statements = session.parse(&session.expand(script)?)?;
    let last_result = statements.iter().rposition(|it| it.gives_rows());
    for (position, statement) in statements.iter().enumerate() {
        match progress::while_showing(session, || session.execute(statement))? {
            None => {}
            Some(frame) if format == Format::Arrow && Some(position) != last_result => {
                frame.stream(|_| Ok(Flow::Continue))?;
            }
            Some(frame) => print_rows(&frame, format)?,
        }
    }
    Ok(())
}

/// Earlier statements define views and settings; none of them writes.
fn explain_script(
    session: &Session,
    script: &Arc<SourceText>,
    mode: ExplainMode,
) -> Result<String> {
    let statements = session.parse(&session.expand(script)?)?;
    let Some((last, earlier)) = statements.split_last() else {
        return Err(Error::plain("there is no statement to explain"));
    };
    session.rehearsing(|| {
        for statement in earlier.iter().filter(|statement| !statement.writes()) {
            session.execute(statement)?;
        }
        session.explain(last, mode)
    })
}

fn read_file(path: &Path) -> Result<Arc<SourceText>> {
    let text = std::fs::read_to_string(path);
    Ok(Arc::new(SourceText {
        text: text.map_err(|error| unreadable(error).context(path.display()))?,
        file: Some(path.display().to_string()),
        ..SourceText::default()
    }))
}

fn unreadable(error: io::Error) -> Error {
    Error::plain(format!("cannot read the statements: {error}"))
}
