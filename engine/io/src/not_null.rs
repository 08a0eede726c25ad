//! `NOT NULL` on columns, and on what is inside them.

use tributary_plan::{Batch, DataType, Field, Flat, Values};

use crate::scan::find_field;

/// The places in a schema that may hold no null. One inside a null is not there to be null.
#[derive(Clone, Default)]
pub struct NotNull(Vec<Place>);

#[derive(Clone)]
struct Place {
    name: String,
    column: usize,
    steps: Vec<Step>,
}

#[derive(Clone, Copy)]
enum Step {
    Field(usize),
    Items,
}

impl NotNull {
    /// A path starts with a column. It goes on by fields' names, by `element` into an array, and
    /// by `key` or `value` into a map. One that the schema lacks is left out.
    pub fn new<S: AsRef<str>>(schema: &[Field], paths: impl IntoIterator<Item = Vec<S>>) -> Self {
        let place = |path: Vec<S>| {
            let names = Vec::from_iter(path.iter().map(S::as_ref));
            let column = find_field(schema, names.first()?)?;
            let (mut data_type, mut steps) = (&schema[column].data_type, Vec::new());
            for &name in &names[1..] {
                let (inner, more): (&DataType, &[Step]) = match (data_type, name) {
                    (DataType::Array(item), "element") => (item, &[Step::Items]),
                    (DataType::Map(key, _), "key") => (key, &[Step::Items, Step::Field(0)]),
                    (DataType::Map(_, value), "value") => (value, &[Step::Items, Step::Field(1)]),
                    (DataType::Struct(fields), _) => {
                        let at = find_field(fields, name)?;
                        (&fields[at].data_type, &[Step::Field(at)])
                    }
                    _ => return None,
                };
                steps.extend_from_slice(more);
                data_type = inner;
            }
            let name = names.join(".");
            Some(Place {
                name,
                column,
                steps,
            })
        };
        Self(paths.into_iter().filter_map(place).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_nested(&self) -> bool {
        self.0.iter().any(|place| !place.steps.is_empty())
    }

    /// The name of one of these columns, which hold a null, that may not.
    pub fn violated_in(&self, columns: &[usize]) -> Option<&str> {
        let is_violated = |it: &&Place| it.steps.is_empty() && columns.contains(&it.column);
        self.0.iter().find(is_violated).map(|it| &*it.name)
    }

    /// The name of a place at which the rows have a null.
    pub fn violated_by(&self, batches: &[Batch]) -> Option<&str> {
        let has_null = |place: &Place, batch: &Batch| {
            let column = &batch.columns[place.column];
            match place.steps.is_empty() {
                true => column.nulls().is_some_and(|it| it.null_count() > 0),
                false => has_null_at(&column.flat(), &place.steps),
            }
        };
        let is_violated = |place: &&Place| batches.iter().any(|batch| has_null(place, batch));
        self.0.iter().find(is_violated).map(|it| &*it.name)
    }
}

fn has_null_at(flat: &Flat, steps: &[Step]) -> bool {
    let nulls = flat.nulls.as_ref().filter(|it| it.null_count() > 0);
    let Some((step, rest)) = steps.split_first() else {
        return nulls.is_some();
    };
    let present = nulls.map(|nulls| {
        let rows = nulls.valid_indices().map(|row| row as u32);
        flat.take(&Vec::from_iter(rows))
    });
    match (step, &present.as_ref().unwrap_or(flat).values) {
        (Step::Field(at), Values::Struct { fields, .. }) => has_null_at(&fields[*at], rest),
        (Step::Items, Values::List(list)) => {
            let (first, end) = (list.offsets[0], list.offsets[list.offsets.len() - 1]);
            has_null_at(
                &list.items.slice(first as usize, (end - first) as usize),
                rest,
            )
        }
        _ => false,
    }
}
