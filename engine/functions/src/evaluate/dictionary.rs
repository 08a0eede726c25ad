//! Computes an expression of one column on the entries of that column's dictionary, and caches the
//! result.
//!
//! A dictionary may be far larger than a batch, and may never be seen again. So rows are computed
//! directly until they have cost as much as the dictionary would, which at worst doubles the work.
//! An entry that no row uses must not raise an error, so if any entry fails, rows are computed
//! directly from then on.

use std::slice;
use std::sync::Arc;

use arrow_buffer::{BooleanBuffer, ScalarBuffer};
use tributary_plan::{Flat, Result, Vector};

use super::{Node, Rows, rows_that_are};
use crate::kernels::mask_of;

/// A dictionary with more entries is not cached, since each thread keeps its own results outside
/// the memory pool.
const MOST_ENTRIES: usize = 1 << 18;

pub(super) struct OnDictionary {
    column: usize,
    /// The expression, compiled to read a batch that has only this column.
    body: Node,
    /// Whether to decode the dictionary before running the body, which pays if the body reads the
    /// column more than once.
    gathers_first: bool,
    /// The last dictionary, and what is cached for it. It is recognised by its address, which
    /// holding it keeps from being reused.
    last: Option<(Arc<Flat>, Cached)>,
}

enum Cached {
    /// How many rows have been computed one by one.
    Rows(usize),
    Failed,
    Results {
        values: Arc<Flat>,
        /// Which entries are false, and which true: a byte is faster to look up than a bit.
        answers: [Option<Vec<bool>>; 2],
    },
}

impl OnDictionary {
    pub fn new(column: usize, body: Node, gathers_first: bool) -> Self {
        Self {
            column,
            body,
            gathers_first,
            last: None,
        }
    }

    pub fn evaluate(&mut self, rows: &Rows) -> Result<Vector> {
        let input = rows.column(self.column);
        if let Some((codes, Cached::Results { values, .. })) = self.cached(&input) {
            return Ok(Vector::Dictionary {
                codes: codes.clone(),
                values: values.clone(),
            });
        }
        if let Vector::Constant { value, .. } = &input {
            let one = [Flat::clone(value).into()];
            let result = self.body.evaluate(&Rows::all(&one, 1))?;
            return Ok(input.with_base(result.into_flat()));
        }
        let input = self.prepare(input);
        self.body
            .evaluate(&Rows::all(slice::from_ref(&input), rows.count))
    }

    pub fn is(&mut self, wanted: bool, rows: &Rows) -> Result<BooleanBuffer> {
        let input = rows.column(self.column);
        if let Some((codes, Cached::Results { values, answers })) = self.cached(&input) {
            let answers = answers[usize::from(wanted)].get_or_insert_with(|| {
                let entries = rows_that_are(wanted, Flat::clone(values).into());
                entries.iter().collect()
            });
            let answers = answers.as_slice();
            return Ok(mask_of(codes, move |code| answers[*code as usize]));
        }
        let input = self.prepare(input);
        self.body
            .is(wanted, &Rows::all(slice::from_ref(&input), rows.count))
    }

    fn prepare(&self, input: Vector) -> Vector {
        match input {
            Vector::Dictionary { .. } if self.gathers_first => input.into_flat().into(),
            other => other,
        }
    }

    /// Returns a dictionary column's codes and the cache for its entries. It first computes the
    /// entries if enough rows have been seen.
    fn cached<'a>(&mut self, input: &'a Vector) -> Option<(&'a ScalarBuffer<u32>, &mut Cached)> {
        let Vector::Dictionary { codes, values } = input else {
            return None;
        };
        self.last.take_if(|(last, _)| !Arc::ptr_eq(last, values));
        if values.len() > MOST_ENTRIES {
            return None;
        }
        let (_, memory) = self
            .last
            .get_or_insert_with(|| (values.clone(), Cached::Rows(0)));
        if let Cached::Rows(computed) = memory {
            *computed += codes.len();
            if *computed > values.len() {
                let entries = [Flat::clone(values).into()];
                *memory = match self.body.evaluate(&Rows::all(&entries, values.len())) {
                    Ok(results) => Cached::Results {
                        values: Arc::new(results.into_flat()),
                        answers: [None, None],
                    },
                    Err(_) => Cached::Failed,
                };
            }
        }
        Some((codes, memory))
    }
}
