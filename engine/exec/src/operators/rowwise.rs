//! Operators that look at one batch at a time.

use tributary_functions::{Evaluator, evaluate_constant};
use tributary_plan::{Batch, Column, Emit, Expr, FlatBuilder, Flow, Result};

use crate::context::Context;
use crate::physical::{Operation, Physical};
use crate::pipeline::{Operator, Pipeline, emit_in_chunks, proceed};

/// Produces each row once for each list of expressions. A plain projection has one list, and
/// grouping sets have one for each set.
pub(crate) struct Projections(pub Vec<Vec<Expr>>);

enum Output {
    PassedThrough(usize),
    Computed(Evaluator),
}

impl Operation for Projections {
    fn open<'a>(&'a self, node: &'a Physical, context: &'a Context) -> Result<Pipeline<'a>> {
        let layout = node.inputs[0].layout();
        let output =
            move |expr: &Expr| match expr.as_column().and_then(|column| layout.get(&column.id)) {
                Some(at) => Ok(Output::PassedThrough(*at)),
                None => Evaluator::new(expr, &layout, &context.settings).map(Output::Computed),
            };
        Ok(node.inputs[0]
            .open(context)?
            .through(&node.metrics, move || {
                let lists = self
                    .0
                    .iter()
                    .map(|exprs| exprs.iter().map(&output).collect());
                lists.collect::<Result<_>>().map(Projector)
            }))
    }
}

struct Projector(Vec<Vec<Output>>);

impl Operator for Projector {
    fn push(&mut self, batch: Batch, next: Emit) -> Result<Flow> {
        for outputs in &mut self.0 {
            let columns = outputs.iter_mut().map(|output| match output {
                Output::PassedThrough(at) => Ok(batch.columns[*at].clone()),
                Output::Computed(evaluator) => evaluator.evaluate(&batch),
            });
            let columns = columns.collect::<Result<_>>()?;
            proceed!(next(Batch::new(columns, batch.rows)));
        }
        Ok(Flow::Continue)
    }
}

pub(crate) struct Filter {
    pub predicate: Expr,
    /// The input's columns that are passed on.
    pub outputs: Vec<usize>,
}

impl Operation for Filter {
    fn open<'a>(&'a self, node: &'a Physical, context: &'a Context) -> Result<Pipeline<'a>> {
        let layout = node.inputs[0].layout();
        Ok(node.inputs[0]
            .open(context)?
            .through(&node.metrics, move || {
                Ok(FilterOperator {
                    evaluator: Evaluator::new(&self.predicate, &layout, &context.settings)?,
                    outputs: &self.outputs,
                })
            }))
    }
}

struct FilterOperator<'a> {
    evaluator: Evaluator,
    outputs: &'a [usize],
}

impl Operator for FilterOperator<'_> {
    fn push(&mut self, batch: Batch, next: Emit) -> Result<Flow> {
        let keep = self.evaluator.matches(&batch)?;
        next(batch.project(self.outputs).filter(&keep))
    }
}

/// `UNION ALL`. The planner has already put each input's columns in the order of the output.
pub(crate) struct UnionAll;

impl Operation for UnionAll {
    fn open<'a>(&'a self, node: &'a Physical, context: &'a Context) -> Result<Pipeline<'a>> {
        let mut all = Pipeline::default();
        for input in &node.inputs {
            all = all.chain(input.open(context)?);
        }
        Ok(all.through(&node.metrics, || Ok(UnionAll)))
    }
}

/// The union passes batches on unchanged. It is an operator only so that `explain` can count its
/// rows.
impl Operator for UnionAll {
    fn push(&mut self, batch: Batch, next: Emit) -> Result<Flow> {
        next(batch)
    }
}

pub(crate) struct Values(pub Vec<Vec<Expr>>);

impl Operation for Values {
    fn open<'a>(&'a self, node: &'a Physical, context: &'a Context) -> Result<Pipeline<'a>> {
        let morsels = self.0.chunks(context.morsel_rows());
        Ok(Pipeline::of_parts(morsels, &node.metrics, |rows, emit| {
            let column = |(at, column): (usize, &Column)| {
                let mut values = FlatBuilder::new(&column.data_type);
                for row in rows {
                    match row[at].as_literal() {
                        Some(value) => values.push(value),
                        None => values.push(&evaluate_constant(&row[at], &context.settings)?),
                    }
                }
                Ok(values.finish().into())
            };
            let columns = node
                .columns
                .iter()
                .enumerate()
                .map(column)
                .collect::<Result<_>>()?;
            emit_in_chunks(&Batch::new(columns, rows.len()), context.batch_rows(), emit)
        }))
    }
}
