//! Resolves queries against a session's names, and plans its views from their definitions.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::sync::Arc;

use tributary_catalog::{StoredSql, TableDefinition, TablePlace};
use tributary_plan::{AsOf, Error, Origin, Plan, Result, Settings, Source, SourceText, View};
use tributary_sql::ast::{Constant, Name, SchemaBinding, SqlFunction, StatementKind, same_name};
use tributary_sql::{Found, Relation, Resolver, StoredColumn, StoredView};

use super::catalog::{self, SessionCatalog, Tables, WarehouseTable};
use super::conf::Conf;
use super::views::{Definition, Entry};
use super::{Session, pending, variables};

/// The database of the global temporary views.
pub(crate) const GLOBAL_DATABASE: &str = "global_temp";

/// Gives `work` a resolver that knows the session's names, for something other than a query.
pub(crate) fn with_resolver<T: Send>(
    session: &Session,
    work: impl FnOnce(&mut Resolver) -> Result<T> + Send,
) -> Result<T> {
    let settings = session.settings();
    session.install(|| Lookup::new(session, &settings, session.database()).resolve(work))
}

/// Gives `build` a resolver that knows the session's names.
pub(crate) fn resolve(
    session: &Session,
    settings: &Settings,
    build: impl FnOnce(&mut Resolver) -> Result<Relation> + Send,
) -> Result<Relation> {
    session.install(|| {
        let lookup = Lookup::new(session, settings, session.database());
        let relation = lookup.resolve(|resolver| {
            resolver.enter(&session.outer_scopes);
            build(resolver)
        })?;
        if lookup.reads_clock.get() && session.state.conf.read().has_wall_clock() {
            lookup.catalog.check_clock_can_be_set()?;
        }
        relation.within_limits()
    })
}

/// As [`resolve`], for a query whose SQL is at `text`. A backend is sent that text, and `build`
/// then only gives the plan that lineage describes.
pub(crate) fn resolve_query(
    session: &Session,
    text: impl Fn() -> Origin,
    build: impl FnOnce(&mut Resolver) -> Result<Relation> + Send,
) -> Result<Relation> {
    let (settings, catalog) = (session.settings(), catalog::of(session));
    let ours = match catalog.plans_queries() {
        true => Some(resolve(session, &settings, build)?),
        false => reopen_views(session).map(|()| None)?,
    };
    match catalog.delegate_query(&text, ours.as_ref())? {
        Some(plan) => resolve(session, &settings, |_| Ok(plan.into())),
        None => ours.ok_or_else(|| Error::internal("a query was neither planned nor delegated")),
    }
}

pub(crate) fn define_view(
    session: &Session,
    name: &str,
    definition: Definition,
    replace: bool,
) -> Result<()> {
    check_is_new(name, !replace && session.views().contains(name))?;
    let entry = planned_entry(session, name, definition)?;
    session.views().define(entry)
}

/// `name` starts with `global_temp.`.
pub(crate) fn define_global_view(
    session: &Session,
    name: &str,
    definition: Definition,
    replace: bool,
) -> Result<()> {
    let key = name.to_lowercase();
    check_is_new(name, !replace && session.global_views().contains_key(&key))?;
    let entry = planned_entry(session, name, definition)?;
    if entry.reads.contains(&key) {
        return Err(Error::new(
            "RECURSIVE_VIEW",
            format!("the view `{name}` would read itself"),
        ));
    }
    session.views().refresh(&key);
    session.global_views().insert(key, entry);
    Ok(())
}

/// The key of the global view that has this name, if it is such a name.
pub(crate) fn global_key(name: &[Name]) -> Option<String> {
    matches!(name, [database, _] if same_name(database, GLOBAL_DATABASE))
        .then(|| name.join(".").to_lowercase())
}

fn check_is_new(name: &str, exists: bool) -> Result<()> {
    if exists {
        let message = format!("the view `{name}` already exists");
        return Err(Error::new("TEMP_TABLE_OR_VIEW_ALREADY_EXISTS", message)
            .with_name_parameter("relationName", [name]));
    }
    Ok(())
}

fn planned_entry(session: &Session, name: &str, definition: Definition) -> Result<Entry> {
    let mut entry = Entry {
        name: name.into(),
        definition,
        settings: session.settings(),
        database: session.database(),
        view: None,
        reads: BTreeSet::new(),
        reads_clock: false,
        is_cached: false,
        statement: None,
    };
    session.install(|| plan_view(session, &mut entry))?;
    Ok(entry)
}

