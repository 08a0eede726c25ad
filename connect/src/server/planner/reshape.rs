//! The methods whose columns are named after values, and which therefore read rows while they are
//! planned: `pivot` without a list of values, `crosstab` and `transpose`.

use tributary::ast::Constant;
use tributary::functions::{array, call, coalesce, col, count, lit};
use tributary::{Column, DataFrame, DataType, Error, Field, Result, Value};

use super::build::{frame_of_rows, literal, named, replacing};

/// Spark's defaults for `spark.sql.pivotMaxValues` and `spark.sql.transposeMaxValues`.
const MAX_PIVOT_VALUES: usize = 10_000;
const MAX_TRANSPOSED_ROWS: usize = 500;

/// The distinct values of a column, in order.
pub(super) fn pivot_values(frame: &DataFrame, on: Column) -> Result<Vec<Constant>> {
    let given = frame.session().get("spark.sql.pivotMaxValues");
    let most = given
        .and_then(|it| it.parse().ok())
        .unwrap_or(MAX_PIVOT_VALUES);
    let values = frame
        .select([on.alias("value")])?
        .distinct()?
        .order_by(["value"])?;
    let rows = values.limit(most.saturating_add(1))?.rows_unrecorded()?;
    if rows.len() > most {
        let error = Error::plain(format!("the pivot's column has more than {most} values"));
        return Err(error.with_help("list the values, or set `spark.sql.pivotMaxValues`"));
    }
    let data_type = values.fields().remove(0).0.data_type;
    Ok(rows
        .concat()
        .into_iter()
        .map(|value| (value, data_type.clone()))
        .collect())
}

/// How often each pair of values occurs, with a row for each value of `down`.
pub(super) fn crosstab(frame: &DataFrame, down: &str, across: &str) -> Result<DataFrame> {
    let label = |name| {
        Ok::<_, Error>(coalesce([
            named(frame, name)?.1.cast("string"),
            lit("null"),
        ]))
    };
    let (title, on) = (
        format!("{down}_{across}"),
        call("replace", [label(across)?, lit("`")]),
    );
    let values = pivot_values(frame, on.clone())?
        .into_iter()
        .map(|(value, data_type)| literal(value, data_type));
    let counts = frame
        .group_by([label(down)?.alias(&title)])
        .pivot(on, values)
        .agg([count("*")])?;
    replacing(&counts, |field, cell| {
        field
            .data_type
            .is_integer()
            .then(|| coalesce([cell.clone(), lit(0_i64)]))
    })
}

/// A column for each value of the index, in their order, and a row for each other column.
pub(super) fn transpose(frame: &DataFrame, index: Vec<Column>) -> Result<DataFrame> {
    let invalid = |why: &str| {
        Error::new(
            "TRANSPOSE_INVALID_INDEX_COLUMN",
            format!("the index of `transpose` {why}"),
        )
    };
    let index = match (&index[..], frame.fields().into_iter().next()) {
        ([only], _) => only.clone(),
        ([], Some((_, first))) => first,
        _ => return Err(invalid("must be one column")),
    };
    if frame
        .select([index.clone()])?
        .fields()
        .iter()
        .any(|(it, _)| it.data_type.is_nested())
    {
        return Err(invalid("cannot be an array, a map or a struct"));
    }
    let keys = frame.drop([index.clone()])?.columns();
    let columns = keys
        .iter()
        .map(|name| named(frame, name))
        .collect::<Result<Vec<_>>>()?;
    let no_common_type = || {
        Error::new(
            "TRANSPOSE_NO_LEAST_COMMON_TYPE",
            "the columns to transpose share no type",
        )
    };
    // An array would take strings for the numbers or the dates that they stand beside.
    let strings = columns
        .iter()
        .filter(|(field, _)| field.data_type.is_string())
        .count();
    if (1..columns.len()).contains(&strings) {
        return Err(no_common_type());
    }
    let values = array(columns.into_iter().map(|(_, value)| value));
    let rows = frame
        .filter(index.clone().is_not_null())?
        .select([index.alias("index"), values.alias("values")]);
    let rows = rows.map_err(|error| no_common_type().with_detail(error.to_string()))?;
    let rows = rows
        .order_by(["index"])?
        .select([col("index").cast("string"), col("values")])?;
    let found = rows.limit(MAX_TRANSPOSED_ROWS + 1)?.rows_unrecorded()?;
    if found.len() > MAX_TRANSPOSED_ROWS {
        let message = format!("`transpose` takes at most {MAX_TRANSPOSED_ROWS} rows");
        return Err(Error::new("TRANSPOSE_EXCEED_ROW_LIMIT", message));
    }
    let cell_type = rows
        .fields()
        .remove(1)
        .0
        .data_type
        .item_type()
        .unwrap_or(DataType::String);
    let key = Field {
        nullable: false,
        ..Field::new("key", DataType::String)
    };
    let names = found
        .iter()
        .map(|row| Field::new(row[0].as_str().unwrap_or_default(), cell_type.clone()));
    let row_of = |(position, key): (usize, &String)| {
        let cells = found.iter().map(|row| match &row[1] {
            Value::List(values) => values[position].clone(),
            _ => Value::Null,
        });
        Vec::from_iter([key.as_str().into()].into_iter().chain(cells))
    };
    let transposed = Vec::from_iter(keys.iter().enumerate().map(row_of));
    frame_of_rows(
        frame.session(),
        [key].into_iter().chain(names).collect(),
        &transposed,
    )
}
