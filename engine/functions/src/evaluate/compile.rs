//! From an expression to the nodes that compute it.

use std::sync::Arc;

use arrow_buffer::BooleanBuffer;
use tributary_plan::{
    Column, ColumnId, Comparison, DataType, Error, Expr, Flat, Kernel, Layout, Notation, NullRule,
    Op, Result, ScalarFunction, Settings, Value, Vector, some_nulls,
};

use super::{Kind, Node, OnDictionary, evaluate_constant};
use crate::budget::Budget;
use crate::cast::Caster;
use crate::kernels::compare::{IntegerRange, compare};
use crate::kernels::in_list::ConstantSet;
use crate::kernels::{self, booleans};
use crate::separator::{Separator, nth_parts};

pub(super) fn compile(expr: &Expr, layout: &Layout, settings: &Settings) -> Result<Node> {
    let compiler = Compiler {
        layout,
        settings,
        within: Enclosing::Nothing,
    };
    compiler.node(expr)
}

#[derive(Clone, Copy)]
struct Compiler<'a> {
    layout: &'a Layout,
    settings: &'a Settings,
    within: Enclosing,
}

/// The kind of node that encloses the nodes being compiled. They need not be wrapped in that kind
/// again.
#[derive(Clone, Copy, PartialEq)]
enum Enclosing {
    Nothing,
    OneColumn,
    Constant,
}

/// Which columns an expression reads.
#[derive(Clone, Copy)]
enum Reads {
    Nothing,
    OneColumn { id: ColumnId, times: usize },
    More,
}

fn reads(expr: &Expr) -> Reads {
    if !expr.is_deterministic() || expr.has_external_call() {
        return Reads::More;
    }
    if let Some(&Column { id, .. }) = expr.as_column() {
        return Reads::OneColumn { id, times: 1 };
    }
    let mut all = Reads::Nothing;
    // In a chain such as `a + b + c` the left operand is the deep one, so starting from the right
    // finds a second column soonest.
    for arg in expr.args().iter().rev() {
        all = match (all, reads(arg)) {
            (Reads::Nothing, Reads::More) => return Reads::More,
            (Reads::Nothing, other) | (other, Reads::Nothing) => other,
            (
                Reads::OneColumn { id, times },
                Reads::OneColumn {
                    id: other,
                    times: more,
                },
            ) if id == other => {
                let times = times + more;
                Reads::OneColumn { id, times }
            }
            _ => return Reads::More,
        };
    }
    all
}

