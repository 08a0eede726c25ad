//! The built-in aggregate functions, a file for each kind of state.
//!
//! A constant option, such as a percentage, stays among a call's arguments, so that calls with
//! different options are different. The position of an order-sensitive call comes last.

mod buffer_spec;
pub(crate) mod collated;
mod collect;
mod count;
mod distinct_count;
mod gather;
mod histogram;
mod large_group;
mod moments;
mod ordering;
mod per_group;
mod percentile;
mod pick;
mod product;
mod ranked;
mod reduce;
mod sum;
mod variant_schema;
mod vector;

use std::sync::{Arc, LazyLock};

use arrow_buffer::NullBuffer;
use tributary_plan::{
    Accumulator, AggregateCall, AggregateFunction, DataType, Error, Groups, Result, SortKey,
};

use crate::bind::{Builtins, Call};
pub(crate) use per_group::PerGroup;

pub(crate) static BUILTINS: LazyLock<Builtins> = LazyLock::new(|| Builtins::new(96, register));

fn register(functions: &mut Builtins) {
    functions.family = "Aggregates";
    variant_schema::register(functions);
    count::register(functions);
    sum::register(functions);
    product::register(functions);
    reduce::register(functions);
    pick::register(functions);
    moments::register(functions);
    collect::register(functions);
    percentile::register(functions);
    distinct_count::register(functions);
    histogram::register(functions);
    vector::register(functions);
}

/// Binds `name(args) WITHIN GROUP (ORDER BY order)`.
pub(crate) fn bind_ordered(call: Call, order: Vec<SortKey>) -> Result<AggregateCall> {
    let invalid = |problem| {
        Error::new(
            "INVALID_WITHIN_GROUP_EXPRESSION",
            format!("`{}` {problem}", call.name),
        )
    };
    match (call.name, &order[..]) {
        ("listagg" | "string_agg", _) => collect::listagg(call, order),
        ("mode", [key]) if call.args.is_empty() => collect::mode_by(call, key),
        ("mode", [_]) => Err(invalid("takes no argument beside WITHIN GROUP")),
        ("percentile_cont" | "percentile_disc", [key]) => percentile::within_group(call, key),
        ("mode" | "percentile_cont" | "percentile_disc", _) => {
            Err(invalid("is ordered by one key"))
        }
        _ => Err(Error::new(
            "INVALID_SQL_SYNTAX",
            format!("`{}` does not take WITHIN GROUP", call.name),
        )),
    }
}

/// The types and properties of an aggregate: all that describes it but its accumulator.
struct Signature {
    data_type: DataType,
    state_types: Vec<DataType>,
    is_order_sensitive: bool,
    ignores_duplicates: bool,
    can_fail: bool,
}

impl Signature {
    fn new(data_type: DataType, state_types: Vec<DataType>) -> Self {
        Self {
            data_type,
            state_types,
            is_order_sensitive: false,
            ignores_duplicates: false,
            can_fail: false,
        }
    }

    fn bind<A: Accumulator + 'static>(
        self,
        call: Call,
        make: impl Fn() -> A + Send + Sync + 'static,
    ) -> Result<AggregateCall> {
        let function = AggregateFunction {
            name: call.name.into(),
            external: None,
            data_type: self.data_type,
            state_types: self.state_types,
            is_order_sensitive: self.is_order_sensitive,
            ignores_duplicates: self.ignores_duplicates,
            can_fail: self.can_fail,
            accumulator: Box::new(move || Box::new(make())),
        };
        Ok(AggregateCall::new(Arc::new(function), call.args))
    }
}

/// Visits each row that is not null, with its group.
#[inline(always)]
fn for_each_row(groups: Groups, nulls: Option<&NullBuffer>, mut visit: impl FnMut(usize, usize)) {
    match (groups, nulls) {
        (Groups::One { rows }, None) => (0..rows).for_each(|row| visit(row, 0)),
        (Groups::One { .. }, Some(nulls)) => nulls.valid_indices().for_each(|row| visit(row, 0)),
        (Groups::Each(groups), None) => groups
            .iter()
            .enumerate()
            .for_each(|(row, &group)| visit(row, group as usize)),
        (Groups::Each(groups), Some(nulls)) => nulls
            .valid_indices()
            .for_each(|row| visit(row, groups[row] as usize)),
    }
}

/// Up to this many groups, neighbouring rows often belong to the same one, and each update would
/// wait for the previous one to be stored. So rows take turns among [`LANES`] copies of the states,
/// which are added up after the batch.
const FEW_GROUPS: usize = 32;
const LANES: usize = 4;

fn capacity_bytes<T>(states: &Vec<T>) -> usize {
    states.capacity() * size_of::<T>()
}
