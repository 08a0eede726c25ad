//! Runs SQL statements.
//!
//! Every statement runs in a `transaction`. `planning` turns a statement that writes into an output,
//! with `insert` and `tables`. `script` and `variables` run those that hold other statements, and
//! `commands` hands the rest to a module for each kind of object. Where a session has a backend,
//! `remote` decides which of those are sent there.

mod alter;
mod caching;
mod commands;
mod constants;
mod databases;
mod defaults;
mod describe;
mod insert;
mod listing;
mod partitions;
mod planning;
mod query;
mod remote;
mod rename;
mod routines;
mod script;
mod show;
mod table_changes;
mod table_info;
mod tables;
mod transaction;
mod variables;
mod views;

use std::sync::Arc;

use tributary_plan::{Error, Plan, Result, SourceText};
use tributary_sql::Arguments;
use tributary_sql::ast::Statement;

pub use table_info::{TableInfo, TableType};
pub use transaction::{Executed, Transaction};

use crate::frame::DataFrame;
use crate::run::ExplainMode;
use crate::session::{Session, catalog, expand_script};

impl Session {
    /// Runs statements separated by `;`, and gives the last one's result. Commands take effect at
    /// once, though a table is dropped only if all that follows succeeds. A query only becomes a
    /// frame. `${key}` is what `SET` gave it, earlier in the script or in the session.
    ///
    /// ```
    /// let session = tributary::Session::new()?;
    /// let frame = session.sql("SET n=3; SELECT * FROM range(${n})")?;
    /// assert_eq!(frame.count()?, 3);
    /// # Ok::<(), tributary::Error>(())
    /// ```
    pub fn sql(&self, text: &str) -> Result<DataFrame> {
        self.sql_with(text, &Arguments::default())
    }

    /// As [`Session::sql`], with values for the parameter markers `?` and `:name`. A value is never
    /// read as SQL.
    ///
    /// ```
    /// use tributary::{Arguments, DataType, Session};
    ///
    /// let named = vec![("who".into(), ("O'Neil".into(), DataType::String))];
    /// let arguments = Arguments { named, ..Arguments::default() };
    /// let frame = Session::new()?.sql_with("SELECT upper(:who)", &arguments)?;
    /// assert_eq!(frame.rows()?, [["O'NEIL".into()]]);
    /// # Ok::<(), tributary::Error>(())
    /// ```
    pub fn sql_with(&self, text: &str, arguments: &Arguments) -> Result<DataFrame> {
        self.install(|| {
            let statements = self.parse_with(&SourceText::new(text), arguments)?;
            let (transaction, mut last) = (Transaction::immediate(self), None);
            for statement in statements {
                last = match transaction.execute(&statement)? {
                    Executed::Rows(frame) => Some(self.adopt(&frame)),
                    Executed::Nothing | Executed::Write(..) => None,
                };
            }
            transaction.commit()?;
            let nothing = || DataFrame::of_plan(self, Plan::values(Vec::new(), Vec::new()));
            last.map_or_else(nothing, Ok)
        })
    }

    /// Parses a script as [`Session::sql_with`] does: `${key}` is replaced, and each parameter
    /// marker gets its value.
    pub fn parse_with(
        &self,
        source: &Arc<SourceText>,
        arguments: &Arguments,
    ) -> Result<Vec<Statement>> {
        let script = expand_script(source, &self.settings().memory, |key| {
            self.get(key).ok_or_else(|| {
                let help = format!("write SET {key}=VALUE first, or `$${{` for a literal `${{`");
                Error::plain(format!("the variable `{key}` is not set")).with_help(help)
            })
        })?;
        match arguments.positional.is_empty() && arguments.named.is_empty() {
            true => self.parse(&script),
            false if self.backend().is_some() => {
                Err(Error::unsupported("a parameter marker on a backend"))
            }
            false => self.install(|| tributary_sql::parse_script_with(&script, arguments)),
        }
    }

    /// Parses a script whose variables have been replaced, as by [`expand_script`].
    pub fn parse(&self, source: &Arc<SourceText>) -> Result<Vec<Statement>> {
        let plans_queries = catalog::of(self).plans_queries();
        let statements = self.install(|| match plans_queries {
            true => tributary_sql::parse_script(source),
            false => tributary_sql::parse_script_leniently(source),
        })?;
        match self.backend() {
            Some(_) => statements
                .into_iter()
                .map(|it| remote::admit(it, plans_queries))
                .collect(),
            None => Ok(statements),
        }
    }

    /// Runs one statement by itself, and gives the frame of one that has rows.
    pub fn execute(&self, statement: &Statement) -> Result<Option<DataFrame>> {
        let transaction = Transaction::immediate(self);
        let executed = transaction.execute(statement)?;
        transaction.commit()?;
        Ok(match executed {
            Executed::Rows(frame) => Some(self.adopt(&frame)),
            Executed::Nothing | Executed::Write(..) => None,
        })
    }

    /// The plan of a query or of a write, as text. Nothing is written.
    pub fn explain(&self, statement: &Statement, mode: ExplainMode) -> Result<String> {
        planning::explain(self, &*constants::with_names(self, statement)?, mode)
    }
}
