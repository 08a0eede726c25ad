//! `counter_diff`: how much a cumulative counter has grown since its previous reading.

use tributary_plan::{DataType as T, Error, Expr, FlatBuilder, Result, Settings, Value};

use crate::bind::{Call, string};
use crate::kernels::Cell;

/// Binds the call. `previous` makes the window call that gives an expression's last value, before the
/// current row, that is not null.
pub fn counter_diff(
    args: Vec<Expr>,
    previous: impl FnOnce(Expr) -> Expr,
    settings: &Settings,
) -> Result<Expr> {
    let call = Call::new("counter_diff", args, settings);
    let mut call = call.defaults(1, [Expr::null(T::Void)])?;
    call.type_nulls(0, &T::Double)?;
    let data_type = call.type_of(0).clone();
    if !data_type.is_numeric() {
        return Err(call.wrong_type(0, "a number"));
    }
    call.require_one_of(1, &[T::Timestamp, T::TimestampNtz])?;
    let (counter, start) = (call.args[0].clone(), call.args[1].clone());
    let fields = vec![string("counter"), counter.clone(), string("start"), start];
    let reading = call.other("named_struct", fields)?;
    let skipped = Expr::null(reading.data_type().clone());
    call.args
        .push(previous(counter.is_null().choose(skipped, reading)));
    let call = call.can_fail(true).propagates_nulls(false);
    call.kernel(data_type.clone(), move |args, rows| {
        let mut differences = FlatBuilder::new(&data_type);
        for row in 0..rows {
            let [counter, start, previous] = [0, 1, 2].map(|at| Cell::at(&args[at], row));
            differences.push(&match counter.is_null() {
                true => Value::Null,
                false => difference(counter, start, previous, &data_type)?,
            });
        }
        Ok(differences.finish().into())
    })
}

/// Null for the first reading, and for one after the counter was reset.
fn difference(counter: Cell, start: Cell, previous: Cell, data_type: &T) -> Result<Value> {
    let is_negative = match data_type.is_floating() {
        true => counter.double() < 0.0,
        false => counter.integer() < 0,
    };
    if is_negative {
        let message = "the counter of `counter_diff` is negative";
        return Err(Error::new("COUNTER_DIFF_NEGATIVE_COUNTER_VALUE", message));
    }
    if previous.is_null() {
        return Ok(Value::Null);
    }
    let (earlier, earlier_start) = (previous.field(0), previous.field(1));
    match start.non_null().zip(earlier_start.non_null()) {
        Some((start, earlier)) if start < earlier => {
            let message = "the start time of `counter_diff` is before that of the previous row";
            return Err(Error::new("COUNTER_DIFF_START_TIME_DECREASED", message));
        }
        Some((start, earlier)) if start > earlier => return Ok(Value::Null),
        _ => {}
    }
    // Neither is negative, so the difference fits their type.
    Ok(match data_type {
        _ if counter < earlier => Value::Null,
        T::Float | T::Double => Value::Double(counter.double() - earlier.double()),
        T::Decimal { .. } => Value::Decimal(counter.integer() - earlier.integer()),
        _ => Value::Integer((counter.integer() - earlier.integer()) as i64),
    })
}
