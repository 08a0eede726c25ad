//! What a table's declaration demands of the rows that are written to it: `NOT NULL`, `VARCHAR(n)`
//! and `CHAR(n)`, on columns and on what is inside them.

use std::borrow::Cow;

use tributary_plan::{
    Batch, DataType, Field, Flat, FlatBuilder, LengthLimit, Value, Values, Vector,
};

use crate::not_null::NotNull;
use crate::scan::find_field;

#[derive(Clone, Default)]
pub struct Constraints {
    not_null: NotNull,
    /// The `NOT NULL` partition columns that hold strings. An empty one would go to the null partition.
    non_empty: Vec<(usize, Field)>,
    limited: Vec<LimitedColumn>,
}

#[derive(Clone)]
struct LimitedColumn {
    position: usize,
    field: Field,
    limits: Vec<LengthLimit>,
}

/// Each names the place.
pub enum Violation {
    Null(String),
    /// An empty string as a partition's value.
    Empty(String),
    /// With the most characters that it may have.
    TooLong(String, usize),
}

impl Violation {
    pub fn is_null(&self) -> bool {
        !matches!(self, Self::TooLong(..))
    }

    pub fn describe(&self, table: impl std::fmt::Display) -> String {
        match self {
            Self::Null(name) => format!("`{name}` has a null, which {table} forbids"),
            Self::Empty(name) => format!(
                "`{name}` has an empty string, which as a partition is a null, and {table} forbids that"
            ),
            Self::TooLong(name, most) => {
                format!(
                    "`{name}` has a value longer than the {most} characters that {table} allows"
                )
            }
        }
    }
}

