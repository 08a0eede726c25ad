//! Logical plans and their expressions.
//!
//! The three parts contain each other, as SQL does: a plan's nodes have expressions, an expression
//! may have a subquery's plan or call a function, and a function may take a lambda's expression.

pub(crate) mod expr;
pub(crate) mod function;
pub(crate) mod plan;
