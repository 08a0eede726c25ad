//! Small pieces that the planner builds frames and columns from.

use tributary::ast::{Body, Expression, Kind, Query, same_name};
use tributary::names::name_parts;
use tributary::plan::{Batch, Flat};
use tributary::{Column, DataFrame, DataType, Field, Result, Schema, Session, Value};

pub(super) fn column(kind: Kind) -> Column {
    Expression::from(kind).into()
}

pub(super) fn literal(value: Value, data_type: DataType) -> Column {
    column(Kind::Literal(value, data_type))
}

pub(super) fn null(data_type: &DataType) -> Column {
    literal(Value::Null, data_type.without_declarations())
}

pub(super) fn cast(value: Column, to: &DataType) -> Column {
    column(Kind::Cast {
        value: value.into(),
        to: to.without_declarations().into(),
        is_try: false,
    })
}

/// A query of all the frame's rows.
pub(in crate::server) fn query_of(frame: &DataFrame) -> Query {
    Body::Table(Box::new(frame.as_table())).into()
}

pub(in crate::server) fn frame_of_rows(
    session: &Session,
    schema: Schema,
    rows: &[Vec<Value>],
) -> Result<DataFrame> {
    let column = |(position, field): (usize, &Field)| {
        Flat::from_values(&field.data_type, rows.iter().map(|row| &row[position])).into()
    };
    let batch = Batch::new(schema.iter().enumerate().map(column).collect(), rows.len());
    session.from_batches(schema, vec![batch])
}

/// The column that a method's argument names, with its type. As in Spark, the name may have dots
/// in it or backticks around it.
pub(super) fn named(frame: &DataFrame, name: &str) -> Result<(Field, Column)> {
    let fields = frame.fields().into_iter();
    let mut exact = fields.filter(|(field, _)| same_name(&field.name, name));
    match (exact.next(), exact.next()) {
        (Some(only), None) => Ok(only),
        _ => {
            let by_name = column(Kind::Name(name_parts(name)));
            let (field, _) = frame.select([by_name.clone()])?.fields().remove(0);
            Ok((field, by_name))
        }
    }
}

/// Selects every column, with those for which `replace` gives a value replaced by that.
pub(super) fn replacing(
    frame: &DataFrame,
    mut replace: impl FnMut(&Field, &Column) -> Option<Column>,
) -> Result<DataFrame> {
    let item = |(field, old): (Field, Column)| match replace(&field, &old) {
        Some(new) => new.alias(&field.name),
        None => old,
    };
    frame.select(frame.fields().into_iter().map(item))
}
