//! Subqueries in expressions. Their plans may read outer columns; the optimizer makes them joins.

use tributary_functions::evaluate_constant;
use tributary_plan::*;

use super::Resolver;
use super::binder::Binder;
use crate::ast::{Expression, Query};

impl Binder<'_, '_> {
    pub fn exists(&mut self, query: &Query) -> Result<Expr> {
        let exists = Op::Subquery(SubqueryKind::Exists, self.subquery(query)?);
        Ok(Expr::new(exists, Vec::new(), DataType::Boolean))
    }

    pub fn scalar_subquery(&mut self, query: &Query) -> Result<Expr> {
        let plan = self.subquery(query)?;
        let [column] = plan.columns() else {
            let width = plan.columns().len();
            return Err(Error::new(
                "INVALID_SUBQUERY_EXPRESSION.SCALAR_SUBQUERY_RETURN_MORE_THAN_ONE_OUTPUT_COLUMN",
                format!("a subquery used as a value must have one column, not {width}"),
            ));
        };
        let data_type = column.data_type.clone();
        let op = Op::Subquery(SubqueryKind::Scalar, plan);
        Ok(Expr::new(op, Vec::new(), data_type))
    }

    fn subquery(&mut self, query: &Query) -> Result<Plan> {
        let resolve = |resolver: &mut Resolver| resolver.query(query);
        Ok(self.resolver.inside(self.input.clone(), resolve)?.plan())
    }

    pub fn in_query(&mut self, value: &Expression, query: &Query) -> Result<Expr> {
        let plan = self.subquery(query)?;
        let width = plan.columns().len();
        let values = match value.as_call() {
            Some(row) if row.name == "struct" => self.bind_all(&row.args)?,
            _ => vec![self.bind(value)?],
        };
        if values.len() != width {
            let given = values.len();
            let message = format!("IN has {given} values on its left, and {width} on its right");
            let class = "DATATYPE_MISMATCH.IN_SUBQUERY_LENGTH_MISMATCH";
            return Err(Error::new(class, message));
        }
        let (mut args, mut types) = (Vec::new(), Vec::new());
        for (value, column) in values.into_iter().zip(plan.columns()) {
            let (left, right) = (value.data_type(), &column.data_type);
            let common = self.resolver.common_type([left, right]);
            let common = common.filter(DataType::is_orderable).ok_or_else(|| {
                let message = format!("IN cannot compare {} with {}", left.sql(), right.sql());
                Error::new("DATATYPE_MISMATCH.IN_SUBQUERY_DATA_TYPE_MISMATCH", message)
            })?;
            args.push(self.resolver.cast(value, &common)?);
            types.push(common);
        }
        let plan = self.resolver.cast_columns(&plan, &types)?;
        let op = Op::Subquery(SubqueryKind::In, plan);
        Ok(Expr::new(op, args, DataType::Boolean))
    }

    /// Whether this is `NULL IN (subquery)`, of a subquery that reads no outer column.
    pub fn seeks_constant_null(&self, found: &Expr) -> bool {
        let (Op::Subquery(_, plan), [value]) = (found.op(), found.args()) else {
            return false;
        };
        plan.outer_columns().is_empty() && self.is_always_null(value)
    }

    fn is_always_null(&self, value: &Expr) -> bool {
        if value.is_constant() {
            return evaluate_constant(value, self.settings()).is_ok_and(|value| value.is_null());
        }
        let propagates_nulls = match value.op() {
            Op::Call(function) => function.propagates_nulls,
            op => matches!(op, Op::Cast(_)),
        };
        propagates_nulls && value.args().iter().any(|arg| self.is_always_null(arg))
    }
}
