//! Casts from and to variants. `variant_get` casts what it finds in the same way.

use tributary_plan::text::variant::write_json;
use tributary_plan::variant::{self, Variant, VariantWriter};
use tributary_plan::{
    CastMode, DataType as T, Error, Field, Flat, FlatBuilder, MAX_DECIMAL_PRECISION, Result,
    append_to_variant, some_nulls,
};

use super::{Caster, rules};
use crate::budget::Budget;
use crate::errors::tolerate_with;
use crate::kernels::{self, Cell, CellsBuilder};

/// For each row a variant, or `None` for SQL's null.
type Variants<'a, 'v> = &'a [Option<Variant<'v, 'v>>];

impl Caster {
    pub fn to_variants(&self, flat: &Flat, from: &T) -> Result<Flat> {
        let (mut failed, mut writer) = (Vec::new(), VariantWriter::default());
        let variants = kernels::write_rows(flat.len(), flat.nulls.clone(), |out, row| {
            let built = writer.encode(out, |writer| append_to_variant(writer, flat, row, from));
            match self.mode {
                CastMode::Try if built.is_err() => failed.push(row as u32),
                _ => built?,
            }
            Ok(())
        });
        Ok(kernels::null_at(variants?, &failed))
    }

    pub(super) fn cast_variants(&self, flat: &Flat, to: &T) -> Result<Flat> {
        let read = |row| Some(variant::read(Cell::new(flat, row).non_null()?.bytes()));
        self.unwrap_variants(&Vec::from_iter((0..flat.len()).map(read)), to)
    }

    pub fn unwrap_variants(&self, variants: Variants, to: &T) -> Result<Flat> {
        Budget::current().check(size_of_val(variants))?;
        let values = match to {
            T::Variant => return copies(variants),
            T::Array(element) => self.unwrap_arrays(variants, element)?,
            T::Map(_, value) => self.unwrap_maps(variants, value)?,
            T::Struct(fields) => self.unwrap_structs(variants, fields)?,
            _ => self.unwrap_scalars(variants, rules::plain(to))?,
        };
        let is_lost = |(row, variant): &(usize, &Option<Variant>)| {
            values.is_null(*row) && !matches!(variant, None | Some(Variant::Null))
        };
        match variants.iter().enumerate().find(is_lost) {
            Some((_, Some(lost))) if self.mode != CastMode::Try => {
                let mut json = Vec::new();
                write_json(&mut json, lost, &self.zone);
                let message = format!("a variant cannot be cast to {}", to.sql());
                Err(Error::new("INVALID_VARIANT_CAST", message)
                    .with_detail(format!("{:.200}", kernels::as_text(&json)))
                    .with_help(tolerate_with("try_variant_get")))
            }
            _ => Ok(values),
        }
    }

    fn unwrap_arrays(&self, variants: Variants, element: &T) -> Result<Flat> {
        let (mut offsets, mut items) = (vec![0], Vec::new());
        for variant in variants {
            if let Some(Variant::List(array)) = variant {
                items.extend(array.iter().map(Some));
            }
            offsets.push(items.len() as i32);
        }
        let are_arrays = variants
            .iter()
            .map(|it| matches!(it, Some(Variant::List(_))));
        let items = self.unwrap_variants(&items, element)?;
        Ok(kernels::make_list(
            offsets,
            items,
            some_nulls(are_arrays.collect()),
        ))
    }

    fn unwrap_maps(&self, variants: Variants, value_type: &T) -> Result<Flat> {
        let (mut offsets, mut keys, mut values) =
            (vec![0], FlatBuilder::new(&T::String), Vec::new());
        for variant in variants {
            if let Some(Variant::Object(object)) = variant {
                for (key, value) in object.iter() {
                    keys.push_bytes(key.as_bytes());
                    values.push(Some(value));
                }
            }
            offsets.push(values.len() as i32);
        }
        let entries = vec![keys.finish(), self.unwrap_variants(&values, value_type)?];
        let entries = kernels::make_struct(entries, values.len());
        Ok(only_objects(
            kernels::make_list(offsets, entries, None),
            variants,
        ))
    }

