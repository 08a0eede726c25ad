//! Temporary views and SQL functions.
//!
//! As in Spark, a view made by SQL follows the views that it reads when they are replaced, and a
//! view of files follows what this session writes to them. Such a view is forgotten when that
//! happens, and made again from its definition when it is next used. One that reads the clock is
//! made again for each statement.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use tributary_catalog::{DEFAULT_DATABASE, comparable_path, overlaps, path_of};
use tributary_io::{Location, Removal, SourceRequest};
use tributary_plan::{DatasetName, Error, Node, Origin, Plan, Result, Settings, Source, View};
use tributary_sql::ast::{Name, Query, SqlFunction};

use super::Session;
use super::lookup::Lookup;

/// Keyed by names in lower case.
#[derive(Clone, Default)]
pub(super) struct Catalog {
    views: BTreeMap<String, Entry>,
    /// From `USE`.
    pub database: Option<String>,
    pub functions: BTreeMap<String, Arc<SqlFunction>>,
}

#[derive(Clone)]
pub(super) struct Entry {
    name: Name,
    definition: Definition,
    /// Those in force when it was defined.
    settings: Arc<Settings>,
    database: String,
    pub view: Option<Arc<View>>,
    /// The keys of the views that its definition names.
    reads: BTreeSet<String>,
    pub reads_clock: bool,
    /// The statement that has defined it on a backend too.
    statement: Option<Origin>,
}

#[derive(Clone)]
pub(crate) enum Definition {
    Query(Arc<Query>, Vec<Name>),
    Files(SourceRequest),
    Path(String),
    /// A DataFrame, which stays what it was.
    Fixed(Plan),
}

impl Catalog {
    pub fn has_view(&self, name: &str) -> bool {
        self.views.contains_key(&name.to_lowercase())
    }

    pub fn view_names(&self) -> Vec<String> {
        let entries = self.views.values();
        entries.map(|entry| entry.name.to_string()).collect()
    }

    /// The view, and all that read it through any number of others.
    fn dependents(&self, key: &str) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        let mut pending = vec![key];
        while let Some(key) = pending.pop() {
            if found.insert(key.to_owned()) {
                let readers = self.views.iter().filter(|(_, it)| it.reads.contains(key));
                pending.extend(readers.map(|(key, _)| key.as_str()));
            }
        }
        found
    }

    fn forget(&mut self, key: &str) {
        for dependent in self.dependents(key) {
            self.views.entry(dependent).and_modify(|it| it.view = None);
        }
    }

    fn forget_all(&mut self, is_affected: impl Fn(&Entry) -> bool) {
        let affected = self.views.iter().filter(|(_, entry)| is_affected(entry));
        for key in Vec::from_iter(affected.map(|(key, _)| key.clone())) {
            self.forget(&key);
        }
    }
}

impl Session {
    pub(crate) fn database(&self) -> String {
        let used = self.0.catalog.lock().database.clone();
        used.unwrap_or_else(|| DEFAULT_DATABASE.into())
    }

    pub(crate) fn open(
        &self,
        files: &SourceRequest,
        settings: &Settings,
    ) -> Result<Arc<dyn Source>> {
        let paths = files.paths.iter().map(String::as_str);
        for path in paths.chain(files.options.get("path")) {
            self.make_current(path)?;
        }
        // A query or a database's own view may read any table of its server.
        if let Some(dataset) = tributary_connectors::dataset_of(&files.format, &files.options) {
            self.commit_writes_at(dataset.namespace.as_ref())?;
        }
        self.open_source(files, settings)
    }

    /// Sees to it that a path holds what the transaction's earlier statements have left there.
    pub(crate) fn make_current(&self, written: &str) -> Result<()> {
        let path = comparable_path(written);
        self.commit_writes_at(&path)?;
        let mut changes = self.table_changes().into_iter();
        match changes.find(|it| it.removes == Removal::All && path.starts_with(it.place.path())) {
            Some(change) if !self.is_dry_run() => {
                let message = format!(
                    "{written} was dropped with the table `{}`",
                    change.place.name
                );
                Err(Error::new("PATH_NOT_FOUND", message))
            }
            _ => Ok(()),
        }
    }

    /// By what the path holds.
    fn open_path(&self, path: &str, settings: &Settings) -> Result<Arc<dyn Source>> {
        self.make_current(path)?;
        let Some(format) = tributary_io::logged::format_at(&Location::parse(path, settings)?)?
        else {
            return tributary_io::open_table(path, settings);
        };
        let table = SourceRequest {
            format: format.into(),
            paths: vec![path.into()],
            ..SourceRequest::default()
        };
        self.open_source(&table, settings)
    }

    pub(crate) fn define_view(
        &self,
        name: &str,
        definition: Definition,
        replace: bool,
    ) -> Result<()> {
        let key = name.to_lowercase();
        if !replace && self.0.catalog.lock().views.contains_key(&key) {
            let message = format!("the view `{name}` already exists");
            return Err(Error::new("TEMP_TABLE_OR_VIEW_ALREADY_EXISTS", message)
                .with_name_parameter("relationName", [name]));
        }
        let mut entry = Entry {
            name: name.into(),
            definition,
            settings: self.settings(),
            database: self.database(),
            view: None,
            reads: BTreeSet::new(),
            reads_clock: false,
            statement: None,
        };
        self.runtime().install(|| self.make_view(&mut entry))?;
        let mut catalog = self.0.catalog.lock();
        if !catalog.dependents(&key).is_disjoint(&entry.reads) {
            let message = format!("the view `{name}` would read itself");
            return Err(Error::new("RECURSIVE_VIEW", message));
        }
        catalog.forget(&key);
        catalog.views.insert(key, entry);
        Ok(())
    }

