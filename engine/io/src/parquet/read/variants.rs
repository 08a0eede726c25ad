//! Puts variants together from the structs that Parquet stores them as.
//!
//! Such a struct has the `metadata`, and a `value` in the binary encoding. A writer may also have
//! shredded it: moved those parts of the value that are of a common type into `typed_value`, as
//! ordinary columns. An object's fields and an array's elements there are again structs of `value`
//! and `typed_value`.

use std::sync::Arc;

use parquet::basic::LogicalType;
use parquet::schema::types::Type;
use tributary_plan::variant::{self, Variant, VariantMetadata, VariantWriter, malformed};
use tributary_plan::{
    DataType, Field, Flat, List, Result, StringsBuilder, Values, append_to_variant,
};

use crate::scan::{self, find_field};

/// Whether any group in a schema is marked as a variant.
pub(super) fn is_annotated(group: &Type) -> bool {
    let logical = group.get_basic_info().logical_type_ref();
    group.is_group()
        && (matches!(logical, Some(LogicalType::Variant { .. }))
            || group.get_fields().iter().any(|it| is_annotated(it)))
}

/// The type, with a variant for each struct that has the fields of one.
pub(super) fn recognized(stored: &DataType) -> DataType {
    stored.replace(&|part| scan::is_stored_variant(part).then_some(DataType::Variant))
}

/// As [`scan::conform`], and makes a variant of each struct where one is wanted.
pub(super) fn conform(flat: Flat, read: &DataType, wanted: &DataType) -> Result<Flat> {
    if !wanted.has_variant() {
        return Ok(scan::conform(flat, read, wanted));
    }
    let values = match (&flat.values, read, wanted) {
        (Values::Struct { .. }, _, DataType::Variant) => assemble(&flat, read)?,
        (Values::Struct { fields, rows }, DataType::Struct(read), DataType::Struct(wanted)) => {
            let field = |field: &Field| match find_field(read, &field.name) {
                Some(at) => {
                    let live = fields[at].clone().masked(flat.nulls.as_ref());
                    conform(live, &read[at].data_type, &field.data_type)
                }
                None => Ok(Flat::null(&field.data_type, *rows)),
            };
            let fields = wanted.iter().map(field).collect::<Result<_>>()?;
            Values::Struct {
                fields,
                rows: *rows,
            }
        }
        (Values::List(list), ..)
            if let Some((read, wanted)) = read.item_type().zip(wanted.item_type()) =>
        {
            Values::List(List {
                offsets: list.offsets.clone(),
                items: Arc::new(conform(Flat::clone(&list.items), &read, &wanted)?),
            })
        }
        _ => return Ok(Flat::null(wanted, flat.len())),
    };
    Ok(Flat::new(values, flat.nulls))
}

fn assemble(flat: &Flat, read: &DataType) -> Result<Values> {
    let (shredded, metadata) = (Shredded::new(flat, read), part(flat, read, "metadata"));
    let (mut variants, mut bytes) = (StringsBuilder::with_capacity(flat.len()), Vec::new());
    let mut writer = VariantWriter::default();
    for row in 0..flat.len() {
        bytes.clear();
        if !flat.is_null(row) {
            let metadata =
                bytes_at(metadata, row).ok_or_else(|| malformed("it has no metadata"))?;
            match (bytes_at(shredded.value, row), shredded.typed_at(row)) {
                (Some(value), None) => variant::join(&mut bytes, metadata, value)?,
                _ => {
                    let metadata = VariantMetadata::try_new(metadata).map_err(malformed)?;
                    writer.encode(&mut bytes, |writer| shredded.write(writer, &metadata, row))?;
                }
            }
        }
        variants.push(&bytes);
    }
    Ok(Values::Bytes(variants.finish()))
}

type Part<'a> = (&'a Flat, &'a DataType);

