//! Prints the rows of a frame in which chosen columns hold chosen values, in DatasetLogger's format.

use std::collections::BTreeMap;

use serde::Deserialize;
use tributary_functions::coerce;
use tributary_lineage::printable_line;
use tributary_plan::{
    Column, Comparison, DataType, Error, Expr, Field, Named, Plan, Result, Settings, Value, text,
};

use super::copies::{Copies, Path, nested_fields};
use super::{aggregate, number, shared};
use crate::frame::DataFrame;
use crate::run::Computation;

const MOST_ROWS_PRINTED: usize = 100;
const PREFIX: &str = "[DatasetLogger]";
const RULE: &str = "----------------";

/// Follows values through a pipeline. A tracked column is followed through renames and into structs.
///
/// ```
/// let session = tributary::Session::new()?;
/// let orders = session.sql("VALUES (1, 10), (2, 20) AS orders(customer, amount)")?;
/// let renamed = orders.with_column_renamed("customer", "buyer")?;
/// let logger = tributary::DatasetLogger::of_column("customer", ["2"]);
/// let text = logger.describe("after the rename", &renamed, "renamed")?;
/// assert!(text.contains("| buyer -> 2 | amount -> 20 |"));
/// # Ok::<(), tributary::Error>(())
/// ```
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DatasetLogger {
    column_filters_config: Vec<Tracked>,
    /// A further query to print for a frame, by the frame's id. It reads the frame as `dataset`.
    #[serde(default)]
    extra_query: BTreeMap<String, String>,
    /// The ids of the only frames to print. If it is empty, all are printed.
    #[serde(default)]
    log_only: Vec<String>,
    /// The names that tracked columns have in a frame, by the frame's id.
    #[serde(default)]
    column_rename_mapping: BTreeMap<String, BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Tracked {
    column_name: String,
    column_values: Vec<serde_json::Value>,
}

fn by_name<'a, T>(map: &'a BTreeMap<String, T>, name: &str) -> Option<&'a T> {
    map.iter()
        .find(|(key, _)| key.eq_ignore_ascii_case(name))
        .map(|(_, value)| value)
}

impl DatasetLogger {
    /// Reads DatasetLogger's configuration, whose one required key is `columnFiltersConfig`.
    pub fn from_json(configuration: &str) -> Result<Self> {
        serde_json::from_str(configuration)
            .map_err(|error| Error::plain(format!("invalid tracking: {error}")))
    }

