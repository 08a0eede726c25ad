//! Turns indexed fields into columns, or learns their types, one column at a time.

use std::sync::Arc;

use arrow_buffer::{BooleanBufferBuilder, Buffer, NullBuffer};
use tributary_plan::{DataType, Flat, Primitive, StringView, Strings, Value, Values};

use super::ReadOptions;
use super::index::Index;
use crate::text::{Shape, quick_date, quick_decimal, quick_double, quick_integer};

/// One column of an indexed excerpt.
pub(super) struct Fields<'a> {
    pub text: &'a Buffer,
    pub index: &'a Index,
    pub column: usize,
    pub options: &'a ReadOptions,
}

/// A value that is not of its column's type: its row, and its text.
pub(super) type Misfit<'a> = (usize, &'a [u8]);

impl<'a> Fields<'a> {
    /// A field's start and length without its quotes. `None` if it is null.
    #[inline]
    fn content(&self, start: usize, len: usize) -> Option<(usize, usize)> {
        let text = self.text.as_slice();
        let (start, len) = match len {
            0 => return None,
            _ if Some(text[start]) == self.options.dialect.quote => (start + 1, len - 2),
            _ => (start, len),
        };
        let null = self.options.null_value.as_bytes();
        (null.is_empty() || text[start..start + len] != *null).then_some((start, len))
    }

    /// The text of a field that is neither null nor empty.
    #[inline]
    fn value_text(&self, start: usize, len: usize) -> Option<&'a [u8]> {
        let (start, len) = self.content(start, len).filter(|(_, len)| *len > 0)?;
        Some(&self.text[start..start + len])
    }

    pub fn observe(&self, known: &mut Shape) {
        let (text, is_usual) = (self.text.as_slice(), self.options.has_usual_values);
        let mut shape = *known;
        for (start, len) in self.index.fields(self.column) {
            if is_usual && shape.observe_usual(&text[start..], len) {
                continue;
            }
            shape = self.observe_unusual(shape, start, len);
            if shape.is_text() {
                break;
            }
        }
        *known = shape;
    }

    #[inline(never)]
    fn observe_unusual(&self, mut shape: Shape, start: usize, len: usize) -> Shape {
        if let Some((start, len @ 1..)) = self.content(start, len)
            && !(self.options.has_usual_values && shape.observe_usual(&self.text[start..], len))
        {
            shape.observe(&self.text[start..start + len], &self.options.values);
        }
        shape
    }

    /// A misfit becomes a null, and is added to `misfits`.
    pub fn convert(&self, data_type: &DataType, misfits: &mut Vec<Misfit<'a>>) -> Flat {
        match *data_type {
            DataType::String | DataType::Binary => self.strings(),
            DataType::Int => {
                let quick = |text: &[u8], len| quick_integer(text, len)?.try_into().ok();
                self.numbers(data_type, misfits, quick, narrow_integer)
            }
            DataType::BigInt => self.numbers(data_type, misfits, quick_integer, Value::as_integer),
            DataType::Date => self.numbers(data_type, misfits, quick_date, narrow_integer),
            DataType::Timestamp | DataType::TimestampNtz => {
                self.numbers(data_type, misfits, |_, _| None, Value::as_integer)
            }
            DataType::Double => self.numbers(data_type, misfits, quick_double, |it| match it {
                Value::Double(double) => Some(*double),
                _ => None,
            }),
            DataType::Decimal {
                precision: precision @ ..=18,
                scale,
            } => {
                let quick = |text: &[u8], len| quick_decimal(text, len, precision, scale);
                self.numbers(data_type, misfits, quick, |it| match it {
                    Value::Decimal(digits) => Some(*digits as i64),
                    _ => None,
                })
            }
            _ => {
                let fields = self.index.fields(self.column).enumerate();
                let values = fields.map(|(row, field)| self.parse(row, field, data_type, misfits));
                Flat::from_values(data_type, &values.collect::<Vec<_>>())
            }
        }
    }

    #[inline(never)]
    fn parse(
        &self,
        row: usize,
        (start, len): (usize, usize),
        data_type: &DataType,
        misfits: &mut Vec<Misfit<'a>>,
    ) -> Value {
        let Some(text) = self.value_text(start, len) else {
            return Value::Null;
        };
        self.options
            .values
            .parse(text, data_type)
            .unwrap_or_else(|| {
                if !text.trim_ascii().is_empty() {
                    misfits.push((row, text));
                }
                Value::Null
            })
    }

    #[inline(always)]
    fn numbers<T: Primitive>(
        &self,
        data_type: &DataType,
        misfits: &mut Vec<Misfit<'a>>,
        quick: impl Fn(&[u8], usize) -> Option<T>,
        from_value: fn(&Value) -> Option<T>,
    ) -> Flat {
        let (text, is_usual) = (self.text.as_slice(), self.options.has_usual_values);
        let mut null_rows = Vec::new();
        let mut numbers = vec![T::default(); self.index.rows()];
        let fields = self.index.fields(self.column).zip(&mut numbers);
        for (row, ((start, len), number)) in fields.enumerate() {
            *number = match quick(&text[start..], len) {
                Some(number) if is_usual => number,
                _ => from_value(&self.parse(row, (start, len), data_type, misfits)).unwrap_or_else(
                    || {
                        null_rows.push(row);
                        T::default()
                    },
                ),
            };
        }
        Flat::new(numbers.into(), self.nulls(&null_rows))
    }

    fn strings(&self) -> Flat {
        let (text, quote) = (self.text.as_slice(), self.options.dialect.quote);
        let null_len = self.options.null_value.len();
        let mut null_rows = Vec::new();
        let view = |(row, (start, len)): (usize, (usize, usize))| {
            let is_usual = (len != 0) & (len != null_len) & (Some(text[start]) != quote);
            match if is_usual {
                Some((start, len))
            } else {
                self.content(start, len)
            } {
                Some((start, len)) => StringView::new(text, 0, start, len),
                None => {
                    null_rows.push(row);
                    0
                }
            }
        };
        let views: Vec<u128> = self
            .index
            .fields(self.column)
            .enumerate()
            .map(view)
            .collect();
        let strings = Strings {
            views: views.into(),
            buffers: Arc::new([self.text.clone()]),
        };
        Flat::new(Values::Bytes(strings), self.nulls(&null_rows))
    }

    fn nulls(&self, null_rows: &[usize]) -> Option<NullBuffer> {
        null_rows.first()?;
        let mut valid = BooleanBufferBuilder::new(self.index.rows());
        valid.append_n(self.index.rows(), true);
        null_rows.iter().for_each(|&row| valid.set_bit(row, false));
        Some(valid.build().into())
    }
}

fn narrow_integer(value: &Value) -> Option<i32> {
    value.as_integer().map(|integer| integer as i32)
}
