//! `DataFrame.na`. As in Spark, NaN counts as missing.

use tributary::ast::{Constant, Expression, Kind, same_name};
use tributary::functions::{array, call, coalesce, col, lambda, lit, size};
use tributary::{Column, DataFrame, DataType, Field, Result};
use tributary_connect_proto::relations::{NaDrop, NaFill, NaReplace};

use super::build::{cast, column, literal, named, null, replacing};
use crate::server::errors::malformed;
use crate::types::constant_of;

fn without_nan(field: &Field, value: Column) -> Column {
    match field.data_type.is_floating() {
        true => call("nanvl", [value, null(&field.data_type)]),
        false => value,
    }
}

/// Whether a value of the one type is put into columns of the other. Those of other types are
/// left as they are.
fn goes_into(value: &DataType, column: &DataType) -> bool {
    value.is_numeric() && column.is_numeric()
        || value.is_string() && column.is_string()
        || value == column
}

/// The names of the columns that a `subset` lists, or of all if it lists none.
fn subset(frame: &DataFrame, names: &[String]) -> Result<impl Fn(&Field) -> bool + use<>> {
    let is_all = names.is_empty() || names == ["*"];
    let listed = names
        .iter()
        .filter(|_| !is_all)
        .map(|name| Ok(named(frame, name)?.0.name));
    let listed = listed.collect::<Result<Vec<_>>>()?;
    Ok(move |field: &Field| is_all || listed.iter().any(|it| same_name(it, &field.name)))
}

pub(super) fn fill(frame: &DataFrame, it: &NaFill) -> Result<DataFrame> {
    let filled = |field: &Field, old: &Column, (value, data_type): &Constant| {
        let value = cast(literal(value.clone(), data_type.clone()), &field.data_type);
        coalesce([without_nan(field, old.clone()), value])
    };
    let values = it
        .values
        .iter()
        .map(constant_of)
        .collect::<Result<Vec<_>>>()?;
    if let [value] = &values[..] {
        let is_listed = subset(frame, &it.cols)?;
        return replacing(frame, |field, old| {
            (is_listed(field) && goes_into(&value.1, &field.data_type))
                .then(|| filled(field, old, value))
        });
    }
    if values.len() != it.cols.len() {
        return Err(malformed("`fill` needs one value, or one for each column"));
    }
    let fields = it.cols.iter().map(|name| Ok(named(frame, name)?.0));
    let fields = fields.collect::<Result<Vec<_>>>()?;
    replacing(frame, |field, old| {
        let position = fields
            .iter()
            .position(|it| same_name(&it.name, &field.name))?;
        Some(filled(field, old, &values[position]))
    })
}

pub(super) fn drop(frame: &DataFrame, it: &NaDrop) -> Result<DataFrame> {
    let columns = match &it.cols[..] {
        [] => frame.fields(),
        names => names
            .iter()
            .map(|name| named(frame, name))
            .collect::<Result<_>>()?,
    };
    let needed = it
        .min_non_nulls
        .map_or(columns.len(), |it| it.max(0) as usize);
    let tests = columns
        .into_iter()
        .map(|(field, value)| without_nan(&field, value).is_not_null());
    let tests = Vec::from_iter(tests.map(Expression::from));
    frame.filter(match needed {
        0 => lit(true),
        _ if needed > tests.len() => lit(false),
        _ if needed == tests.len() => column(Kind::And(tests)),
        1 => column(Kind::Or(tests)),
        _ => {
            let all = array(tests.into_iter().map(Column::from));
            size(call("filter", [all, lambda(["is_there"], col("is_there"))])).ge(needed as i64)
        }
    })
}

pub(super) fn replace(frame: &DataFrame, it: &NaReplace) -> Result<DataFrame> {
    let mut pairs = Vec::new();
    for replacement in &it.replacements {
        let [old, new] = [&replacement.old_value, &replacement.new_value]
            .map(|it| constant_of(&it.clone().unwrap_or_default()));
        pairs.push((old?, new?));
    }
    let is_listed = subset(frame, &it.cols)?;
    replacing(frame, |field, value| {
        let fitting = pairs
            .iter()
            .filter(|((_, old), _)| is_listed(field) && goes_into(old, &field.data_type));
        let branches = Vec::from_iter(fitting.cloned().map(|(old, new)| {
            let new = cast(literal(new.0, new.1), &field.data_type);
            (value.clone().eq(literal(old.0, old.1)).into(), new.into())
        }));
        let otherwise = Some(value.clone().into());
        (!branches.is_empty()).then(|| {
            column(Kind::Case {
                branches,
                otherwise,
            })
        })
    })
}
