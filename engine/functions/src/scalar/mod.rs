//! The built-in scalar functions, a file for each family.

pub(crate) mod access;
pub(crate) mod hash;
pub(crate) mod lambda;
pub(crate) mod mixed_interval;
pub(crate) mod split;

mod arithmetic;
mod array;
mod bitwise;
mod conditional;
mod csv;
mod date;
mod decimal_arithmetic;
mod encoding;
mod format;
mod interval;
mod java_regex;
mod json;
mod like;
mod map;
mod math;
mod misc;

mod random;
mod regex;
mod regex_classes;
mod rounding;
mod sequence;
mod string;
mod string_search;
mod text_options;
mod time_text;
mod timestamp;
mod url;

use crate::registry::Builtins;

type Register = fn(&mut Builtins);

pub(crate) fn register(functions: &mut Builtins) {
    let families: [(&str, &[Register]); 14] = [
        (
            "Math",
            &[
                arithmetic::register,
                math::register,
                rounding::register,
                random::register,
            ],
        ),
        ("Bits", &[bitwise::register]),
        ("Conditions and nulls", &[conditional::register]),
        (
            "Strings",
            &[
                string::register,
                string_search::register,
                encoding::register,
            ],
        ),
        (
            "Patterns",
            &[like::register, regex::register, split::register],
        ),
        ("Formatting", &[format::register]),
        (
            "Dates and times",
            &[
                date::register,
                timestamp::register,
                time_text::register,
                interval::register,
                mixed_interval::register,
            ],
        ),
        (
            "Arrays",
            &[access::register, array::register, sequence::register],
        ),
        ("Maps and structs", &[map::register]),
        ("Lambdas", &[lambda::register]),
        ("JSON and CSV", &[json::register, csv::register]),
        ("URLs", &[url::register]),
        ("Hashes", &[hash::register]),
        ("Casts and others", &[misc::register]),
    ];
    for (family, parts) in families {
        functions.family = family;
        parts.iter().for_each(|register| register(functions));
    }
}
