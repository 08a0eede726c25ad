//! The nullability of one column or expression, and of the values nested in it.

use std::rc::Rc;

use crate::{DataType, Field, Value};

#[derive(Clone)]
pub(super) struct Nullability {
    pub nullable: bool,
    children: Children,
}

/// What is known of the values nested in a value that is itself not null.
#[derive(Clone)]
enum Children {
    /// Any of them may be null.
    Unknown,
    /// There is no value to look into, as for a `NULL` literal.
    NoValues,
    /// One for each field of a struct. An array has one, for its elements, and a map has one for
    /// its entries, which are structs of a key and a value.
    Known(Rc<[Nullability]>),
}

impl Nullability {
    pub const NULLABLE: Self = Self::new(true);
    pub const NOT_NULL: Self = Self::new(false);

    /// Says nothing of nested values.
    pub const fn new(nullable: bool) -> Self {
        Self {
            nullable,
            children: Children::Unknown,
        }
    }

    /// That of a struct, an array or a map that is not null.
    pub fn nested(children: impl IntoIterator<Item = Self>) -> Self {
        Self {
            nullable: false,
            children: Children::Known(children.into_iter().collect()),
        }
    }

    /// That of a value which may be any of the `alternatives`.
    pub fn any_of(alternatives: impl IntoIterator<Item = Self>) -> Self {
        let none = Self {
            nullable: false,
            children: Children::NoValues,
        };
        (alternatives.into_iter()).fold(none, |so_far, next| so_far.union(&next))
    }

    pub fn of_value(value: &Value) -> Self {
        match value {
            Value::Null => Self {
                nullable: true,
                children: Children::NoValues,
            },
            Value::Struct(fields) => Self::nested(fields.iter().map(Self::of_value)),
            Value::List(items) => Self::nested([Self::any_of(items.iter().map(Self::of_value))]),
            _ => Self::NOT_NULL,
        }
    }

    /// What a source declares. Delta does not enforce `NOT NULL` inside an array or a map, so it is
    /// believed there only of a field that describes its items.
    pub fn of_field(field: &Field) -> Self {
        Self::of_type(&field.data_type, field.required_items).with_nullable(field.nullable)
    }

    fn of_type(data_type: &DataType, required_items: Option<u32>) -> Self {
        let item = |item: &DataType, required: u32| {
            Self::of_type(item, Some(required >> 1)).with_nullable(required & 1 == 0)
        };
        match (data_type, required_items) {
            (DataType::Struct(fields), _) => Self::nested(fields.iter().map(Self::of_field)),
            (DataType::Array(element), Some(required)) => Self::nested([item(element, required)]),
            (DataType::Map(key, value), Some(required)) => {
                let key = Self::of_type(key, Some(0));
                Self::nested([Self::nested([key, item(value, required)])])
            }
            _ => Self::NOT_NULL,
        }
    }

    pub fn with_nullable(self, nullable: bool) -> Self {
        Self { nullable, ..self }
    }

    pub fn or_null_if(self, can_be_null: bool) -> Self {
        let nullable = self.nullable || can_be_null;
        self.with_nullable(nullable)
    }

    /// That of a nested value, in the rows where this one is not null.
    pub fn child(&self, position: usize) -> Self {
        match &self.children {
            Children::Unknown => Self::NULLABLE,
            Children::NoValues => Self::of_value(&Value::Null),
            Children::Known(children) => children.get(position).cloned().unwrap_or(Self::NULLABLE),
        }
    }

    /// That of a struct's field, which is null in the rows where the struct is.
    pub fn field(&self, position: usize) -> Self {
        self.child(position).or_null_if(self.nullable)
    }

    pub fn union(&self, other: &Self) -> Self {
        let children = match (&self.children, &other.children) {
            (Children::NoValues, children) | (children, Children::NoValues) => children.clone(),
            (Children::Known(own), Children::Known(others)) if own.len() == others.len() => {
                let pairs = own.iter().zip(others.iter());
                Children::Known(pairs.map(|(own, other)| own.union(other)).collect())
            }
            _ => Children::Unknown,
        };
        Self {
            nullable: self.nullable || other.nullable,
            children,
        }
    }

    /// The field, with this nullability on itself and on each struct field in it.
    pub fn applied_to(&self, field: &Field) -> Field {
        Field {
            nullable: self.nullable,
            data_type: self.applied_within(&field.data_type),
            required_items: self.required_items(&field.data_type),
            ..field.clone()
        }
    }

    /// See [`Field::required_items`].
    fn required_items(&self, data_type: &DataType) -> Option<u32> {
        let (item, item_type) = match data_type {
            DataType::Array(element) => (self.child(0), element),
            DataType::Map(_, value) => (self.child(0).child(1), value),
            _ => return None,
        };
        let deeper = item.required_items(item_type).unwrap_or(0);
        Some(deeper << 1 | u32::from(!item.nullable))
    }

    fn applied_within(&self, data_type: &DataType) -> DataType {
        match data_type {
            DataType::Struct(fields) => {
                let apply = |(position, field)| self.child(position).applied_to(field);
                DataType::Struct(fields.iter().enumerate().map(apply).collect())
            }
            DataType::Array(element) => DataType::array(self.child(0).applied_within(element)),
            DataType::Map(key, value) => {
                let entry = self.child(0);
                let key = entry.child(0).applied_within(key);
                DataType::map(key, entry.child(1).applied_within(value))
            }
            _ => data_type.clone(),
        }
    }
}
