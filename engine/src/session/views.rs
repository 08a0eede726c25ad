//! The temporary views of a session, and which of them read which.
//!
//! As in Spark, a view made by SQL follows the views that it reads when they are replaced, and a
//! view of files follows what this session writes to them. Such a view loses its plan when that
//! happens, and `lookup` plans it again from its definition when it is next used.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use tributary_catalog::{overlaps, path_of};
use tributary_io::SourceRequest;
use tributary_plan::{DatasetName, Error, HashSet, Node, Origin, Plan, Result, Settings, View};
use tributary_sql::ast::{Name, Query};

/// The views, by their names in lower case.
#[derive(Clone, Default)]
pub(crate) struct Views(BTreeMap<String, Entry>);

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
}

impl Views {
    pub fn contains(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub fn get(&self, name: &str) -> Option<&Entry> {
        self.0.get(&name.to_lowercase())
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Entry> {
        self.0.get_mut(&name.to_lowercase())
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.0.values()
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
        self.0.insert(key, entry);
        Ok(())
    }

    /// Stores a view that has been planned again, unless another thread has meanwhile dropped or
    /// replaced it. Each definition has a name of its own in memory, which tells them apart.
    pub fn update(&mut self, entry: Entry) {
        let stored = self.get_mut(&entry.name);
        if let Some(stored) = stored.filter(|it| Arc::ptr_eq(&it.name, &entry.name)) {
            *stored = entry;
        }
    }

    /// Says whether there was such a view.
    pub fn remove(&mut self, name: &str) -> bool {
        self.refresh(name);
        self.0.remove(&name.to_lowercase()).is_some()
    }

    /// Has the view, and all the views that read it, planned again when they are next used.
    pub fn refresh(&mut self, name: &str) {
        for dependent in self.dependents(&name.to_lowercase()) {
            self.0.entry(dependent).and_modify(|it| it.view = None);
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
            let is_cached = |key: &String| self.0.get(key).is_some_and(|it| it.is_cached);
            if !self.dependents(&key).iter().any(is_cached) {
                self.refresh(&key);
            }
        }
    }

    /// The keys of the planned views that scan what is at `path` themselves, which includes their
    /// CTEs and subqueries, but not the other temporary views that they read.
    fn readers_of(&self, path: &Path) -> Vec<String> {
        let planned = || (self.0.iter()).filter_map(|(key, it)| Some((key, it.view.as_ref()?)));
        let named: HashSet<_> = planned().map(|(_, view)| Arc::as_ptr(view)).collect();
        let is_at_path = |read: DatasetName| overlaps(&path_of(&read), path);
        let is_reader = |view: &View| {
            let (mut pending, mut seen, mut found) = (vec![&view.plan], HashSet::default(), false);
            while let Some(plan) = pending.pop() {
                plan.walk(&mut |plan| match plan.node() {
                    Node::Scan(scan) => found |= scan.source.dataset().is_some_and(is_at_path),
                    Node::Reference(reference) => {
                        let address = Arc::as_ptr(&reference.view);
                        if !named.contains(&address) && seen.insert(address) {
                            pending.push(&reference.view.plan);
                        }
                    }
                    _ => {}
                });
            }
            found
        };
        let readers = planned().filter(|(_, view)| is_reader(view));
        readers.map(|(key, _)| key.clone()).collect()
    }

    /// Refreshes every view of a database or a Kafka cluster, since a query or a database's own
    /// view may read any table there.
    pub fn refresh_server(&mut self, namespace: &str) {
        self.refresh_all(|entry| match &entry.definition {
            Definition::Files(it) => tributary_connectors::dataset_of(&it.format, &it.options)
                .is_some_and(|dataset| dataset.namespace == namespace),
            _ => false,
        });
    }

    pub fn uncache_all(&mut self) {
        self.0.values_mut().for_each(|it| it.is_cached = false);
    }

    fn refresh_all(&mut self, is_affected: impl Fn(&Entry) -> bool) {
        let affected = self.0.iter().filter(|(_, entry)| is_affected(entry));
        for key in Vec::from_iter(affected.map(|(key, _)| key.clone())) {
            self.refresh(&key);
        }
    }

    /// The keys of the view, and of all the views that read it through any number of others.
    fn dependents(&self, key: &str) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        let mut pending = vec![key];
        while let Some(key) = pending.pop() {
            if found.insert(key.to_owned()) {
                let readers = self.0.iter().filter(|(_, it)| it.reads.contains(key));
                pending.extend(readers.map(|(key, _)| key.as_str()));
            }
        }
        found
    }
}
