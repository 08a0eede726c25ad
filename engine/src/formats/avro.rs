//! The functions `from_avro`, `to_avro` and `schema_of_avro`. They are here because they need both the
//! Avro format and the function registry, whose crates do not depend on each other.

use std::sync::Arc;

use tributary_functions::{Registry, coerce, evaluate_constant};
use tributary_io::AvroSchema;
use tributary_plan::{
    DataType, Error, Expr, Field, Flat, FlatBuilder, Kernel, Notation, NullRule, Op, Result,
    ScalarFunction, Settings, StringsBuilder, Value, Values, Vector,
};

/// Gives the built-in functions, with these added.
pub(crate) fn registry() -> Registry {
    let mut functions = Registry::builtin();
    functions.register_binder("from_avro", from_avro);
    functions.register_binder("to_avro", to_avro);
    functions.register_binder("schema_of_avro", schema_of_avro);
    functions
}

fn from_avro(mut args: Vec<Expr>, settings: &Settings) -> Result<Expr> {
    let ([_, schema] | [_, schema, _]) = &args[..] else {
        return Err(wrong_count(
            "from_avro",
            "the bytes, an Avro schema, and perhaps a map of options",
        ));
    };
    let writer = schema_argument(schema, settings)?;
    let options = args.get(2).map(|it| read_options(it, settings));
    let ReadOptions { is_lenient, reader } = options.transpose()?.unwrap_or_default();
    let resolution = reader.as_ref().map(|reader| reader.reading(&writer));
    let data_type = reader.as_ref().unwrap_or(&writer).data_type().clone();
    let malformed = match &data_type {
        DataType::Struct(fields) => Value::Struct(vec![Value::Null; fields.len()].into()),
        _ => Value::Null,
    };
    let decode = move |bytes: &[u8]| {
        let decoded = match &resolution {
            Some(resolution) => resolution.decode(bytes),
            None => Ok(writer.decode(bytes)),
        };
        match decoded {
            Ok(Some(value)) => Ok(value),
            _ if is_lenient => Ok(malformed.clone()),
            Err(error) => Err(error),
            Ok(None) => Err(Error::new(
                "MALFORMED_AVRO_MESSAGE",
                "a message does not fit the Avro schema",
            )
            .with_help("to get nulls for it, pass map('mode', 'PERMISSIVE')")),
        }
    };
    args[0] = coerce::implicit_cast(args[0].clone(), &DataType::Binary, settings)?;
    let kernel = decoder(&data_type, Arc::new(decode));
    Ok(call("from_avro", args, data_type, !is_lenient, kernel))
}

type Decode = Arc<dyn Fn(&[u8]) -> Result<Value> + Send + Sync>;

/// Binds a call of a function that [`crate::Session::register_decoder`] has added.
pub(crate) fn decoding(
    name: &str,
    args: Vec<Expr>,
    data_type: &DataType,
    decode: Decode,
    settings: &Settings,
) -> Result<Expr> {
    let [bytes] = &args[..] else {
        return Err(wrong_count(name, "the bytes of a message"));
    };
    let args = vec![coerce::implicit_cast(
        bytes.clone(),
        &DataType::Binary,
        settings,
    )?];
    Ok(call(
        name,
        args,
        data_type.clone(),
        true,
        decoder(data_type, decode),
    ))
}

fn decoder(data_type: &DataType, decode: Decode) -> impl Kernel + Clone + Sync + use<> {
    let data_type = data_type.clone();
    move |args: &[Vector], rows| {
        let mut values = FlatBuilder::new(&data_type);
        for row in 0..rows {
            match args[0].value(row, &DataType::Binary) {
                Value::Binary(bytes) => values.push(&decode(&bytes)?),
                _ => values.push_nulls(1),
            }
        }
        Ok(values.finish().into())
    }
}

/// The schema is required here, though Spark can derive one. Spark's bytes then depend on which
/// columns it knows not to be null, and a reader could not decode ours if we differed.
fn to_avro(args: Vec<Expr>, settings: &Settings) -> Result<Expr> {
    if let [value] = &args[..] {
        let schema = AvroSchema::describe(value.data_type())?;
        return Err(Error::unsupported("`to_avro` without a schema").with_help(format!(
            "pass the schema that its readers use; where any field may be null, it is '{schema}'"
        )));
    }
    let [value, schema] = &args[..] else {
        return Err(wrong_count("to_avro", "a value and an Avro schema"));
    };
    let schema = schema_argument(schema, settings)?;
    let data_type = value.data_type().clone();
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

fn schema_of_avro(args: Vec<Expr>, settings: &Settings) -> Result<Expr> {
    let ([schema] | [schema, _]) = &args[..] else {
        let expected = "an Avro schema, and perhaps a map of options";
        return Err(wrong_count("schema_of_avro", expected));
    };
    let written = schema_argument(schema, settings)?;
    let options = args.get(1).map(|it| read_options(it, settings));
    let schema = options.transpose()?.and_then(|it| it.reader);
    let schema = schema.unwrap_or(written);
    let text = declared_type(schema.data_type(), &[], &schema.required_paths());
    Ok(Expr::literal(text.as_str().into(), DataType::String))
}

/// The type at `path` in SQL, with `NOT NULL` on each field whose path is `required`.
fn declared_type(data_type: &DataType, path: &[String], required: &[Vec<String>]) -> String {
    let below = |name: &str| [path, &[name.to_owned()]].concat();
    let part = |name, data_type| declared_type(data_type, &below(name), required);
    match data_type {
        DataType::Array(element) => format!("ARRAY<{}>", part("element", element)),
        DataType::Map(_, value) => format!("MAP<STRING, {}>", part("value", value)),
        DataType::Struct(fields) => {
            let fields = fields.iter().map(
                |Field {
                     name, data_type, ..
                 }| {
                    let is_required = required.contains(&below(name));
                    let constraint = if is_required { " NOT NULL" } else { "" };
                    format!("{name}: {}{constraint}", part(name, data_type))
                },
            );
            format!("STRUCT<{}>", Vec::from_iter(fields).join(", "))
        }
        other => other.sql(),
    }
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

#[derive(Default)]
struct ReadOptions {
    is_lenient: bool,
    /// `avroSchema`: a later version of the schema that the bytes were written with.
    reader: Option<AvroSchema>,
}

fn read_options(options: &Expr, settings: &Settings) -> Result<ReadOptions> {
    let entries = match (constant(options, settings)?, options.data_type()) {
        (Value::Null, _) => return Ok(ReadOptions::default()),
        (Value::List(entries), DataType::Map(..)) => entries,
        _ => {
            return Err(Error::new(
                "DATATYPE_MISMATCH",
                "the options of `from_avro` must be a map",
            ));
        }
    };
    let mut read = ReadOptions::default();
    for entry in entries.iter() {
        let Value::Struct(pair) = entry else { continue };
        let word = |at: usize| pair[at].as_str().unwrap_or_default().to_lowercase();
        match (&*word(0), &*word(1)) {
            ("avroschema", _) => {
                read.reader = Some(AvroSchema::parse(pair[1].as_str().unwrap_or_default())?);
            }
            ("mode", "permissive") => read.is_lenient = true,
            ("mode", "failfast") => read.is_lenient = false,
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
        }
    }
    Ok(read)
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
        external: None,
        notation: Notation::Call,
        can_fail,
        is_deterministic: true,
        propagates_nulls: false,
        null_rule: NullRule::Always,
        lambdas: Vec::new(),
        kernel: Box::new(move || Box::new(kernel.clone())),
    };
    Expr::new(Op::Call(Arc::new(function)), args, data_type)
}
