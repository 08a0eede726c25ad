//! `DataFrame.stat`, `describe`, `summary` and `sample`.

use tributary::ast::Kind;
use tributary::functions::{
    array, avg, call, coalesce, col, collect_list, count, explode, inline, lambda, lit, max, min,
    size, stddev,
};
use tributary::{Column, DataFrame, DataType, Error, Field, Result, Value};
use tributary_connect_proto::relations::{
    Sample, StatApproxQuantile, StatCorr, StatFreqItems, StatSampleBy,
};

use super::build::{cast, column, literal, named};
use crate::types::constant_of;

const DESCRIBED: [&str; 5] = ["count", "mean", "stddev", "min", "max"];
const SUMMARIZED: [&str; 8] = ["count", "mean", "stddev", "min", "25%", "50%", "75%", "max"];

pub(super) fn describe(frame: &DataFrame, names: &[String]) -> Result<DataFrame> {
    let statistics = DESCRIBED.map(String::from);
    match names {
        [] => summary(frame, &statistics),
        _ => summary(&frame.select(names)?, &statistics),
    }
}

/// A row for each statistic, with its value for each column of numbers or strings.
pub(super) fn summary(frame: &DataFrame, statistics: &[String]) -> Result<DataFrame> {
    if statistics.is_empty() {
        return summary(frame, &SUMMARIZED.map(String::from));
    }
    let mut columns = frame.fields();
    columns.retain(|(field, _)| field.data_type.is_numeric() || field.data_type.is_string());
    let mut rows = Vec::new();
    for name in statistics {
        let mut cells = vec![lit(name.as_str()).alias("summary")];
        for (field, value) in &columns {
            cells.push(
                statistic(name, field, value.clone())?
                    .cast("string")
                    .alias(&field.name),
            );
        }
        rows.push(call("struct", cells));
    }
    // The count makes this an aggregation even of a frame that has no such columns.
    let table = frame.agg([array(rows).alias("rows"), count("*")])?;
    table.select([inline("rows")])
}

fn statistic(name: &str, field: &Field, value: Column) -> Result<Column> {
    let number = match field.data_type.is_string() {
        true => value.clone().try_cast("double"),
        false => value.clone(),
    };
    let percent = name
        .strip_suffix('%')
        .and_then(|it| it.trim().parse::<f64>().ok());
    Ok(match name.to_lowercase().as_str() {
        "count" => count(value),
        "count_distinct" => count(value).distinct(),
        "approx_count_distinct" => call("approx_count_distinct", [value]),
        "mean" => avg(number),
        "stddev" => stddev(number),
        "min" => min(value),
        "max" => max(value),
        _ if let Some(percent) = percent => {
            call("percentile_approx", [number, lit(percent / 100.0)])
        }
        _ => {
            return Err(Error::new(
                "UNRECOGNIZED_STATISTIC",
                format!("there is no statistic `{name}`"),
            )
            .suggesting(name, SUMMARIZED));
        }
    })
}

/// The numbers of a column as doubles.
fn doubles(frame: &DataFrame, name: &str, method: &str) -> Result<Column> {
    let (field, value) = named(frame, name)?;
    if !field.data_type.is_numeric() {
        let message = format!(
            "`{method}` needs numbers, and `{name}` is {}",
            field.data_type.sql()
        );
        return Err(Error::new(
            "DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE",
            message,
        ));
    }
    Ok(cast(value, &DataType::Double))
}

/// An aggregate of two columns, in which a null counts as 0, as it does in Spark's `cov` and `corr`.
fn of_pair(frame: &DataFrame, function: &str, names: [&str; 2], if_null: f64) -> Result<DataFrame> {
    let [a, b] =
        names.map(|name| Ok::<_, Error>(coalesce([doubles(frame, name, function)?, lit(0.0)])));
    frame.agg([coalesce([call(function, [a?, b?]), lit(if_null)]).alias(function)])
}

pub(super) fn covariance(frame: &DataFrame, a: &str, b: &str) -> Result<DataFrame> {
    of_pair(frame, "covar_samp", [a, b], 0.0)
}

pub(super) fn correlation(frame: &DataFrame, it: &StatCorr) -> Result<DataFrame> {
    match it.method() {
        "" | "pearson" => of_pair(frame, "corr", [&it.col1, &it.col2], f64::NAN),
        other => Err(Error::unsupported(format!("the correlation `{other}`"))),
    }
}

