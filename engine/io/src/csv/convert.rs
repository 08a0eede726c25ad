//! Turns indexed fields into columns, or learns their types, one column at a time.

use std::sync::Arc;

use arrow_buffer::Buffer;
use multiversion::multiversion;
use tributary_plan::{DataType, Flat, Primitive, Strings, Value, Values};

use super::ReadOptions;
use super::index::Index;
use crate::simd::view_of;
use crate::text::{Shape, nulls_at, quick_date, quick_decimal, quick_double, quick_integer};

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

    pub fn observe(&self, shape: &mut Shape) {
        observe(self, shape);
    }

    #[inline(always)]
    fn observe_unusual(&self, mut shape: Shape, start: usize, len: usize) -> Shape {
        if let Some((start, len @ 1..)) = self.content(start, len)
            && !(self.options.has_usual_values && shape.observe_usual(&self.text[start..], len))
        {
            shape.observe(&self.text[start..start + len], &self.options.values);
        }
        shape
    }

    /// A misfit becomes a null, and is added to `misfits`.
    #[allow(
        clippy::redundant_closure,
        reason = "a function passed by name is not inlined"
    )]
    pub fn convert(&self, data_type: &DataType, misfits: &mut Vec<Misfit<'a>>) -> Flat {
        match *data_type {
            DataType::String | DataType::Binary => self.strings(),
            DataType::Int => {
                let quick = |text: &[u8], len| quick_integer(text, len)?.try_into().ok();
                self.numbers(data_type, misfits, quick, narrow_integer)
            }
            DataType::BigInt => self.numbers(
                data_type,
                misfits,
                #[inline(always)]
                |text, len| quick_integer(text, len),
                Value::as_integer,
            ),
            DataType::Date => self.numbers(
                data_type,
                misfits,
                #[inline(always)]
                |text, len| quick_date(text, len),
                narrow_integer,
            ),
            DataType::Timestamp | DataType::TimestampNtz => {
                self.numbers(data_type, misfits, |_, _| None, Value::as_integer)
            }
            DataType::Double => self.numbers(
                data_type,
                misfits,
                #[inline(always)]
                |text, len| quick_double(text, len),
                |it| match it {
                    Value::Double(double) => Some(*double),
                    _ => None,
                },
            ),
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
        let (mut numbers, mut unusual) = (vec![T::default(); self.index.rows()], Vec::new());
        match self.options.has_usual_values {
            true => parse_usual(self, quick, &mut numbers, &mut unusual),
            false => unusual.extend(self.index.fields(self.column).enumerate()),
        }
        let mut null_rows = Vec::new();
        for (row, field) in unusual {
            match from_value(&self.parse(row, field, data_type, misfits)) {
                Some(number) => numbers[row] = number,
                None => null_rows.push(row),
            }
        }
        Flat::new(numbers.into(), nulls_at(&null_rows, self.index.rows()))
    }

    fn strings(&self) -> Flat {
        let (text, quote) = (self.text.as_slice(), self.options.dialect.quote);
        let null_len = self.options.null_value.len();
        let mut null_rows = Vec::new();
        let mut views = vec![0; self.index.rows()];
        for (row, ((start, len), view)) in
            self.index.fields(self.column).zip(&mut views).enumerate()
        {
            let is_usual = (len != 0) & (len != null_len) & (Some(text[start]) != quote);
            match if is_usual {
                Some((start, len))
            } else {
                self.content(start, len)
            } {
                Some((start, len)) => *view = view_of(text, start, len),
                None => null_rows.push(row),
            }
        }
        let strings = Strings {
            views: views.into(),
            buffers: Arc::new([self.text.clone()]),
        };
        Flat::new(
            Values::Bytes(strings),
            nulls_at(&null_rows, self.index.rows()),
        )
    }
}

#[multiversion(targets("x86_64+avx2+bmi1+bmi2"))]
fn observe(column: &Fields, shape: &mut Shape) {
    let (text, mut fields) = (column.text.as_slice(), column.index.fields(column.column));
    while !shape.is_text() {
        let next = match column.options.has_usual_values {
            true => shape.skip_known(text, &mut fields),
            false => fields.next(),
        };
        let Some((start, len)) = next else {
            break;
        };
        *shape = column.observe_unusual(*shape, start, len);
    }
}

/// Lists the rows that `quick` cannot parse, with their fields, in `unusual`.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2"))]
fn parse_usual<T>(
    column: &Fields,
    quick: impl Fn(&[u8], usize) -> Option<T>,
    numbers: &mut [T],
    unusual: &mut Vec<(usize, (usize, usize))>,
) {
    let text = column.text.as_slice();
    for (row, ((start, len), number)) in column.index.fields(column.column).zip(numbers).enumerate()
    {
        match quick(&text[start..start + 32], len) {
            Some(parsed) => *number = parsed,
            None => unusual.push((row, (start, len))),
        }
    }
}

fn narrow_integer(value: &Value) -> Option<i32> {
    value.as_integer().map(|integer| integer as i32)
}
