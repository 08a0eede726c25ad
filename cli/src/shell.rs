//! `etl sql` at a terminal: history, completion, and Ctrl-C that ends the query and not the shell.

use std::collections::BTreeSet;
use std::path::Path;

use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::{CompletionType, Config, Context, Editor};
use signal_hook::consts::SIGINT;
use signal_hook::iterator::Signals;
use tributary::lineage::printable_line;
use tributary::{Error, Result, Session};

use crate::errors;

const HISTORY_FILE: &str = ".tributary_history";
const HISTORY_LENGTH: usize = 2_000;
const KEYWORDS: &str = "AND BETWEEN CASE CAST CREATE DESCRIBE DISTINCT DROP ELSE EXCEPT EXISTS \
    EXPLAIN FROM GROUP HAVING INSERT INTERSECT INTERVAL JOIN LATERAL LEFT LIKE LIMIT NULL OPTIONS \
    ORDER OVER OVERWRITE PARTITION QUALIFY SELECT SHOW TABLE TABLES TEMPORARY THEN UNION USING \
    VALUES VIEW WHEN WHERE WITH";

/// Passes what has been typed to `run_script` whenever a line ends in `;`, until Ctrl-D or `exit`.
pub fn run(session: &Session, run_script: impl Fn(&str) -> Result<()>) -> Result<()> {
    let config = Config::builder().completion_type(CompletionType::List);
    // Results may be going to a file, where prompts do not belong.
    let config = config.behavior(rustyline::Behavior::PreferTerm);
    let config = config
        .max_history_size(HISTORY_LENGTH)
        .map_err(terminal_error)?;
    let mut editor =
        Editor::<_, DefaultHistory>::with_config(config.build()).map_err(terminal_error)?;
    editor.set_helper(Some(Names(session.clone())));
    let history = std::env::home_dir().unwrap_or_default().join(HISTORY_FILE);
    // The history file may not exist yet, and the shell works without it.
    let _ = editor.load_history(&history);
    cancel_on_interrupt(session.clone())?;
    let mut typed = String::new();
    loop {
        match editor.readline(if typed.is_empty() { "sql> " } else { "   > " }) {
            Ok(line) => typed += &(line + "\n"),
            Err(ReadlineError::Interrupted) => typed.clear(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(terminal_error(error)),
        }
        let statement = typed.trim();
        if ["exit", "quit"].contains(&&*statement.trim_end_matches(';').to_lowercase()) {
            return Ok(());
        }
        if statement.ends_with(';') {
            add_to_history(&mut editor, &session.redactor().redact(statement), &history);
            session.resume();
            let outcome = run_script(statement);
            outcome.unwrap_or_else(|error| errors::report(&error, &session.redactor()));
        }
        if statement.is_empty() || statement.ends_with(';') {
            typed.clear();
        }
    }
}

fn add_to_history(editor: &mut Editor<Names, DefaultHistory>, statement: &str, file: &Path) {
    let _ = editor.add_history_entry(statement);
    let _ = editor.append_history(file);
}

/// Makes Ctrl-C cancel the running query. At the prompt the line editor reads it as a key, and no
/// signal is sent.
fn cancel_on_interrupt(session: Session) -> Result<()> {
    let mut signals = Signals::new([SIGINT]).map_err(terminal_error)?;
    std::thread::spawn(move || signals.forever().for_each(|_| session.cancel()));
    Ok(())
}

fn terminal_error(error: impl std::fmt::Display) -> Error {
    Error::plain(format!("cannot use the terminal: {error}"))
}

/// Completes keywords, functions, tables, views and the views' columns.
struct Names(Session);

impl Completer for Names {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        end: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let start = line[..end]
            .trim_end_matches(|c: char| c.is_alphanumeric() || c == '_')
            .len();
        let (session, prefix) = (&self.0, line[start..end].to_lowercase());
        let relations = session.relation_names();
        let frames = relations.iter().filter_map(|name| session.table(name).ok());
        let mut names: BTreeSet<_> = frames.flat_map(|frame| frame.columns()).collect();
        names.extend(relations);
        if !prefix.is_empty() {
            names.extend(KEYWORDS.split(' ').map(String::from));
            names.extend(session.function_names());
        }
        names.retain(|name| {
            name.to_lowercase().starts_with(&prefix) && printable_line(name) == *name
        });
        Ok((start, names.into_iter().collect()))
    }
}

impl rustyline::hint::Hinter for Names {
    type Hint = String;
}
impl rustyline::highlight::Highlighter for Names {}
impl rustyline::validate::Validator for Names {}
impl rustyline::Helper for Names {}
