//! What a run says about itself, as [OpenLineage](https://openlineage.io) events, and the
//! listeners that receive them. This crate does not know the engine.
//!
//! Events hold names, schemas and counts, never a row's values.

mod event;
pub mod facets;
mod listener;

pub use event::{Dataset, EventType, Facet, Facets, Job, Run, RunEvent};
pub use listener::{FileListener, Listener, MemoryListener};
