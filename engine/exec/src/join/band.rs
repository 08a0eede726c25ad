//! Narrows a probe row's candidates by the inequalities in a join's condition, as in `time BETWEEN
//! valid_from AND valid_to`.
//!
//! Each key's build rows are sorted by their lower limit (`valid_from`), and store the running
//! maximum of their upper limit (`valid_to`). Two binary searches then leave few candidates. The
//! condition is still evaluated on those, so a limit that fails to evaluate, or does not fit 64
//! bits, only turns the narrowing off.

use std::ops::Range;

use arrow_buffer::ScalarBuffer;
use tributary_functions::Evaluator;
use tributary_plan::{Batch, Expr, Layout, Result, Settings};

use crate::keys::{ABSENT, high_ordinals, is_number, ordinals};
use crate::rows::Grouped;
use crate::sort::Order;

/// With fewer build rows than this for each key, it is as quick to try them all.
const LEAST_ROWS_PER_KEY: usize = 8;

/// Two inequalities, each between a build value and a probe value: `build <= probe` in the first,
/// and `build >= probe` in the second.
pub(crate) struct Band {
    pub limits: [Option<[Expr; 2]>; 2],
    /// The layouts of the build side and of the probe side.
    pub layouts: [Layout; 2],
}

pub(super) struct BandIndex {
    /// The build rows grouped by key, as in the table, but sorted by their lower limit within each
    /// key.
    pub rows: Vec<u32>,
    lows: Vec<i64>,
    greatest_highs: Vec<i64>,
}

/// Evaluates one side's expressions of the two inequalities.
pub(super) struct Limits([Option<Evaluator>; 2]);

impl Band {
    pub(super) fn limits(&self, side: usize, settings: &Settings) -> Result<Limits> {
        let evaluator = |pair: &Option<[Expr; 2]>| {
            pair.as_ref()
                .map(|pair| Evaluator::new(&pair[side], &self.layouts[side], settings))
                .transpose()
        };
        Ok(Limits([
            evaluator(&self.limits[0])?,
            evaluator(&self.limits[1])?,
        ]))
    }
}

impl Limits {
    /// The two values of each row, as ordinals. An inequality that the condition lacks gives 0 on
    /// both sides, which always passes. A null may give any number, since the condition then
    /// rejects the pair.
    fn of(&mut self, batch: &Batch) -> Option<[ScalarBuffer<i64>; 2]> {
        let [low, high] = self.0.each_mut().map(|evaluator| match evaluator {
            None => Some(vec![0; batch.rows].into()),
            Some(evaluator) => {
                let values = evaluator
                    .evaluate(batch)
                    .ok()
                    .filter(|values| is_number(values.base()))?;
                let fits =
                    high_ordinals(&values).is_none_or(|high| high.iter().all(|high| *high == 0));
                fits.then(|| ordinals(&values))
            }
        });
        Some([low?, high?])
    }
}

impl BandIndex {
    pub fn new(mut limits: Limits, batch: &Batch, grouped: &Grouped, keys: usize) -> Option<Self> {
        if grouped.rows.len() < keys * LEAST_ROWS_PER_KEY {
            return None;
        }
        let [lows, highs] = limits.of(batch)?;
        let mut index = Self {
            rows: Vec::new(),
            lows: Vec::new(),
            greatest_highs: Vec::new(),
        };
        for key in 0..keys {
            let rows = &grouped.rows[grouped.range(key)];
            let words = rows
                .iter()
                .map(|row| lows[*row as usize].abs_diff(i64::MIN))
                .collect();
            let mut greatest = i64::MIN;
            for at in Order::of_words(words).sorted(rows.len()) {
                let row = rows[at as usize];
                greatest = greatest.max(highs[row as usize]);
                index.rows.push(row);
                index.lows.push(lows[row as usize]);
                index.greatest_highs.push(greatest);
            }
        }
        Some(index)
    }

    /// For each probe row, the range of [`BandIndex::rows`] that may match it.
    pub fn narrow(
        &self,
        limits: &mut Limits,
        batch: &Batch,
        grouped: &Grouped,
        numbers: &[u32],
    ) -> Option<Vec<Range<usize>>> {
        let [most, least] = limits.of(batch)?;
        let narrow = |(row, &number): (usize, &u32)| {
            let all = if number == ABSENT {
                0..0
            } else {
                grouped.range(number as usize)
            };
            let end = all.start + self.lows[all.clone()].partition_point(|low| *low <= most[row]);
            let highs = &self.greatest_highs[all.start..end];
            let start = all.start + highs.partition_point(|high| *high < least[row]);
            start..end
        };
        Some(numbers.iter().enumerate().map(narrow).collect())
    }
}
