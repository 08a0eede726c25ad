//! Spark Connect, the gRPC protocol between Spark and its clients.
//!
//! `tributary-connect-proto` declares the protocol's messages, and `types` converts between Spark's
//! types and rows and ours. [`client`] uses them to run a session's queries on a Spark cluster, and
//! [`server`] to answer PySpark. [`python`] runs its programs and functions.

pub mod client;
pub mod python;
pub mod server;
mod types;
