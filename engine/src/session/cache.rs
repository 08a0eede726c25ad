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
    /// How often [`CacheManager::refresh_at`] has been called.
    refreshes: u64,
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

    pub fn has_table(&self, folder: &Path) -> bool {
        self.0.lock().tables.contains_key(folder)
    }

    pub fn clear(&self) {
        *self.0.lock() = State::default();
    }

    /// Opens the table in this folder. A cached one is opened only once, so that every query has
    /// the source that [`CacheManager::snapshot`] looks for.
    pub fn table(
        &self,
        folder: &Path,
        open: impl FnOnce() -> Result<Arc<dyn Source>>,
    ) -> Result<Arc<dyn Source>> {
        let refreshes = {
            let state = self.0.lock();
            if let Some(Some((source, _))) = state.tables.get(folder) {
                return Ok(source.clone());
            }
            state.refreshes
        };
        let source = open()?;
        // If another thread has committed meanwhile, this source may be outdated already.
        let state = &mut *self.0.lock();
        if let Some(opened) = state
            .tables
            .get_mut(folder)
            .filter(|_| state.refreshes == refreshes)
        {
            *opened = Some((source.clone(), CacheSlot::default()));
        }
        Ok(source)
    }

    /// Drops the rows of the tables that a write to this path changes. They are cached again by the
    /// next query that reads them.
    pub fn refresh_at(&self, written: &Path) {
        let state = &mut *self.0.lock();
        state.refreshes += 1;
        for (folder, opened) in &mut state.tables {
            opened.take_if(|(source, _)| {
                let rows = source.dataset().map(|it| path_of(&it));
                overlaps(folder, written) || rows.is_some_and(|it| overlaps(&it, written))
            });
        }
    }

    /// Finds the caches that these plans read. It also frees the rows of views that are gone.
    pub fn snapshot(&self, roots: &[Plan]) -> CacheSnapshot {
        let (state, mut snapshot) = (&mut *self.0.lock(), CacheSnapshot::default());
        state.views.retain(|_, (view, _)| view.strong_count() > 0);
        if state.views.is_empty() && state.tables.is_empty() {
            return snapshot;
        }
        for root in roots {
            root.walk_with_views(&mut |node| {
                if let Some((address, slot)) = address_of(node).zip(state.slot_of(node)) {
                    snapshot.0.insert(address, (node.clone(), slot));
                }
            });
        }
        snapshot
    }
}

impl State {
    fn slot_of(&self, plan: &Plan) -> Option<CacheSlot> {
        match plan.node() {
            Node::Reference(reference) => {
                let address = Arc::as_ptr(&reference.view).addr();
                self.views.get(&address).map(|(_, slot)| slot.clone())
            }
            Node::Scan(scan) => {
                let mut opened = self.tables.values().flatten();
                let found = opened.find(|(source, _)| Arc::ptr_eq(source, &scan.source));
                found.map(|(_, slot)| slot.clone())
            }
            _ => None,
        }
    }
}

/// The caches that some plans read at one moment. It keeps their rows even if they are uncached
/// later, which a write needs while it waits for its transaction's commit.
///
/// Each is stored under the address of its view or source, with a node that keeps that alive.
#[derive(Clone, Default)]
pub(crate) struct CacheSnapshot(HashMap<usize, (Plan, CacheSlot)>);

impl CacheSnapshot {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.clone());
    }

    /// The cache of a node, if the node reads a view or a table that has one.
    pub fn slot_of(&self, plan: &Plan) -> Option<&CacheSlot> {
        self.0.get(&address_of(plan)?).map(|(_, slot)| slot)
    }
}

/// The address of the view or the source that a node reads.
fn address_of(plan: &Plan) -> Option<usize> {
    match plan.node() {
        Node::Reference(reference) => Some(Arc::as_ptr(&reference.view).addr()),
        Node::Scan(scan) => Some(Arc::as_ptr(&scan.source).addr()),
        _ => None,
    }
}