/// A stored view as the resolver needs it. `settings` are those of the query that reads it.
pub(crate) fn stored_view(
    place: &TablePlace,
    view: &TableDefinition,
    sql: &StoredSql,
    settings: &Settings,
) -> Result<StoredView> {
    let column = |(field, source): (&tributary_plan::Field, &String)| StoredColumn {
        source: source.as_str().into(),
        field: field.clone(),
    };
    let binding = SchemaBinding::NAMES
        .into_iter()
        .find(|(name, _)| *name == sql.binding);
    Ok(StoredView {
        name: place.full_name(),
        query: stored_text("view", place, sql),
        home: sql.database.as_str().into(),
        settings: Settings {
            now: settings.now,
            seeds: settings.seeds.clone(),
            memory: settings.memory.clone(),
            ..Conf::new(&sql.settings, false)?.settings()
        },
        binding: binding.map(|(_, it)| it).unwrap_or_default(),
        columns: view
            .schema
            .iter()
            .zip(&sql.query_columns)
            .map(column)
            .collect(),
    })
}

fn stored_text(kind: &str, place: &TablePlace, sql: &StoredSql) -> Arc<SourceText> {
    Arc::new(SourceText {
        text: sql.text.clone(),
        file: Some(format!("the {kind} {}", place.name)),
        ..SourceText::default()
    })
}

/// Finds a function in the catalog. A name of one part is in the current database.
pub(crate) fn stored_function(
    session: &Session,
    name: &[Name],
) -> Result<Option<Arc<SqlFunction>>> {
    let tables = Tables::of(session);
    // What cannot be a function's name is no function.
    let Some(place) = tables
        .function_place(name)
        .ok()
        .filter(|_| session.backend().is_none())
    else {
        return Ok(None);
    };
    let Some(sql) = tables.definition(&place)?.and_then(|it| it.sql) else {
        return Ok(None);
    };
    let mut settings = Settings::default();
    for (key, value) in &sql.settings {
        settings.given.set(key, value);
    }
    let parsed = tributary_sql::parse_script(&stored_text("function", &place, &sql))?.pop();
    let no_names = |_: &_| {
        Err(Error::unsupported(
            "a computed IDENTIFIER in a stored function",
        ))
    };
    let parsed =
        parsed.map(|it| tributary_sql::parse_again(&it, settings.timestamp_type(), no_names));
    match parsed.transpose()?.map(|it| it.kind) {
        Some(StatementKind::CreateFunction { function, .. }) => Ok(Some(Arc::new(SqlFunction {
            home: Some(sql.database.into()),
            ..SqlFunction::clone(&function)
        }))),
        _ => Err(Error::plain(format!(
            "the definition in {} is not a function's",
            place.folder
        ))),
    }
}

/// Opens the views of files that were refreshed. A backend that plans by itself looks up no view
/// here, and would go on reading their old files.
pub(crate) fn reopen_views(session: &Session) -> Result<()> {
    let is_stale =
        |entry: &&Entry| entry.view.is_none() && !matches!(entry.definition, Definition::Query(..));
    let stale = Vec::from_iter(session.views().entries().filter(is_stale).cloned());
    for mut entry in stale {
        plan_view(session, &mut entry)?;
        session.views().update(entry);
    }
    Ok(())
}

/// Finds a view, and plans it again if it was refreshed or if it reads a clock that has moved. The
/// rows of a cached view keep the time at which they were computed.
fn current_view(session: &Session, name: &str, now: i64) -> Result<Option<Entry>> {
    let Some(mut entry) = session.views().get(name).cloned() else {
        return Ok(None);
    };
    let is_outdated = entry.reads_clock && !entry.is_cached && entry.settings.now != now;
    if entry.view.is_none() || is_outdated {
        Arc::make_mut(&mut entry.settings).now = now;
        plan_view(session, &mut entry)?;
        session.views().update(entry.clone());
    }
    Ok(Some(entry))
}

fn plan_view(session: &Session, entry: &mut Entry) -> Result<()> {
    let (catalog, settings) = (catalog::of(session), &entry.settings);
    let plan = match &entry.definition {
        Definition::Query(query, names) => {
            let lookup = Lookup::new(session, settings, entry.database.clone());
            let mut relation = lookup.resolve(|resolver| resolver.query(query))?;
            if !names.is_empty() {
                relation = relation.renamed(names, "CREATE_VIEW_COLUMN_ARITY_MISMATCH")?;
            }
            entry.reads_clock = lookup.reads_clock.get();
            entry.reads = lookup.reads.into_inner();
            relation.plan()
        }
        Definition::Files(files) => Plan::scan(catalog.source(files, settings)?),
        Definition::Path(path) => Plan::scan(catalog.path(path, settings)?),
        Definition::Fixed(plan) => plan.clone(),
        Definition::Rebuilt(build) => build()?,
    };
    // A view that SQL defines goes to a backend as its statement, when that is run.
    if entry.statement.is_some() || !matches!(entry.definition, Definition::Query(..)) {
        catalog.mirror_view(&entry.name, &plan, entry.statement.as_ref())?;
    }
    let name = entry.name.clone();
    let view = entry.view.insert(Arc::new(View { name, plan }));
    if entry.is_cached {
        session.cache().add_view(view);
    }
    Ok(())
}

