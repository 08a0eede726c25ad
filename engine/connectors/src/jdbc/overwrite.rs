//! Decides how an overwrite changes the columns of a table that it keeps.
//!
//! Spark drops the table and creates it again, which loses its indexes, grants, policies and
//! triggers. We do that only to a table that has none of these. Any other table stays, and its
//! columns are altered to take the output's.

use tributary_plan::{DataType, Error, Result};

use super::column::{RemoteColumn, find_column};
use super::database::Alteration;

/// A column of the output, with the type that a new table would give it.
pub(super) struct OutputColumn {
    pub name: String,
    pub data_type: DataType,
    pub sql_type: String,
}

/// The alterations after which the table's `existing` columns are those of the `output`. Something
/// else depends on each column in `depended_on`, so it can be neither dropped nor given another type.
pub(super) fn alterations(
    existing: &[RemoteColumn],
    depended_on: &[String],
    output: &[OutputColumn],
) -> Result<Vec<Alteration>> {
    let (mut alterations, mut is_filled) = (Vec::new(), vec![false; existing.len()]);
    for column in output {
        let sql_type = column.sql_type.clone();
        let Some(at) = find_column(existing, &column.name) else {
            let name = column.name.clone();
            alterations.push(Alteration::Add { name, sql_type });
            continue;
        };
        is_filled[at] = true;
        let (name, stored) = (existing[at].name.clone(), &existing[at].data_type);
        match fit(stored, &column.data_type) {
            Fit::Always => {}
            _ if !depended_on.contains(&name) => {
                alterations.push(Alteration::Retype { name, sql_type })
            }
            Fit::IfInRange => {}
            Fit::Never => {
                let change = format!("change `{name}` from {stored} to {}", column.data_type);
                return Err(would_lose_dependents(&change));
            }
        }
    }
    for (column, _) in existing.iter().zip(is_filled).filter(|(_, it)| !it) {
        let name = column.name.clone();
        if depended_on.contains(&name) {
            return Err(would_lose_dependents(&format!("drop the column `{name}`")));
        }
        alterations.push(Alteration::Drop { name });
    }
    Ok(alterations)
}

fn would_lose_dependents(change: &str) -> Error {
    Error::plain(format!(
        "the overwrite would {change}, but an index, constraint, default, policy or view depends on it"
    ))
    .with_help(
        "alter or drop the table yourself; or set the option `truncate`, which keeps every column",
    )
}

/// Whether a column can store the values of another type unchanged.
#[derive(Clone, Copy)]
enum Fit {
    Always,
    /// The server refuses a value that is too large, and changes none.
    IfInRange,
    Never,
}

fn fit(stored: &DataType, given: &DataType) -> Fit {
    match (stored, given) {
        _ if stored == given => Fit::Always,
        (DataType::Array(stored), DataType::Array(given)) => fit(stored, given),
        (DataType::Double, DataType::Float)
        | (
            DataType::Timestamp | DataType::TimestampNtz,
            DataType::Timestamp | DataType::TimestampNtz,
        ) => Fit::Always,
        _ => match (digits(stored), digits(given)) {
            (Some((whole, scale)), Some((given_whole, given_scale))) if scale >= given_scale => {
                // A bigint has 19 digits, but does not hold every number of 19 digits.
                match whole > given_whole || whole == given_whole && !stored.is_integer() {
                    true => Fit::Always,
                    false => Fit::IfInRange,
                }
            }
            _ => Fit::Never,
        },
    }
}

/// The most digits that an exact number has before its point, and after it.
fn digits(data_type: &DataType) -> Option<(u8, u8)> {
    match *data_type {
        DataType::TinyInt => Some((3, 0)),
        DataType::SmallInt => Some((5, 0)),
        DataType::Int => Some((10, 0)),
        DataType::BigInt => Some((19, 0)),
        DataType::Decimal { precision, scale } => Some((precision.saturating_sub(scale), scale)),
        _ => None,
    }
}
