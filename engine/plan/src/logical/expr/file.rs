//! The calls that stand for what a query asks about a row's file.

use std::sync::Arc;

use crate::{Expr, FileColumn, Kernel, Notation, NullRule, Op, ScalarFunction, Vector};

impl FileColumn {
    /// The call is not deterministic, so that nothing folds or moves it before it is replaced.
    pub fn call(self) -> Expr {
        let make_kernel = move || -> Box<dyn Kernel> {
            Box::new(move |_: &[Vector], rows| {
                Ok(Vector::constant(
                    &self.without_file()?,
                    &self.data_type(),
                    rows,
                ))
            })
        };
        let function = ScalarFunction {
            name: self.function().into(),
            external: None,
            notation: Notation::Call,
            can_fail: self.without_file().is_err(),
            is_deterministic: false,
            propagates_nulls: true,
            null_rule: NullRule::Never,
            lambdas: Vec::new(),
            kernel: Box::new(make_kernel),
        };
        Expr::new(Op::Call(Arc::new(function)), Vec::new(), self.data_type())
    }
}
