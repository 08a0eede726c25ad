//! `from_avro` and `to_avro`. They join a file format to the function registry, which know nothing
//! of each other.

use std::sync::Arc;

use tributary_functions::{Registry, coerce, evaluate_constant};
use tributary_io::AvroSchema;
use tributary_plan::{
    DataType, Error, Expr, Flat, FlatBuilder, Kernel, Notation, Op, Result, ScalarFunction,
    Settings, StringsBuilder, Value, Values, Vector,
};

/// The built-in functions, and these two.
pub(crate) fn registry() -> Registry {
    let mut functions = Registry::builtin();
    functions.register_binder("from_avro", from_avro);
    functions.register_binder("to_avro", to_avro);
    functions
}

fn from_avro(mut args: Vec<Expr>, settings: &Settings) -> Result<Expr> {
    let ([_, schema] | [_, schema, _]) = &args[..] else {
        return Err(wrong_count(
            "from_avro",
            "the bytes, an Avro schema, and perhaps a map of options",
        ));
    };
    let schema = schema_argument(schema, settings)?;
    let is_lenient = args
        .get(2)
        .map_or(Ok(false), |it| is_permissive(it, settings))?;
    args[0] = coerce::implicit_cast(args[0].clone(), &DataType::Binary, settings)?;
    let data_type = schema.data_type().clone();
    let malformed = match &data_type {
        DataType::Struct(fields) => Value::Struct(vec![Value::Null; fields.len()].into()),
        _ => Value::Null,
    };
    Ok(call(
        "from_avro",
        args,
        data_type,
        !is_lenient,
        move |args: &[Vector], rows| {
            let mut values = FlatBuilder::new(schema.data_type());
            for row in 0..rows {
                let Value::Binary(bytes) = args[0].value(row, &DataType::Binary) else {
                    values.push_nulls(1);
                    continue;
                };
                match schema.decode(&bytes) {
                    Some(value) => values.push(&value),
                    None if is_lenient => values.push(&malformed),
                    None => {
                        return Err(Error::new(
                            "MALFORMED_AVRO_MESSAGE",
                            "a message does not fit the Avro schema",
                        )
                        .with_help("to get nulls for it, pass map('mode', 'PERMISSIVE')"));
                    }
                }
            }
            Ok(values.finish().into())
        },
    ))
}

/// Spark can do without the schema, but then its bytes depend on which columns it knows not to be null.
fn to_avro(args: Vec<Expr>, settings: &Settings) -> Result<Expr> {
    let [value, schema] = &args[..] else {
        return Err(wrong_count("to_avro", "a value and an Avro schema"));
    };
    let (schema, data_type) = (
        schema_argument(schema, settings)?,
        value.data_type().clone(),
    );
    schema.check_holds(&data_type)?;
    Ok(call(
        "to_avro",
        args,
        DataType::Binary,
        true,
        move |args: &[Vector], rows| {
            let mut messages = StringsBuilder::with_capacity(rows);
            schema.encode(args[0].flat().into_owned(), &data_type, |bytes| {
                messages.push(bytes.unwrap_or_default());
                Ok(())
            })?;
            Ok(Flat::new(Values::Bytes(messages.finish()), args[0].nulls()).into())
        },
    ))
}

fn wrong_count(name: &str, expected: &str) -> Error {
    Error::new("WRONG_NUM_ARGS", format!("`{name}` takes {expected}"))
}

fn constant(expr: &Expr, settings: &Settings) -> Result<Value> {
    match expr.is_constant() {
        true => evaluate_constant(expr, settings),
        false => Err(Error::new(
            "DATATYPE_MISMATCH",
            "an Avro schema and its options must be constants",
        )),
    }
}

fn schema_argument(expr: &Expr, settings: &Settings) -> Result<AvroSchema> {
    AvroSchema::parse(constant(expr, settings)?.as_str().unwrap_or_default())
}

fn is_permissive(options: &Expr, settings: &Settings) -> Result<bool> {
    let entries = match (constant(options, settings)?, options.data_type()) {
        (Value::Null, _) => return Ok(false),
        (Value::List(entries), DataType::Map(..)) => entries,
        _ => {
            return Err(Error::new(
                "DATATYPE_MISMATCH",
                "the options of `from_avro` must be a map",
            ));
        }
    };
    let mut is_permissive = false;
    for entry in entries.iter() {
        let Value::Struct(pair) = entry else { continue };
        let word = |at: usize| pair[at].as_str().unwrap_or_default().to_lowercase();
        is_permissive = match (&*word(0), &*word(1)) {
            ("mode", "permissive") => true,
            ("mode", "failfast") => false,
            ("mode", _) => {
                return Err(Error::plain(
                    "the `mode` of `from_avro` is FAILFAST or PERMISSIVE",
                ));
            }
            (key, _) => {
                return Err(Error::unsupported(format!(
                    "the option `{key}` of `from_avro`"
                )));
            }
        };
    }
    Ok(is_permissive)
}

fn call(
    name: &str,
    args: Vec<Expr>,
    data_type: DataType,
    can_fail: bool,
    kernel: impl Kernel + Clone + Sync + 'static,
) -> Expr {
    let function = ScalarFunction {
        name: name.into(),
        notation: Notation::Call,
        can_fail,
        is_deterministic: true,
        propagates_nulls: false,
        lambdas: Vec::new(),
        kernel: Box::new(move || Box::new(kernel.clone())),
    };
    Expr::new(Op::Call(Arc::new(function)), args, data_type)
}