    /// Tracks these values of one column. Each is cast to the column's type.
    pub fn of_column<'a>(name: &str, values: impl IntoIterator<Item = &'a str>) -> Self {
        let tracked = Tracked {
            column_name: name.to_owned(),
            column_values: values.into_iter().map(Into::into).collect(),
        };
        Self {
            column_filters_config: vec![tracked],
            ..Self::default()
        }
    }

    /// Logs the frame's matching rows at the debug level, to the target `tributary::tracking`.
    /// Nothing is computed if that level is off.
    pub fn log_dataset(&self, message: &str, frame: &DataFrame, id: &str) -> Result<()> {
        if log::log_enabled!(target: "tributary::tracking", log::Level::Debug) {
            for line in self.describe(message, frame, id)?.lines() {
                log::debug!(target: "tributary::tracking", "{line}");
            }
        }
        Ok(())
    }

    /// Refuses a column or an id that none of these frames has, which is most likely a typo.
    pub fn check(&self, frames: &[(String, DataFrame)]) -> Result<()> {
        let ids = || frames.iter().map(|(id, _)| id);
        for id in self
            .extra_query
            .keys()
            .chain(&self.log_only)
            .chain(self.column_rename_mapping.keys())
        {
            if !ids().any(|known| known.eq_ignore_ascii_case(id)) {
                return Err(
                    Error::plain(format!("there is no input or step `{id}` to track"))
                        .suggesting(id, ids()),
                );
            }
        }
        for Tracked {
            column_name: name, ..
        } in &self.column_filters_config
        {
            if frames
                .iter()
                .all(|(id, frame)| self.tracked_values(name, &frame.plan(), id).is_empty())
            {
                let columns = frames.iter().flat_map(|(_, frame)| frame.columns());
                let error = Error::new(
                    "UNRESOLVED_COLUMN",
                    format!("no input or step has a column `{name}` to track"),
                );
                return Err(error.suggesting(name, columns));
            }
        }
        Ok(())
    }

    /// The lines that [`DatasetLogger::log_dataset`] logs; none if `logOnly` leaves the id out.
    pub fn describe(&self, message: &str, frame: &DataFrame, id: &str) -> Result<String> {
        if !self.log_only.is_empty() && !self.log_only.iter().any(|it| it.eq_ignore_ascii_case(id))
        {
            return Ok(String::new());
        }
        let session = frame.session();
        let (plan, settings) = (frame.plan(), session.settings());
        let mut text = lines([message, RULE]) + &format!("{PREFIX}[{}] ", printable_line(id));
        session.install(|| {
            match self.condition(&plan, id, &settings)? {
                Some(condition) => {
                    let matching = shared(&plan.filter(condition));
                    let count =
                        matching.aggregate(Vec::new(), vec![aggregate("count", Vec::new())?]);
                    let run = Computation::new(session, &[count, flattened(&matching)])?;
                    text += &format!(
                        "Dataset contains {} matching rows:\n",
                        number(&run.rows(0)?[0][0])
                    );
                    text += &table(&run, 1, &settings)?;
                }
                None => text += "Dataset has none of the tracked columns\n",
            }
            if let Some(query) = by_name(&self.extra_query, id) {
                let run = Computation::new(session, &[flattened(&over_dataset(frame, query)?)])?;
                text += &lines([RULE, "----- EXTRA SQL QUERY RESULT -----"]);
                text += &table(&run, 0, &settings)?;
            }
            Ok(format!("{text}{PREFIX}\n"))
        })
    }

    /// The columns and fields that hold the tracked column's values.
    fn tracked_values(&self, name: &str, plan: &Plan, id: &str) -> Vec<Expr> {
        let renamed =
            by_name(&self.column_rename_mapping, id).and_then(|names| by_name(names, name));
        let mut copies = Copies::of(renamed.map_or(name, String::as_str));
        let paths = copies.in_plan(plan);
        let place = |(column, path): (&Column, &Path)| {
            path.iter()
                .fold(column.expr(), |value, at| value.field(*at))
        };
        let places = plan.columns().iter().zip(&paths);
        places
            .flat_map(|(column, paths)| paths.iter().map(move |path| place((column, path))))
            .collect()
    }

    /// Builds the filter for rows that hold a tracked value. It gives `None` if the plan has none
    /// of the tracked columns.
    fn condition(&self, plan: &Plan, id: &str, settings: &Settings) -> Result<Option<Expr>> {
        let mut tests = Vec::new();
        for tracked in &self.column_filters_config {
            let places = self.tracked_values(&tracked.column_name, plan, id);
            for place in places.iter().filter(|place| !place.data_type().is_nested()) {
                for value in &tracked.column_values {
                    let text = value
                        .as_str()
                        .map_or_else(|| value.to_string(), str::to_owned);
                    let text = Expr::literal(text.as_str().into(), DataType::String);
                    tests.push(
                        match value.is_null() || *place.data_type() == DataType::Void {
                            true => Expr::all([place.is_null(), Expr::boolean(value.is_null())]),
                            false => place.compare(
                                Comparison::Equal,
                                &coerce::try_cast(text, place.data_type(), settings)?,
                            ),
                        },
                    );
                }
            }
        }
        Ok((!tests.is_empty()).then(|| Expr::any(tests)))
    }
}

/// Plans a query that reads `frame` as `dataset`. That name is given by a CTE, since the session
/// may have a view `dataset` of its own.
fn over_dataset(frame: &DataFrame, query: &str) -> Result<Plan> {
    const VIEW: &str = "the tracked dataset";
    frame.create_or_replace_temp_view(VIEW)?;
    let query = query.trim().trim_end_matches(';');
    let result = frame.session().sql(&format!(
        "WITH dataset AS (SELECT * FROM `{VIEW}`) SELECT * FROM (\n{query}\n)"
    ));
    frame.session().drop_view(VIEW);
    Ok(result?.plan())
}

/// Plans the rows that are printed: only the first ones, with a column for each field of a struct.
fn flattened(plan: &Plan) -> Plan {
    let columns = plan.columns().iter().flat_map(|column| {
        nested_fields(&column.name, &column.data_type)
            .into_iter()
            .filter(|nested| !nested.is_struct)
            .map(|nested| {
                Named::new(
                    nested.name,
                    nested
                        .path
                        .iter()
                        .fold(column.expr(), |value, at| value.field(*at)),
                )
            })
    });
    plan.limit(0, Some(MOST_ROWS_PRINTED))
        .project(columns.collect())
}

fn table(run: &Computation, root: usize, settings: &Settings) -> Result<String> {
    let cell = |(field, value): (&Field, &Value)| match value {
        Value::Null => format!("| {} -> null ", field.name),
        _ => format!(
            "| {} -> {} ",
            field.name,
            text::format_value(value, &field.data_type, &settings.time_zone)
        ),
    };
    let line = |row: &Vec<Value>| {
        run.schema(root)
            .iter()
            .zip(row)
            .map(cell)
            .collect::<String>()
            + "|"
    };
    Ok(lines([RULE]) + &lines(run.rows(root)?.iter().map(line)))
}

fn lines(lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let line = |line: &str| format!("{PREFIX}\t{}\n", printable_line(line));
    lines.into_iter().map(|it| line(it.as_ref())).collect()
}
