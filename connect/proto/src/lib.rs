//! Spark Connect's messages, cut down to the fields that we use.
//!
//! They differ from a literal translation of the protocol in ways that the encoding does not show:
//!
//! - A relation or an expression inside another message is left encoded, and is decoded when it is
//!   reached. The decoder therefore never recurses along a plan, however deep that is, and a part
//!   of a plan that has been seen before is known by its bytes.
//! - Messages of one shape share a type, such as [`common::Text`]. One whose content is never read
//!   is `()`.
//! - The members of a small `oneof` are optional fields.

// A message lives only until it is turned into a plan, so boxing its larger variants would gain nothing.
#![allow(clippy::large_enum_variant)]

pub mod analysis;
pub mod artifacts;
pub mod catalog;
pub mod commands;
pub mod common;
pub mod errors;
pub mod execution;
pub mod expressions;
pub mod relations;
pub mod sessions;
pub mod streams;
pub mod types;
