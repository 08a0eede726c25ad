//! Splits an aggregate function into a partial and a final step, so that its state can be kept in a
//! column between batches.

use std::sync::Arc;

use tributary_plan::{
    Accumulator, AggregateCall, AggregateFunction, Column, DataType, Error, Expr, Field, Flat,
    Groups, Named, Result, Values, Vector,
};

/// The step of an aggregate function to run: what it takes and what it gives. A state is one struct
/// column.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    RowsToState,
    StatesToState,
    StatesToResult,
}

pub(super) fn state_type(function: &AggregateFunction) -> DataType {
    let parts = function.state_types.iter().enumerate();
    let fields = parts.map(|(at, part)| Field::new(format!("_{at}"), part.clone()));
    DataType::Struct(fields.collect())
}

/// Calls that give the partial states of `calls`. `position` orders the rows.
pub(super) fn partials(
    calls: &[Named<AggregateCall>],
    position: &Expr,
) -> Vec<Named<AggregateCall>> {
    let partial = |Named { value: call, .. }: &Named<AggregateCall>| {
        let mut partial = call.clone();
        partial.function = adapted(&call.function, Stage::RowsToState);
        if call.function.is_order_sensitive {
            partial.args.push(position.clone());
        }
        Named {
            column: Column::new("state", state_type(&call.function)),
            value: partial,
        }
    };
    calls.iter().map(partial).collect()
}

/// Calls that merge the partial states of `calls`, which are in the first of the columns `states`.
pub(super) fn merges(
    calls: &[Named<AggregateCall>],
    states: &[Column],
    stage: Stage,
) -> Vec<Named<AggregateCall>> {
    let merge = |(call, state): (&Named<AggregateCall>, &Column)| Named {
        column: match stage {
            Stage::StatesToResult => call.column.clone(),
            _ => state.fresh(),
        },
        value: AggregateCall::new(adapted(&call.value.function, stage), vec![state.expr()]),
    };
    calls.iter().zip(states).map(merge).collect()
}

/// Wraps a function so that it runs only one stage. The executor numbers rows from 0 in each batch,
/// which is wrong for a stream, so a function that depends on order gets its row numbers as an
/// ordinary last argument.
fn adapted(function: &Arc<AggregateFunction>, stage: Stage) -> Arc<AggregateFunction> {
    let (prefix, data_type) = match stage {
        Stage::RowsToState => ("partial", state_type(function)),
        Stage::StatesToState => ("merge", state_type(function)),
        Stage::StatesToResult => ("finish", function.data_type.clone()),
    };
    let whole = function.clone();
    Arc::new(AggregateFunction {
        name: format!("{prefix}_{}", function.name).into(),
        external: function.external,
        data_type,
        state_types: function.state_types.clone(),
        is_order_sensitive: false,
        ignores_duplicates: false,
        can_fail: function.can_fail,
        accumulator: Box::new(move || {
            Box::new(Adapted {
                whole: (whole.accumulator)(),
                stage,
                groups: 0,
            })
        }),
    })
}

struct Adapted {
    whole: Box<dyn Accumulator>,
    stage: Stage,
    groups: usize,
}

impl Accumulator for Adapted {
    fn resize(&mut self, groups: usize) {
        self.groups = groups;
        self.whole.resize(groups);
    }

    fn update(&mut self, groups: Groups, args: &[Vector]) -> Result<()> {
        if self.stage == Stage::RowsToState {
            return self.whole.update(groups, args);
        }
        let Values::Struct { fields, .. } = &args[0].flat().values else {
            return Err(Error::internal("a state is not a struct"));
        };
        let state: Vec<Vector> = fields.iter().cloned().map(Vector::from).collect();
        self.whole.merge(groups, &state)
    }

    fn merge(&mut self, groups: Groups, state: &[Vector]) -> Result<()> {
        self.whole.merge(groups, state)
    }

    fn take_state(&mut self) -> Vec<Flat> {
        self.groups = 0;
        self.whole.take_state()
    }

    fn finish(&mut self) -> Result<Flat> {
        let rows = std::mem::take(&mut self.groups);
        if self.stage == Stage::StatesToResult {
            return self.whole.finish();
        }
        let fields = self.whole.take_stored_state().into();
        Ok(Flat::new(Values::Struct { fields, rows }, None))
    }

    fn bytes(&self) -> usize {
        self.whole.bytes()
    }
}