fn part<'a>(group: &'a Flat, data_type: &'a DataType, name: &str) -> Option<Part<'a>> {
    let (Values::Struct { fields, .. }, DataType::Struct(types)) = (&group.values, data_type)
    else {
        return None;
    };
    let at = types.iter().position(|it| &*it.name == name)?;
    Some((&fields[at], &types[at].data_type))
}

fn bytes_at<'a>(part: Option<Part<'a>>, row: usize) -> Option<&'a [u8]> {
    match part? {
        (flat, _) if flat.is_null(row) => None,
        (
            Flat {
                values: Values::Bytes(bytes),
                ..
            },
            _,
        ) => Some(bytes.get(row)),
        _ => None,
    }
}

/// A column of structs of `value` and `typed_value`.
struct Shredded<'a> {
    group: &'a Flat,
    value: Option<Part<'a>>,
    typed: Option<Part<'a>>,
    /// Those of the typed object's fields, or the one of the typed array's elements.
    children: Vec<Shredded<'a>>,
}

impl<'a> Shredded<'a> {
    fn new(group: &'a Flat, data_type: &'a DataType) -> Self {
        let typed = part(group, data_type, "typed_value");
        let children = match typed.map(|(flat, data_type)| (&flat.values, data_type)) {
            Some((Values::Struct { fields, .. }, DataType::Struct(types))) => {
                let pairs = fields.iter().zip(types.iter());
                pairs
                    .map(|(flat, field)| Self::new(flat, &field.data_type))
                    .collect()
            }
            Some((Values::List(list), DataType::Array(element))) => {
                vec![Self::new(&list.items, element)]
            }
            _ => Vec::new(),
        };
        let value = part(group, data_type, "value");
        Self {
            group,
            value,
            typed,
            children,
        }
    }

    fn typed_at(&self, row: usize) -> Option<Part<'a>> {
        self.typed.filter(|(flat, _)| !flat.is_null(row))
    }

    /// An object lacks the field that has neither part.
    fn is_present(&self, row: usize) -> bool {
        !self.group.is_null(row)
            && (bytes_at(self.value, row).is_some() || self.typed_at(row).is_some())
    }

    fn write(
        &self,
        writer: &mut VariantWriter,
        metadata: &VariantMetadata,
        row: usize,
    ) -> Result<()> {
        let untyped = bytes_at(self.value, row);
        let untyped = untyped.map(|it| Variant::try_new_with_metadata(metadata.clone(), it));
        let untyped = untyped.transpose().map_err(malformed)?;
        let Some((typed, data_type)) = self.typed_at(row) else {
            return writer.copy(&untyped.unwrap_or(Variant::Null));
        };
        match (&typed.values, data_type, untyped) {
            (_, DataType::Struct(fields), rest @ (None | Some(Variant::Object(_)))) => {
                let rest = rest.as_ref().and_then(Variant::as_object);
                let rest = rest.iter().flat_map(|object| object.iter());
                let rest = rest.map(|(key, value)| (key, ObjectField::Untyped(value)));
                let shredded = fields.iter().zip(&self.children);
                let shredded = shredded
                    .filter(|(_, child)| child.is_present(row))
                    .map(|(field, child)| (&*field.name, ObjectField::Shredded(child)));
                writer.object(rest.chain(shredded), |writer, field| match field {
                    ObjectField::Untyped(value) => writer.copy(&value),
                    ObjectField::Shredded(child) => child.write(writer, metadata, row),
                })
            }
            (Values::List(list), DataType::Array(_), None) => writer
                .array(list.range(row), |writer, item| {
                    self.children[0].write(writer, metadata, item)
                }),
            (_, _, None) => append_to_variant(writer, typed, row, data_type),
            _ => Err(malformed("it has both a typed and an untyped value")),
        }
    }
}

/// Where the value of an object's field is stored.
enum ObjectField<'a> {
    Untyped(Variant<'a, 'a>),
    Shredded(&'a Shredded<'a>),
}
