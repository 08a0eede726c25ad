//! `to_json`.

use tributary_plan::text::json_writer::{JsonColumn, JsonStyle};
use tributary_plan::{DataType as T, Expr, Flat, Result, Value, text};

use crate::bind::Call;
use crate::kernels;
use crate::scalar::encoding::write_base64;
use crate::scalar::text_options::TextOptions;

pub(super) fn bind(call: Call) -> Result<Expr> {
    call.arity(1..=2)?;
    let data_type = call.type_of(0).clone();
    if !data_type.is_nested() && data_type != T::Variant {
        return Err(call.wrong_type(0, "a struct, an array, a map or a variant"));
    }
    let options = TextOptions::of(
        &call,
        1,
        &["ignorenullfields", "sortkeys"],
        Some(call.type_of(0)),
    )?;
    let style = Style {
        sorts_keys: options.flag("sortkeys", false),
        skips_nulls: options.flag("ignorenullfields", call.settings.json_omits_nulls),
        options,
    };
    call.kernel(T::String, move |args, rows| {
        let column = JsonColumn::new(args[0].base(), &data_type, &style);
        let written = kernels::write_rows(rows, args[0].nulls(), |out, row| {
            column.write(out, args[0].base_row(row));
            Ok(())
        });
        Ok(written?.into())
    })
}

#[derive(Clone)]
struct Style {
    options: TextOptions,
    skips_nulls: bool,
    sorts_keys: bool,
}

impl JsonStyle for Style {
    fn skips_nulls(&self) -> bool {
        self.skips_nulls
    }

    fn sorts_keys(&self) -> bool {
        self.sorts_keys
    }

    fn write_scalar(&self, out: &mut Vec<u8>, flat: &Flat, row: usize, data_type: &T) {
        match data_type {
            T::Binary => write_base64(out, kernels::strings(flat).get(row)),
            _ => self
                .options
                .write(out, &flat.value(row, data_type), data_type),
        }
    }

    fn write_key(&self, out: &mut Vec<u8>, keys: &Flat, row: usize, data_type: &T) {
        out.extend(key_text(&keys.value(row, data_type), data_type).bytes());
    }
}

/// Spark writes a map's key as it holds it, so a date as its number of days.
fn key_text(key: &Value, data_type: &T) -> String {
    let parts: Vec<_> = match (key, data_type) {
        (Value::Integer(integer), _) => return integer.to_string(),
        (Value::List(items), T::Array(element)) => {
            items.iter().map(|item| key_text(item, element)).collect()
        }
        (Value::Struct(values), T::Struct(fields)) => values
            .iter()
            .zip(fields.iter())
            .map(|(value, field)| key_text(value, &field.data_type))
            .collect(),
        _ => return text::format_value(key, data_type, &jiff::tz::TimeZone::UTC),
    };
    format!("[{}]", parts.join(","))
}
