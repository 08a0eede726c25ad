//! The physical plan: a tree of operations, each with the metrics that `explain --analyze` shows.

use std::time::Duration;

use tributary_plan::{Column, DataType, Layout, Plan, Result, SqlWriter};

use crate::context::Context;
use crate::metrics::Metrics;
use crate::pipeline::Pipeline;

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
        self.metrics.time() + helpers.map(Self::time).sum()
    }
}

pub(crate) fn layout_of(columns: &[Column]) -> Layout {
    columns.iter().map(|column| column.id).zip(0..).collect()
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
                self.text += &node.metrics.describe(node.time());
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
