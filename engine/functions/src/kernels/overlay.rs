//! Puts one column together from the parts that the branches of a conditional computed.

use arrow_buffer::{Buffer, ScalarBuffer};
use tributary_plan::{
    DataType, Flat, FlatBuilder, Primitive, StringView, Strings, Values, Vector, some_nulls,
};

/// Values for some of a column's rows.
pub(crate) struct Layer {
    /// The rows that the values are for, or `None` if they are for all rows.
    pub rows: Option<ScalarBuffer<u32>>,
    pub values: Vector,
}

/// Combines the layers into one column. Where several have a value for a row, the last one wins.
/// Together they must cover every row.
pub(crate) fn overlay(mut layers: Vec<Layer>, rows: usize, data_type: &DataType) -> Vector {
    if let Some(whole) = layers.iter().rposition(|layer| layer.values.len() == rows) {
        layers.drain(..whole);
    }
    if layers.len() == 1 {
        return layers.remove(0).values;
    }
    let is_constant = |layer: &Layer| matches!(layer.values, Vector::Constant { .. });
    let is_wide = |layer: &Layer| matches!(layer.values.base().values, Values::I128(_));
    let values = match &layers[0].values.base().values {
        _ if layers.iter().any(is_wide) => return by_codes(&layers, rows, data_type),
        Values::I32(_) => overlay_numbers::<i32>(&layers, rows),
        Values::I64(_) => overlay_numbers::<i64>(&layers, rows),
        Values::F64(_) => overlay_numbers::<f64>(&layers, rows),
        // If all layers are constant strings, the result is a small dictionary instead, which later
        // steps can use.
        Values::Bytes(_) if !layers.iter().all(is_constant) => overlay_strings(&layers, rows),
        _ => return by_codes(&layers, rows, data_type),
    };
    let mut nulls = None;
    if layers.iter().any(|one| one.values.base().nulls.is_some()) {
        let mut valid = vec![true; rows];
        for layer in &layers {
            let base = layer.values.base();
            scatter(&mut valid, layer, |position| !base.is_null(position));
        }
        nulls = some_nulls(super::mask_of(&valid, |valid| *valid));
    }
    Flat::new(values, nulls).into()
}

/// Sets each of a layer's rows to what `read` gives for its position in the layer's base.
#[inline]
fn scatter<T: Copy>(column: &mut [T], layer: &Layer, read: impl Fn(usize) -> T) {
    match (&layer.rows, &layer.values) {
        (None, Vector::Constant { .. }) => column.fill(read(0)),
        (None, values) => {
            for (row, slot) in column.iter_mut().enumerate() {
                *slot = read(values.base_row(row));
            }
        }
        (Some(rows), values) => {
            for (index, &row) in rows.iter().enumerate() {
                column[row as usize] = read(values.base_row(index));
            }
        }
    }
}

fn overlay_numbers<T: Primitive>(layers: &[Layer], rows: usize) -> Values {
    let mut column = vec![T::default(); rows];
    for layer in layers {
        let numbers = super::numbers::<T>(layer.values.base());
        scatter(&mut column, layer, |position| numbers[position]);
    }
    column.into()
}

fn overlay_strings(layers: &[Layer], rows: usize) -> Values {
    let mut views = vec![0; rows];
    let mut buffers: Vec<Buffer> = Vec::new();
    for layer in layers {
        let strings = super::strings(layer.values.base());
        let earlier_buffers = (buffers.len() as u128) << 64;
        scatter(&mut views, layer, |position| {
            match strings.views[position] {
                inline if StringView::len(inline) <= StringView::MAX_INLINE => inline,
                view => view + earlier_buffers,
            }
        });
        buffers.extend_from_slice(&strings.buffers);
    }
    Values::Bytes(Strings {
        views: views.into(),
        buffers: buffers.into(),
    })
}

/// The general case, for any type: builds a dictionary of all the layers' values, and a code for
/// each row.
fn by_codes(layers: &[Layer], rows: usize, data_type: &DataType) -> Vector {
    let mut codes = vec![0; rows];
    let mut entries = FlatBuilder::new(data_type);
    for layer in layers {
        let first = entries.len();
        let values = match &layer.values {
            constant @ Vector::Constant { .. } => constant.clone(),
            other => other.flat().into_owned().into(),
        };
        entries.extend_from_flat(values.base());
        let rows = layer.rows.clone();
        scatter(&mut codes, &Layer { rows, values }, |position| {
            (first + position) as u32
        });
    }
    Vector::Dictionary {
        codes: codes.into(),
        values: entries.finish().into(),
    }
}
