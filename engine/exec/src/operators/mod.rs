//! The small operators, which need neither a hash table nor a sort.

mod generate;
mod materialize;
mod rowwise;
mod scan;
mod statistics;

pub(crate) use generate::Generate;
pub(crate) use materialize::{Limit, PreviousRound, Recursion, Round, Shared, SharedUse};
pub(crate) use rowwise::{Filter, Projections, UnionAll, Values};
pub(crate) use scan::{ColumnTest, RuntimeFilter, RuntimeFilterSource, SourceScan};
pub(crate) use statistics::may_hold;
