//! Hadoop's protobuf messages, reduced to the fields that the cluster reads or that a client
//! requires.
//!
//! Protobuf sends only tags and types, not names, so calls whose messages have the same shape share
//! one struct.

pub(crate) mod hdfs;
pub(crate) mod namenode;
pub(crate) mod rpc;
pub(crate) mod transfer;
