//! Schemas in the JSON form that Spark's `StructType.json` gives.

use tributary_plan::{DataType, Error, Field, Result, parse_data_type};

use super::document::{Json, Kind, Parser};
use crate::bind::Text;

pub(in crate::scalar) fn parse_json_schema(text: &str) -> Result<DataType> {
    let mut parser = Parser::default();
    data_type(parser.parse(text.as_bytes()).ok_or_else(invalid)?)
}

fn invalid() -> Error {
    Error::new("INVALID_JSON_DATA_TYPE", "the JSON is not a schema")
}

fn member<'a>(object: Json<'a>, key: &str) -> Result<Json<'a>> {
    let found = object.members().find(|(own, _)| **own == *key.as_bytes());
    Ok(found.ok_or_else(invalid)?.1)
}

fn string(json: Json) -> Result<String> {
    match json.kind() {
        Kind::String => Ok(Text(&json.string()).as_str().to_owned()),
        _ => Err(invalid()),
    }
}

fn data_type(json: Json) -> Result<DataType> {
    if json.kind() == Kind::String {
        return parse_data_type(&string(json)?);
    }
    let part = |key| data_type(member(json, key)?);
    let field = |field| {
        Ok(Field::new(
            string(member(field, "name")?)?,
            data_type(member(field, "type")?)?,
        ))
    };
    Ok(match string(member(json, "type")?)?.as_str() {
        "array" => DataType::array(part("elementType")?),
        "map" => DataType::map(part("keyType")?, part("valueType")?),
        "struct" => DataType::Struct(
            member(json, "fields")?
                .children()
                .map(field)
                .collect::<Result<_>>()?,
        ),
        _ => return Err(invalid()),
    })
}
