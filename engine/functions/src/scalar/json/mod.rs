//! The JSON functions. Those that look up parts of a text are here and in `path`. Those that
//! convert between JSON and typed values are in `typed`.

mod document;
mod path;
mod typed;

use tributary_plan::{DataType as T, Expr, Field, Result, Value};

use crate::bind::{Builtins, Call, Compiled, Text};
use crate::kernels::{self, Cell};
use document::{Kind, Parser};
use path::Path;

pub(super) fn register(functions: &mut Builtins) {
    functions.binder("get_json_object", |call| {
        let (mut parser, mut paths) = (Parser::default(), Compiled::default());
        call.returning(T::String)
            .apply(move |json: Text, path: Text| {
                let path = paths
                    .get(path, |path| Ok(Path::parse(path)))
                    .ok()?
                    .as_ref()?;
                path.select(parser.parse(json.0)?)
            })
    });
    functions.binder("json_array_length", |call| {
        let mut parser = Parser::default();
        call.apply(move |json: Text| {
            let array = parser
                .parse(json.0)
                .filter(|root| root.kind() == Kind::Array)?;
            Some(array.children().count() as i32)
        })
    });
    functions.binder("json_object_keys", |call| {
        let mut parser = Parser::default();
        call.apply(move |json: Text| {
            let object = parser
                .parse(json.0)
                .filter(|root| root.kind() == Kind::Object)?;
            Some(
                object
                    .members()
                    .map(|(key, _)| Text(&key).as_str().to_owned())
                    .collect::<Vec<_>>(),
            )
        })
    });
    functions.binder("json_tuple", json_tuple);
    functions.binder("from_json", typed::from_json);
    functions.binder("to_json", typed::to_json);
    functions.binder("schema_of_json", typed::schema_of_json);
}

/// Binds `json_tuple` as a function that returns a struct. The resolver turns its fields into
/// columns.
fn json_tuple(mut call: Call) -> Result<Expr> {
    call.arity(2..)?;
    (0..call.args.len()).try_for_each(|index| call.require(index, &T::String))?;
    let fields = (0..call.args.len() - 1).map(|index| Field::new(format!("c{index}"), T::String));
    let (data_type, mut parser) = (T::Struct(fields.collect()), Parser::default());
    call.propagates_nulls(false)
        .kernel(data_type, move |args, rows| {
            let mut columns: Vec<_> = args[1..]
                .iter()
                .map(|_| tributary_plan::FlatBuilder::new(&T::String))
                .collect();
            let mut text = Vec::new();
            for row in 0..rows {
                let root = Cell::at(&args[0], row)
                    .non_null()
                    .and_then(|json| parser.parse(json.bytes()));
                for (column, key) in columns.iter_mut().zip(&args[1..]) {
                    let found = root
                        .zip(Cell::at(key, row).non_null())
                        .and_then(|(root, key)| {
                            root.members()
                                .filter(|(own, value)| {
                                    **own == *key.bytes() && value.kind() != Kind::Null
                                })
                                .last()
                        });
                    column.push(&found.map_or(Value::Null, |(_, value)| {
                        text.clear();
                        value.write_bare(&mut text);
                        Text(&text).as_str().into()
                    }));
                }
            }
            Ok(kernels::make_struct(
                columns.into_iter().map(|column| column.finish()).collect(),
                rows,
            )
            .into())
        })
}
