//! `unionByName` and `to`, which match columns by name, and the fields of structs at any depth too.

use tributary::ast::{Kind, same_name};
use tributary::functions::{call, lambda, lit, when};
use tributary::{Column, DataFrame, DataType, Error, Field, Result};

use super::build::{cast, column, null};

/// How a frame's columns are brought to another schema.
#[derive(Clone, Copy, PartialEq)]
enum Goal {
    /// They must all be there. The union itself then finds the types that both sides can be cast to.
    Union,
    /// As `Union`, and one that is missing is null.
    UnionWithNulls,
    /// They are cast, and a nullable one that is missing is null.
    Schema,
}

pub(super) fn union(
    left: &DataFrame,
    right: &DataFrame,
    allows_missing: bool,
) -> Result<DataFrame> {
    let [own, others] =
        [left, right].map(|it| Vec::from_iter(it.fields().into_iter().map(|(field, _)| field)));
    for fields in [&own, &others] {
        let is_repeated =
            |(at, field): &(usize, &Field)| find(&fields[..*at], &field.name).is_some();
        if let Some((_, field)) = fields.iter().enumerate().find(is_repeated) {
            let message = format!("a side of the union has several columns `{}`", field.name);
            return Err(Error::new("COLUMN_ALREADY_EXISTS", message)
                .with_name_parameter("columnName", [&field.name]));
        }
    }
    if allows_missing {
        let all = merged(&own, &others);
        return conformed(left, &all, Goal::UnionWithNulls)?.union(&conformed(
            right,
            &all,
            Goal::UnionWithNulls,
        )?);
    }
    let reordered = conformed(right, &own, Goal::Union)?;
    // The plain union has the error for a side with more columns.
    left.union(if others.len() > own.len() {
        right
    } else {
        &reordered
    })
}

pub(super) fn to_schema(frame: &DataFrame, schema: &[Field]) -> Result<DataFrame> {
    let actual = frame.schema();
    let is_too_strict =
        |it: &&Field| !it.nullable && find(&actual, &it.name).is_some_and(|(_, own)| own.nullable);
    if let Some(field) = schema.iter().find(is_too_strict) {
        let message = format!(
            "`{}` is nullable, and the schema says that it is not",
            field.name
        );
        return Err(Error::new("NULLABLE_COLUMN_OR_FIELD", message)
            .with_name_parameter("name", [&field.name]));
    }
    let mut frame = conformed(frame, schema, Goal::Schema)?;
    for field in schema.iter().filter(|it| !it.metadata.to_map().is_empty()) {
        frame = frame.with_metadata(&field.name, &field.metadata);
    }
    Ok(frame)
}

fn find<'a>(fields: &'a [Field], name: &str) -> Option<(usize, &'a Field)> {
    fields
        .iter()
        .enumerate()
        .find(|(_, it)| same_name(&it.name, name))
}

/// The fields of `first`, and then those that only `second` has.
fn merged(first: &[Field], second: &[Field]) -> Vec<Field> {
    fn merged_type(first: &DataType, second: &DataType) -> DataType {
        match (first, second) {
            (DataType::Struct(a), DataType::Struct(b)) => DataType::Struct(merged(a, b).into()),
            (DataType::Array(a), DataType::Array(b)) => DataType::array(merged_type(a, b)),
            _ => first.clone(),
        }
    }
    let shared = first.iter().map(|field| match find(second, &field.name) {
        Some((_, other)) => Field::new(
            field.name.clone(),
            merged_type(&field.data_type, &other.data_type),
        ),
        None => field.clone(),
    });
    let added = second.iter().filter(|it| find(first, &it.name).is_none());
    shared.chain(added.cloned()).collect()
}

fn conformed(frame: &DataFrame, to: &[Field], goal: Goal) -> Result<DataFrame> {
    let (fields, columns): (Vec<_>, Vec<_>) = frame.fields().into_iter().unzip();
    frame.select(members(&fields, &columns, to, goal)?)
}

/// A value for each of the fields `to`, from the `values` of the fields `from`.
fn members(from: &[Field], values: &[Column], to: &[Field], goal: Goal) -> Result<Vec<Column>> {
    let member = |wanted: &Field| match find(from, &wanted.name) {
        // A column that stays as it is can still be reached by its frame.
        Some((at, own)) if own == wanted => Ok(values[at].clone()),
        Some((at, own)) => {
            Ok(
                converted(values[at].clone(), &own.data_type, &wanted.data_type, goal)?
                    .alias(&wanted.name),
            )
        }
        None if goal == Goal::UnionWithNulls || goal == Goal::Schema && wanted.nullable => {
            Ok(null(&wanted.data_type).alias(&wanted.name))
        }
        None => {
            let (name, known) = (&wanted.name, from.iter().map(|it| &it.name));
            let error = Error::new(
                "UNRESOLVED_COLUMN_AMONG_FIELD_NAMES",
                format!("there is no column or field `{name}`"),
            );
            Err(error.suggesting(name, known))
        }
    };
    to.iter().map(member).collect()
}

fn converted(value: Column, from: &DataType, to: &DataType, goal: Goal) -> Result<Column> {
    Ok(match (from, to) {
        _ if from == to => value,
        (DataType::Struct(from), DataType::Struct(to)) => {
            if goal == Goal::Union && from.len() > to.len() {
                let message = "a struct has more fields on one side of the union than on the other";
                return Err(Error::new("INCOMPATIBLE_COLUMN_TYPE", message)
                    .with_help("pass allowMissingColumns=True"));
            }
            let fields = Vec::from_iter(from.iter().map(|it| value.clone().get_field(&it.name)));
            let named = to.iter().zip(members(from, &fields, to, goal)?);
            let rebuilt = call(
                "named_struct",
                named.flat_map(|(field, value)| [lit(&*field.name), value]),
            );
            when(value.is_not_null(), rebuilt)
        }
        (DataType::Array(from), DataType::Array(to)) if from.is_nested() => {
            let element = converted(column(Kind::Name(vec!["element".into()])), from, to, goal)?;
            call("transform", [value, lambda(["element"], element)])
        }
        _ if goal != Goal::Schema => value,
        // As when a table is written to, a string is not parsed.
        _ if from.is_string() && !to.is_string() => {
            let message = format!(
                "a column of {} cannot become one of {}",
                from.sql(),
                to.sql()
            );
            return Err(Error::new("INVALID_COLUMN_OR_FIELD_DATA_TYPE", message));
        }
        _ => cast(value, to),
    })
}
