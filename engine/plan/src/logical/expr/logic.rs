//! Putting predicates together and taking them apart. The arguments' types must already be right.

use crate::{Comparison, DataType, Expr, Op, Value};

impl Expr {
    pub fn compare(&self, comparison: Comparison, other: &Expr) -> Self {
        let args = vec![self.clone(), other.clone()];
        Self::new(Op::Compare(comparison), args, DataType::Boolean)
    }

    pub fn negated(&self) -> Self {
        Self::new(Op::Not, vec![self.clone()], DataType::Boolean)
    }

    pub fn is_null(&self) -> Self {
        Self::new(Op::IsNull, vec![self.clone()], DataType::Boolean)
    }

    pub fn is_not_null(&self) -> Self {
        self.is_null().negated()
    }

    /// `CASE WHEN self THEN then ELSE otherwise END`.
    pub fn choose(&self, then: Expr, otherwise: Expr) -> Self {
        let data_type = then.data_type().clone();
        Self::new(Op::Case, vec![self.clone(), then, otherwise], data_type)
    }

    /// The terms joined by AND; `true` if there are none.
    pub fn all(terms: impl IntoIterator<Item = Expr>) -> Self {
        Self::connect(Op::And, true, terms)
    }

    /// The terms joined by OR; `false` if there are none.
    pub fn any(terms: impl IntoIterator<Item = Expr>) -> Self {
        Self::connect(Op::Or, false, terms)
    }

    fn connect(op: Op, neutral: bool, terms: impl IntoIterator<Item = Expr>) -> Self {
        let mut flat = Vec::new();
        for term in terms {
            if *term.op() == op {
                flat.extend_from_slice(term.args());
            } else {
                flat.push(term);
            }
        }
        match flat.len() {
            0 => Self::boolean(neutral),
            1 => flat.remove(0),
            _ => Self::new(op, flat, DataType::Boolean),
        }
    }

    /// The terms that must all be true for this to be; none for `true`.
    pub fn conjuncts(&self) -> &[Expr] {
        match self.op() {
            Op::And => self.args(),
            Op::Literal(Value::Boolean(true)) => &[],
            _ => std::slice::from_ref(self),
        }
    }

    pub fn disjuncts(&self) -> &[Expr] {
        match self.op() {
            Op::Or => self.args(),
            _ => std::slice::from_ref(self),
        }
    }

    pub fn as_comparison(&self) -> Option<(&Expr, Comparison, &Expr)> {
        match (self.op(), self.args()) {
            (Op::Compare(comparison), [left, right]) => Some((left, *comparison, right)),
            _ => None,
        }
    }
}