    fn unwrap_structs(&self, variants: Variants, fields: &[Field]) -> Result<Flat> {
        let column = |field: &Field| {
            let members = variants
                .iter()
                .map(|it| it.as_ref()?.get_object_field(&field.name));
            self.unwrap_variants(&Vec::from_iter(members), &field.data_type)
        };
        let columns = fields.iter().map(column).collect::<Result<_>>()?;
        Ok(only_objects(
            kernels::make_struct(columns, variants.len()),
            variants,
        ))
    }

    /// The values of each type are gathered in a column, which is then cast as any column is.
    fn unwrap_scalars(&self, variants: Variants, to: &T) -> Result<Flat> {
        let mut by_type = ColumnsByType::default();
        let mut json = Vec::new();
        for variant in variants {
            match variant {
                None | Some(Variant::Null) => by_type.next_of(&T::Void).push_nulls(1),
                Some(text) if let Some(text) = text.as_string() => {
                    by_type.next_of(&T::String).push_bytes(text.as_bytes())
                }
                Some(other) => match variant::scalar(other) {
                    Some((value, T::Decimal { scale, .. })) => {
                        let widest = T::decimal(MAX_DECIMAL_PRECISION, scale);
                        by_type.next_of(&widest).push(&value)
                    }
                    Some((value, data_type)) => by_type.next_of(&data_type).push(&value),
                    None if *to == T::String => {
                        json.clear();
                        write_json(&mut json, other, &self.zone);
                        by_type.next_of(&T::String).push_bytes(&json)
                    }
                    None => by_type.next_of(&T::Void).push_nulls(1),
                },
            }
        }
        let lenient = Self {
            mode: CastMode::Try,
            ..self.clone()
        };
        let cast =
            |(from, column): (T, FlatBuilder)| match rules::is_allowed(&from, to, CastMode::Ansi) {
                true => lenient.cast(&column.finish(), &from, to),
                false => Ok(Flat::null(to, column.len())),
            };
        let columns = by_type
            .columns
            .into_iter()
            .map(cast)
            .collect::<Result<Vec<_>>>()?;
        if let [only] = &columns[..] {
            return Ok(only.clone());
        }
        let mut values = CellsBuilder::new(to);
        for (column, row) in by_type.places {
            values.push(Cell::new(&columns[column], row));
        }
        Ok(values.finish())
    }
}

#[derive(Default)]
struct ColumnsByType {
    columns: Vec<(T, FlatBuilder)>,
    /// For each value in turn, its column and its row there.
    places: Vec<(usize, usize)>,
}

impl ColumnsByType {
    /// The column that the next value, which has this type, must be added to.
    fn next_of(&mut self, data_type: &T) -> &mut FlatBuilder {
        let known = self.columns.iter().position(|(own, _)| own == data_type);
        let index = known.unwrap_or_else(|| {
            self.columns
                .push((data_type.clone(), FlatBuilder::new(data_type)));
            self.columns.len() - 1
        });
        let column = &mut self.columns[index].1;
        self.places.push((index, column.len()));
        column
    }
}

fn only_objects(values: Flat, variants: Variants) -> Flat {
    let are_objects = variants
        .iter()
        .map(|it| matches!(it, Some(Variant::Object(_))));
    values.masked(some_nulls(are_objects.collect()).as_ref())
}

/// Each copy gets a dictionary of just the keys that it has.
fn copies(variants: Variants) -> Result<Flat> {
    let nulls = some_nulls(variants.iter().map(Option::is_some).collect());
    let mut writer = VariantWriter::default();
    kernels::write_rows(variants.len(), nulls, |out, row| {
        let variant = variants[row].as_ref().unwrap_or(&Variant::Null);
        writer.encode(out, |writer| writer.copy(variant))
    })
}
