//! Spark's built-in functions, its type rules, and the evaluator of expressions.
//!
//! An expression goes through two stages:
//!
//! 1. **Binding.** [`Registry`] and [`coerce`] check types, add implicit casts and choose a kernel.
//!    The built-ins are in `scalar/`, `aggregate/` and `sketches/`, a file for each family. Most are
//!    plain Rust functions, which the adaptor in `bind/` carries over nulls and layouts.
//! 2. **Evaluation.** An [`Evaluator`] runs a bound expression on batches. It decides which rows
//!    each part sees; the loops themselves are in `kernels/` and `cast/`. A [`Slicer`] keeps
//!    what it allocates within the memory limit.

pub mod coerce;
pub mod extract;

mod aggregate;
mod bind;
mod budget;
mod cast;
mod errors;
mod evaluate;
mod java_random;
mod java_regex;
mod kernels;
mod registry;
mod scalar;
mod separator;
mod sketches;
#[cfg(test)]
mod tests;

pub use bind::{Argument, Date, Function, Local, Output, Timestamp};
pub use budget::Slicer;
pub use evaluate::{Evaluator, evaluate_constant};
pub use kernels::without_negative_zeros;
pub use registry::{FunctionKind, Registry};
pub use scalar::collated::most_frequent;
pub use scalar::combined::{can_be_combined, combine_calls};
pub use scalar::counter::counter_diff;
