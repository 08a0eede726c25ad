//! The temporary views of a session, and which of them read which.
//!
//! As in Spark, a view made by SQL follows the views that it reads when they are replaced, and a
//! view of files follows what this session writes to them. Such a view loses its plan when that
//! happens, and `lookup` plans it again from its definition when it is next used.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tributary_catalog::{literal_part, overlapping, path_of};
use tributary_io::SourceRequest;
use tributary_plan::{Error, HashSet, Node, Origin, Plan, Reference, Result, Settings, View};
use tributary_sql::ast::{Name, Query};

/// A view's key is its name in lower case. The indexes spare each statement a look at every view.
#[derive(Clone, Default)]
pub(crate) struct Views {
    entries: BTreeMap<String, Entry>,
    /// The keys of the views that name each view.
    by_view_read: Index<String>,
    /// The keys of the views that scan what is at each path.
    by_path_read: Index<PathBuf>,
    /// The keys of the views of each database or Kafka cluster, by its namespace.
    by_server: Index<String>,
    /// The paths that each view has in `by_path_read`.
    paths_read: BTreeMap<String, BTreeSet<PathBuf>>,
}

type Index<K> = BTreeMap<K, BTreeSet<String>>;

/// Adds a view's key to an index, under each of `terms`.
fn index<K: Ord>(index: &mut Index<K>, terms: impl IntoIterator<Item = K>, key: &str) {
    for term in terms {
        index.entry(term).or_default().insert(key.to_owned());
    }
}

/// Takes back what [`index`] has added.
fn unindex<K: Ord>(index: &mut Index<K>, terms: impl IntoIterator<Item = K>, key: &str) {
    for term in terms {
        if index
            .get_mut(&term)
            .is_some_and(|keys| keys.remove(key) && keys.is_empty())
        {
            index.remove(&term);
        }
    }
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub name: Name,
    pub definition: Definition,
    /// The settings that were in force when the view was defined.
    pub settings: Arc<Settings>,
    /// The database that was current then.
    pub database: String,
    /// The planned view, or `None` if it must be planned again.
    pub view: Option<Arc<View>>,
    /// The keys of the views that its definition names.
    pub reads: BTreeSet<String>,
    /// A view that reads the clock is planned again for each statement.
    pub reads_clock: bool,
    /// Whether `CACHE TABLE` has asked for its rows to be kept.
    pub is_cached: bool,
    /// The statement that has defined the view on a backend too.
    pub statement: Option<Origin>,
}

#[derive(Clone)]
pub(crate) enum Definition {
    /// A query, and the names that the view gives its columns.
    Query(Arc<Query>, Vec<Name>),
    Files(SourceRequest),
    /// A path whose format is guessed from its files.
    Path(String),
    /// A DataFrame's plan, which stays what it was.
    Fixed(Plan),
    /// A DataFrame that its maker can build again, so that it finds the files that are there by then.
    Rebuilt(Arc<dyn Fn() -> Result<Plan> + Send + Sync>),
}

impl Entry {
    /// The namespace of the database or the Kafka cluster, if the view is of one.
    fn server(&self) -> Option<String> {
        let Definition::Files(request) = &self.definition else {
            return None;
        };
        tributary_connectors::dataset_of(&request.format, &request.options).map(|it| it.namespace)
    }
}