/// The session as the resolver sees it. It notes what the query depends on.
struct Lookup<'a> {
    session: &'a Session,
    catalog: Box<dyn SessionCatalog + 'a>,
    settings: &'a Settings,
    database: String,
    /// The keys of the views, the variables and the definitions that were asked for.
    reads: RefCell<BTreeSet<String>>,
    reads_clock: Cell<bool>,
}

impl<'a> Lookup<'a> {
    fn new(session: &'a Session, settings: &'a Settings, database: String) -> Self {
        Self {
            session,
            catalog: catalog::of(session),
            settings,
            database,
            reads: RefCell::default(),
            reads_clock: Cell::new(false),
        }
    }

    fn resolve<T>(&self, build: impl FnOnce(&mut Resolver) -> Result<T>) -> Result<T> {
        let functions = self.session.state.functions.read().clone();
        build(&mut Resolver::new(self, &functions, self.settings))
    }
}

impl tributary_sql::Catalog for Lookup<'_> {
    fn view(&self, name: &[Name]) -> Result<Option<Arc<View>>> {
        let entry = match (name, global_key(name)) {
            ([name], _) => current_view(self.session, name, self.settings.now)?,
            // Another session may have changed what a global view reads, so it is planned each time.
            (_, Some(key)) => {
                let mut entry = self.session.global_views().get(&key).cloned();
                if let Some(entry) = &mut entry {
                    Arc::make_mut(&mut entry.settings).now = self.settings.now;
                    plan_view(self.session, entry)?;
                    self.reads.borrow_mut().extend(entry.reads.clone());
                }
                entry
            }
            _ => None,
        };
        let Some(entry) = entry else {
            return Ok(None);
        };
        self.reads
            .borrow_mut()
            .insert(name.join(".").to_lowercase());
        self.reads_clock.update(|reads| reads || entry.reads_clock);
        Ok(entry.view)
    }

    fn has_view(&self, name: &[Name]) -> bool {
        matches!(name, [name] if self.session.views().contains(name))
            || global_key(name).is_some_and(|key| self.session.global_views().contains_key(&key))
    }

    fn view_names(&self) -> Vec<String> {
        self.session.relation_names()
    }

    fn temporary_function(&self, name: &str) -> Option<Arc<SqlFunction>> {
        self.session.sql_functions().get(name).cloned()
    }

    fn stored_function(&self, name: &[Name]) -> Result<Option<Arc<SqlFunction>>> {
        let place = Tables::of(self.session).function_place(name);
        self.reads
            .borrow_mut()
            .extend(place.map(|it| pending::dependency_key(&it)));
        stored_function(self.session, name)
    }

    fn variable(&self, name: &[Name]) -> Option<(Constant, usize)> {
        let (value, length) = self.session.variable_at_start(name)?;
        self.reads
            .borrow_mut()
            .insert(variables::dependency_key(&name[length - 1]));
        Some((value, length))
    }

    fn current_database(&self) -> Name {
        self.database.as_str().into()
    }

    fn note_clock_is_read(&self) {
        self.reads_clock.set(true);
    }

    fn table(&self, name: &[Name], database: &str) -> Result<Option<Found>> {
        let Some((place, table)) = self.catalog.definition(name, database)? else {
            let table = self.catalog.table(name, database, self.settings)?;
            let source = table.map(|it| it.scan(None, self.settings)).transpose()?;
            return Ok(source.map(|it| Found::Table(name.to_vec(), Plan::scan(it))));
        };
        self.reads
            .borrow_mut()
            .insert(pending::dependency_key(&place));
        Ok(Some(match &table.sql {
            Some(sql) => Found::View(Box::new(stored_view(&place, &table, sql, self.settings)?)),
            None => Found::Table(
                place.full_name(),
                WarehouseTable::new(self.session, &place, &table).plan(self.settings)?,
            ),
        }))
    }

    fn table_as_of(&self, name: &[Name], database: &str, as_of: &AsOf) -> Result<Arc<dyn Source>> {
        let keeps_no_versions = || Error::unsupported("AS OF on a table that keeps no versions");
        let files = match name {
            [view] if self.session.views().contains(view) => return Err(keeps_no_versions()),
            [format, path] => self.catalog.versioned_files(format, path)?,
            _ => None,
        };
        let table = match files {
            Some(files) => files,
            None => catalog::existing_table(self.session, name, database)?,
        };
        match table.capabilities().travels_in_time {
            true => table.scan(Some(as_of), self.settings),
            false => Err(keeps_no_versions()),
        }
    }

    fn files(&self, format: &str, path: &str) -> Result<Option<Arc<dyn Source>>> {
        self.catalog.files(format, path, self.settings)
    }
}
