//! A pickled function, and one call of it.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use prost::bytes::Bytes;
use serde_json::{Value as Json, json};
use tributary::arrow_schema::SchemaRef;
use tributary::plan::{ExternalArgument, MemoryPool, Settings, type_json};
use tributary::{DataType, Field, Schema};

use super::eval_type::{Form, Shape};
use super::pool::Pool;
use crate::types::plain_arrow_schema;

/// Spark's default for `spark.sql.execution.arrow.maxRecordsPerBatch`.
const DEFAULT_MOST_ROWS: i64 = 10_000;

#[derive(Clone)]
pub(super) struct Function {
    pub pool: Arc<Pool>,
    pub name: Arc<str>,
    pub shape: Shape,
    pub form: Form,
    pub code: Bytes,
    /// The version of the Python that pickled it, such as `3.12`.
    pub python_version: String,
}

/// A function that is bound to the types of its arguments, and to the settings of its query.
pub(super) struct Call {
    pub function: Function,
    /// What a worker is told about it.
    pub description: Json,
    /// The schema of the batches that a worker is sent, without and with the column that says where
    /// groups start.
    pub sent: [SchemaRef; 2],
    /// The columns that it gives.
    pub results: Schema,
    pub memory: MemoryPool,
}

impl Function {
    pub fn identity(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.shape as u8, self.form as u8, &self.code).hash(&mut hasher);
        hasher.finish()
    }

    pub fn bind(&self, args: &[ExternalArgument], results: Schema, settings: &Settings) -> Call {
        let field = |(at, arg): (usize, &ExternalArgument)| {
            Field::new(format!("_{at}"), arg.data_type.clone())
        };
        let mut fields = Vec::from_iter(args.iter().enumerate().map(field));
        if matches!(self.shape, Shape::Aggregate | Shape::AggregateIterator) {
            let groups = DataType::array(DataType::Struct(fields.into()));
            fields = vec![Field::new("groups", groups)];
        }
        let plain = plain_arrow_schema(&fields);
        fields.push(Field::new("starts_group", DataType::Boolean));
        Call {
            function: self.clone(),
            description: self.describe(args, settings),
            sent: [plain, plain_arrow_schema(&fields)],
            results,
            memory: settings.memory.clone(),
        }
    }

    fn describe(&self, args: &[ExternalArgument], settings: &Settings) -> Json {
        let argument = |arg: &ExternalArgument| {
            json!({
                "name": arg.name.as_deref(),
                "type": type_json(&arg.data_type),
                "is_table": arg.is_table,
                "is_constant": arg.constant.is_some(),
            })
        };
        let variables = settings.given.iter();
        let variables = variables
            .filter_map(|(key, value)| Some((key.strip_prefix("spark.executorEnv.")?, value)));
        let most_rows = settings
            .given
            .get("spark.sql.execution.arrow.maxRecordsPerBatch");
        let is_on = |key| !settings.is_set_to(key, "false");
        json!({
            "name": *self.name,
            "shape": self.shape,
            "form": self.form,
            "python_version": self.python_version,
            "arguments": Vec::from_iter(args.iter().map(argument)),
            "artifacts": self.pool.artifacts.to_string_lossy(),
            "environment": BTreeMap::from_iter(variables),
            "time_zone": time_zone_name(settings),
            "most_rows": most_rows.and_then(|it| it.parse().ok()).unwrap_or(DEFAULT_MOST_ROWS),
            "converts_safely": is_on("spark.sql.execution.pandas.convertToArrowArraySafely"),
            "assigns_by_name": is_on("spark.sql.legacy.execution.pandas.groupedMap.assignColumnsByName"),
        })
    }
}

/// The session's time zone, in a form that pandas takes.
fn time_zone_name(settings: &Settings) -> String {
    if let Some(name) = settings.time_zone.iana_name() {
        return name.to_owned();
    }
    let offset = settings.time_zone.to_fixed_offset();
    let minutes = offset.map_or(0, |offset| offset.seconds() / 60);
    let (sign, minutes) = (if minutes < 0 { '-' } else { '+' }, minutes.abs());
    format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60)
}