impl Views {
    pub fn contains(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub fn get(&self, name: &str) -> Option<&Entry> {
        self.entries.get(&name.to_lowercase())
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Entry> {
        self.entries.get_mut(&name.to_lowercase())
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    pub fn names(&self) -> Vec<String> {
        self.entries().map(|it| it.name.to_string()).collect()
    }

    /// Adds a view, in the place of any of its name. The views that read the old one will read it.
    pub fn define(&mut self, entry: Entry) -> Result<()> {
        let key = entry.name.to_lowercase();
        if !self.dependents(&key).is_disjoint(&entry.reads) {
            let message = format!("the view `{}` would read itself", entry.name);
            return Err(Error::new("RECURSIVE_VIEW", message));
        }
        self.refresh(&key);
        self.store(key, entry);
        Ok(())
    }

    /// Stores a view that has been planned again, unless another thread has meanwhile dropped or
    /// replaced it. Each definition has a name of its own in memory, which tells them apart.
    pub fn update(&mut self, entry: Entry) {
        let stored = self.get(&entry.name);
        if stored.is_some_and(|it| Arc::ptr_eq(&it.name, &entry.name)) {
            self.store(entry.name.to_lowercase(), entry);
        }
    }

    /// Says whether there was such a view.
    pub fn remove(&mut self, name: &str) -> bool {
        self.refresh(name);
        self.take(&name.to_lowercase()).is_some()
    }

    fn store(&mut self, key: String, entry: Entry) {
        self.take(&key);
        // A frame names no views, so it is not refreshed together with those that it reads.
        let enters_views = matches!(entry.definition, Definition::Rebuilt(_));
        let paths = (entry.view.as_ref()).map(|it| self.paths_scanned_by(it, enters_views));
        let paths = paths.unwrap_or_default();
        index(&mut self.by_view_read, entry.reads.clone(), &key);
        index(&mut self.by_path_read, paths.clone(), &key);
        index(&mut self.by_server, entry.server(), &key);
        self.paths_read.insert(key.clone(), paths);
        self.entries.insert(key, entry);
    }

    fn take(&mut self, key: &str) -> Option<Entry> {
        let entry = self.entries.remove(key)?;
        let paths = self.paths_read.remove(key).unwrap_or_default();
        unindex(&mut self.by_view_read, entry.reads.clone(), key);
        unindex(&mut self.by_path_read, paths, key);
        unindex(&mut self.by_server, entry.server(), key);
        Some(entry)
    }

    /// Has the view, and all the views that read it, planned again when they are next used.
    pub fn refresh(&mut self, name: &str) {
        for dependent in self.dependents(&name.to_lowercase()) {
            self.entries
                .entry(dependent)
                .and_modify(|it| it.view = None);
        }
    }

    /// Makes the views of a dataset that has just been written list their files again.
    pub fn refresh_at(&mut self, written: &Path) {
        for key in self.readers_of(written) {
            self.refresh(&key);
        }
    }

    /// As [`Views::refresh_at`], except where that would drop the rows of a cached view.
    pub fn refresh_uncached_at(&mut self, path: &Path) {
        for key in self.readers_of(path) {
            let is_cached = |key: &String| self.entries.get(key).is_some_and(|it| it.is_cached);
            if !self.dependents(&key).iter().any(is_cached) {
                self.refresh(&key);
            }
        }
    }

    /// The keys of the planned views that scan what is at `path` themselves.
    fn readers_of(&self, path: &Path) -> Vec<String> {
        let keys = overlapping(&self.by_path_read, path).into_iter();
        let is_planned = |key: &&String| self.entries.get(*key).is_some_and(|it| it.view.is_some());
        keys.flat_map(|(_, keys)| keys)
            .filter(is_planned)
            .cloned()
            .collect()
    }

    /// The paths that a view scans itself. That includes its CTEs and subqueries, but not the other
    /// temporary views that it reads, unless it `enters_views`.
    fn paths_scanned_by(&self, view: &View, enters_views: bool) -> BTreeSet<PathBuf> {
        let is_named = |view: &Arc<View>| {
            let stored = self.get(&view.name).and_then(|it| it.view.as_ref());
            stored.is_some_and(|it| Arc::ptr_eq(it, view))
        };
        let (mut pending, mut seen) = (vec![&view.plan], HashSet::default());
        let mut paths = BTreeSet::new();
        while let Some(plan) = pending.pop() {
            plan.walk(&mut |plan| match plan.node() {
                Node::Scan(scan) => {
                    paths.extend(scan.source.dataset().map(|it| literal_part(&path_of(&it))));
                }
                Node::Reference(Reference { view, .. })
                    if (enters_views || !is_named(view)) && seen.insert(Arc::as_ptr(view)) =>
                {
                    pending.push(&view.plan);
                }
                _ => {}
            });
        }
        paths
    }

    /// Refreshes every view of a database or a Kafka cluster, since a query or a database's own
    /// view may read any table there.
    pub fn refresh_server(&mut self, namespace: &str) {
        for key in self.by_server.get(namespace).cloned().unwrap_or_default() {
            self.refresh(&key);
        }
    }

    /// Forgets all but the views with these keys.
    pub fn retain(&mut self, keys: &BTreeSet<String>) {
        let others = self.entries.keys().filter(|key| !keys.contains(*key));
        for key in Vec::from_iter(others.cloned()) {
            self.take(&key);
        }
    }

    pub fn refresh_uncached(&mut self) {
        let uncached = self.entries.values_mut().filter(|it| !it.is_cached);
        uncached.for_each(|it| it.view = None);
    }

    pub fn uncache_all(&mut self) {
        self.entries
            .values_mut()
            .for_each(|it| it.is_cached = false);
    }

    /// The keys of the view, and of all the views that read it through any number of others.
    fn dependents(&self, key: &str) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        let mut pending = vec![key];
        while let Some(key) = pending.pop() {
            if found.insert(key.to_owned()) {
                let readers = self.by_view_read.get(key).into_iter().flatten();
                pending.extend(readers.map(String::as_str));
            }
        }
        found
    }
}
