//! What statements mean in a session that has a backend. Their text goes to it as it was written.

use std::sync::Arc;

use tributary_plan::{Error, Origin, Plan, Result, SaveMode, Source, SourceText, Span};
use tributary_sql::Relation;
use tributary_sql::Resolver;
use tributary_sql::ast::{Insert, Name, Statement, StatementKind, ViewDefinition, same_name};

use super::{Backend, TableWrite};
use crate::names::qualified;
use crate::{DataFrame, DataFrameWriter, Session};

impl Session {
    /// Does on the backend what a statement changes or asks about, and here what our planner must know of it.
    pub(crate) fn execute_on(
        &self,
        backend: &dyn Backend,
        statement: &Statement,
    ) -> Result<Option<DataFrame>> {
        use StatementKind::*;
        match &statement.kind {
            // These come to the backend as frames, sources, sinks and settings.
            Query(_) | Reset(_) | ShowSetting(_) | Cache { .. } | ClearCache => {
                return self.execute_here(statement);
            }
            CreateView {
                definition: ViewDefinition::Files(..),
                ..
            } => return self.execute_here(statement),
            Set(..) => match self.execute_here(statement) {
                Err(error)
                    if error.class() == Some("UNSUPPORTED_FEATURE") && !backend.is_planned() => {}
                set => return set,
            },
            CreateView { .. } | CreateFunction { .. } | DropFunction { .. }
                if backend.is_planned() =>
            {
                self.execute_here(statement)?;
            }
            CreateView { name, .. } | DropView { name, .. } => drop(self.drop_view(name)),
            DropTable { name, .. } if matches!(&name[..], [view] if self.drop_view(view)) => {}
            CreateTable(_) | DropTable { .. } | CreateDatabase { .. } if self.is_dry_run() => {
                return Ok(None);
            }
            // Only our planner can hide the table from later statements while its drop waits.
            DropTable { name, .. }
                if backend.is_planned() && self.catalog_table(backend, name)?.is_some() =>
            {
                let table = backend.table_dataset(self, name)?;
                self.refresh_views_at(&tributary_catalog::path_of(&table));
                self.drop_on_backend_later(table, &statement.origin);
                return Ok(None);
            }
            CreateTable(_) | DropTable { .. } | CreateDatabase { .. } => {
                self.commit_writes()?;
                self.commit_backend_drops()?;
            }
            Use(_) | Show(..) if !self.dropped_on_backend().is_empty() => {
                self.commit_writes()?;
                self.commit_backend_drops()?;
            }
            Refresh(name) => self.refresh_view(name),
            _ => {}
        }
        self.reopen_views()?;
        let result = backend.command(self, &statement.origin)?;
        if let CreateView { name, .. } = &statement.kind
            && let Some(plan) = self.note_statement_of_view(name, &statement.origin)
        {
            backend.fix_random_view(self, name, &plan, &statement.origin)?;
        }
        let rows = result.filter(|_| statement.gives_rows());
        rows.map(|plan| self.frame(|_| Ok(plan.into()))).transpose()
    }

    /// The frame of a query, whose text is at `text` and which `resolve` plans.
    pub(crate) fn query_on(
        &self,
        backend: &dyn Backend,
        text: &Origin,
        resolve: impl FnOnce(&mut Resolver) -> Result<Relation> + Send,
    ) -> Result<DataFrame> {
        let ours = match backend.is_planned() {
            true => Some(self.frame(resolve)?.plan()),
            false => self.reopen_views().map(|()| None)?,
        };
        self.frame(|_| backend.query(self, text, ours).map(Plan::into))
    }

    pub(crate) fn named_table_on(&self, backend: &dyn Backend, name: &[Name]) -> Result<DataFrame> {
        let query = SourceText::new(format!("SELECT * FROM {}", qualified(name)));
        let text = Origin::new(&query, 0..query.text.len());
        self.query_on(backend, &text, |resolver| resolver.named_table(name))
    }

