//! Several aggregates in one pass, for grouping sets and for calls with different DISTINCT arguments.
//!
//! The plan has one aggregate over numbered copies of each row. No group holds rows of two copies,
//! so each gets tables of its own, with narrow keys and none of the other copies' nulls.

use tributary_plan::{Batch, Column, Flow, Result, Value, Vector};

use super::{Aggregate, FirstLevel, Local};
use crate::physical::{Context, Operation, Physical};
use crate::pipeline::{Collector, Pipeline, proceed};
use crate::rows::Keeper;

pub(crate) struct Copies(pub Vec<RowCopy>);

pub(crate) struct RowCopy {
    pub aggregate: Aggregate,
    /// The input's columns that it reads.
    pub inputs: Vec<usize>,
    pub outputs: Vec<Output>,
}

/// Where a column of the whole aggregate comes from.
pub(crate) enum Output {
    Own(usize),
    Constant(Value),
}

impl Operation for Copies {
    fn open<'a>(&'a self, node: &'a Physical, context: &'a Context) -> Result<Pipeline<'a>> {
        let (input, types) = (node.inputs[0].open(context)?, node.inputs[0].types());
        let first_level = |copy: &'a RowCopy| {
            let types = copy.inputs.iter().map(|at| types[*at].clone()).collect();
            let keeper = Keeper::new(context, &node.metrics);
            let mut level = FirstLevel::new(&copy.aggregate, types, keeper, input.morsels());
            level.most_bytes /= self.0.len();
            (copy, level)
        };
        let levels = FirstLevels(self.0.iter().map(first_level).collect());
        let threads = input.run(context, &levels)?.into_iter();
        let mut threads: Vec<_> = threads.map(Vec::into_iter).collect();

        let mut all = Pipeline::default();
        for (copy, level) in levels.0 {
            let locals = threads.iter_mut().filter_map(Iterator::next).collect();
            all = all.chain(level.finish(locals, |groups| copy.widen(groups, &node.columns))?);
        }
        Ok(all)
    }
}

impl RowCopy {
    fn widen(&self, groups: Batch, columns: &[Column]) -> Batch {
        let column = |(output, column): (&Output, &Column)| match output {
            Output::Own(at) => groups.columns[*at].clone(),
            Output::Constant(value) => Vector::constant(value, &column.data_type, groups.rows),
        };
        let columns = self.outputs.iter().zip(columns).map(column).collect();
        Batch::new(columns, groups.rows)
    }
}

struct FirstLevels<'a>(Vec<(&'a RowCopy, FirstLevel<'a>)>);

impl<'a> Collector for FirstLevels<'a> {
    type Local = Vec<Local<'a>>;

    fn local(&self) -> Self::Local {
        self.0.iter().map(|(_, level)| level.local()).collect()
    }

    fn push(&self, locals: &mut Self::Local, morsel: usize, batch: Batch) -> Result<Flow> {
        for ((copy, level), local) in self.0.iter().zip(locals) {
            proceed!(level.push(local, morsel, batch.project(&copy.inputs)));
        }
        Ok(Flow::Continue)
    }
}
