//! Remembers which views and tables are to keep their rows, and holds those rows.
//!
//! A cache never changes a frame's plan, so lineage still leads through it to the real inputs. The
//! rows take the plan's place only when a run is optimized: see `run::cached`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use tributary_catalog::{overlaps, path_of};
use tributary_plan::{HashMap, Node, Plan, ReadFacts, Result, Source, View};

/// The rows of a cache, from the first query that has needed them.
pub(crate) type CacheSlot = Arc<OnceLock<CachedRows>>;

pub(crate) struct CachedRows {
    pub rows: Arc<dyn Source>,
    /// What was read to compute them.
    pub reads: Vec<(Arc<dyn Source>, ReadFacts)>,
}

#[derive(Default)]
pub(crate) struct CacheManager(Mutex<State>);

#[derive(Default)]
struct State {
    /// The cached views, by their addresses. The rows are freed once nothing refers to the view.
    views: HashMap<usize, (Weak<View>, CacheSlot)>,
    /// The cached tables, by their folders. One is `None` until it is opened, and after a write.
    tables: BTreeMap<PathBuf, Option<OpenedTable>>,
}

type OpenedTable = (Arc<dyn Source>, CacheSlot);

impl CacheManager {
    pub fn add_view(&self, view: &Arc<View>) {
        let views = &mut self.0.lock().views;
        let entry = views.entry(Arc::as_ptr(view).addr());
        entry.or_insert_with(|| (Arc::downgrade(view), CacheSlot::default()));
    }

    pub fn remove_view(&self, view: &Arc<View>) {
        self.0.lock().views.remove(&Arc::as_ptr(view).addr());
    }

    pub fn add_table(&self, folder: PathBuf) {
        self.0.lock().tables.entry(folder).or_default();
    }

    pub fn remove_table(&self, folder: &Path) {
        self.0.lock().tables.remove(folder);
    }

    pub fn clear(&self) {
        *self.0.lock() = State::default();
    }

    /// Opens the table in this folder. A cached one is opened only once, so that every query has
    /// the source that [`CacheManager::slot_of`] knows.
    pub fn table(
        &self,
        folder: &Path,
        open: impl FnOnce() -> Result<Arc<dyn Source>>,
    ) -> Result<Arc<dyn Source>> {
        if let Some(Some((source, _))) = self.0.lock().tables.get(folder) {
            return Ok(source.clone());
        }
        let source = open()?;
        if let Some(opened) = self.0.lock().tables.get_mut(folder) {
            *opened = Some((source.clone(), CacheSlot::default()));
        }
        Ok(source)
    }

    /// Drops the rows of the tables that a write to this path changes. They are cached again by the
    /// next query that reads them.
    pub fn refresh_at(&self, written: &Path) {
        for (folder, opened) in &mut self.0.lock().tables {
            opened.take_if(|(source, _)| {
                let rows = source.dataset().map(|it| path_of(&it));
                overlaps(folder, written) || rows.is_some_and(|it| overlaps(&it, written))
            });
        }
    }

    /// Frees the rows of views that are gone, and says whether anything is still cached.
    pub fn is_in_use(&self) -> bool {
        let state = &mut *self.0.lock();
        state.views.retain(|_, (view, _)| view.strong_count() > 0);
        !state.views.is_empty() || !state.tables.is_empty()
    }

    /// The cache of a node, if the node reads a view or a table that has one.
    pub fn slot_of(&self, plan: &Plan) -> Option<CacheSlot> {
        let state = self.0.lock();
        match plan.node() {
            Node::Reference(reference) => {
                let address = Arc::as_ptr(&reference.view).addr();
                state.views.get(&address).map(|(_, slot)| slot.clone())
            }
            Node::Scan(scan) => {
                let mut opened = state.tables.values().flatten();
                let found = opened.find(|(source, _)| Arc::ptr_eq(source, &scan.source));
                found.map(|(_, slot)| slot.clone())
            }
            _ => None,
        }
    }
}
