//! The physical plan: a tree of operations, each with the metrics that `explain --analyze` shows.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tributary_plan::{
    Column, DataType, Layout, Plan, ReadFacts, Result, Settings, Source, SqlWriter,
};

use crate::Runtime;
use crate::pipeline::Pipeline;

/// What every node of one execution can reach.
pub(crate) struct Context {
    pub runtime: Runtime,
    pub settings: Arc<Settings>,
    pub reads: Mutex<Vec<(Arc<dyn Source>, ReadFacts)>>,
}

impl Context {
    pub fn new(runtime: Runtime, settings: Arc<Settings>) -> Self {
        Self {
            runtime,
            settings,
            reads: Mutex::default(),
        }
    }

    pub fn batch_rows(&self) -> usize {
        self.settings.batch_rows
    }

    /// How many buffered rows make a morsel or a partition. It is few enough that their keys stay
    /// in the CPU's cache.
    pub fn morsel_rows(&self) -> usize {
        self.batch_rows() * 8
    }

    pub fn worker_bytes(&self) -> usize {
        self.runtime.memory().worker_bytes()
    }
}

/// What one kind of physical node does.
pub(crate) trait Operation: Send + Sync {
    /// Runs whatever must finish before the first row can be produced, such as a join's build side,
    /// and returns the pipeline that produces the rows. A node inside a recursive query is opened
    /// once for each round.
    fn open<'a>(&'a self, node: &'a Physical, context: &'a Context) -> Result<Pipeline<'a>>;

    /// What `explain` says after the logical node's own text.
    fn remark(&self, _writer: &mut SqlWriter) -> Option<String> {
        None
    }

    /// A plan that this node reads but shares with other nodes, such as a view that is used twice.
    fn shared_input(&self) -> Option<&Physical> {
        None
    }
}

pub(crate) struct Physical {
    pub operation: Box<dyn Operation>,
    pub inputs: Vec<Physical>,
    /// What each batch holds, in order.
    pub columns: Vec<Column>,
    /// The logical node that this one runs. It is `None` for a projection that the planner added
    /// only to arrange the columns for its parent.
    pub logical: Option<Plan>,
    pub metrics: Metrics,
}

impl Physical {
    pub fn open<'a>(&'a self, context: &'a Context) -> Result<Pipeline<'a>> {
        self.operation.open(self, context)
    }

    pub fn layout(&self) -> Layout {
        layout_of(&self.columns)
    }

    pub fn types(&self) -> Vec<DataType> {
        let types = self.columns.iter().map(|column| column.data_type.clone());
        types.collect()
    }

    pub fn explain(&self, analyze: bool) -> String {
        let mut printer = Printer {
            analyze,
            ..Printer::default()
        };
        printer.tree(self, 0);
        printer.text
    }

    /// This node's time. That of the projections that the planner added for it is included, since
    /// `explain` does not show those.
    fn time(&self) -> Duration {
        let helpers = self.inputs.iter().filter(|input| input.logical.is_none());
        let own = Duration::from_nanos(self.metrics.nanos.load(Relaxed) as u64);
        own + helpers.map(Self::time).sum()
    }
}

pub(crate) fn layout_of(columns: &[Column]) -> Layout {
    columns.iter().map(|column| column.id).zip(0..).collect()
}

#[derive(Default)]
pub(crate) struct Metrics {
    rows: AtomicUsize,
    /// Summed over threads.
    nanos: AtomicUsize,
    peak_bytes: AtomicUsize,
    spilled_bytes: AtomicUsize,
}

impl Metrics {
    pub fn count(&self, rows: usize, time: Duration) {
        self.rows.fetch_add(rows, Relaxed);
        self.nanos.fetch_add(time.as_nanos() as usize, Relaxed);
    }

    pub fn timed<T>(&self, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.count(0, start.elapsed());
        result
    }

    pub fn note_memory(&self, bytes: usize) {
        self.peak_bytes.fetch_max(bytes, Relaxed);
    }

    pub fn count_spill(&self, bytes: usize) {
        self.spilled_bytes.fetch_add(bytes, Relaxed);
    }
}

#[derive(Default)]
struct Printer<'a> {
    analyze: bool,
    text: String,
    writer: SqlWriter,
    shared: Vec<&'a Physical>,
}

impl<'a> Printer<'a> {
    fn tree(&mut self, node: &'a Physical, mut depth: usize) {
        if let Some(logical) = &node.logical {
            self.text += &"  ".repeat(depth);
            self.text += &self.writer.node(logical);
            if let Some(remark) = node.operation.remark(&mut self.writer) {
                self.text += &format!(" ({remark})");
            }
            if self.analyze {
                self.text += &figures(node);
            }
            self.text.push('\n');
            depth += 1;
        }
        for input in &node.inputs {
            self.tree(input, depth);
        }
        if let Some(shared) = node.operation.shared_input()
            && !self.shared.iter().any(|seen| std::ptr::eq(*seen, shared))
        {
            self.shared.push(shared);
            self.tree(shared, depth);
        }
    }
}

fn figures(node: &Physical) -> String {
    let megabytes = |bytes: &AtomicUsize| bytes.load(Relaxed) as f64 / f64::from(1 << 20);
    let metrics = &node.metrics;
    format!(
        "  {{rows={} time={:.1}ms memory={:.1}MB spill={:.1}MB}}",
        metrics.rows.load(Relaxed),
        node.time().as_secs_f64() * 1000.0,
        megabytes(&metrics.peak_bytes),
        megabytes(&metrics.spilled_bytes),
    )
}
