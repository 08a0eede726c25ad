//! PySpark's `PythonEvalType`, which says how a function is to be called.

use serde::Serialize;
use tributary::{Error, Result};

/// What a function is given in one call, and what it gives back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Shape {
    Scalar,
    ScalarIterator,
    Aggregate,
    AggregateIterator,
    Partition,
    Group,
    GroupIterator,
    Cogroup,
    Table,
    /// The `analyze` method of a table function.
    Analyze,
}

/// The form of a function's arguments and results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Form {
    /// Python's own values. A result of another type than the declared one becomes null.
    Objects,
    /// Python's own values, in a function that is Arrow-optimized. Its results are cast.
    CastObjects,
    Pandas,
    Arrow,
}

pub(super) fn split(eval_type: i32) -> Result<(Shape, Form)> {
    Ok(match eval_type {
        100 => (Shape::Scalar, Form::Objects),
        101 => (Shape::Scalar, Form::CastObjects),
        200 => (Shape::Scalar, Form::Pandas),
        201 => (Shape::Group, Form::Pandas),
        202 | 203 => (Shape::Aggregate, Form::Pandas),
        204 => (Shape::ScalarIterator, Form::Pandas),
        205 => (Shape::Partition, Form::Pandas),
        206 => (Shape::Cogroup, Form::Pandas),
        207 => (Shape::Partition, Form::Arrow),
        208 => return Err(Error::unsupported("`applyInPandasWithState`")),
        209 => (Shape::Group, Form::Arrow),
        210 => (Shape::Cogroup, Form::Arrow),
        211..=214 => return Err(Error::unsupported("`transformWithState`")),
        215 => (Shape::GroupIterator, Form::Arrow),
        216 => (Shape::GroupIterator, Form::Pandas),
        217 => (Shape::AggregateIterator, Form::Pandas),
        250 => (Shape::Scalar, Form::Arrow),
        251 => (Shape::ScalarIterator, Form::Arrow),
        252 | 253 => (Shape::Aggregate, Form::Arrow),
        254 => (Shape::AggregateIterator, Form::Arrow),
        300 => (Shape::Table, Form::Objects),
        301 => (Shape::Table, Form::CastObjects),
        302 => (Shape::Table, Form::Arrow),
        other => {
            let what = format!("a Python function of the eval type {other}");
            return Err(Error::unsupported(what));
        }
    })
}
