//! The frames that a session keeps from one request to the next.
//!
//! A client sends a frame's whole plan with every request, and we plan it anew each time, so that
//! it reads the files, the views and the clock as they are then. These are the exceptions.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use tributary::plan::{DatasetName, HashMap, Node, Source};
use tributary::{DataFrame, Session};
use tributary_connect_proto::common::{EncodedRelation, StorageLevel};

/// The most that each cache holds. What it drops is only planned again.
const MAX_CACHED_FRAMES: usize = 1024;
const MAX_CACHED_BYTES: usize = 256 << 20;

/// The class of the error for a stored frame that the client has released.
pub(super) const RELEASED: &str = "CONNECT_INVALID_PLAN.DATAFRAME_NOT_FOUND";

/// A relation, and the frame that was made of it.
#[derive(Clone)]
pub(super) struct Planned {
    /// The number that the client has given the relation.
    pub id: Option<u32>,
    pub encoded: EncodedRelation,
    pub frame: DataFrame,
    pub inputs: Vec<Arc<Planned>>,
    /// What the last `coalesce` or `repartition` has asked for, which bounds the files of a write.
    pub partitions: Option<usize>,
}

/// Something for each of some relations. Several processes may share a session and number their
/// relations alike, so a relation is known by its bytes too.
pub(super) struct ByRelation<T> {
    entries: HashMap<u32, Vec<(EncodedRelation, T)>>,
    /// The ids in the order in which they were added, each with the size of its relation.
    added: VecDeque<(u32, usize)>,
    bytes: usize,
}

impl<T> Default for ByRelation<T> {
    fn default() -> Self {
        Self {
            entries: HashMap::default(),
            added: VecDeque::new(),
            bytes: 0,
        }
    }
}

impl<T> ByRelation<T> {
    pub fn get(&self, id: Option<u32>, encoded: &EncodedRelation) -> Option<&T> {
        let mut same_id = self.entries.get(&id?)?.iter();
        same_id
            .find(|(known, _)| known == encoded)
            .map(|(_, value)| value)
    }

    /// Does nothing for a relation without an id.
    pub fn insert(&mut self, id: Option<u32>, encoded: &EncodedRelation, value: T) {
        self.remove(id, encoded);
        if let Some(id) = id {
            self.entries
                .entry(id)
                .or_default()
                .push((encoded.clone(), value));
        }
    }

    /// As `insert`, and drops the oldest entries if there are then too many.
    pub fn cache(&mut self, id: Option<u32>, encoded: &EncodedRelation, value: T) {
        self.insert(id, encoded, value);
        let Some(id) = id else { return };
        self.added.push_back((id, encoded.len()));
        self.bytes += encoded.len();
        while (self.added.len() > MAX_CACHED_FRAMES || self.bytes > MAX_CACHED_BYTES)
            && let Some((oldest, bytes)) = self.added.pop_front()
        {
            self.entries.remove(&oldest);
            self.bytes -= bytes;
        }
    }

    pub fn remove(&mut self, id: Option<u32>, encoded: &EncodedRelation) -> Option<T> {
        let same_id = self.entries.get_mut(&id?)?;
        let position = same_id.iter().position(|(known, _)| known == encoded)?;
        Some(same_id.swap_remove(position).1)
    }

    pub fn retain(&mut self, keeps: impl Fn(&T) -> bool) {
        for same_id in self.entries.values_mut() {
            same_id.retain(|(_, value)| keeps(value));
        }
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.entries.values_mut().flatten().map(|(_, value)| value)
    }
}

/// A frame that `cache` or `persist` was called on.
#[derive(Clone)]
pub(super) struct Persisted {
    pub level: StorageLevel,
    /// `None` after the session has written to what it reads. It is then computed again.
    pub planned: Option<Arc<Planned>>,
}

/// The temporary views that a query has read when it was first planned.
pub(super) struct Binding {
    pub views: BTreeSet<String>,
    /// A session that has those views as they were.
    pub session: Session,
    pub is_outdated: bool,
}

#[derive(Default)]
pub(super) struct Frames {
    pub persisted: ByRelation<Persisted>,
    /// Those whose schemas were asked for since the session last changed. A program that adds
    /// columns in a loop asks for each step's, and only the new step is planned then.
    pub analyzed: ByRelation<Arc<Planned>>,
    /// Opened files, whose types need not be inferred again as long as the files stay the same. A
    /// program's frames keep theirs in any case.
    pub reads: ByRelation<DataFrame>,
    /// In classic Spark a frame keeps the views that it was made from, even after they are replaced.
    pub bindings: ByRelation<Binding>,
    /// Those that the client knows only by an id, such as checkpoints.
    pub stored: HashMap<String, DataFrame>,
}

impl Frames {
    /// Makes the persisted frames that read this dataset compute their rows again.
    pub fn note_write(&mut self, written: &DatasetName) {
        let overlaps = |read: DatasetName| {
            let [read_path, written_path] =
                [&read, written].map(|it| std::path::Path::new(&it.name));
            read.namespace == written.namespace
                && (read_path.starts_with(written_path) || written_path.starts_with(read_path))
        };
        for persisted in self.persisted.values_mut() {
            let mut changed = persisted
                .planned
                .as_ref()
                .map(|it| sources(&it.frame))
                .unwrap_or_default();
            changed.retain(|it| it.dataset().is_some_and(overlaps));
            if let Some(outdated) = persisted.planned.take_if(|_| !changed.is_empty()) {
                outdated.frame.unpersist();
                let is_changed =
                    |source: &Arc<dyn Source>| changed.iter().any(|it| Arc::ptr_eq(it, source));
                self.reads
                    .retain(|frame| !sources(frame).iter().any(is_changed));
            }
        }
    }

    pub fn note_view_change(&mut self, name: &str) {
        let name = name.to_lowercase();
        for binding in self.bindings.values_mut() {
            binding.is_outdated |= binding.views.contains(&name);
        }
    }
}

/// All that a frame scans.
pub(super) fn sources(frame: &DataFrame) -> Vec<Arc<dyn Source>> {
    let mut sources = Vec::new();
    frame.plan().walk_with_views(&mut |plan| {
        if let Node::Scan(scan) = plan.node() {
            sources.push(scan.source.clone());
        }
    });
    sources
}
