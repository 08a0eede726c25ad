//! A table's schema, which the log keeps in Spark's JSON.

use serde_json::Value as Json;
use tributary_io::logged::Layout;
use tributary_plan::{DataType, Error, Field, Result, Schema, parse_schema_json};

use super::actions::Metadata;

pub(super) const MAPPING_MODE: &str = "delta.columnMapping.mode";
pub(super) const STORED_NAME: &str = "delta.columnMapping.physicalName";
pub(super) const FIELD_ID: &str = "delta.columnMapping.id";

pub(super) fn parse(metadata: &Metadata) -> Result<Json> {
    let parsed = serde_json::from_str(&metadata.schema_string);
    parsed.map_err(|error| Error::plain(format!("its schema is damaged: {error}")))
}

fn has_mapping_mode(metadata: &Metadata, mode: &str) -> bool {
    let own = metadata.property(MAPPING_MODE);
    !metadata.ignores_mapping_mode && own.is_some_and(|own| own.eq_ignore_ascii_case(mode))
}

pub(super) fn is_mapped(metadata: &Metadata) -> bool {
    has_mapping_mode(metadata, "name") || has_mapping_mode(metadata, "id")
}

pub(super) fn fields(of_struct: &Json) -> impl Iterator<Item = &Json> {
    of_struct["fields"].as_array().into_iter().flatten()
}

pub(super) fn name(field: &Json) -> &str {
    field["name"].as_str().unwrap_or_default()
}

/// What an array or a map holds: each part's name in a path, and the keys of its type and of
/// whether it may be null.
pub(super) const PARTS: [(&str, &str, &str); 3] = [
    ("element", "elementType", "containsNull"),
    ("key", "keyType", ""),
    ("value", "valueType", "valueContainsNull"),
];

/// The fields in a type, at any depth, each before those in it.
pub(super) fn all_fields(data_type: &Json) -> Vec<&Json> {
    let own = fields(data_type).flat_map(|it| [vec![it], all_fields(&it["type"])].concat());
    let parts = PARTS.iter().filter_map(|(_, key, _)| data_type.get(key));
    own.chain(parts.flat_map(all_fields)).collect()
}

/// The fields with what is declared of them, and without Delta's own keys in their metadata. With
/// `by_stored_names`, they have the names that they have in files.
fn columns(fields: &[Field], by_stored_names: bool) -> Schema {
    let column = |field: &Field| {
        let metadata = field.metadata.to_map();
        let stored = metadata.get(STORED_NAME).and_then(Json::as_str);
        Field {
            name: (stored.filter(|_| by_stored_names)).map_or(field.name.clone(), Into::into),
            data_type: with_columns(&field.data_type, by_stored_names),
            nullable: field.nullable,
            required_items: None,
            metadata: field.metadata.declared_part(),
        }
    };
    fields.iter().map(column).collect()
}

fn with_columns(data_type: &DataType, by_stored_names: bool) -> DataType {
    let part = |part| with_columns(part, by_stored_names);
    match data_type {
        DataType::Array(element) => DataType::array(part(element)),
        DataType::Map(key, value) => DataType::map(part(key), part(value)),
        DataType::Struct(fields) => DataType::Struct(columns(fields, by_stored_names)),
        plain => plain.clone(),
    }
}

pub(super) fn position(schema: &[Field], name: &str) -> Option<usize> {
    (schema.iter()).position(|field| field.name.eq_ignore_ascii_case(name))
}

pub(super) fn layout(metadata: &Metadata) -> Result<Layout> {
    layout_of(&parse(metadata)?, metadata)
}

/// The layout of new data files, from which the protocol says to leave out all that is `void`.
pub(super) fn layout_for_writing(metadata: &Metadata) -> Result<Layout> {
    let mut json = parse(metadata)?;
    remove_void_fields(&mut json)?;
    layout_of(&json, metadata)
}

fn remove_void_fields(data_type: &mut Json) -> Result<()> {
    if *data_type == "void" {
        let what = "writing to a table that has VOID in an array or a map";
        return Err(Error::unsupported(what));
    }
    if let Some(fields) = data_type.get_mut("fields").and_then(Json::as_array_mut) {
        fields.retain(|field| field["type"] != "void");
        for field in fields {
            remove_void_fields(&mut field["type"])?;
        }
    }
    for (_, key, _) in PARTS {
        data_type.get_mut(key).map_or(Ok(()), remove_void_fields)?;
    }
    Ok(())
}

fn layout_of(json: &Json, metadata: &Metadata) -> Result<Layout> {
    let is_mapped = is_mapped(metadata);
    let declared = parse_schema_json(json)?;
    let schema = columns(&declared, false);
    let key = |name: &String| {
        position(&schema, name).ok_or_else(|| {
            let problem = format!("there is no column `{name}` to partition by");
            Error::new("UNRESOLVED_COLUMN", problem)
                .suggesting(name, schema.iter().map(|it| &it.name))
        })
    };
    let ids = |column: &Json| {
        let named = [vec![column], all_fields(&column["type"])].concat();
        let id = |field: &Json| field["metadata"][FIELD_ID].as_i64().unwrap_or(0) as i32;
        named.into_iter().map(id).collect()
    };
    Ok(Layout {
        keys: (metadata.partition_columns.iter().map(key)).collect::<Result<_>>()?,
        stored: columns(&declared, is_mapped),
        field_ids: fields(json).filter(|_| is_mapped).map(ids).collect(),
        matches_by_id: has_mapping_mode(metadata, "id"),
        schema,
    })
}

/// The paths in a type at which there may be no null.
pub(super) fn required(data_type: &Json) -> Vec<Vec<&str>> {
    let own = fields(data_type).map(|it| (name(it), &it["type"], &it["nullable"]));
    let parts = PARTS.iter().filter_map(|&(name, key, nullable)| {
        Some((name, data_type.get(key)?, &data_type[nullable]))
    });
    let mut paths = Vec::new();
    for (name, inner, is_nullable) in own.chain(parts) {
        let below = required(inner).into_iter();
        let below = below.chain((*is_nullable == false).then(Vec::new));
        paths.extend(below.map(|path| [vec![name], path].concat()));
    }
    paths
}