    pub(crate) fn catalog_table(
        &self,
        backend: &dyn Backend,
        name: &[Name],
    ) -> Result<Option<Arc<dyn Source>>> {
        if self.has_pending_writes()
            && let Ok(dataset) = backend.table_dataset(self, name)
        {
            self.commit_writes_at(&tributary_catalog::path_of(&dataset))?;
        }
        match self.is_dropped_on(backend, name) {
            true => Ok(None),
            false => backend.table(self, name),
        }
    }

    /// Whether the transaction has dropped a table that the backend still has.
    pub(crate) fn is_dropped_on(&self, backend: &dyn Backend, name: &[Name]) -> bool {
        let dropped = self.dropped_on_backend();
        !dropped.is_empty()
            && (backend.table_dataset(self, name)).is_ok_and(|it| dropped.contains(&it))
    }

    /// The backend puts the query's columns in their places. They are given the table's names for lineage's sake.
    pub(crate) fn insert_on(
        &self,
        backend: &dyn Backend,
        insert: &Insert,
        text: &Origin,
    ) -> Result<DataFrameWriter> {
        let shown = insert.table.join(".");
        if matches!(&insert.table[..], [name] if self.has_view(name)) {
            return Err(Error::unsupported(
                "on another engine, INSERT into a temporary view",
            ));
        }
        let table = self.catalog_table(backend, &insert.table)?;
        let missing = || {
            Error::new(
                "TABLE_OR_VIEW_NOT_FOUND",
                format!("there is no table `{shown}`"),
            )
        };
        let schema = table.ok_or_else(missing)?.schema().clone();
        let mut frame = self.query(&insert.query, &insert.query_origin)?;
        if !insert.by_name {
            let is_fixed = |name: &Name| {
                let mut keys = insert.partition.iter();
                keys.any(|(key, value)| value.is_some() && same_name(key, name))
            };
            let names: Vec<&Name> = match &insert.columns[..] {
                [] => schema
                    .iter()
                    .map(|it| &it.name)
                    .filter(|it| !is_fixed(it))
                    .collect(),
                listed => listed.iter().collect(),
            };
            let (wanted, given) = (names.len(), frame.schema().len());
            if wanted != given {
                let message =
                    format!("`{shown}` takes {wanted} columns here, and the query has {given}");
                return Err(Error::new("INSERT_COLUMN_ARITY_MISMATCH", message));
            }
            frame = frame.to_df(names.into_iter().map(|name| &**name))?;
        }
        let head = text.span().zip(insert.query_origin.span());
        let head =
            head.and_then(|(all, query)| all.source.text.get(all.range.start..query.range.start));
        let head = head.ok_or_else(|| Error::internal("an INSERT has no text"))?;
        let mut writer = frame.write().mode(match insert.overwrite {
            true => SaveMode::Overwrite,
            false => SaveMode::Append,
        });
        writer.table = Some(TableWrite {
            name: insert.table.clone(),
            insert: Some(head.to_owned()),
        });
        Ok(writer)
    }
}

/// `WITH ... INSERT ... query` as `WITH ... (query)`. Every other character keeps its place, for errors to point at.
pub(crate) fn joined(with: &Origin, query: &Origin) -> Origin {
    let (Some(with), Some(Span { source, range })) = (with.span(), query.span()) else {
        return query.clone();
    };
    let between = source.text[with.range.end..range.start].bytes().skip(1);
    let blank = String::from_iter(between.map(|byte| if byte == b'\n' { '\n' } else { ' ' }));
    let (before, query) = (&source.text[..with.range.end], &source.text[range.clone()]);
    let mut substitutions = source.substitutions.clone();
    substitutions.retain(|it| {
        it.range.end <= with.range.end || range.start <= it.range.start && it.range.end <= range.end
    });
    let joined = Arc::new(SourceText {
        text: format!("{before}({blank}{query})"),
        file: source.file.clone(),
        lines_before: source.lines_before,
        step: source.step.clone(),
        substitutions,
    });
    Origin::new(&joined, with.range.start..range.end + 1)
}
