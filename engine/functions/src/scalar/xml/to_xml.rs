//! `to_xml`.

use tributary_plan::text::xml::{RowWriter, Source, WriteOptions, XmlStyle, check_writable};
use tributary_plan::{DataType as T, Expr, Flat, Result, Value, text};

use super::read_options;
use crate::bind::Call;
use crate::kernels;
use crate::scalar::text_options::TextOptions;

pub(super) fn bind(mut call: Call) -> Result<Expr> {
    call.arity(1..=2)?;
    call.type_nulls(0, &T::Struct([].into()))?;
    let (given, _) = read_options(&call, 1, Some(call.type_of(0)))?;
    let T::Struct(fields) = call.type_of(0).clone() else {
        return Err(call.wrong_type(0, "a struct"));
    };
    check_writable(&fields, Source::Function)?;
    let options = WriteOptions::read(Source::Function, |name| given.get(&name.to_lowercase()))?;
    let style = Style(given);
    call.can_fail(true).kernel(T::String, move |args, rows| {
        let writer = RowWriter::new(kernels::fields(args[0].base()), &fields, &options, &style)?;
        let written = kernels::write_rows(rows, args[0].nulls(), |out, row| {
            writer.write(out, args[0].base_row(row), 0)?;
            // Spark ends a row that is on one line with a line feed, and no other.
            out.extend((!options.is_indented()).then_some(b'\n'));
            Ok(())
        });
        Ok(written?.into())
    })
}

#[derive(Clone)]
struct Style(TextOptions);

impl XmlStyle for Style {
    fn write_text(&self, out: &mut Vec<u8>, flat: &Flat, row: usize, data_type: &T) {
        match flat.value(row, data_type) {
            Value::Binary(bytes) => out.extend(self.0.binary_style.text(&bytes).bytes()),
            value => self.0.write(out, &value, data_type),
        }
    }

    /// Spark writes an attribute as it holds the value, so a date as its number of days.
    fn write_attribute(&self, out: &mut Vec<u8>, flat: &Flat, row: usize, data_type: &T) {
        const NANOS_PER_MICRO: i64 = 1000;
        match (flat.value(row, data_type), data_type) {
            (Value::Integer(micros), T::Time(_)) => {
                text::write_integer(out, micros * NANOS_PER_MICRO)
            }
            (Value::Integer(integer), _) => text::write_integer(out, integer),
            _ => self.write_text(out, flat, row, data_type),
        }
    }
}
