//! Lets a filter or a sort read what earlier steps of its frame had, as Spark does: a column that a
//! `select` has dropped, or an aggregate of the rows before they were grouped.

use std::sync::Arc;

use tributary_plan::Result;
use tributary_sql::ast::Select;
use tributary_sql::{Relation, Resolver};

use super::DataFrame;

/// A step that has made one frame from another.
pub(super) struct Step {
    input: Relation,
    /// Its keys and aggregates, if it is a grouping.
    grouping: Option<Select>,
    earlier: Option<Arc<Step>>,
}

impl DataFrame {
    pub(super) fn made_from(mut self, input: &DataFrame, grouping: Option<Select>) -> Self {
        self.last_step = Some(Arc::new(Step {
            input: input.relation.clone(),
            grouping,
            earlier: input.last_step.clone(),
        }));
        self
    }

    /// As `derive`. If `step` cannot be resolved, it is tried again with the columns that were
    /// dropped, which are removed again afterwards. Right after a grouping, `regroup` is tried
    /// instead, with that grouping's input.
    pub(super) fn derive_seeing_earlier_steps(
        &self,
        step: impl Fn(&mut Resolver, &Relation) -> Result<Relation> + Send + Sync,
        regroup: impl Fn(&mut Resolver, &Relation, &Select) -> Result<Relation> + Send + Sync,
    ) -> Result<Self> {
        self.derive(|resolver, input| {
            step(resolver, input).or_else(|error| {
                let last = self.last_step.as_deref();
                let retried = match last.map(|it| (&it.input, &it.grouping)) {
                    Some((ungrouped, Some(grouping))) => regroup(resolver, ungrouped, grouping),
                    _ => {
                        let steps = std::iter::successors(last, |it| it.earlier.as_deref());
                        let wider = input.with_dropped_columns(steps.map(|it| &it.input));
                        step(resolver, &wider).map(|it| it.with_columns_of(input))
                    }
                };
                retried.map_err(|_| error)
            })
        })
    }
}
