//! Which formats can hold the types that most of them lack.

use tributary_plan::{DataType, Field, Result};

use crate::encode::cannot_hold;
use crate::format::Format;

/// Refuses a calendar interval, and a variant where the format has none. Each reader and writer
/// checks the other types itself.
pub(crate) fn check_can_hold(format: Format, fields: &[Field]) -> Result<()> {
    let is_lacking = |part: &DataType| match part {
        DataType::Variant => !format.holds_variants(),
        _ => *part == DataType::CalendarInterval,
    };
    match fields.iter().find(|it| it.data_type.contains(&is_lacking)) {
        Some(field) => Err(cannot_hold(&format.to_string(), field)),
        None => Ok(()),
    }
}
