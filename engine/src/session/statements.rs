//! Running SQL statements.

use std::sync::Arc;

use tributary_io::SourceRequest;
use tributary_plan::{Error, Origin, Plan, Result, SaveMode, SourceText};
use tributary_sql::ast::*;

use super::{Definition, Session};
use crate::{DataFrame, DataFrameWriter, Executed, ExplainMode, Transaction};

impl Session {
    /// Runs statements separated by `;`, and gives the last one's result. Commands take effect at
    /// once, though a table is dropped only if all that follows succeeds. A query only becomes a frame.
    /// `${key}` is what `SET` gave it, earlier in the script or
    /// in the session.
    ///
    /// ```
    /// let session = tributary::Session::new()?;
    /// let frame = session.sql("SET n=3; SELECT * FROM range(${n})")?;
    /// assert_eq!(frame.count()?, 3);
    /// # Ok::<(), tributary::Error>(())
    /// ```
    pub fn sql(&self, text: &str) -> Result<DataFrame> {
        let script = crate::expand_script(&SourceText::new(text), |key| {
            self.get(key).ok_or_else(|| {
                let help = format!("write SET {key}=VALUE first, or `$${{` for a literal `${{`");
                Error::plain(format!("the variable `{key}` is not set")).with_help(help)
            })
        })?;
        self.runtime().install(|| {
            let (transaction, mut last) = (Transaction::immediate(self), None);
            for statement in self.parse(&script)? {
                last = match transaction.execute(&statement)? {
                    Executed::Rows(frame) => Some(self.adopt(&frame)),
                    Executed::Nothing | Executed::Write(..) => None,
                };
            }
            transaction.commit()?;
            let nothing = || self.frame(|_| Ok(Plan::values(Vec::new(), Vec::new()).into()));
            last.map_or_else(nothing, Ok)
        })
    }

