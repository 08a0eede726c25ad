//! `WHERE rank <= n` above a window: a row that is not among the first of its partition within
//! its own batch cannot be among the first of all, so it need not be kept.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tributary_plan::{Batch, Comparison, Emit, Expr, Flow, Named, Result, Window, WindowCall};

use crate::pipeline::Operator;

/// A batch that keeps more than this share was not worth sorting.
const MOST_SHARE_KEPT: f64 = 0.6;

/// After such a batch, this many pass untouched.
const BATCHES_TO_REST: usize = 32;

/// The rows that the filter above can let through.
#[derive(Clone, Copy)]
pub(crate) struct Leaders {
    most: usize,
    /// Whether ties share a place, as in `dense_rank`. That keeps all that `rank` needs, too.
    counts_ties_once: bool,
}

impl Leaders {
    /// Every call must look only at the rows up to its own.
    pub fn of(window: &Window, filter: &[Expr]) -> Option<Self> {
        use WindowCall::{DenseRank, Rank, RowNumber};
        let is_rank = |call: &Named<WindowCall>| matches!(call.value, RowNumber | Rank | DenseRank);
        let leaders = |conjunct: &Expr| {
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
        // A conjunct that can fail would otherwise see rows with other places.
        let mut harmless = filter.iter().take_while(|conjunct| !conjunct.can_fail());
        harmless
            .find_map(leaders)
            .filter(|_| window.calls.iter().all(is_rank))
    }

    pub(super) fn sieve(self, window: &super::Window, dropped: Arc<AtomicUsize>) -> impl Operator {
        Sieve {
            leaders: self,
            window,
            dropped,
            resting: 0,
        }
    }
}

struct Sieve<'a> {
    leaders: Leaders,
    window: &'a super::Window,
    dropped: Arc<AtomicUsize>,
    resting: usize,
}

impl Operator for Sieve<'_> {
    fn push(&mut self, batch: Batch, next: Emit) -> Result<Flow> {
        if self.resting > 0 {
            self.resting -= 1;
            return next(batch);
        }
        let [partitions, order] = self.window.orders(&batch);
        let rows = partitions.sorted_then_by(&order, batch.rows);
        let mut starts = vec![false; batch.rows];
        partitions.mark_changes(&rows, &mut starts);
        let mut advances = vec![!self.leaders.counts_ties_once; batch.rows];
        if self.leaders.counts_ties_once {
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
            keep[row as usize] = place <= self.leaders.most;
        }
        let kept = batch.filter(&keep.into());
        self.dropped.fetch_add(rows.len() - kept.rows, Relaxed);
        if kept.rows as f64 > rows.len() as f64 * MOST_SHARE_KEPT {
            self.resting = BATCHES_TO_REST;
        }
        next(kept)
    }
}