/// One row, with a list of quantiles for each column. That list is empty if the column has no numbers.
pub(super) fn quantiles(frame: &DataFrame, it: &StatApproxQuantile) -> Result<DataFrame> {
    let list = |values: &[f64]| {
        literal(
            Value::List(values.iter().map(|it| Value::Double(*it)).collect()),
            DataType::array(DataType::Double),
        )
    };
    // No error at all saturates to the greatest accuracy.
    let accuracy = ((1.0 / it.relative_error).ceil() as i32).max(1);
    let of_column = |name: &String| {
        let numbers = call(
            "nanvl",
            [doubles(frame, name, "approxQuantile")?, lit(None::<f64>)],
        );
        let found = call(
            "percentile_approx",
            [numbers, list(&it.probabilities), lit(accuracy)],
        );
        Ok(coalesce([found, list(&[])]))
    };
    let lists = it.cols.iter().map(of_column).collect::<Result<Vec<_>>>()?;
    frame.agg([array(lists).alias("approx_quantile")])
}

/// One row, with the values of each column that are in at least `support` of the rows. Spark may
/// give rarer ones too.
pub(super) fn frequent_items(frame: &DataFrame, it: &StatFreqItems) -> Result<DataFrame> {
    let support = it.support.unwrap_or(0.01);
    if !(1e-4..=1.0).contains(&support) {
        return Err(Error::plain(
            "the support of `freqItems` must be from 0.0001 to 1",
        ));
    }
    let least = frame.agg([(count("*") * support).alias("least")])?;
    let mut result = least.drop(["least"])?;
    for name in &it.cols {
        let counts = frame
            .group_by([named(frame, name)?.1.alias("item")])
            .count()?;
        let frequent = counts
            .cross_join(&least)?
            .filter(col("count").ge(col("least")))?;
        // `collect_list` would leave out a bare null.
        let boxed = collect_list(call("struct", [col("item")]));
        let items = call("transform", [boxed, lambda(["boxed"], col("boxed.item"))]);
        result = result.cross_join(&frequent.agg([items.alias(&format!("{name}_freqItems"))])?)?;
    }
    Ok(result)
}

fn draw(seed: Option<i64>) -> Column {
    call("rand", seed.map(lit))
}

/// Keeps the rows whose random draw lies between the bounds, so that the frames of a `randomSplit`
/// share no row and lose none.
pub(super) fn sample(frame: &DataFrame, it: &Sample) -> Result<DataFrame> {
    /// With replacement, a row may be drawn this often on average.
    const MAX_FRACTION: f64 = 500.0;
    let fraction = it.upper_bound - it.lower_bound;
    let most = if it.with_replacement() {
        MAX_FRACTION
    } else {
        1.0 + 1e-6
    };
    if !(0.0..=most).contains(&fraction) {
        return Err(Error::plain(format!(
            "the fraction of a sample must be from 0 to {}",
            most.floor()
        )));
    }
    let drawn = frame.select([col("*"), draw(it.seed).alias("draw")])?;
    let mut columns = Vec::from_iter(drawn.fields().into_iter().map(|(_, column)| column));
    let draw = columns.pop().unwrap_or_else(|| lit(0.0));
    if !it.with_replacement() {
        let is_kept = draw.clone().ge(it.lower_bound) & draw.lt(it.upper_bound);
        return drawn.filter(is_kept)?.select(columns);
    }
    // A row is repeated once for each step of the Poisson distribution that its draw has passed.
    let steps = poisson_steps(fraction).into_iter().map(Value::Double);
    let steps = literal(
        Value::List(steps.collect()),
        DataType::array(DataType::Double),
    );
    let passed = call("filter", [steps, lambda(["step"], col("step").le(draw))]);
    let copies = call("array_repeat", [lit(true), size(passed)]);
    let repeated = drawn.select(columns.into_iter().chain([explode(copies)]))?;
    repeated.select(
        repeated
            .fields()
            .into_iter()
            .take(frame.columns().len())
            .map(|(_, column)| column),
    )
}

/// The probabilities of at most 0, 1, 2, ... events, until hardly any probability is left.
fn poisson_steps(mean: f64) -> Vec<f64> {
    let (mut steps, mut exactly, mut at_most) = (Vec::new(), (-mean).exp(), 0.0);
    while at_most < 1.0 - 1e-12 && exactly > 0.0 {
        at_most += exactly;
        steps.push(at_most);
        exactly *= mean / steps.len() as f64;
    }
    steps
}

pub(super) fn sample_by(
    frame: &DataFrame,
    stratum: Column,
    it: &StatSampleBy,
) -> Result<DataFrame> {
    let mut branches = Vec::new();
    for given in &it.fractions {
        let (value, data_type) = constant_of(&given.stratum.clone().unwrap_or_default())?;
        branches.push((
            stratum
                .clone()
                .eq_null_safe(literal(value, data_type))
                .into(),
            lit(given.fraction).into(),
        ));
    }
    let fraction = match branches.is_empty() {
        true => lit(0.0),
        false => column(Kind::Case {
            branches,
            otherwise: Some(lit(0.0).into()),
        }),
    };
    frame.filter(draw(it.seed).lt(fraction))
}
