//! Formats values for people, following Java's `Formatter` and `DecimalFormat`, and Oracle's number
//! formats.

mod number_pattern;
mod picture;
mod printf;

use crate::bind::Builtins;
use crate::kernels::decimal;

/// The most places that a number is written with, as in Java.
const MOST_PLACES: usize = 340;

pub(super) fn register(functions: &mut Builtins) {
    functions.binder("format_string printf", printf::format_string);
    functions.binder("format_number", number_pattern::format_number);
    functions.binder("to_number try_to_number", picture::to_number);
    functions.binder("to_char to_varchar", picture::to_char);
}

/// A number's magnitude as `digits` with `scale` of them after the point, which may be negative.
#[derive(Clone, Copy)]
struct Magnitude {
    digits: i128,
    scale: i32,
}

impl Magnitude {
    fn of_double(number: f64) -> Self {
        let (digits, scale) = decimal::printed_digits(number.abs());
        Self { digits, scale }
    }

    fn round_half_up(self, places: i32) -> Self {
        match self.scale - places {
            ..=0 => self,
            dropped @ ..=38 => Self {
                digits: decimal::divide_rounding(self.digits, decimal::power_of_ten(dropped)),
                scale: places,
            },
            _ => Self {
                digits: 0,
                scale: 0,
            },
        }
    }

    /// Returns the digits before the point, and `places` digits after it. The caller must have
    /// rounded away any further ones.
    fn split(self, places: usize) -> (String, String) {
        let zeros = "0".repeat((places as i32 - self.scale).max(0) as usize);
        let digits = if self.digits == 0 {
            String::new()
        } else {
            format!("{}{zeros}", self.digits)
        };
        let mut whole = format!("{digits:0>width$}", width = places + 1);
        let fraction = whole.split_off(whole.len() - places);
        (whole, fraction)
    }
}

fn grouped(digits: &str, size: usize) -> String {
    let mut out = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && size > 0 && (digits.len() - index).is_multiple_of(size) {
            out.push(',');
        }
        out.push(digit);
    }
    out
}

fn with_fraction(whole: String, fraction: &str) -> String {
    if fraction.is_empty() {
        whole
    } else {
        format!("{whole}.{fraction}")
    }
}
