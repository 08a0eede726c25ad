//! Converts the indexed fields of CSV into columns, or infers their types, one column at a time.
//!
//! Each has a fast path for plainly written numbers and dates. Any other field takes the slow path
//! through [`crate::values::ValueFormat`], which heeds all the options.

use std::sync::Arc;

use arrow_buffer::Buffer;
use multiversion::multiversion;
use tributary_plan::{DataType, Flat, Primitive, Strings, Value, Values};

use super::ReadOptions;
use super::index::Index;
use crate::simd::view_of;
use crate::text::nulls_at;
use crate::values::{TypeSummary, fast_date, fast_decimal, fast_double, fast_integer};

/// One column of an indexed excerpt.
pub(super) struct Fields<'a> {
    pub text: &'a Buffer,
    pub index: &'a Index,
    pub column: usize,
    pub options: &'a ReadOptions,
}

/// A value that is not of its column's type: its row, and its text.
pub(super) type InvalidValue<'a> = (usize, &'a [u8]);

impl<'a> Fields<'a> {
    /// Gives a field's start and length without its quotes, or `None` if the field is null.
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

    pub fn observe(&self, summary: &mut TypeSummary) {
        observe(self, summary);
    }

    #[inline(always)]
    fn observe_slow(&self, mut summary: TypeSummary, start: usize, len: usize) -> TypeSummary {
        if let Some((start, len @ 1..)) = self.content(start, len)
            && !(self.options.allows_fast_path && summary.observe_fast(&self.text[start..], len))
        {
            summary.observe(&self.text[start..start + len], &self.options.values);
        }
        summary
    }

    /// Converts the column. A value that is not of the type becomes a null, and is added to
    /// `invalid_values`.
    #[allow(
        clippy::redundant_closure,
        reason = "a function passed by name is not inlined"
    )]
    pub fn convert(
        &self,
        data_type: &DataType,
        invalid_values: &mut Vec<InvalidValue<'a>>,
    ) -> Flat {
        match *data_type {
            DataType::String | DataType::Binary => self.strings(),
            DataType::Int => {
                let parse_fast = |text: &[u8], len| fast_integer(text, len)?.try_into().ok();
                self.numbers(data_type, invalid_values, parse_fast, narrow_integer)
            }
            DataType::BigInt => self.numbers(
                data_type,
                invalid_values,
                #[inline(always)]
                |text, len| fast_integer(text, len),
                Value::as_integer,
            ),
            DataType::Date => self.numbers(
                data_type,
                invalid_values,
                #[inline(always)]
                |text, len| fast_date(text, len),
                narrow_integer,
            ),
            DataType::Timestamp | DataType::TimestampNtz => {
                self.numbers(data_type, invalid_values, |_, _| None, Value::as_integer)
            }
            DataType::Double => self.numbers(
                data_type,
                invalid_values,
                #[inline(always)]
                |text, len| fast_double(text, len),
                |it| match it {
                    Value::Double(double) => Some(*double),
                    _ => None,
                },
            ),
            DataType::Decimal {
                precision: precision @ ..=18,
                scale,
            } => {
                let parse_fast = |text: &[u8], len| fast_decimal(text, len, precision, scale);
                self.numbers(data_type, invalid_values, parse_fast, |it| match it {
                    Value::Decimal(digits) => Some(*digits as i64),
                    _ => None,
                })
            }
            _ => {
                let fields = self.index.fields(self.column).enumerate();
                let values =
                    fields.map(|(row, field)| self.parse(row, field, data_type, invalid_values));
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
        invalid_values: &mut Vec<InvalidValue<'a>>,
    ) -> Value {
        let Some(text) = self.value_text(start, len) else {
            return Value::Null;
        };
        self.options
            .values
            .parse(text, data_type)
            .unwrap_or_else(|| {
                if !text.trim_ascii().is_empty() {
                    invalid_values.push((row, text));
                }
                Value::Null
            })
    }

    #[inline(always)]
    fn numbers<T: Primitive>(
        &self,
        data_type: &DataType,
        invalid_values: &mut Vec<InvalidValue<'a>>,
        parse_fast: impl Fn(&[u8], usize) -> Option<T>,
        from_value: fn(&Value) -> Option<T>,
    ) -> Flat {
        let (mut numbers, mut slow_path) = (vec![T::default(); self.index.rows()], Vec::new());
        match self.options.allows_fast_path {
            true => parse_fast_path(self, parse_fast, &mut numbers, &mut slow_path),
            false => slow_path.extend(self.index.fields(self.column).enumerate()),
        }
        let mut null_rows = Vec::new();
        for (row, field) in slow_path {
            match from_value(&self.parse(row, field, data_type, invalid_values)) {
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
            let is_standard = (len != 0) & (len != null_len) & (Some(text[start]) != quote);
            match if is_standard {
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
fn observe(column: &Fields, summary: &mut TypeSummary) {
    let (text, mut fields) = (column.text.as_slice(), column.index.fields(column.column));
    while !summary.is_text() {
        let next = match column.options.allows_fast_path {
            true => summary.skip_known(text, &mut fields),
            false => fields.next(),
        };
        let Some((start, len)) = next else {
            break;
        };
        *summary = column.observe_slow(*summary, start, len);
    }
}

/// Parses each field into `numbers` with `parse_fast`. The rows that it cannot parse are listed in
/// `slow_path`, with the start and length of their fields.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2"))]
fn parse_fast_path<T>(
    column: &Fields,
    parse_fast: impl Fn(&[u8], usize) -> Option<T>,
    numbers: &mut [T],
    slow_path: &mut Vec<(usize, (usize, usize))>,
) {
    let text = column.text.as_slice();
    for (row, ((start, len), number)) in column.index.fields(column.column).zip(numbers).enumerate()
    {
        match parse_fast(&text[start..start + 32], len) {
            Some(parsed) => *number = parsed,
            None => slow_path.push((row, (start, len))),
        }
    }
}

fn narrow_integer(value: &Value) -> Option<i32> {
    value.as_integer().map(|integer| integer as i32)
}
