//! Binds an aggregate whose arguments have collations.

use tributary_plan::{Comparison, DataType as T, Error, Expr, Result, Settings};

use crate::bind::Call;
use crate::coerce::{comparison_key, ordering_key};

/// The aggregates that keep or count values without comparing them.
const NEVER_COMPARE: &str = "any_value array_agg collect_list count first first_value last \
    last_value listagg string_agg";

/// The sketches that count distinct values by their hashes.
const COUNT_BY_HASH: &str =
    "hll_sketch_agg theta_sketch_agg tuple_sketch_agg_double tuple_sketch_agg_integer";

/// Gives the name and the arguments of an aggregate that computes the same, and compares only keys.
pub(crate) fn rewrite(mut call: Call) -> Result<Call> {
    match (call.name, &mut call.args[..]) {
        ("min" | "max", [value]) => {
            let key = ordering_key(call.name, value.clone())?;
            call.args.push(key);
            call.name = if call.name == "min" {
                "min_by"
            } else {
                "max_by"
            };
        }
        ("min_by" | "max_by", [_, key, ..]) => *key = ordering_key(call.name, key.clone())?,
        ("approx_count_distinct", [value, ..]) => *value = comparison_key(value.clone())?,
        (name, [value, ..])
            if COUNT_BY_HASH.split(' ').any(|it| it == name) && value.data_type().is_string() =>
        {
            *value = hashed_key(value, call.settings)?;
        }
        (name, _) if NEVER_COMPARE.split(' ').any(|it| it == name) => {}
        ("avg" | "mean" | "sum" | "try_avg" | "try_sum", [_]) => call.cast(0, &T::String)?,
        (name, _) => {
            let error = Error::unsupported(format!("`{name}` of strings with a collation"));
            return Err(error.with_help("compare their bytes with COLLATE UTF8_BINARY"));
        }
    }
    Ok(call)
}

/// What a sketch hashes for a collated string. It does not count one that equals the empty string.
fn hashed_key(value: &Expr, settings: &Settings) -> Result<Expr> {
    let data_type = value.data_type();
    let mut key = comparison_key(value.clone())?;
    let empty = comparison_key(Expr::literal("".into(), data_type.clone()))?;
    let is_empty = key.compare(Comparison::Equal, &empty);
    // In Java, ICU ends each key with a zero, and Spark hashes that too.
    if matches!(data_type, T::Collated(collation) if collation.locale().is_some()) {
        let call = Call::new("terminated_key", vec![key], settings).returning(T::Binary);
        key = call.write(|out: &mut Vec<u8>, key: &[u8]| out.extend(key.iter().chain(&[0])))?;
    }
    Ok(is_empty.choose(Expr::null(key.data_type().clone()), key))
}
