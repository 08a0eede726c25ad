//! Rows of state, in chunks that are in memory as far as the limit allows, and otherwise on disk.
//!
//! A row of state begins with its keys, and ends with its closing time: the watermark at which it is
//! complete and can be evicted. Files lack that last column, since it follows from another. An
//! aggregate has a struct for each of its functions in between.

use std::sync::Arc;

use arrow_buffer::{BooleanBuffer, ScalarBuffer};
use tributary_plan::{
    Batch, ColumnStatistics, DatasetName, Emit, Error, Field, Flat, FlatBuilder, Flow, MemoryPool,
    MorselReader, Reservation, Result, Scan, ScanRequest, Schema, Selector, Settings, Source,
    Value, Values, Vector,
};

use super::event_time::EventTime;
use super::segment::{Extent, StateWriter};

/// The closing time of a group that no watermark closes.
pub(super) const NEVER: i64 = i64::MAX;

/// The columns of one state.
#[derive(Clone)]
pub(super) struct StateLayout {
    pub schema: Schema,
    /// How many of the columns are keys.
    pub keys: usize,
    /// The kind and the position of the column that the closing time follows from.
    pub time: Option<(EventTime, usize)>,
}

impl StateLayout {
    /// The columns that a file has.
    pub fn stored_schema(&self) -> Schema {
        self.schema[..self.schema.len() - 1].into()
    }

    /// Adds the closing times to rows that were read from a file.
    pub fn restored(&self, mut batch: Batch) -> Batch {
        let closes = match self.time {
            None => vec![NEVER; batch.rows],
            Some((_, key)) => {
                let key = batch.columns[key].flat();
                let time = match &key.values {
                    // A window closes at its end, which is its second field.
                    Values::Struct { fields, .. } => &fields[1],
                    _ => &key,
                };
                let closes = |(row, &micros)| match key.is_null(row) || time.is_null(row) {
                    true => NEVER,
                    false => micros,
                };
                bigints(time).iter().enumerate().map(closes).collect()
            }
        };
        batch
            .columns
            .push(Flat::new(Values::I64(closes.into()), None).into());
        batch
    }

    /// Copies a batch for keeping. Its strings may point into the large buffers of the input, which
    /// would otherwise stay in memory as long as the state does.
    fn compact(&self, batch: Batch) -> Batch {
        let own = |(column, field): (Vector, &Field)| match column.base().values {
            Values::Bytes(_) | Values::List(_) | Values::Struct { .. } => {
                let mut builder = FlatBuilder::new(&field.data_type);
                builder.extend(&column);
                builder.finish().into()
            }
            _ => column.into_flat().into(),
        };
        let columns = batch.columns.into_iter().zip(self.schema.iter()).map(own);
        Batch::new(columns.collect(), batch.rows)
    }
}

fn bigints(column: &Flat) -> &ScalarBuffer<i64> {
    match &column.values {
        Values::I64(numbers) => numbers,
        _ => unreachable!("times and counts have 64 bits"),
    }
}

/// The last column of rows of state. It holds the closing times, or the row counts if the batch has
/// those too.
pub(super) fn last_column(batch: &Batch) -> ScalarBuffer<i64> {
    bigints(&batch.columns[batch.columns.len() - 1].flat()).clone()
}

pub(super) fn still_open(batch: Batch, watermark: i64) -> Batch {
    let closes = last_column(&batch);
    batch.filter(&BooleanBuffer::collect_bool(closes.len(), |row| {
        closes[row] > watermark
    }))
}

/// One batch of state. It is in memory, in a file, or in both.
#[derive(Clone)]
pub(super) struct Chunk {
    /// How many rows it has at most. That is exact, unless it is on disk and some have closed.
    pub rows: usize,
    bytes: usize,
    /// No row closes before the first of these times, or after the second.
    closes: (i64, i64),
    resident: Option<(Batch, Arc<Reservation>)>,
    extent: Option<Extent>,
    /// The rows of `extent` that close by this time are not part of the chunk.
    watermark: i64,
    /// The positions of the only rows that a scan needs, if an index has told them.
    selection: Option<ScalarBuffer<u32>>,
}

