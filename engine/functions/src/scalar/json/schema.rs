//! `schema_of_json`.

use std::collections::BTreeMap;
use std::slice;

use tributary_plan::{DataType as T, Expr, Field, Result, text};

use super::document::{Json, Kind, Parser};
use super::from_json::LEADING_ZEROS;
use crate::bind::{Call, Text, string};
use crate::scalar::text_options::{TextOptions, malformed_record, schema_text};

const AS_STRINGS: &str = "primitivesasstring";
const AS_DECIMALS: &str = "prefersdecimal";

pub(super) fn bind(call: Call) -> Result<Expr> {
    call.arity(1..=2)?;
    let options = TextOptions::of(&call, 1, &[LEADING_ZEROS, AS_STRINGS, AS_DECIMALS], None)?;
    let (text, mut parser) = (
        call.constant_string(0)?,
        Parser::typed(options.flag(LEADING_ZEROS, false)),
    );
    let root = parser
        .parse(text.as_bytes())
        .ok_or_else(|| malformed_record(&text))?;
    Ok(string(&schema_text(&infer(
        slice::from_ref(&root),
        &options,
    ))))
}

/// The one type of all these values.
fn infer(values: &[Json], options: &TextOptions) -> T {
    let values: Vec<_> = values
        .iter()
        .filter(|value| value.kind() != Kind::Null)
        .collect();
    let all = |kinds: &[Kind]| {
        !values.is_empty() && values.iter().all(|value| kinds.contains(&value.kind()))
    };
    if options.flag(AS_STRINGS, false) && !all(&[Kind::Array]) && !all(&[Kind::Object]) {
        T::String
    } else if all(&[Kind::Integer]) {
        let too_long = values
            .iter()
            .filter(|value| text::parse_integer(value.source()).is_none());
        match too_long
            .map(|value| {
                value
                    .source()
                    .iter()
                    .filter(|byte| byte.is_ascii_digit())
                    .count()
            })
            .max()
        {
            None => T::BigInt,
            Some(digits @ ..=38) => T::decimal(digits as u8, 0),
            Some(_) => T::Double,
        }
    } else if all(&[Kind::Integer, Kind::Fraction]) {
        let exact = options
            .flag(AS_DECIMALS, false)
            .then(|| decimal_of(&values));
        exact.flatten().unwrap_or(T::Double)
    } else if all(&[Kind::Boolean]) {
        T::Boolean
    } else if all(&[Kind::Array]) {
        T::array(infer(
            &values
                .iter()
                .flat_map(|array| array.children())
                .collect::<Vec<_>>(),
            options,
        ))
    } else if all(&[Kind::Object]) {
        let mut by_key: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (key, value) in values.iter().flat_map(|object| object.members()) {
            by_key.entry(key).or_default().push(value);
        }
        let fields = by_key
            .iter()
            .map(|(key, values)| Field::new(Text(key).as_str(), infer(values, options)));
        T::Struct(
            fields
                .filter(|field| field.data_type != T::Struct([].into()))
                .collect(),
        )
    } else {
        T::String
    }
}

/// A decimal that holds all these numbers, if there is one. An integer counts as any BIGINT.
fn decimal_of(numbers: &[&Json]) -> Option<T> {
    let (mut whole, mut scale) = (0, 0);
    for number in numbers {
        let text = Text(number.source())
            .as_str()
            .trim_start_matches(['-', '0']);
        let (before, after) = match text.split_once('.') {
            _ if text.contains(|c: char| c.is_ascii_alphabetic()) => return None,
            Some((before, after)) => (before.len(), after.len()),
            None => (text.len().max(20), 0),
        };
        (whole, scale) = (whole.max(before), scale.max(after));
    }
    (whole + scale <= 38).then(|| T::decimal((whole + scale) as u8, scale as u8))
}
