//! Numbers that go into a column of another numeric type.

use tributary_plan::{DataType, Value};

/// The integer that a double or a decimal equals. `None` if it has a fraction or is too large.
pub(crate) fn whole_number(value: &Value, data_type: &DataType) -> Option<i128> {
    match (value, data_type) {
        (&Value::Double(number), _) => {
            (number.fract() == 0.0 && number.abs() < 1e38).then_some(number as i128)
        }
        (&Value::Decimal(digits), &DataType::Decimal { scale, .. }) => {
            let unit = 10_i128.pow(scale.into());
            (digits % unit == 0).then_some(digits / unit)
        }
        (&Value::Decimal(digits), _) => Some(digits),
        _ => None,
    }
}
