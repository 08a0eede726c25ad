//! Several aggregations in one pass over the input, for grouping sets and for calls with different
//! `DISTINCT` arguments.
//!
//! The logical plan has one aggregate over an `Expand`, which emits one numbered copy of each row
//! for each of its branches. No group holds rows of two branches. So each branch gets its own hash
//! tables, whose keys are narrow and lack the nulls that stand for the other branches' columns.

use tributary_plan::{Batch, Column, Flow, Result, Value, Vector};

use super::{Aggregate, Local, PartialAggregation};
use crate::context::Context;
use crate::physical::{Operation, Physical};
use crate::pipeline::{Collector, Pipeline, proceed};
use crate::rows::RowBuffer;

pub(crate) struct ExpandAggregate(pub Vec<ExpandBranch>);

pub(crate) struct ExpandBranch {
    pub aggregate: Aggregate,
    /// The positions of the input's columns that this branch reads.
    pub inputs: Vec<usize>,
    pub outputs: Vec<Output>,
}

/// Where a column of the whole aggregate's output comes from, for the groups of one branch.
pub(crate) enum Output {
    Own(usize),
    Constant(Value),
}

impl Operation for ExpandAggregate {
    fn open<'a>(&'a self, node: &'a Physical, context: &'a Context) -> Result<Pipeline<'a>> {
        let (input, types) = (node.inputs[0].open(context)?, node.inputs[0].types());
        let partial = |branch: &'a ExpandBranch| {
            let types = branch.inputs.iter().map(|at| types[*at].clone()).collect();
            let buffer = RowBuffer::new(context, &node.metrics);
            let mut partial =
                PartialAggregation::new(&branch.aggregate, types, buffer, input.morsels());
            partial.most_bytes /= self.0.len();
            (branch, partial)
        };
        let partials = PartialAggregations(self.0.iter().map(partial).collect());
        let threads = input.run(context, &partials)?.into_iter();
        let mut threads: Vec<_> = threads.map(Vec::into_iter).collect();

        let mut all = Pipeline::default();
        for (branch, partial) in partials.0 {
            let locals = threads.iter_mut().filter_map(Iterator::next).collect();
            all = all.chain(partial.finish(locals, |groups| branch.widen(groups, &node.columns))?);
        }
        Ok(all)
    }
}

impl ExpandBranch {
    fn widen(&self, groups: Batch, columns: &[Column]) -> Batch {
        let column = |(output, column): (&Output, &Column)| match output {
            Output::Own(at) => groups.columns[*at].clone(),
            Output::Constant(value) => Vector::constant(value, &column.data_type, groups.rows),
        };
        let columns = self.outputs.iter().zip(columns).map(column).collect();
        Batch::new(columns, groups.rows)
    }
}

struct PartialAggregations<'a>(Vec<(&'a ExpandBranch, PartialAggregation<'a>)>);

impl<'a> Collector for PartialAggregations<'a> {
    type Local = Vec<Local<'a>>;

    fn local(&self) -> Self::Local {
        self.0.iter().map(|(_, partial)| partial.local()).collect()
    }

    fn push(&self, locals: &mut Self::Local, morsel: usize, batch: Batch) -> Result<Flow> {
        for ((branch, partial), local) in self.0.iter().zip(locals) {
            proceed!(partial.push(local, morsel, batch.project(&branch.inputs)));
        }
        Ok(Flow::Continue)
    }
}
