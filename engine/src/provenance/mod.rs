//! Row lineage: where a row came from, and why a row is missing. A normal run records nothing about
//! rows. The answers come from running rewritten plans, on the same optimizer and executor.
//!
//! Three words are used throughout. A *step* is a view or a CTE. A *link* is a few extra columns by
//! which a row names the rows that it was made from. A *tag* is a number for one of the rows that
//! the user asks about. It travels with everything that is found for that row, so one query can
//! answer for many rows.
//!
//! - `annotate` rewrites a plan so that each row carries its links, with `windows` for windows.
//! - `backward` follows the links from output rows to input rows, and `tree` prints that path.
//! - `forward` follows them from input rows, and `drops` finds where those rows were dropped.
//! - `caveats` says where a second run may not repeat the first.
//! - `tracking` prints chosen rows of any frame, in the columns that `copies` finds.

mod annotate;
mod backward;
mod caveats;
mod copies;
mod drops;
mod forward;
mod tracking;
mod tree;

use std::sync::Arc;

use tributary_functions::Registry;
use tributary_lineage::printable_line;
use tributary_plan::{
    AggregateCall, Column, Comparison, DataType, Expr, Field, Flow, Named, Plan, Result, Schema,
    SetKind, Settings, Value, View, text,
};

pub use drops::{Dropped, Fate};
pub use tracking::DatasetLogger;

use crate::frame::DataFrame;

/// One row of an input.
#[derive(Clone, Debug)]
pub struct InputRow {
    /// The name of the view that reads the input, or else a description of the source.
    pub input: Arc<str>,
    /// The file that holds the row. It is `None` for rows that a program made.
    pub file: Option<Arc<str>>,
    /// The row's number among the data rows of its file, counted from 1.
    pub row: u64,
    /// The input's columns.
    pub schema: Schema,
    /// The row's value in each of those columns.
    pub values: Vec<Value>,
}

impl DataFrame {
    /// The input rows that this frame's rows were made from, each once. Filter the frame first, to
    /// ask about some of them.
    ///
    /// Those are both sides of a join, all rows of a group or of a window's frame, the matches of a
    /// semi join or subquery, and the left side alone of an anti join or EXCEPT.
    ///
    /// ```
    /// let session = tributary::Session::new()?;
    /// let sums = session.sql("SELECT id % 3 AS rest, sum(id) AS total FROM range(7) GROUP BY 1")?;
    /// let rows = sums.filter(tributary::functions::expr("rest = 1"))?.why()?;
    /// assert_eq!(rows.iter().map(|it| it.row).collect::<Vec<_>>(), [2, 5]);
    /// # Ok::<(), tributary::Error>(())
    /// ```
    pub fn why(&self) -> Result<Vec<InputRow>> {
        let mut rows = Vec::new();
        self.why_each(|row| {
            rows.push(row);
            Ok(Flow::Continue)
        })?;
        Ok(rows)
    }

    /// As [`DataFrame::why`], holding few rows at a time.
    pub fn why_each(&self, mut visit: impl FnMut(InputRow) -> Result<Flow> + Send) -> Result<()> {
        let session = self.session();
        session.install(|| backward::input_rows(session, &self.plan(), &mut |_, row| visit(row)))
    }

    /// Describes the path from the first rows back through the steps to the inputs, as a tree for
    /// people to read.
    pub fn why_tree(&self) -> Result<String> {
        let session = self.session();
        session.install(|| tree::describe(session, &self.plan()))
    }

    /// For each input row behind `rows`, whether it reached this frame, and if not, what dropped it.
    /// `rows` is a filter on one of the frames that this one was made from.
    ///
    /// ```
    /// use tributary::functions::expr;
    ///
    /// let numbers = tributary::Session::new()?.range(0..9)?;
    /// let kept = numbers.filter(expr("id > 2 AND id % 2 = 0"))?;
    /// let fates = kept.why_not(&numbers.filter(expr("id = 5"))?)?;
    /// assert_eq!(fates[0].dropped[0].condition, "id % 2 = 0");
    /// # Ok::<(), tributary::Error>(())
    /// ```
    pub fn why_not(&self, rows: &DataFrame) -> Result<Vec<Fate>> {
        let session = self.session();
        session.install(|| drops::fates(session, &self.plan(), &rows.plan()))
    }

