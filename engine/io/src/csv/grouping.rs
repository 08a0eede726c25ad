//! Finds inferred columns in which `1.234` may be above a thousand, as it is in German.

use tributary_plan::{DataType, Result};

use super::CsvFile;
use super::sample::{SAMPLE_BYTES, cell, rows};
use crate::values::TypeSummary;

/// What the values of a column such as `1.234` show about its point.
pub struct PointEvidence {
    /// Some value, such as `1.5` or `0.125`, can only have a decimal point.
    pub has_decimal_point: bool,
    /// Some value has no point at all.
    pub has_plain_integer: bool,
}

/// The columns whose points may as well stand between thousands, in a table without a `locale`.
///
/// That is so beside a column of decimal commas. Between semicolons, which spreadsheets write where
/// the comma is the decimal mark, it is also so for `1.234` above `950`.
pub fn columns_with_ambiguous_points(
    type_summaries: &[TypeSummary],
    has_semicolons: bool,
    evidence: impl Fn(usize) -> Result<PointEvidence>,
) -> Result<Vec<usize>> {
    let has_commas = type_summaries.iter().any(|summary| match has_semicolons {
        true => summary.has_comma_numbers(),
        false => summary.has_decimal_commas(),
    });
    if !has_commas && !has_semicolons {
        return Ok(Vec::new());
    }
    let (mut ambiguous, mut has_decimal_points) = (Vec::new(), false);
    for (column, summary) in type_summaries.iter().enumerate() {
        if !summary.may_have_grouping_points() {
            has_decimal_points |= summary.data_type() == DataType::Double;
            continue;
        }
        let evidence = evidence(column)?;
        if evidence.has_decimal_point {
            has_decimal_points = true;
        } else if has_commas || evidence.has_plain_integer {
            ambiguous.push(column);
        }
    }
    if has_decimal_points && !has_commas {
        ambiguous.clear();
    }
    Ok(ambiguous)
}

/// As [`columns_with_ambiguous_points`], going by the first rows of our own files.
pub(super) fn ambiguous_columns(
    files: &[CsvFile],
    type_summaries: &[TypeSummary],
) -> Result<Vec<usize>> {
    let has_semicolons = files.iter().any(|file| file.dialect.separator == b";");
    columns_with_ambiguous_points(type_summaries, has_semicolons, |column| {
        let values = first_values(files, column)?;
        Ok(PointEvidence {
            has_decimal_point: !values.iter().all(|value| may_be_whole_number(value)),
            has_plain_integer: values.iter().any(|value| !value.contains(&b'.')),
        })
    })
}

/// The column's numbers at the top of the first file that has it.
fn first_values(files: &[CsvFile], column: usize) -> Result<Vec<Vec<u8>>> {
    let Some((file, field)) = files
        .iter()
        .find_map(|it| Some((it, it.positions[column]?)))
    else {
        return Ok(Vec::new());
    };
    let head = file.text.excerpt(file.data_start, SAMPLE_BYTES)?;
    let values = rows(&head, 0, &file.dialect).map(|row| cell(&row, field).to_vec());
    Ok(values
        .filter(|it| it.iter().any(u8::is_ascii_digit))
        .collect())
}

/// Such as `950` or `1.234`, but not `1.5` or `0.125`.
fn may_be_whole_number(text: &[u8]) -> bool {
    match text.strip_prefix(b"-").unwrap_or(text) {
        [b'1'..=b'9', .., b'.', _, _, _] => true,
        other => !other.contains(&b'.'),
    }
}
