//! What a node asks of its input: which rows and columns, and how they are laid out.

use tributary_plan::{Column, ColumnSet, Expr, HashMap, Named, Plan, SortKey};

use crate::operators::Hint;
use crate::sort::KeyColumn;

#[derive(Clone, Default)]
pub(super) struct Wants {
    /// A node may give more columns than these, and in any order.
    pub columns: ColumnSet,
    /// Whether the order of the rows can change the result.
    pub order: bool,
    /// Only this many of the first rows are looked at.
    pub rows: Option<usize>,
    /// Conjuncts that the parent filters by.
    pub filter: Vec<Expr>,
    pub hints: Vec<Hint>,
}

impl Wants {
    /// The hints on columns that are one of the input's under another name.
    pub fn hints_below<'a>(
        &self,
        outputs: impl IntoIterator<Item = (&'a Column, &'a Expr)>,
    ) -> Vec<Hint> {
        let mut below = Vec::new();
        for (output, value) in outputs {
            let Some(column) = value.as_column() else {
                continue;
            };
            let hints = self.hints.iter().filter(|hint| hint.column == *output);
            below.extend(hints.map(|hint| hint.on(column)));
        }
        below
    }

    pub fn columns_of(&self, plan: &Plan) -> Vec<Column> {
        let wanted = plan
            .columns()
            .iter()
            .filter(|column| self.columns.contains(&column.id));
        wanted.cloned().collect()
    }
}

/// The columns that a node needs its input laid out as. No expression is computed twice.
#[derive(Default)]
pub(super) struct Arguments {
    pub outputs: Vec<Named<Expr>>,
    positions: HashMap<Expr, usize>,
}

impl Arguments {
    pub fn keeping(columns: &[Column]) -> Self {
        let mut arguments = Self::default();
        for column in columns {
            arguments.append(&column.expr());
        }
        arguments
    }

    pub fn position(&mut self, expr: &Expr) -> usize {
        match self.positions.get(expr) {
            Some(at) if expr.is_deterministic() => *at,
            _ => self.append(expr),
        }
    }

    pub fn append(&mut self, expr: &Expr) -> usize {
        let is_new = self
            .positions
            .insert(expr.clone(), self.outputs.len())
            .is_none();
        self.outputs.push(match expr.as_column() {
            Some(column) if is_new => Named::kept(column),
            _ => Named::new("", expr.clone()),
        });
        self.outputs.len() - 1
    }

    pub fn column(&mut self, expr: &Expr) -> Expr {
        let at = self.position(expr);
        self.outputs[at].column.expr()
    }

    pub fn sort_keys(&mut self, keys: &[SortKey]) -> Vec<KeyColumn> {
        let key = |key: &SortKey| KeyColumn {
            at: self.position(&key.expr),
            descending: key.descending,
            nulls_first: key.nulls_first,
        };
        keys.iter().map(key).collect()
    }
}
