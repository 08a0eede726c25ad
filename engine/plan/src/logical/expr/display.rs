//! Expressions as SQL, for `explain` and for error messages.

use std::fmt;
use std::sync::Arc;

use jiff::tz::TimeZone;

use crate::{
    AggregateCall, CastMode, Column, ColumnId, DataType, Expr, HashMap, Notation, Op, Plan,
    ScalarFunction, SubqueryKind, text,
};

/// Tells apart columns that share a name: the first keeps it, the next is `name#2`, and so on.
#[derive(Debug, Default)]
pub struct ColumnNames {
    by_name: HashMap<Arc<str>, HashMap<ColumnId, usize>>,
    /// Whether all columns have the same name, so that only their numbers show.
    pub(crate) is_anonymous: bool,
}

impl ColumnNames {
    pub fn of(&mut self, column: &Column) -> String {
        let name = if self.is_anonymous {
            "column".into()
        } else {
            column.name.clone()
        };
        let numbers = self.by_name.entry(name.clone()).or_default();
        let next = numbers.len() + 1;
        match *numbers.entry(column.id).or_insert(next) {
            1 => name.to_string(),
            number => format!("{name}#{number}"),
        }
    }
}

/// Writes the expressions of one plan, so that a column has one name throughout. A literal that a
/// `${VARIABLE}` made is shown as it was written, without its value.
#[derive(Debug, Default)]
pub struct SqlWriter {
    pub names: ColumnNames,
    is_without_numbers: bool,
    /// The plans of the subqueries written so far, which are numbered from 1.
    pub subqueries: Vec<Plan>,
}

impl SqlWriter {
    /// Calls each column by its bare name, even where two share one.
    pub fn without_numbers() -> Self {
        Self {
            is_without_numbers: true,
            ..Self::default()
        }
    }

    pub fn expr(&mut self, expr: &Expr) -> String {
        let args = expr.args();
        match expr.op() {
            Op::Column(column) if self.is_without_numbers => column.name.to_string(),
            Op::Column(column) => self.names.of(column),
            Op::Literal(value) => match expr.origin().span() {
                Some(span) if expr.origin().is_from_variable() => span.as_written(),
                _ => text::sql_literal(value, expr.data_type(), &TimeZone::UTC),
            },
            Op::Cast(cast) => {
                let name = match cast.mode {
                    CastMode::Try => "TRY_CAST",
                    CastMode::Ansi | CastMode::Legacy => "CAST",
                };
                let value = self.expr(&args[0]);
                format!("{name}({value} AS {})", expr.data_type().sql())
            }
            Op::Compare(comparison) => self.infix(comparison.symbol(), args),
            Op::In => format!("{} IN ({})", self.operand(&args[0]), self.list(&args[1..])),
            Op::And => self.terms(" AND ", args),
            Op::Or => self.terms(" OR ", args),
            Op::Not => match args[0].op() {
                Op::IsNull => format!("{} IS NOT NULL", self.operand(&args[0].args()[0])),
                _ => format!("NOT {}", self.operand(&args[0])),
            },
            Op::IsNull => format!("{} IS NULL", self.operand(&args[0])),
            Op::Case => self.case(args),
            Op::Coalesce => format!("coalesce({})", self.list(args)),
            Op::Field(position) => match args[0].data_type() {
                DataType::Struct(fields) => {
                    format!("{}.{}", self.operand(&args[0]), fields[*position].name)
                }
                _ => unreachable!("only a struct has fields"),
            },
            Op::Call(function) => self.call(function, args),
            Op::Subquery(kind, plan) => {
                self.subqueries.push(plan.clone());
                let subquery = format!("(subquery {})", self.subqueries.len());
                match kind {
                    SubqueryKind::Scalar => subquery,
                    SubqueryKind::Exists => format!("EXISTS {subquery}"),
                    SubqueryKind::In => format!("({}) IN {subquery}", self.list(args)),
                }
            }
        }
    }

    pub fn list<'a>(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) -> String {
        let written: Vec<_> = exprs.into_iter().map(|expr| self.expr(expr)).collect();
        written.join(", ")
    }

    pub fn aggregate(&mut self, call: &AggregateCall) -> String {
        let distinct = if call.distinct { "DISTINCT " } else { "" };
        let args = match call.args.as_slice() {
            [] => "*".to_owned(),
            args => self.list(args),
        };
        let written = format!("{}({distinct}{args})", call.function.name);
        match &call.filter {
            Some(filter) => format!("{written} FILTER (WHERE {})", self.expr(filter)),
            None => written,
        }
    }

    /// Writes an operand, in parentheses where precedence calls for them.
    fn operand(&mut self, expr: &Expr) -> String {
        let is_loose = match expr.op() {
            Op::Compare(_) | Op::In | Op::And | Op::Or | Op::Not | Op::IsNull => true,
            Op::Call(function) => {
                !matches!(function.notation, Notation::Call | Notation::Subscript)
            }
            _ => false,
        };
        match self.expr(expr) {
            written if is_loose => format!("({written})"),
            written => written,
        }
    }

    fn infix(&mut self, symbol: &str, args: &[Expr]) -> String {
        let (left, right) = (self.operand(&args[0]), self.operand(&args[1]));
        format!("{left} {symbol} {right}")
    }

    fn terms(&mut self, connective: &str, terms: &[Expr]) -> String {
        let write = |term: &Expr| match term.op() {
            Op::And | Op::Or => self.operand(term),
            _ => self.expr(term),
        };
        terms.iter().map(write).collect::<Vec<_>>().join(connective)
    }

    fn case(&mut self, args: &[Expr]) -> String {
        let write = |part: &[Expr]| match part {
            [when, then] => format!("WHEN {} THEN {}", self.expr(when), self.expr(then)),
            otherwise => format!("ELSE {}", self.list(otherwise)),
        };
        let parts: Vec<_> = args.chunks(2).map(write).collect();
        format!("CASE {} END", parts.join(" "))
    }

    fn call(&mut self, function: &ScalarFunction, args: &[Expr]) -> String {
        let name = &function.name;
        match (function.notation, args) {
            (Notation::Infix | Notation::BareInfix, [_, _]) => {
                self.infix(&name.to_uppercase(), args)
            }
            (Notation::Prefix, [arg]) => format!("{name} {}", self.operand(arg)),
            (Notation::Subscript, [list, index]) => {
                format!("{}[{}]", self.operand(list), self.expr(index))
            }
            _ => {
                let (plain, lambdas) = function.written_args(args);
                let mut written: Vec<_> = plain.iter().map(|arg| self.expr(arg)).collect();
                for (parameters, body) in lambdas {
                    let parameters: Vec<_> = parameters.iter().map(Column::expr).collect();
                    let parameters = self.list(&parameters);
                    written.push(format!("({parameters}) -> {}", self.expr(&body)));
                }
                format!("{name}({})", written.join(", "))
            }
        }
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