impl Chunk {
    /// Describes a batch, which is not yet kept anywhere.
    fn describing(batch: &Batch) -> Self {
        let closes = last_column(batch);
        let widen = |(first, last): (i64, i64), &time: &i64| (first.min(time), last.max(time));
        Self {
            rows: batch.rows,
            bytes: batch.expanded_bytes(),
            closes: closes.iter().fold((i64::MAX, i64::MIN), widen),
            resident: None,
            extent: None,
            watermark: i64::MIN,
            selection: None,
        }
    }

    /// A chunk of a segment that is being read. It keeps the batch if there is room.
    pub fn of_segment(batch: Batch, extent: Extent, memory: &MemoryPool) -> Self {
        let chunk = Self::describing(&batch);
        let room = reserve_between_batches(memory, chunk.bytes);
        Self {
            resident: room.map(|room| (batch, Arc::new(room))),
            extent: Some(extent),
            ..chunk
        }
    }

    pub fn last_closing_time(&self) -> i64 {
        self.closes.1
    }

    /// The same chunk, of which a scan gives only these rows.
    pub fn selecting(&self, rows: ScalarBuffer<u32>) -> Self {
        Self {
            selection: Some(rows),
            ..self.clone()
        }
    }

    pub fn load(&self, layout: &StateLayout) -> Result<Batch> {
        match (&self.resident, &self.extent) {
            (Some((batch, _)), _) => Ok(batch.clone()),
            (None, Some(extent)) => {
                let batch = layout.restored(extent.read()?);
                Ok(match self.closes.0 > self.watermark {
                    true => batch,
                    false => still_open(batch, self.watermark),
                })
            }
            (None, None) => Err(Error::internal("a chunk of state is kept nowhere")),
        }
    }

    /// The chunk without the groups that a watermark has closed, or `None` if it has no others.
    pub fn still_open(mut self, watermark: i64) -> Option<Self> {
        if self.closes.1 <= watermark {
            return None;
        }
        self.watermark = watermark;
        if let Some((batch, _)) = self
            .resident
            .as_mut()
            .filter(|_| self.closes.0 <= watermark)
        {
            *batch = still_open(batch.clone(), watermark);
            self.rows = batch.rows;
        }
        Some(self)
    }

    /// Writes the chunk to a new segment, and gives the chunk of that segment.
    pub fn store(self, layout: &StateLayout, segment: &mut StateWriter) -> Result<Self> {
        let batch = layout.compact(self.load(layout)?);
        let (extent, stored) = (Some(segment.write(&batch)?), Self::describing(&batch));
        let resident = self.resident.map(|(_, room)| (batch, room));
        Ok(Self {
            resident,
            extent,
            ..stored
        })
    }

    /// Drops a stored chunk from memory if memory is short, or reads it back if there is room again.
    pub fn settle(&mut self, layout: &StateLayout, memory: &MemoryPool) -> Result<()> {
        if self.resident.is_some() {
            if memory.reserved_bytes() > ceiling_between_batches(memory) {
                self.resident = None;
            }
        } else if let Some(room) = reserve_between_batches(memory, self.bytes) {
            self.resident = Some((self.load(layout)?, Arc::new(room)));
        }
        Ok(())
    }
}

/// Between batches, state may fill less than the pool's share for rows, so that the next batch has
/// room for its own.
fn ceiling_between_batches(memory: &MemoryPool) -> usize {
    memory.limit() / 4
}

fn reserve_between_batches(memory: &MemoryPool, bytes: usize) -> Option<Reservation> {
    let has_room = memory.reserved_bytes() + bytes <= ceiling_between_batches(memory);
    has_room.then(|| memory.try_reserve_rows(bytes)).flatten()
}

