//! The first few rows of an order, without keeping the others.

use arrow_buffer::BooleanBuffer;
use tributary_plan::*;

use super::{KeyColumn, sorted};
use crate::keys::{is_number, ordinals};
use crate::physical::Metrics;
use crate::pipeline::{Collector, Pipeline, Positions};
use crate::rows::{Keeper, compact, concat};

pub(super) fn first_rows(
    input: Pipeline,
    keys: &[KeyColumn],
    limit: usize,
    types: &[DataType],
    keeper: &Keeper,
) -> Result<Batch> {
    let top = Top {
        keys: [keys, &[KeyColumn::ascending(types.len())]].concat(),
        types: [types, &[DataType::BigInt]].concat(),
        limit,
        most_candidates: (2 * limit).max(keeper.context.batch_rows() / 8),
        metrics: keeper.metrics,
    };
    let locals = input.run(keeper.context, &top)?;
    let candidates: Vec<Batch> = locals.into_iter().flat_map(|local| local.batches).collect();
    let mut first = keeper.metrics.timed(|| top.best(&candidates));
    first.columns.pop();
    Ok(first)
}

/// Each row's position is added as its last column, and breaks ties.
struct Top<'a> {
    keys: Vec<KeyColumn>,
    types: Vec<DataType>,
    limit: usize,
    most_candidates: usize,
    metrics: &'a Metrics,
}

#[derive(Default)]
struct Candidates {
    batches: Vec<Batch>,
    rows: usize,
    /// The first key of the last row that is still wanted, once there are enough.
    worst: Option<Vector>,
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
        if let Some(worst) = &local.worst
            && let Some(keep) = no_worse(&batch.columns[key.at], worst, key)
        {
            batch = batch.filter(&keep);
        }
        if batch.rows == 0 {
            return;
        }
        local.rows += batch.rows;
        local.batches.push(compact(batch));
        if local.rows >= self.most_candidates {
            let best = self.best(&local.batches);
            local.worst = best
                .rows
                .checked_sub(1)
                .map(|last| best.columns[key.at].slice(last, 1));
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

/// The rows whose key does not come after `worst`, if that is quick to tell.
fn no_worse(column: &Vector, worst: &Vector, key: KeyColumn) -> Option<BooleanBuffer> {
    let valid = column.nulls().map(|nulls| nulls.into_inner());
    if worst.nulls().is_some() {
        let all_valid = || BooleanBuffer::new_set(column.len());
        return key.nulls_first.then(|| !&valid.unwrap_or_else(all_valid));
    }
    let rejected = match key.descending {
        true => std::cmp::Ordering::Less,
        false => std::cmp::Ordering::Greater,
    };
    let keep = match (&column.base().values, &worst.base().values) {
        (Values::I128(_), _) | (_, Values::I128(_)) => return None,
        (Values::Bytes(strings), Values::Bytes(bound)) => {
            let bound = bound.get(worst.base_row(0));
            let order = |row| strings.get(column.base_row(row)).cmp(bound);
            BooleanBuffer::collect_bool(column.len(), |row| order(row) != rejected)
        }
        _ if is_number(column.base()) => {
            let (numbers, bound) = (ordinals(column), ordinals(worst)[0]);
            BooleanBuffer::collect_bool(column.len(), |row| numbers[row].cmp(&bound) != rejected)
        }
        _ => return None,
    };
    Some(match valid {
        Some(valid) if key.nulls_first => &keep | &!&valid,
        Some(valid) => &keep & &valid,
        None => keep,
    })
}
