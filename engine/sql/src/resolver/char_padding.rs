//! Comparisons with a `CHAR(n)` column, whose values are padded with blanks.
//!
//! Spark pads the shorter side where such a column meets a constant or another such column, so that
//! a `CHAR(5)` that holds `'ab'` equals `'ab'`. It pads nowhere else: not beside an ordinary column,
//! and not in `BETWEEN` or `LIKE`.

use tributary_functions::{coerce, evaluate_constant};
use tributary_plan::{Column, Comparison, DataType, Expr, Named, Plan, Result};

use super::{Resolver, integer};

fn char_length(expr: &Expr) -> Option<usize> {
    expr.as_column()?.metadata.char_length()
}

impl Resolver<'_> {
    /// A table's scan, with its `CHAR(n)` columns padded. Another program may have written its files.
    pub(super) fn with_padding(&self, scan: Plan) -> Result<Plan> {
        let pad = |column: &Column| {
            let Some(length) = column.metadata.char_length() else {
                return Ok(Named::kept(column));
            };
            let own_length = self.call("length", vec![column.expr()])?;
            let length = self.call(
                "greatest",
                vec![own_length, integer(length as i64, DataType::Int)],
            )?;
            Ok(Named {
                column: column.fresh(),
                value: self.call("rpad", vec![column.expr(), length])?,
            })
        };
        let outputs = scan.columns().iter().map(pad).collect::<Result<Vec<_>>>()?;
        Ok(match outputs.iter().all(Named::is_kept) {
            true => scan,
            false => scan.project(outputs),
        })
    }

    pub(super) fn compare(&self, left: Expr, comparison: Comparison, right: Expr) -> Result<Expr> {
        let mut operands = [left, right];
        self.pad_alike(&mut operands)?;
        let [left, right] = operands;
        coerce::compare(left, comparison, right, self.settings)
    }

    pub(super) fn in_list(&self, value: Expr, mut items: Vec<Expr>) -> Result<Expr> {
        items.insert(0, value);
        if char_length(&items[0]).is_some() {
            self.pad_alike(&mut items)?;
        }
        coerce::in_list(items.remove(0), items, self.settings)
    }

    /// Pads all to the longest, if one is a `CHAR(n)` and the length of every other is known too.
    fn pad_alike(&self, operands: &mut [Expr]) -> Result<()> {
        if operands.iter().all(|it| char_length(it).is_none()) {
            return Ok(());
        }
        let lengths = operands.iter().map(|it| self.known_length(it));
        let Some(lengths) = lengths.collect::<Option<Vec<_>>>() else {
            return Ok(());
        };
        let longest = lengths.iter().copied().max().unwrap_or(0);
        for (operand, length) in operands.iter_mut().zip(lengths) {
            if length < longest {
                let args = vec![operand.clone(), integer(longest as i64, DataType::Int)];
                *operand = self.call("rpad", args)?.at(operand.origin());
            }
        }
        Ok(())
    }

    /// The number of characters in a `CHAR(n)` column or in a constant string. A null counts as empty.
    fn known_length(&self, expr: &Expr) -> Option<usize> {
        if !expr.is_constant() || !matches!(expr.data_type(), DataType::String | DataType::Void) {
            return char_length(expr);
        }
        let value = evaluate_constant(expr, self.settings).ok()?;
        Some(value.as_str().map_or(0, |it| it.chars().count()))
    }
}
