//! Drops rows before a window whose rank is filtered, as in `WHERE rank <= n`. Spark calls this
//! `WindowGroupLimit`.
//!
//! A row that is not among the first n of its partition within its own batch cannot be among the
//! first n of the whole partition, so it need not be buffered.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tributary_plan::{Batch, Comparison, Emit, Expr, Flow, Named, Result, Window, WindowCall};

use crate::pipeline::Operator;

/// If more than this share of a batch's rows stay, sorting the batch did not pay.
const MOST_SHARE_KEPT: f64 = 0.6;

/// After a batch that did not pay, this many are passed on unsorted.
const BATCHES_TO_SKIP: usize = 32;

/// How many of each partition's first rows the filter above the window can let through.
#[derive(Clone, Copy)]
pub(crate) struct GroupLimit {
    most: usize,
    /// Whether peers count as one, as in `dense_rank`. The rows that then stay include all that
    /// `rank` needs.
    counts_ties_once: bool,
}

impl GroupLimit {
    /// The limit that `filter` puts on a rank. `None` unless every call of the window is a rank,
    /// since any other could need the rows that are dropped.
    pub fn of(window: &Window, filter: &[Expr]) -> Option<Self> {
        use WindowCall::{DenseRank, Rank, RowNumber};
        let is_rank = |call: &Named<WindowCall>| matches!(call.value, RowNumber | Rank | DenseRank);
        let group_limit = |conjunct: &Expr| {
            let (place, comparison, limit) = conjunct.as_comparison()?;
            let call = window
                .calls
                .iter()
                .find(|call| Some(&call.column) == place.as_column())?;
            let most = usize::try_from(limit.as_literal()?.as_integer()?).ok()?;
            let is_limit = matches!(
                comparison,
                Comparison::Equal | Comparison::Less | Comparison::LessOrEqual
            );
            let counts_ties_once = call.value != RowNumber;
            is_limit.then_some(Self {
                most,
                counts_ties_once,
            })
        };
        // Only the conjuncts before the first that can fail count. That one would otherwise see
        // rows whose ranks have changed.
        let mut harmless = filter.iter().take_while(|conjunct| !conjunct.can_fail());
        harmless
            .find_map(group_limit)
            .filter(|_| window.calls.iter().all(is_rank))
    }

    pub(super) fn operator(
        self,
        window: &super::Window,
        dropped: Arc<AtomicUsize>,
    ) -> impl Operator {
        GroupLimitOperator {
            group_limit: self,
            window,
            dropped,
            batches_to_skip: 0,
        }
    }
}

struct GroupLimitOperator<'a> {
    group_limit: GroupLimit,
    window: &'a super::Window,
    dropped: Arc<AtomicUsize>,
    batches_to_skip: usize,
}

impl Operator for GroupLimitOperator<'_> {
    fn push(&mut self, batch: Batch, next: Emit) -> Result<Flow> {
        if self.batches_to_skip > 0 {
            self.batches_to_skip -= 1;
            return next(batch);
        }
        let [partitions, order] = self.window.orders(&batch);
        let rows = partitions.sorted_then_by(&order, batch.rows);
        let mut starts = vec![false; batch.rows];
        partitions.mark_changes(&rows, &mut starts);
        let mut advances = vec![!self.group_limit.counts_ties_once; batch.rows];
        if self.group_limit.counts_ties_once {
            order.mark_changes(&rows, &mut advances);
        }
        starts[0] = true;
        let (mut keep, mut place) = (vec![false; batch.rows], 0);
        for (at, &row) in rows.iter().enumerate() {
            place = if starts[at] {
                1
            } else {
                place + usize::from(advances[at])
            };
            keep[row as usize] = place <= self.group_limit.most;
        }
        let kept = batch.filter(&keep.into());
        self.dropped.fetch_add(rows.len() - kept.rows, Relaxed);
        if kept.rows as f64 > rows.len() as f64 * MOST_SHARE_KEPT {
            self.batches_to_skip = BATCHES_TO_SKIP;
        }
        next(kept)
    }
}