/// Collects new rows of state, and spills those for which there is no room.
pub(super) struct ChunkBuffer {
    layout: StateLayout,
    settings: Arc<Settings>,
    chunks: Vec<Chunk>,
    spill: Option<StateWriter>,
}

impl ChunkBuffer {
    pub fn new(layout: StateLayout, settings: Arc<Settings>) -> Self {
        Self {
            layout,
            settings,
            chunks: Vec::new(),
            spill: None,
        }
    }

    pub fn push(&mut self, batch: Batch) -> Result<()> {
        if batch.rows == 0 {
            return Ok(());
        }
        let Settings {
            memory,
            spill_folder,
            ..
        } = &*self.settings;
        for batch in batch.slices(memory.batch_bytes()) {
            let mut chunk = Chunk::describing(&batch);
            if let Some(room) = memory.try_reserve_rows(chunk.bytes) {
                chunk.resident = Some((batch, Arc::new(room)));
            } else {
                let spill = match &mut self.spill {
                    Some(spill) => spill,
                    none => none.insert(StateWriter::temporary(
                        spill_folder.as_ref(),
                        &self.layout.stored_schema(),
                    )?),
                };
                chunk.extent = Some(spill.write(&self.layout.compact(batch))?);
            }
            self.chunks.push(chunk);
        }
        Ok(())
    }

    /// Gives the chunks that were collected, and leaves the buffer empty.
    pub fn finish(&mut self) -> Result<Vec<Chunk>> {
        self.spill
            .take()
            .map_or(Ok(()), |mut spill| spill.flush())?;
        Ok(std::mem::take(&mut self.chunks))
    }
}

/// Chunks as a source for a plan. Each is a morsel, and one on disk is read only if the scan's
/// filters on the closing time can match it.
#[derive(Clone)]
pub(super) struct ChunkSource {
    pub layout: StateLayout,
    pub chunks: Vec<Chunk>,
}

impl Source for ChunkSource {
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
        self.chunks.iter().map(|chunk| chunk.rows as f64).sum()
    }

    fn scan(&self, request: ScanRequest) -> Result<Box<dyn Scan>> {
        let closes = [self.layout.schema.len() - 1];
        let may_match = |chunk: &Chunk| {
            let statistics = [ColumnStatistics {
                range: Some((
                    Value::Integer(chunk.closes.0),
                    Value::Integer(chunk.closes.1),
                )),
                ..ColumnStatistics::default()
            }];
            let mut on_time = request.filters.iter().filter(|it| it.columns() == closes);
            on_time.all(|filter| filter.may_match(chunk.rows as u64, &statistics))
        };
        let mut source = self.clone();
        source.chunks.retain(may_match);
        Ok(Box::new(ChunkScan { source, request }))
    }
}

struct ChunkScan {
    source: ChunkSource,
    request: ScanRequest,
}

impl Scan for ChunkScan {
    fn morsels(&self) -> usize {
        self.source.chunks.len()
    }

    fn reader(&self) -> Result<Box<dyn MorselReader + '_>> {
        let columns = Vec::from_iter(0..self.source.layout.schema.len());
        let selector = self.request.selector(&columns)?;
        Ok(Box::new(ChunkReader {
            scan: self,
            selector,
        }))
    }
}

struct ChunkReader<'a> {
    scan: &'a ChunkScan,
    selector: Selector,
}

impl MorselReader for ChunkReader<'_> {
    fn read(&mut self, morsel: usize, emit: Emit) -> Result<Flow> {
        let ChunkScan { source, request } = self.scan;
        let chunk = &source.chunks[morsel];
        let mut rows = chunk.load(&source.layout)?;
        if let Some(selection) = &chunk.selection {
            rows = rows.select(selection);
        }
        for batch in rows.chunks(request.settings.batch_rows) {
            if self.selector.emit(batch, emit)? == Flow::Stop {
                return Ok(Flow::Stop);
            }
        }
        Ok(Flow::Continue)
    }
}
