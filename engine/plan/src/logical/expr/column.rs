//! A column is identified by its id. Its name is only for display.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{DataType, Expr, Field, HashMap, HashSet, Metadata, Op};

/// Unique in the process, so plans from anywhere can be put together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ColumnId(u64);

pub type ColumnSet = HashSet<ColumnId>;

/// Two columns are equal if their ids are.
#[derive(Clone, Debug)]
pub struct Column {
    pub id: ColumnId,
    pub name: Arc<str>,
    pub data_type: DataType,
    /// That of the table's column which it is, or is a plain copy of.
    pub metadata: Metadata,
}

impl Column {
    /// A column with a new id.
    pub fn new(name: impl Into<Arc<str>>, data_type: DataType) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self {
            id: ColumnId(NEXT.fetch_add(1, Ordering::Relaxed)),
            name: name.into(),
            data_type,
            metadata: Metadata::default(),
        }
    }

    /// A column with a new id, for the values of an expression.
    pub fn of(name: impl Into<Arc<str>>, value: &Expr) -> Self {
        Self {
            metadata: (value.as_column().map(|it| it.metadata.clone())).unwrap_or_default(),
            ..Self::new(name, value.data_type().clone())
        }
    }

    /// A column with the same name and type, and a new id.
    pub fn fresh(&self) -> Self {
        Self {
            metadata: self.metadata.clone(),
            ..Self::new(self.name.clone(), self.data_type.clone())
        }
    }

    pub fn expr(&self) -> Expr {
        Expr::new(Op::Column(self.clone()), Vec::new(), self.data_type.clone())
    }

    pub fn field(&self) -> Field {
        Field {
            metadata: self.metadata.clone(),
            ..Field::new(self.name.clone(), self.data_type.clone())
        }
    }
}

impl PartialEq for Column {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Column {}

impl Hash for Column {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

/// The position of each column in a batch.
pub type Layout = HashMap<ColumnId, usize>;
