//! `product`, which Spark has only for DataFrames. It multiplies doubles.

use tributary_plan::{DataType as T, Result, Value, Vector};

use super::per_group::PerGroup;
use crate::bind::Builtins;
use crate::kernels::Cell;

pub(super) fn register(functions: &mut Builtins) {
    functions.aggregate("product", |mut call| {
        call.arity(1..=1)?;
        call.coerce(0, &T::Double)?;
        Product.bind(call, T::Double)
    });
}

struct Product;

impl PerGroup for Product {
    /// `None` until the group has had a value.
    type State = Option<f64>;

    fn new_state(&self) -> Option<f64> {
        None
    }

    fn add(&self, product: &mut Option<f64>, args: &[Vector], row: usize) -> Result<()> {
        *product.get_or_insert(1.0) *= Cell::at(&args[0], row).double();
        Ok(())
    }

    fn merge(&self, product: &mut Option<f64>, stored: &[u8]) -> Result<()> {
        if let Some(bytes) = stored.first_chunk() {
            *product.get_or_insert(1.0) *= f64::from_le_bytes(*bytes);
        }
        Ok(())
    }

    fn store(&self, product: Option<f64>) -> Vec<u8> {
        product.into_iter().flat_map(f64::to_le_bytes).collect()
    }

    fn heap_bytes(_: &Option<f64>) -> usize {
        0
    }

    fn finish(&self, product: Option<f64>) -> Value {
        product.map_or(Value::Null, Value::Double)
    }
}
