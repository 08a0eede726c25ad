//! From Spark SQL, or from a DataFrame's method calls, to a resolved plan.
//!
//! ```text
//! text -> lexer -> parser -> ast -> resolver -> Relation (a plan, and names for its columns)
//!                  DataFrame API ---^
//! ```
//!
//! The parser knows no table and no function. The [`Resolver`] looks names up, coerces types and
//! pulls aggregates, windows and generators out into nodes, all in one pass over the tree.

pub mod ast;

mod lexer;
mod limits;
mod parser;
mod range;
mod resolver;

pub use ast::Relation;
pub use parser::{
    Arguments, parse_again, parse_duration, parse_expression, parse_expression_in, parse_script,
    parse_script_leniently, parse_script_with,
};
pub use resolver::{
    Catalog, Found, OuterScopes, Resolver, StoredColumn, StoredView, function_names,
};
