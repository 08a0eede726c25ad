//! One of a query's states: a few immutable segments, each an Arrow file in the checkpoint.
//!
//! Each batch adds one segment, so it writes only the groups that it changed. As in a
//! log-structured merge tree, the new segment absorbs the latest ones that are not much larger than
//! it, which keeps their number logarithmic. A segment's chunks stay in memory too, as far as the
//! limit allows.

use std::path::Path;
use std::sync::Arc;

use tributary_plan::{
    Batch, Comparison, DatasetName, Flow, MemoryPool, Plan, Result, Scan, ScanRequest, Schema,
    Source,
};

use super::chunk::{Chunk, ChunkBuffer, ChunkSource, StateLayout, last_column, still_open};
use super::index::{KeyHasher, KeyIndex, MIN_SIZE_RATIO};
use super::plans::closing;
use super::segment::{SegmentFile, StateWriter};
use super::state_store::{BatchContext, StateStore, Update, WantedHashes};
use crate::run::Computation;
use crate::session::Session;

/// A segment with at most this many rows is always merged into the next new one.
const SMALL_SEGMENT_ROWS: usize = 4096;

#[derive(Clone)]
struct Segment {
    file: SegmentFile,
    chunks: Vec<Chunk>,
    rows: usize,
    /// The latest closing time of the segment's groups. Once the watermark passes it, the segment
    /// is dropped.
    closes: i64,
    index: KeyIndex,
}

impl Segment {
    fn new(file: SegmentFile, chunks: Vec<Chunk>) -> Self {
        let closes = chunks.iter().map(Chunk::last_closing_time).max();
        Self {
            file,
            rows: count_rows(&chunks),
            closes: closes.unwrap_or(i64::MIN),
            chunks,
            index: KeyIndex::default(),
        }
    }
}

fn count_rows(chunks: &[Chunk]) -> usize {
    chunks.iter().map(|chunk| chunk.rows).sum()
}

/// A state's segments, oldest first.
#[derive(Clone, Default)]
pub(super) struct State(Vec<Segment>);

/// Collects the hashes of the keys that a batch looks up, while there are few enough for an index to
/// be of use.
pub(super) struct KeyLookup {
    hasher: KeyHasher,
    hashes: Option<Vec<u32>>,
    max_hashes: usize,
}

impl KeyLookup {
    /// It gives `None` if the state is too small to have an index.
    pub fn new(store: &StateStore, state: &State, session: &Session) -> Option<Self> {
        let largest = state.0.iter().map(|segment| segment.rows).max();
        let largest =
            largest.filter(|&rows| rows > SMALL_SEGMENT_ROWS && store.lookup.is_some())?;
        Some(Self {
            hasher: KeyHasher::new(&store.layout, &session.settings())?,
            hashes: Some(Vec::new()),
            max_hashes: largest / MIN_SIZE_RATIO,
        })
    }

    pub fn push(&mut self, keys: &Batch) -> Result<Flow> {
        self.hashes
            .take_if(|hashes| hashes.len() + keys.rows > self.max_hashes);
        match &mut self.hashes {
            Some(hashes) => self.hasher.hash(keys, hashes).map(|()| Flow::Continue),
            None => Ok(Flow::Stop),
        }
    }

    /// Hands the hashes over, once all the keys have been pushed.
    pub fn finish(&mut self, wanted: &WantedHashes) {
        if let Some(mut hashes) = self.hashes.take() {
            hashes.sort_unstable();
            hashes.dedup();
            wanted.get_or_init(|| hashes);
        }
    }
}

/// Collects a batch's rows of state, as [`StateStore::new_state`] gives them.
pub(super) struct NewState {
    context: BatchContext,
    /// The rows that are still open.
    open: ChunkBuffer,
    rows: i64,
    late_rows: u64,
}

impl NewState {
    pub fn new(store: &StateStore, session: &Session) -> Self {
        Self {
            context: store.context,
            open: ChunkBuffer::new(store.layout.clone(), session.settings()),
            rows: 0,
            late_rows: 0,
        }
    }

    pub fn push(&mut self, mut batch: Batch) -> Result<()> {
        let BatchContext {
            closed, watermark, ..
        } = self.context;
        let counts = last_column(&batch);
        batch.columns.pop();
        let closes = last_column(&batch);
        let late = closes.iter().zip(&counts);
        let late = late.map(|(at, rows)| if *at <= closed { *rows } else { 0 });
        self.late_rows += late.sum::<i64>() as u64;
        let rows = counts.iter().sum::<i64>();
        self.rows += rows;
        // An aggregate without keys gives a row even for an empty batch, and that row need not be
        // stored.
        match rows {
            0 => Ok(()),
            _ => self.open.push(still_open(batch, watermark)),
        }
    }
}

pub(super) struct StateUpdate {
    state: State,
    /// How many rows the batch gave the operator. `late_rows` counts those whose groups were
    /// closed already.
    pub rows: i64,
    pub late_rows: u64,
    /// The rows of a new segment, which `state` lacks until they are stored.
    added: Vec<Chunk>,
}

