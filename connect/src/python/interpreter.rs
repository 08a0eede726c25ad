//! Turns the Python functions that a client sends into columns and frames.

use std::path::Path;
use std::sync::Arc;

use tributary::ast::{Expression, Kind};
use tributary::functions::{call, col};
use tributary::plan::{ExternalArgument, ExternalBody, ExternalFunction, MakeKernel, Settings};
use tributary::{Column, DataFrame, DataType, Error, Field, Result, Schema, Value};
use tributary_connect_proto::expressions::UserFunction;
use tributary_connect_proto::relations::UserTableFunction;

use super::call::Function;
use super::eval_type::{self, Shape};
use super::pool::Pool;
use super::runner::Runner;
use super::table_function;
use crate::types::{schema_of, type_of};

/// Runs the Python functions of one client session. Its workers start when they are first needed,
/// and end when it and all that it has made have been dropped. Clones share their workers.
#[derive(Clone)]
pub(crate) struct Interpreter {
    pool: Arc<Pool>,
}

impl Interpreter {
    /// Functions find the session's artifacts in the folders `pyfiles`, `files` and `archives` of
    /// `artifacts`, which need not exist yet.
    pub fn new(artifacts: &Path) -> Self {
        Self {
            pool: Arc::new(Pool::new(artifacts.to_owned())),
        }
    }

    /// A scalar or an aggregate function, for [`Column::external_call`] and
    /// [`tributary::Session::register_external`].
    pub fn function(&self, message: &UserFunction) -> Result<Arc<ExternalFunction>> {
        let (function, returns) = self.decode(message)?;
        let (own, results) = (
            function.clone(),
            Schema::from([Field::new("", returns.clone())]),
        );
        let bind = Box::new(move |args: &[ExternalArgument], settings: &Settings| {
            let call = Arc::new(own.bind(args, results.clone(), settings));
            let kernel: MakeKernel = Arc::new(move || Box::new(Runner::new(call.clone())));
            Ok(kernel)
        });
        let body = match function.shape {
            Shape::Scalar | Shape::ScalarIterator => ExternalBody::Scalar(returns, bind),
            Shape::Aggregate | Shape::AggregateIterator => ExternalBody::Aggregate(returns, bind),
            _ => return Err(misplaced(&function)),
        };
        Ok(external(&function, message.deterministic, body))
    }

    /// A table function, for [`tributary::Session::external_table`] and
    /// [`tributary::Session::register_external`].
    pub fn table_function(&self, message: &UserTableFunction) -> Result<Arc<ExternalFunction>> {
        let python = message.python_udtf.as_ref().ok_or_else(not_python)?;
        let (shape, form) = eval_type::split(python.eval_type)?;
        let function = Function {
            pool: self.pool.clone(),
            name: message.function_name.as_str().into(),
            shape,
            form,
            code: python.command.clone(),
            python_version: python.python_ver.clone(),
        };
        if shape != Shape::Table {
            return Err(misplaced(&function));
        }
        let schema = python.return_type.as_ref().map(schema_of).transpose()?;
        Ok(of_rows(function, schema, message.deterministic))
    }

    /// `mapInPandas` and `mapInArrow`. If there are `keys`, the function is called once for the rows
    /// of each value of those. Otherwise it is called for each morsel.
    pub fn map_partitions(
        &self,
        input: &DataFrame,
        keys: Option<Vec<Column>>,
        message: &UserFunction,
    ) -> Result<DataFrame> {
        let function = self.of_frames(message, &[Shape::Partition])?;
        match keys {
            Some(keys) => input.map_groups(keys, Vec::new(), &function),
            None => input.map_rows(&function),
        }
    }

    /// `applyInPandas` and `applyInArrow`.
    pub fn map_groups(
        &self,
        input: &DataFrame,
        keys: Vec<Column>,
        message: &UserFunction,
    ) -> Result<DataFrame> {
        let function = self.of_frames(message, &[Shape::Group, Shape::GroupIterator])?;
        input.map_groups(keys, Vec::new(), &function)
    }

    /// As [`Interpreter::map_groups`], for the groups of two frames that have equal keys.
    pub fn map_cogroups(
        &self,
        sides: [(&DataFrame, Vec<Column>); 2],
        message: &UserFunction,
    ) -> Result<DataFrame> {
        let function = self.of_frames(message, &[Shape::Cogroup])?;
        let [(left, left_keys), (right, right_keys)] = sides;
        if left_keys.len() != right_keys.len() {
            let (left, right) = (left_keys.len(), right_keys.len());
            let message = format!("one side of the cogroup has {left} keys, and the other {right}");
            return Err(Error::plain(message));
        }
        let names = Vec::from_iter((0..left_keys.len()).map(|at| format!("key{at}")));
        let row = || call("struct", [col("*")]);
        let no_row = || Column::from(Expression::from(Kind::Literal(Value::Null, DataType::Void)));
        let select = |frame: &DataFrame, keys: Vec<Column>, [left, right]: [Column; 2]| {
            let keys = keys
                .into_iter()
                .zip(&names)
                .map(|(key, name)| key.alias(name));
            frame.select(keys.chain([left.alias("left"), right.alias("right")]))
        };
        let left = select(left, left_keys, [row(), no_row()])?;
        let both = left.union(&select(right, right_keys, [no_row(), row()])?)?;
        both.map_groups(
            names.iter().map(|name| col(name)).collect(),
            Vec::new(),
            &function,
        )
    }

    fn of_frames(&self, message: &UserFunction, shapes: &[Shape]) -> Result<Arc<ExternalFunction>> {
        match self.decode(message)? {
            (function, DataType::Struct(schema)) if shapes.contains(&function.shape) => {
                Ok(of_rows(function, Some(schema), message.deterministic))
            }
            (function, _) => Err(misplaced(&function)),
        }
    }

    fn decode(&self, message: &UserFunction) -> Result<(Function, DataType)> {
        let python = message.python_udf.as_ref().ok_or_else(not_python)?;
        let (shape, form) = eval_type::split(python.eval_type)?;
        let function = Function {
            pool: self.pool.clone(),
            name: message.function_name.as_str().into(),
            shape,
            form,
            code: python.command.clone(),
            python_version: python.python_ver.clone(),
        };
        let no_type = || Error::plain(format!("`{}` has no return type", function.name));
        let returns = type_of(python.output_type.as_ref().ok_or_else(no_type)?)?;
        Ok((function, returns))
    }
}

fn external(
    function: &Function,
    is_deterministic: bool,
    body: ExternalBody,
) -> Arc<ExternalFunction> {
    Arc::new(ExternalFunction {
        name: function.name.clone(),
        identity: function.identity(),
        is_deterministic,
        body,
    })
}

fn of_rows(
    function: Function,
    schema: Option<Schema>,
    is_deterministic: bool,
) -> Arc<ExternalFunction> {
    let own = function.clone();
    let body = ExternalBody::Table(Box::new(move |args, settings| {
        table_function::bind(&own, schema.as_ref(), args, settings)
    }));
    external(&function, is_deterministic, body)
}

fn not_python() -> Error {
    Error::unsupported("a function that is written in Java or Scala")
}

fn misplaced(function: &Function) -> Error {
    let name = &function.name;
    Error::plain(format!(
        "the Python function `{name}` is not of a kind that can be used here"
    ))
}