impl Constraints {
    /// The constraints that the fields declare, and `NOT NULL` at the `required` paths too. A path
    /// starts with a column, and goes on by a field's name, `element`, `key` or `value`.
    pub fn new<S: AsRef<str>>(
        schema: &[Field],
        required: impl IntoIterator<Item = Vec<S>>,
        partition_by: &[String],
    ) -> Self {
        let owned = |path: Vec<S>| path.iter().map(|name| name.as_ref().to_owned()).collect();
        let mut paths: Vec<Vec<String>> = required.into_iter().map(owned).collect();
        paths.extend(schema.iter().flat_map(Field::required_paths));
        let is_required = |field: &Field| {
            let mut paths = paths.iter();
            paths.any(|path| matches!(&path[..], [name] if name.eq_ignore_ascii_case(&field.name)))
        };
        let keys = partition_by.iter().filter_map(|it| find_field(schema, it));
        let non_empty = keys
            .map(|position| (position, schema[position].clone()))
            .filter(|(_, field)| field.data_type == DataType::String && is_required(field));
        let limited = schema
            .iter()
            .enumerate()
            .map(|(position, field)| LimitedColumn {
                position,
                field: field.clone(),
                limits: field.metadata.length_limits(),
            });
        Self {
            non_empty: non_empty.collect(),
            limited: limited.filter(|it| !it.limits.is_empty()).collect(),
            not_null: NotNull::new(schema, paths),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.not_null.is_empty() && self.limited.is_empty()
    }

    pub fn not_null(&self) -> &NotNull {
        &self.not_null
    }

    /// The rows as they are to be stored. As in Spark, spaces past a limit are cut off, and a `CHAR`
    /// is filled up with them.
    pub fn enforce(&self, batches: &[Batch]) -> Result<Vec<Batch>, Violation> {
        if let Some(name) = self.not_null.violated_by(batches) {
            return Err(Violation::Null(name.to_owned()));
        }
        let enforce = |batch: &Batch| {
            let mut batch = batch.clone();
            for column in &self.limited {
                let values = &mut batch.columns[column.position];
                *values = column.fit(values)?;
            }
            for (position, field) in &self.non_empty {
                if strings(&batch.columns[*position]).any(|it| it.is_some_and(<[u8]>::is_empty)) {
                    return Err(Violation::Empty(field.name.to_string()));
                }
            }
            Ok(batch)
        };
        batches.iter().map(enforce).collect()
    }
}

/// A value as a field's limits would have it stored, or as it is if it is too long for them.
pub fn as_stored(value: &Value, field: &Field) -> Value {
    let fit = |value: Value, limit: &LengthLimit| {
        fit_value(&value, &field.data_type, &limit.path, limit).unwrap_or(value)
    };
    (field.metadata.length_limits().iter()).fold(value.clone(), fit)
}

impl LimitedColumn {
    fn fit(&self, column: &Vector) -> Result<Vector, Violation> {
        let too_long = |limit: &LengthLimit| {
            let names = [&*self.field.name].into_iter();
            let names = names.chain(limit.path.iter().map(String::as_str));
            Violation::TooLong(Vec::from_iter(names).join("."), limit.length)
        };
        let data_type = &self.field.data_type;
        if let (DataType::String, [limit]) = (data_type, &self.limits[..]) {
            return fit_strings(column, limit).ok_or_else(|| too_long(limit));
        }
        let mut values = Vec::from_iter((0..column.len()).map(|row| column.value(row, data_type)));
        for limit in &self.limits {
            for value in &mut values {
                let fitted = fit_value(value, data_type, &limit.path, limit);
                *value = fitted.ok_or_else(|| too_long(limit))?;
            }
        }
        Ok(Flat::from_values(data_type, &values).into())
    }
}

/// Each row of a column of strings; `None` for a null.
fn strings(column: &Vector) -> impl Iterator<Item = Option<&[u8]>> {
    let base = column.base();
    (0..column.len()).map(move |row| match (&base.values, column.base_row(row)) {
        (Values::Bytes(strings), row) if !base.is_null(row) => Some(strings.get(row)),
        _ => None,
    })
}

/// `None` if one is too long, as for the two functions below.
fn fit_strings(column: &Vector, limit: &LengthLimit) -> Option<Vector> {
    let is_unchanged = |text: &[u8]| fit_text(text, limit).is_some_and(|it| it.len() == text.len());
    if strings(column).flatten().all(is_unchanged) {
        return Some(column.clone());
    }
    let mut fitted = FlatBuilder::new(&DataType::String);
    for text in strings(column) {
        match text {
            Some(text) => fitted.push_bytes(&fit_text(text, limit)?),
            None => fitted.push_nulls(1),
        }
    }
    Some(fitted.finish().into())
}

fn fit_text<'a>(text: &'a [u8], limit: &LengthLimit) -> Option<Cow<'a, [u8]>> {
    if !limit.is_padded && text.len() <= limit.length {
        return Some(text.into());
    }
    let starts_a_character = |byte: &&u8| **byte & 0b1100_0000 != 0b1000_0000;
    let characters = text.iter().filter(starts_a_character).count();
    match characters.checked_sub(limit.length) {
        Some(surplus) => {
            let (kept, cut) = text.split_at(text.len() - surplus);
            cut.iter().all(|byte| *byte == b' ').then_some(kept.into())
        }
        None if limit.is_padded => Some(
            [text, &b" ".repeat(limit.length - characters)]
                .concat()
                .into(),
        ),
        None => Some(text.into()),
    }
}

fn fit_value(
    value: &Value,
    data_type: &DataType,
    path: &[String],
    limit: &LengthLimit,
) -> Option<Value> {
    Some(match (value, data_type, path) {
        (Value::String(text), _, []) => Value::from(&*String::from_utf8_lossy(&fit_text(
            text.as_bytes(),
            limit,
        )?)),
        (Value::List(items), _, [_, rest @ ..]) => {
            // A map's items are structs whose fields have the names that its path has.
            let inner = if matches!(data_type, DataType::Map(..)) {
                path
            } else {
                rest
            };
            let item_type = data_type.item_type()?;
            let items = items
                .iter()
                .map(|item| fit_value(item, &item_type, inner, limit));
            Value::List(items.collect::<Option<_>>()?)
        }
        (Value::Struct(values), DataType::Struct(fields), [name, rest @ ..]) => {
            let mut values = values.to_vec();
            if let Some(at) = find_field(fields, name) {
                values[at] = fit_value(&values[at], &fields[at].data_type, rest, limit)?;
            }
            Value::Struct(values.into())
        }
        _ => value.clone(),
    })
}
