//! A top-k sort, which finds the first rows of an order without buffering the others.

use tributary_plan::{Batch, DataType, Flow, Result};

use super::{KeyColumn, Sort, TopKBound, sorted};
use crate::compact::{compact, concat};
use crate::metrics::Metrics;
use crate::pipeline::{Collector, Pipeline, Positions};
use crate::rows::RowBuffer;

pub(super) fn first_rows(
    input: Pipeline,
    sort: &Sort,
    limit: usize,
    types: &[DataType],
    buffer: &RowBuffer,
) -> Result<Batch> {
    let top = Top {
        bound: &sort.bound,
        keys: [&sort.keys[..], &[KeyColumn::ascending(types.len())]].concat(),
        types: [types, &[DataType::BigInt]].concat(),
        limit,
        most_candidates: (2 * limit).max(buffer.context.batch_rows() / 8),
        metrics: buffer.metrics,
    };
    let locals = input.run(buffer.context, &top)?;
    let candidates: Vec<Batch> = locals.into_iter().flat_map(|local| local.batches).collect();
    let mut first = buffer.metrics.timed(|| top.best(&candidates));
    first.columns.pop();
    Ok(first)
}

/// Collects the candidates for the first rows. Each row's input position is added as its last
/// column, to break ties.
struct Top<'a> {
    keys: Vec<KeyColumn>,
    types: Vec<DataType>,
    bound: &'a TopKBound,
    limit: usize,
    most_candidates: usize,
    metrics: &'a Metrics,
}

#[derive(Default)]
struct Candidates {
    batches: Vec<Batch>,
    rows: usize,
    positions: Positions,
}

impl Top<'_> {
    fn best(&self, candidates: &[Batch]) -> Batch {
        compact(sorted(
            &concat(candidates, &self.types),
            &self.keys,
            self.limit,
        ))
    }

    fn offer(&self, local: &mut Candidates, mut batch: Batch) {
        let key = self.keys[0];
        if let Some(keep) = self.bound.rows_within(&batch.columns[key.at]) {
            batch = batch.filter(&keep);
        }
        if batch.rows == 0 {
            return;
        }
        local.rows += batch.rows;
        local.batches.push(compact(batch));
        if local.rows >= self.most_candidates {
            let best = self.best(&local.batches);
            if best.rows == self.limit && best.rows > 0 {
                self.bound
                    .tighten(best.columns[key.at].slice(best.rows - 1, 1));
            }
            local.rows = best.rows;
            local.batches = vec![best];
        }
    }
}

impl Collector for Top<'_> {
    type Local = Candidates;

    fn local(&self) -> Candidates {
        Candidates::default()
    }

    fn push(&self, local: &mut Candidates, morsel: usize, mut batch: Batch) -> Result<Flow> {
        local.positions.append_to(&mut batch, morsel);
        self.metrics.timed(|| self.offer(local, batch));
        Ok(Flow::Continue)
    }
}
