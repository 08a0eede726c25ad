//! Binds the calls of table functions.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value as Json;
use tributary::plan::{
    Batch, ExternalArgument, Flow, MakeMapping, Settings, TableCall, TableDemands, Vector,
    type_json,
};
use tributary::{DataType, Error, Result, Schema, Value};

use super::call::Function;
use super::eval_type::Shape;
use super::runner::Runner;
use crate::types::schema_of_json;

/// What a class's `analyze` method has returned.
#[derive(Deserialize)]
struct Analysis {
    schema: Json,
    select: Vec<String>,
    partition_by: Option<Vec<String>>,
    order_by: Vec<(String, bool, bool)>,
    /// The whole result, for the class's constructor.
    pickled: String,
}

/// A function whose schema is not `declared` is asked for it.
pub(super) fn bind(
    function: &Function,
    declared: Option<&Schema>,
    args: &[ExternalArgument],
    settings: &Settings,
) -> Result<TableCall> {
    let (schema, demands, pickled) = match declared {
        Some(schema) => (schema.clone(), TableDemands::default(), None),
        None => {
            let analysis = analyze(function, args, settings)?;
            let demands = TableDemands {
                select: analysis.select,
                partition_by: analysis.partition_by,
                order_by: analysis.order_by,
            };
            let schema = schema_of_json(&analysis.schema)?;
            (schema, demands, Some(analysis.pickled))
        }
    };
    let (function, settings, results) = (function.clone(), settings.clone(), schema.clone());
    let mapping = move |args: &[ExternalArgument]| -> MakeMapping {
        let mut call = function.bind(args, results.clone(), &settings);
        call.description["returns"] = type_json(&DataType::Struct(results));
        call.description["analysis"] = pickled.into();
        let call = Arc::new(call);
        Box::new(move || Box::new(Runner::new(call.clone())))
    };
    Ok(TableCall {
        schema,
        demands,
        mapping: Box::new(mapping),
    })
}

fn analyze(
    function: &Function,
    args: &[ExternalArgument],
    settings: &Settings,
) -> Result<Analysis> {
    const CLASS: &str = "TABLE_VALUED_FUNCTION_FAILED_TO_ANALYZE_IN_PYTHON";
    let function = Function {
        shape: Shape::Analyze,
        ..function.clone()
    };
    let constant = |arg: &ExternalArgument| {
        Vector::constant(
            arg.constant.as_ref().unwrap_or(&Value::Null),
            &arg.data_type,
            1,
        )
    };
    let constants = Batch::new(args.iter().map(constant).collect(), 1);
    let mut answer = Value::Null;
    let mut keep = |batch: Batch| {
        answer = batch.columns[0].value(0, &DataType::String);
        Ok(Flow::Continue)
    };
    let call = function.bind(args, Schema::default(), settings);
    let _: Flow = Runner::new(call.into())
        .run(&constants, &mut keep)
        .map_err(|error| {
            let Some(traceback) = error.detail() else {
                return error;
            };
            let message = format!("the `analyze` method of `{}` failed", function.name);
            Error::new(CLASS, message).with_detail(traceback)
        })?;
    serde_json::from_str(answer.as_str().unwrap_or_default())
        .map_err(|error| Error::new(CLASS, format!("`analyze` gave an invalid result: {error}")))
}