    /// The statements of a script whose variables have been replaced.
    #[doc(hidden)]
    pub fn parse(&self, source: &Arc<SourceText>) -> Result<Vec<Statement>> {
        self.runtime().install(|| match self.backend() {
            Some(backend) if !backend.is_planned() => tributary_sql::parse_script_leniently(source),
            _ => tributary_sql::parse_script(source),
        })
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

    /// Runs a statement that writes no rows. It must be in a transaction.
    pub(crate) fn execute_command(&self, statement: &Statement) -> Result<Option<DataFrame>> {
        match self.backend() {
            Some(backend) => self.execute_on(&**backend, statement),
            None => self.execute_here(statement),
        }
    }

    /// The plan of a query or of a write. Nothing is written.
    #[doc(hidden)]
    pub fn explain(&self, statement: &Statement, mode: ExplainMode) -> Result<String> {
        if let StatementKind::Query(query) = &statement.kind {
            return self.query(query, &statement.origin)?.explain(mode);
        }
        match Transaction::dry_run(self).session().writer(statement)? {
            Some(writer) => self.explain_outputs(&[writer.output()?], mode),
            None => Err(Error::plain("only a query or a write has a plan").at(&statement.origin)),
        }
    }

    /// The write that a statement stands for, not yet run; `None` if it has no rows to write.
    pub(crate) fn writer(&self, statement: &Statement) -> Result<Option<DataFrameWriter>> {
        let writer = self.runtime().install(|| match &statement.kind {
            StatementKind::WriteDirectory {
                files,
                query,
                query_origin,
            } => self.directory_writer(files, query, query_origin).map(Some),
            StatementKind::Insert(insert) if let Some(backend) = self.backend() => self
                .insert_on(&**backend, insert, &statement.origin)
                .map(Some),
            StatementKind::Insert(insert) => self.insert_writer(insert).map(Some),
            StatementKind::CreateTable(table) => self.create_table_as(table),
            _ => Ok(None),
        });
        writer.map_err(|error| error.at(&statement.origin))
    }

    pub(crate) fn execute_here(&self, statement: &Statement) -> Result<Option<DataFrame>> {
        match &statement.kind {
            StatementKind::Query(query) => return self.query(query, &statement.origin).map(Some),
            StatementKind::Describe(query) => return self.describe(query).map(Some),
            StatementKind::ShowColumns(query) => return self.show_columns(query).map(Some),
            StatementKind::Show(what, like) => return self.show(*what, like.as_deref()).map(Some),
            StatementKind::ShowSetting(key) => return self.show_settings(key.clone()).map(Some),
            StatementKind::Explain {
                statement,
                extended,
            } => return self.show_plan(statement, *extended).map(Some),
            StatementKind::CreateView {
                name,
                replace,
                definition,
            } => self.define_view(name, view_definition(definition), *replace)?,
            StatementKind::DropView { name, if_exists } => {
                if !self.drop_view(name) && !if_exists {
                    self.table(name)?;
                    let message = format!("`{name}` is a table, not a view");
                    let error = Error::new("WRONG_COMMAND_FOR_OBJECT_TYPE", message);
                    return Err(error.with_help("use DROP TABLE"));
                }
            }
            StatementKind::CreateFunction { function, replace } => {
                self.define_function(function, *replace)?;
            }
            StatementKind::DropFunction { name, if_exists } => {
                let dropped = self.0.catalog.lock().functions.remove(&name.to_lowercase());
                if dropped.is_none() && !if_exists {
                    let message = format!("there is no temporary function `{name}`");
                    return Err(Error::new("ROUTINE_NOT_FOUND", message));
                }
            }
            StatementKind::WriteDirectory { .. } | StatementKind::Insert(_) => {
                return Err(Error::internal("a write was taken for a command"));
            }
            StatementKind::CreateTable(table) => self.create_table(table)?,
            StatementKind::DropTable { name, if_exists } => {
                self.drop_view_or_table(name, *if_exists)?;
            }
            StatementKind::CreateDatabase {
                name,
                if_not_exists,
            } => self.create_database(name, *if_not_exists)?,
            StatementKind::Use(database) => {
                self.check_database_exists(database)?;
                self.0.catalog.lock().database = Some(database.to_lowercase());
            }
            StatementKind::Set(key, value) => self.set(key, value)?,
            StatementKind::Reset(key) => self.0.conf.write().reset(key.as_deref())?,
            // The optimizer decides for each run what to compute once and keep.
            StatementKind::Cache {
                if_exists: true, ..
            }
            | StatementKind::ClearCache => {}
            StatementKind::Cache { name, .. } => drop(self.table(name)?),
            StatementKind::Unparsed(error) => return Err(error.clone()),
            StatementKind::Refresh(name) => {
                self.refresh_view(name);
                self.table(name)?;
            }
        }
        Ok(None)
    }

    fn drop_view_or_table(&self, name: &[Name], if_exists: bool) -> Result<()> {
        if let [view] = name
            && self.drop_view(view)
        {
            return Ok(());
        }
        let may_be_missing = if_exists || self.is_dry_run();
        match self.drop_table(name) {
            Err(error) if may_be_missing && error.class() == Some("TABLE_OR_VIEW_NOT_FOUND") => {
                Ok(())
            }
            dropped => dropped,
        }
    }

    pub(crate) fn query(&self, query: &Query, origin: &Origin) -> Result<DataFrame> {
        let frame = match self.backend() {
            Some(backend) => {
                let text = crate::backend::joined(&query.leading_with, origin);
                self.query_on(&**backend, &text, |resolver| resolver.query(query))?
            }
            None => self.frame(|resolver| resolver.query(query))?,
        };
        Ok(frame.written_at(origin))
    }

    fn directory_writer(
        &self,
        files: &Files,
        query: &Query,
        at: &Origin,
    ) -> Result<DataFrameWriter> {
        let writer = self.query(query, at)?.write().format(&files.format);
        Ok(writer
            .mode(SaveMode::Overwrite)
            .options(files.options.iter().cloned()))
    }

    fn define_function(&self, function: &Arc<SqlFunction>, replace: bool) -> Result<()> {
        let key = function.name.to_lowercase();
        let exists = self.0.catalog.lock().functions.contains_key(&key)
            || self.0.functions.read().kind(&key).is_some();
        if exists && !replace {
            let message = format!("the function `{}` already exists", function.name);
            return Err(Error::new("ROUTINE_ALREADY_EXISTS", message));
        }
        self.frame(|resolver| {
            resolver
                .check_function(function)
                .map(|()| Plan::one_row().into())
        })?;
        self.0
            .catalog
            .lock()
            .functions
            .insert(key, function.clone());
        Ok(())
    }
}

fn view_definition(written: &ViewDefinition) -> Definition {
    match written {
        ViewDefinition::Query(query, names) => Definition::Query(query.clone(), names.clone()),
        ViewDefinition::Files(files, schema) => Definition::Files(SourceRequest {
            format: files.format.clone(),
            paths: Vec::new(),
            options: files.options.iter().cloned().collect(),
            schema: schema.clone(),
        }),
    }
}