impl Compiler<'_> {
    fn node(self, expr: &Expr) -> Result<Node> {
        let under = |within| Compiler { within, ..self }.plain(expr);
        if expr.args().is_empty() || self.within == Enclosing::Constant {
            return self.plain(expr);
        }
        let (kind, is_costly) = match reads(expr) {
            // As a condition, `NULL AND x` never evaluates `x`. Computed as a constant it would,
            // and that might fail.
            Reads::Nothing if matches!(expr.op(), Op::And | Op::Or | Op::Not) => {
                return self.plain(expr);
            }
            Reads::Nothing => (Kind::Deferred(Box::new(under(Enclosing::Constant)?)), false),
            Reads::OneColumn { id, times } if self.within == Enclosing::Nothing => {
                let body = under(Enclosing::OneColumn)?;
                let is_costly = body.is_costly;
                let mut is_nested = false;
                expr.for_each_column(&mut |column| is_nested = column.data_type.is_nested());
                let node = OnDictionary::new(self.position(id)?, body, times > 1 && !is_nested);
                (Kind::OnDictionary(Box::new(node)), is_costly)
            }
            _ => return self.plain(expr),
        };
        Ok(Node {
            kind,
            expr: expr.clone(),
            is_costly,
        })
    }

    fn position(self, id: ColumnId) -> Result<usize> {
        match self.within {
            Enclosing::OneColumn => Ok(0),
            _ => self.layout.get(&id).copied().ok_or_else(|| {
                Error::internal(format!("an expression reads {id:?}, which its input lacks"))
            }),
        }
    }

    fn nodes(self, exprs: &[Expr]) -> Result<Vec<Node>> {
        exprs.iter().map(|expr| self.node(expr)).collect()
    }

    fn call(
        self,
        args: &[Expr],
        kernel: impl FnMut(&[Vector], usize) -> Result<Vector> + Send + 'static,
    ) -> Result<Kind> {
        Ok(Kind::Call(Box::new(kernel), self.nodes(args)?))
    }

    /// As [`Compiler::call`], for a kernel that flattens its arguments, which copies nested values.
    fn copying_call(
        self,
        args: &[Expr],
        mut kernel: impl FnMut(&[Vector], usize) -> Result<Vector> + Send + 'static,
    ) -> Result<Kind> {
        let is_nested = args[0].data_type().is_nested();
        self.call(args, move |args, rows| {
            if is_nested {
                Budget::current().check_copies(args)?;
            }
            kernel(args, rows)
        })
    }

    fn plain(self, expr: &Expr) -> Result<Node> {
        let (args, data_type) = (expr.args(), expr.data_type());
        let kind = match expr.op() {
            Op::Column(column) => Kind::Column(self.position(column.id)?),
            Op::Literal(value) => Kind::Known(Arc::new(Flat::from_values(data_type, [value]))),
            Op::Cast(cast) => {
                let caster = Caster::new(cast.mode, self.settings);
                let (from, to) = (args[0].data_type().clone(), data_type.clone());
                self.copying_call(args, move |args, _| {
                    caster.cast_vector(&args[0], &from, &to)
                })?
            }
            &Op::Compare(comparison) => self.copying_call(args, move |args, _| {
                Ok(compare(&args[0], comparison, &args[1]))
            })?,
            Op::In => self.in_list(args)?,
            Op::And => Kind::Connective {
                decisive: false,
                terms: self.conjuncts(args)?,
            },
            Op::Or => Kind::Connective {
                decisive: true,
                terms: self.nodes(args)?,
            },
            Op::Not => Kind::Not(Box::new(self.node(&args[0])?)),
            Op::IsNull => self.call(args, |args, rows| {
                let nulls = args[0].nulls().map(|nulls| !nulls.inner());
                let nulls = nulls.unwrap_or_else(|| BooleanBuffer::new_unset(rows));
                Ok(booleans(nulls, None))
            })?,
            Op::Case => Kind::Case(self.nodes(args)?),
            Op::Coalesce => Kind::Coalesce(self.nodes(args)?),
            &Op::Field(index) => self.call(args, move |args, _| Ok(field(&args[0], index)))?,
            Op::Call(function) => match fuse_subscript(expr, self.settings) {
                Some((kernel, text)) => Kind::Call(kernel, vec![self.node(text)?]),
                None => Kind::Call((function.kernel)(), self.nodes(args)?),
            },
            Op::Subquery(..) => return Err(Error::unsupported("a subquery here").at(expr.origin())),
        };
        Ok(Node {
            is_costly: is_costly(expr, &kind),
            kind,
            expr: expr.clone(),
        })
    }

    fn known(self, expr: &Expr) -> Option<Value> {
        let constant = expr.is_constant().then_some(expr)?;
        evaluate_constant(constant, self.settings).ok()
    }

    fn in_list(self, args: &[Expr]) -> Result<Kind> {
        let items: Option<Vec<_>> = args[1..].iter().map(|item| self.known(item)).collect();
        if let Some(set) = items.and_then(|items| ConstantSet::new(&items, args[0].data_type())) {
            return self.call(&args[..1], move |args, _| Ok(set.test(&args[0])));
        }
        self.copying_call(args, |args, rows| {
            let mut found = BooleanBuffer::new_unset(rows);
            for item in &args[1..] {
                found = &found | &compare(&args[0], Comparison::Equal, item).true_mask();
            }
            let nulls = kernels::any_null(args).and_then(|all| some_nulls(all.inner() | &found));
            Ok(booleans(found, nulls))
        })
    }

    /// Compiles the terms of an AND. Neighbouring terms that bound the same integer become one
    /// range test.
    fn conjuncts(self, mut terms: &[Expr]) -> Result<Vec<Node>> {
        let mut nodes = Vec::new();
        while let [first, rest @ ..] = terms {
            let second = rest.first().and_then(|second| self.bound(second));
            match (self.bound(first), second) {
                (Some((value, one)), Some((same, other))) if value == same => {
                    nodes.push(self.node(&range_test(value, one.intersect(other)))?);
                    terms = &rest[1..];
                }
                _ => {
                    nodes.push(self.node(first)?);
                    terms = rest;
                }
            }
        }
        Ok(nodes)
    }

    /// If the term compares an integer, date, time or decimal with a constant, returns that operand
    /// and the range that passes.
    fn bound(self, term: &Expr) -> Option<(&Expr, IntegerRange)> {
        let (value, comparison, constant) = term.as_comparison()?;
        let constant = match self.known(constant)? {
            Value::Integer(integer) => integer.into(),
            Value::Decimal(digits) => digits,
            _ => return None,
        };
        let range = IntegerRange::new(comparison, constant)?;
        value.is_deterministic().then_some((value, range))
    }
}