impl StateUpdate {
    pub fn store(mut self, path: &Path, layout: &StateLayout) -> Result<State> {
        if !self.added.is_empty() {
            let mut writer = StateWriter::segment(path, &layout.stored_schema())?;
            let chunks = self
                .added
                .into_iter()
                .map(|it| it.store(layout, &mut writer));
            let chunks = chunks.collect::<Result<_>>()?;
            self.state.0.push(Segment::new(writer.finish()?, chunks));
        }
        Ok(self.state)
    }
}

impl State {
    pub fn load(
        layout: &StateLayout,
        folder: &Path,
        files: &[SegmentFile],
        memory: &MemoryPool,
    ) -> Result<Self> {
        let load = |file: &SegmentFile| {
            let mut chunks = Vec::new();
            file.read(folder, |batch, extent| {
                chunks.push(Chunk::of_segment(layout.restored(batch), extent, memory));
            })?;
            Ok(Segment::new(file.clone(), chunks))
        };
        files.iter().map(load).collect::<Result<_>>().map(Self)
    }

    pub fn files(&self) -> Vec<SegmentFile> {
        self.0.iter().map(|segment| segment.file.clone()).collect()
    }

    /// A plan of the rows that close after `closed`. If `wanted` is known by the time that they are
    /// scanned, it may leave out those that have other keys.
    pub fn open_rows(
        &self,
        layout: &StateLayout,
        closed: i64,
        wanted: Option<&WantedHashes>,
    ) -> Plan {
        let source = StateSource {
            state: self.clone(),
            layout: layout.clone(),
            wanted_hashes: wanted.cloned().unwrap_or_default(),
        };
        closing(&Plan::scan(Arc::new(source)), Comparison::Greater, closed)
    }

    /// The latest closing time of any group in the state.
    pub fn closes(&self) -> i64 {
        self.0.iter().map(|it| it.closes).max().unwrap_or(i64::MIN)
    }

    /// How many rows the segments hold. A group counts once for each segment that has it, and a
    /// closed group counts until its segment is rewritten.
    pub fn rows(&self) -> u64 {
        self.0.iter().map(|segment| segment.rows as u64).sum()
    }

    /// Keeps as much of the state in memory as there is room for. Call it between batches.
    pub fn settle(&mut self, layout: &StateLayout, memory: &MemoryPool) -> Result<()> {
        let mut chunks = self.0.iter_mut().flat_map(|it| &mut it.chunks);
        chunks.try_for_each(|chunk| chunk.settle(layout, memory))
    }

    /// Computes the state after a batch.
    pub fn after(
        &self,
        session: &Session,
        store: &StateStore,
        new: &mut NewState,
    ) -> Result<StateUpdate> {
        let (watermark, mut added) = (store.context.watermark, new.open.finish()?);
        let mut segments = self.0.clone();
        let is_replaced = matches!(store.update, Update::Replace);
        segments.retain(|segment| segment.closes > watermark && !is_replaced);
        let (own_rows, mut rows) = (count_rows(&added), count_rows(&added));
        while own_rows > 0
            && let Some(last) =
                segments.pop_if(|last| last.rows <= SMALL_SEGMENT_ROWS.max(2 * rows))
        {
            for chunk in last
                .chunks
                .into_iter()
                .filter_map(|it| it.still_open(watermark))
            {
                rows += added.push_mut(chunk).rows;
            }
        }
        // Groups are merged only if the absorbed segments add many rows, since keeping a few groups
        // twice costs less.
        if rows > own_rows + own_rows / 2
            && let Some(plan) = store.merged(&added)
        {
            added.clear();
            let mut merged = ChunkBuffer::new(store.layout.clone(), session.settings());
            Computation::new(session, &[plan])?
                .stream(0, &mut |batch| merged.push(batch).map(|()| Flow::Continue))?;
            added = merged.finish()?;
        }
        Ok(StateUpdate {
            state: Self(segments),
            rows: new.rows,
            late_rows: new.late_rows,
            added,
        })
    }
}

struct StateSource {
    state: State,
    layout: StateLayout,
    wanted_hashes: WantedHashes,
}

impl Source for StateSource {
    fn schema(&self) -> &Schema {
        &self.layout.schema
    }

    fn describe(&self) -> String {
        "stream state".into()
    }

    fn dataset(&self) -> Option<DatasetName> {
        None
    }

    fn estimated_rows(&self) -> f64 {
        self.state.rows() as f64
    }

    fn scan(&self, request: ScanRequest) -> Result<Box<dyn Scan>> {
        let (layout, mut chunks) = (self.layout.clone(), Vec::new());
        for segment in &self.state.0 {
            let is_large = segment.rows > SMALL_SEGMENT_ROWS;
            let found = match self.wanted_hashes.get() {
                Some(hashes) if is_large && hashes.len() * MIN_SIZE_RATIO <= segment.rows => {
                    segment
                        .index
                        .look_up(hashes, &segment.chunks, &layout, &request.settings)?
                }
                _ => None,
            };
            chunks.extend(found.unwrap_or_else(|| segment.chunks.clone()));
        }
        ChunkSource { layout, chunks }.scan(request)
    }
}