    /// The format and options of a view that was made `USING` a connector.
    pub(crate) fn connector_view(&self, name: &str) -> Option<SourceRequest> {
        let key = name.to_lowercase();
        let definition = self.0.catalog.lock().views.get(&key)?.definition.clone();
        let Definition::Files(request) = definition else {
            return None;
        };
        matches!(self.connector(&request.format), Ok(Some(_))).then_some(request)
    }

    pub(crate) fn has_view(&self, name: &str) -> bool {
        self.0.catalog.lock().has_view(name)
    }

    /// Whether there was such a view.
    pub fn drop_view(&self, name: &str) -> bool {
        let (key, mut catalog) = (name.to_lowercase(), self.0.catalog.lock());
        catalog.forget(&key);
        catalog.views.remove(&key).is_some()
    }

    /// Gives the view's plan, if our planner has it.
    pub(crate) fn note_statement_of_view(&self, name: &str, text: &Origin) -> Option<Plan> {
        let mut catalog = self.0.catalog.lock();
        let entry = catalog.views.get_mut(&name.to_lowercase())?;
        entry.statement = Some(text.clone());
        entry.view.as_ref().map(|view| view.plan.clone())
    }

    /// A backend that plans by itself looks up no view here, so those of files that were forgotten are made now.
    pub(crate) fn reopen_views(&self) -> Result<()> {
        let is_stale = |entry: &&Entry| {
            entry.view.is_none() && !matches!(entry.definition, Definition::Query(..))
        };
        let catalog = self.0.catalog.lock();
        let stale = Vec::from_iter(catalog.views.values().filter(is_stale).cloned());
        drop(catalog);
        for mut entry in stale {
            self.make_view(&mut entry)?;
            let key = entry.name.to_lowercase();
            self.0.catalog.lock().views.insert(key, entry);
        }
        Ok(())
    }

    pub(crate) fn refresh_view(&self, name: &str) {
        self.0.catalog.lock().forget(&name.to_lowercase());
    }

    /// Makes the views of a dataset that has just been written list their files again.
    pub(crate) fn refresh_views_at(&self, written: &Path) {
        let is_written = |read: DatasetName| overlaps(&path_of(&read), written);
        let is_affected = |view: &Arc<View>| {
            let mut affected = false;
            view.plan.walk(&mut |plan| {
                if let Node::Scan(scan) = plan.node() {
                    affected |= scan.source.dataset().is_some_and(is_written);
                }
            });
            affected
        };
        let mut catalog = self.0.catalog.lock();
        catalog.forget_all(|entry| entry.view.as_ref().is_some_and(is_affected));
    }

    /// The same for every view of a database or a Kafka cluster.
    pub(crate) fn refresh_views_of_server(&self, namespace: &str) {
        let is_there = |entry: &Entry| match &entry.definition {
            Definition::Files(it) => tributary_connectors::dataset_of(&it.format, &it.options)
                .is_some_and(|dataset| dataset.namespace == namespace),
            _ => false,
        };
        self.0.catalog.lock().forget_all(is_there);
    }

    /// Made again if it was forgotten, or if it reads the clock and the time is another.
    pub(super) fn current_view(&self, key: &str, now: i64) -> Result<Option<Entry>> {
        let Some(mut entry) = self.0.catalog.lock().views.get(key).cloned() else {
            return Ok(None);
        };
        if entry.view.is_none() || entry.reads_clock && entry.settings.now != now {
            Arc::make_mut(&mut entry.settings).now = now;
            self.make_view(&mut entry)?;
            let mut catalog = self.0.catalog.lock();
            catalog.views.insert(key.to_owned(), entry.clone());
        }
        Ok(Some(entry))
    }

    fn make_view(&self, entry: &mut Entry) -> Result<()> {
        let settings = &entry.settings;
        let plan = match &entry.definition {
            Definition::Query(query, names) => {
                let lookup = Lookup::new(self, settings, entry.database.clone());
                let mut relation = lookup.resolve(|resolver| resolver.query(query))?;
                if !names.is_empty() {
                    relation = relation.renamed(names, "CREATE_VIEW_COLUMN_ARITY_MISMATCH")?;
                }
                entry.reads_clock = lookup.reads_clock.get();
                entry.reads = lookup.reads.into_inner();
                relation.plan()
            }
            Definition::Files(files) => Plan::scan(self.open(files, settings)?),
            Definition::Path(path) if let Some(backend) = self.backend() => {
                Plan::scan(self.open(&backend.guess(self, path)?, settings)?)
            }
            Definition::Path(path) => Plan::scan(self.open_path(path, settings)?),
            Definition::Fixed(plan) => plan.clone(),
        };
        match (self.backend(), &entry.definition, &entry.statement) {
            (Some(backend), _, Some(text)) => {
                backend.fix_random_view(self, &entry.name, &plan, text)?
            }
            // A view that SQL defines goes to a backend as its statement.
            (None, ..) | (_, Definition::Query(..), _) => {}
            (Some(backend), ..) => backend.define_view(self, &entry.name, &plan)?,
        }
        let name = entry.name.clone();
        entry.view = Some(Arc::new(View { name, plan }));
        Ok(())
    }
}