const RANGE_TEST: &str = "in range";

fn range_test(value: &Expr, range: IntegerRange) -> Expr {
    let kernel = move |args: &[Vector], _| {
        let flat = args[0].flat();
        Ok(booleans(range.test(&flat.values), flat.nulls.clone()))
    };
    let function = ScalarFunction {
        name: RANGE_TEST.into(),
        external: None,
        notation: Notation::Call,
        can_fail: false,
        is_deterministic: true,
        propagates_nulls: true,
        null_rule: NullRule::IfAny,
        lambdas: Vec::new(),
        kernel: Box::new(move || Box::new(kernel)),
    };
    let op = Op::Call(Arc::new(function));
    Expr::new(op, vec![value.clone()], DataType::Boolean)
}

fn field(structs: &Vector, index: usize) -> Vector {
    let base = structs.base();
    let field = kernels::fields(base)[index].clone();
    match structs {
        Vector::Dictionary { codes, .. } if base.nulls.is_some() => {
            field.take(codes).masked(structs.nulls().as_ref()).into()
        }
        _ => structs.with_base(field.masked(base.nulls.as_ref())),
    }
}

/// Whether it pays to skip rows that do not need this expression. It does not for comparisons,
/// logic and arithmetic on plain numbers, which are faster than selecting rows.
fn is_costly(expr: &Expr, kind: &Kind) -> bool {
    let any_costly = |nodes: &[Node]| nodes.iter().any(|node| node.is_costly);
    match kind {
        Kind::Column(_) | Kind::Known(_) | Kind::Deferred(_) => false,
        Kind::Not(term) => term.is_costly,
        Kind::Connective { terms, .. } => any_costly(terms),
        Kind::Call(_, args) => {
            let is_cheap = match expr.op() {
                Op::IsNull | Op::Field(_) => true,
                Op::Compare(_) | Op::In => !expr.args()[0].data_type().is_nested(),
                Op::Cast(_) => expr.args()[0].data_type().is_integer(),
                Op::Call(function) => matches!(&*function.name, "+" | "-" | "*" | RANGE_TEST),
                _ => false,
            };
            !is_cheap || any_costly(args)
        }
        Kind::Case(_) | Kind::Coalesce(_) | Kind::OnDictionary(_) => true,
    }
}

/// For `split(text, pattern)[index]` with constants, a kernel of the text alone. It stops at the
/// wanted part, and builds no array.
fn fuse_subscript<'a>(expr: &'a Expr, settings: &Settings) -> Option<(Box<dyn Kernel>, &'a Expr)> {
    let (Op::Call(subscript), [array, index]) = (expr.op(), expr.args()) else {
        return None;
    };
    let (Op::Call(function), [text, pattern, limit]) = (array.op(), array.args()) else {
        return None;
    };
    if !matches!((&*subscript.name, &*function.name), ("[]" | "get", "split")) {
        return None;
    }
    let known = |arg: &Expr| evaluate_constant(arg.is_constant().then_some(arg)?, settings).ok();
    let index = usize::try_from(known(index)?.as_integer()?).ok()?;
    (known(limit)?.as_integer()? <= 0).then_some(())?;
    let mut separator = Separator::new(known(pattern)?.as_str()?).ok()?;
    let is_strict = subscript.can_fail;
    let kernel =
        move |args: &[Vector], _| nth_parts(&mut separator, &args[0].flat(), index, is_strict);
    Some((Box::new(kernel), text))
}