    /// Lists the parts of this frame that may not come out as they did in an earlier run, even with
    /// the same inputs, clock and seed.
    pub fn replay_caveats(&self) -> Vec<String> {
        caveats::of(&self.plan())
    }
}

/// Wraps a plan in a view, so that it is computed once however many plans read it. The columns keep
/// their ids. A correlated plan cannot be a view, and is returned as it is.
fn shared(plan: &Plan) -> Plan {
    if !plan.outer_columns().is_empty() {
        return plan.clone();
    }
    let view = Arc::new(View {
        name: "trace".into(),
        plan: plan.clone(),
    });
    Plan::reference(&view).renamed(plan.columns())
}

/// Makes the `UNION ALL` of any number of plans. Each is copied with new column ids, since they may
/// have ids in common.
fn union(inputs: &[Plan]) -> Option<Plan> {
    match inputs {
        [] => None,
        [only] => Some(only.clone()),
        [first, ..] => {
            let copies = inputs.iter().map(Plan::fresh_copy).collect();
            Some(Plan::set_operation(SetKind::UnionAll, copies).renamed(first.columns()))
        }
    }
}

fn exprs(columns: &[Column]) -> Vec<Expr> {
    columns.iter().map(Column::expr).collect()
}

/// Compares each expression with the column at the same position, and joins the results by AND.
fn pairwise(comparison: Comparison, left: &[Expr], right: &[Column]) -> Expr {
    Expr::all(
        left.iter()
            .zip(right)
            .map(|(left, right)| left.compare(comparison, &right.expr())),
    )
}

fn int(value: usize) -> Expr {
    Expr::literal(Value::Integer(value as i64), DataType::Int)
}

/// Reads a tag, a count or a row number from a query's result.
fn number(value: &Value) -> usize {
    value.as_integer().unwrap_or(0) as usize
}

/// Binds a call of a built-in aggregate function, and makes a column for its result.
pub(crate) fn aggregate(name: &str, args: Vec<Expr>) -> Result<Named<AggregateCall>> {
    let value = Registry::builtin().bind_aggregate(name, args, &Settings::default())?;
    Ok(Named {
        column: Column::new(name, value.function.data_type.clone()),
        value,
    })
}

/// Writes a row as `name = value, ...`, with long values cut short.
fn describe_values(schema: &[Field], values: &[Value], settings: &Settings) -> String {
    const MOST_CHARACTERS: usize = 40;
    let describe = |(field, value): (&Field, &Value)| {
        let text = match value {
            Value::Null => "NULL".to_owned(),
            _ => text::format_value(value, &field.data_type, &settings.time_zone),
        };
        let mut shown: String = text.chars().take(MOST_CHARACTERS).collect();
        if shown.len() < text.len() {
            shown.push('…');
        }
        printable_line(&format!("{} = {shown}", field.name))
    };
    schema
        .iter()
        .zip(values)
        .map(describe)
        .collect::<Vec<_>>()
        .join(", ")
}

impl InputRow {
    /// Writes the row's file, number and values on one line.
    pub fn describe(&self, settings: &Settings) -> String {
        let file = self.file.as_deref().map(|file| {
            let here = std::env::current_dir().unwrap_or_default();
            let path = std::path::Path::new(file);
            format!("{} ", path.strip_prefix(here).unwrap_or(path).display())
        });
        let values = describe_values(&self.schema, &self.values, settings);
        format!(
            "{}row {}: {values}",
            printable_line(&file.unwrap_or_default()),
            self.row
        )
    }
}
