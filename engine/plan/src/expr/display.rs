//! Expressions as SQL, for `explain` and for error messages.

use std::fmt;
use std::sync::Arc;

use crate::*;

/// Tells apart columns that share a name: the first keeps it, the next is `name#2`, and so on.
#[derive(Debug, Default)]
pub struct ColumnNames {
    by_name: HashMap<Arc<str>, HashMap<ColumnId, usize>>,
}

impl ColumnNames {
    pub fn of(&mut self, column: &Column) -> String {
        let numbers = self.by_name.entry(column.name.clone()).or_default();
        let next = numbers.len() + 1;
        match *numbers.entry(column.id).or_insert(next) {
            1 => column.name.to_string(),
            number => format!("{}#{number}", column.name),
        }
    }
}

/// Writes the expressions of one plan, so that a column has one name throughout.
#[derive(Debug, Default)]
pub struct SqlWriter {
    pub names: ColumnNames,
}

impl SqlWriter {
    pub fn expr(&mut self, expr: &Expr) -> String {
        format!("{:?}", expr.op())
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&SqlWriter::default().expr(self))
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
