//! The built-in scalar functions, a file for each family.

pub(crate) mod access;
pub(crate) mod collated;
pub(crate) mod hash;
pub(crate) mod vector;

mod arithmetic;
mod array;
mod binary_style;
mod bitwise;
mod calendar_interval;
mod charset;
pub(crate) mod combined;
mod conditional;
pub(crate) mod counter;
mod csv;
mod date;
mod decimal_arithmetic;
mod encoding;
mod encryption;
mod format;
mod interval;
mod json;
mod letter_case;
mod like;
mod map;
mod math;
mod misc;
mod operator;
mod protobuf;
mod time;
mod time_bucket;
mod time_shift;

mod lambda;
mod random;
mod regex;
mod rounding;
mod sentences;
mod sequence;
mod split;
mod string;
mod string_search;
mod text_options;
mod time_text;
mod timestamp;
mod url;
pub(crate) mod variant;
mod xml;

use std::sync::LazyLock;

use tributary_plan::{Error, Expr, Result};

use crate::bind::{Binder, Builtins, Call};

type Register = fn(&mut Builtins);

pub(crate) static BUILTINS: LazyLock<Builtins> = LazyLock::new(|| Builtins::new(448, register));

impl Call<'_> {
    /// Binds another built-in scalar function, for one that is defined in its terms.
    fn other(&self, name: &str, args: Vec<Expr>) -> Result<Expr> {
        match BUILTINS.get(name) {
            Some((_, Binder::Scalar(bind))) => bind(Call::new(name, args, self.settings)),
            _ => Err(Error::internal(format!("`{name}` is no scalar function"))),
        }
    }
}

fn register(functions: &mut Builtins) {
    let families: [(&str, &[Register]); 20] = [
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
                letter_case::register,
                string_search::register,
                encoding::register,
                sentences::register,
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
                time::register,
                time_text::register,
                time_bucket::register,
                interval::register,
                calendar_interval::register,
            ],
        ),
        (
            "Arrays",
            &[access::register, array::register, sequence::register],
        ),
        ("Vectors", &[vector::register]),
        ("Maps and structs", &[map::register]),
        ("Lambdas", &[lambda::register]),
        ("JSON and CSV", &[json::register, csv::register]),
        ("Variants", &[variant::register]),
        ("Collations", &[collated::register]),
        ("XML", &[xml::register]),
        ("Protobuf", &[protobuf::register]),
        ("URLs", &[url::register]),
        ("Hashes", &[hash::register]),
        ("Encryption", &[encryption::register]),
        ("Casts and others", &[misc::register]),
    ];
    for (family, parts) in families {
        functions.family = family;
        parts.iter().for_each(|register| register(functions));
    }
}
