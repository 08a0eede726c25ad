//! The arithmetic operators, which numbers, decimals and intervals all have.

use Operator::{Add, Divide, Multiply, PositiveRemainder, Quotient, Remainder, Subtract};
use tributary_plan::{DataType as T, Error};

use crate::errors::{divide_by_zero, overflow, remainder_by_zero, tolerate_with};
use crate::kernels::Operand;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// `div`
    Quotient,
    Remainder,
    /// `pmod`
    PositiveRemainder,
}

impl Operator {
    pub fn divides(self) -> bool {
        !matches!(self, Add | Subtract | Multiply)
    }

    pub fn by_zero(self) -> Error {
        match self {
            Divide | Quotient => divide_by_zero(),
            _ => remainder_by_zero(),
        }
    }

    pub fn overflow(self, data_type: &T) -> Error {
        let error = match data_type {
            T::TinyInt | T::SmallInt => Error::new(
                "BINARY_ARITHMETIC_OVERFLOW",
                format!("{data_type} overflow"),
            ),
            _ => overflow(data_type),
        };
        error.with_help(tolerate_with(match self {
            Add => "try_add",
            Subtract => "try_subtract",
            Multiply => "try_multiply",
            _ => "try_divide",
        }))
    }

    /// `None` for a divisor of zero. Nothing overflows, as the operands have at most 64 bits.
    #[inline]
    pub fn exact(self, a: i64, b: i64) -> Option<i128> {
        Some(match self {
            Add => i128::from(a) + i128::from(b),
            Subtract => i128::from(a) - i128::from(b),
            Multiply => i128::from(a) * i128::from(b),
            _ if b == 0 => return None,
            Divide | Quotient => a.checked_div(b).map_or(-i128::from(a), i128::from),
            Remainder => a.wrapping_rem(b).into(),
            PositiveRemainder => match a.wrapping_rem(b) {
                rest @ ..0 => rest.wrapping_add(b).wrapping_rem(b).into(),
                rest => rest.into(),
            },
        })
    }

    #[inline]
    pub fn of_floats(self, a: f64, b: f64) -> f64 {
        match self {
            Add => a + b,
            Subtract => a - b,
            Multiply => a * b,
            Divide | Quotient => a / b,
            PositiveRemainder if a % b < 0.0 => (a % b + b) % b,
            Remainder | PositiveRemainder => a % b,
        }
    }
}

/// Adds, subtracts or multiplies with a flag for overflow, in forms that become vector code.
macro_rules! flagged {
    ($operator:expr, $left:expr, $right:expr, $rows:expr, $multiply:expr) => {
        match $operator {
            Add => $left.zip($right, $rows, |a, b| {
                let sum = a.wrapping_add(b);
                (sum, (a ^ sum) & (b ^ sum) < 0)
            }),
            Subtract => $left.zip($right, $rows, |a, b| {
                let difference = a.wrapping_sub(b);
                (difference, (a ^ b) & (a ^ difference) < 0)
            }),
            _ => $left.zip($right, $rows, $multiply),
        }
    };
}
pub(super) use flagged;

/// Adds, subtracts or multiplies, and says whether any row wrapped around.
pub(super) fn wrapping(
    operator: Operator,
    left: &Operand<i64>,
    right: &Operand<i64>,
    rows: usize,
) -> (Vec<i64>, bool) {
    flagged!(operator, left, right, rows, i64::overflowing_mul)
}
