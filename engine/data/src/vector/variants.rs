//! Columns of variants: from columns of other types, and into the two parts that files hold.

use super::{Flat, Strings, StringsBuilder, Values};
use crate::variant::{Variant, VariantMetadata, VariantWriter, of_number, read};
use crate::{DataType, Error, Result};

/// The values and the metadata of a column of variants, in that order.
pub fn split_variants(variants: &Strings) -> [Flat; 2] {
    let (mut values, mut metadata) = (StringsBuilder::default(), StringsBuilder::default());
    for bytes in variants.iter() {
        let size = match bytes {
            [] => 0,
            _ => VariantMetadata::new(bytes).size(),
        };
        metadata.push(&bytes[..size]);
        values.push(&bytes[size..]);
    }
    [values, metadata].map(|it| Values::Bytes(it.finish()).into())
}

/// Writes one value of a column as a part of a variant. A struct or a map becomes an object.
pub fn append_to_variant(
    writer: &mut VariantWriter,
    flat: &Flat,
    row: usize,
    data_type: &DataType,
) -> Result<()> {
    match (&flat.values, data_type) {
        _ if flat.is_null(row) => writer.copy(&Variant::Null),
        (Values::Bytes(bytes), DataType::Variant) => writer.copy(&read(bytes.get(row))),
        (Values::Bytes(bytes), DataType::Binary) => writer.copy(&Variant::Binary(bytes.get(row))),
        (Values::Bytes(text), _) => {
            writer.copy(&Variant::String(&String::from_utf8_lossy(text.get(row))))
        }
        (Values::List(list), DataType::Array(element)) => writer
            .array(list.range(row), |writer, item| {
                append_to_variant(writer, &list.items, item, element)
            }),
        (Values::List(list), DataType::Map(_, value_type))
            if let Values::Struct { fields, .. } = &list.items.values
                && let Values::Bytes(keys) = &fields[0].values =>
        {
            let entries = list.range(row);
            let entries = entries.map(|entry| (String::from_utf8_lossy(keys.get(entry)), entry));
            writer.object(entries, |writer, entry| {
                append_to_variant(writer, &fields[1], entry, value_type)
            })
        }
        (Values::Struct { fields, .. }, DataType::Struct(types)) => {
            let names = types.iter().map(|field| &field.name);
            writer.object(names.zip(0..), |writer, at: usize| {
                append_to_variant(writer, &fields[at], row, &types[at].data_type)
            })
        }
        _ => {
            let variant = of_number(&flat.value(row, data_type), data_type).ok_or_else(|| {
                let message = format!("a {} value does not fit VARIANT", data_type.sql());
                Error::new("CAST_OVERFLOW", message)
            })?;
            writer.copy(&variant)
        }
    }
}
