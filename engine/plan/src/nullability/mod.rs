//! Which columns of a resolved plan can hold a null, by Spark's rules.
//!
//! Nodes and expressions do not record this, so no optimizer rule has to keep it right. It is
//! worked out in one pass, from the sources up, when a schema is asked for: `plans` has the rule for
//! each kind of node, and `expressions` for each kind of expression. Whatever is in doubt is
//! nullable. Both use a stack of their own, because they run on the caller's thread, whose stack
//! may be too small for a deep plan.

mod expressions;
mod plans;
mod tree;

use crate::{Column, Plan, Schema};
use tree::Nullability;

impl Plan {
    /// As [`Plan::schema`], but it says which columns and struct fields never hold a null. This
    /// takes a pass over the whole plan.
    pub fn schema_with_nullability(&self) -> Schema {
        let nullabilities = plans::of_columns(self);
        let columns = self.columns().iter().zip(nullabilities.iter());
        let field = |(column, it): (&Column, &Nullability)| it.applied_to(&column.field());
        columns.map(field).collect()
    }
}
