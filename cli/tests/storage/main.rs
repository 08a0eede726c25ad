//! Files and Delta tables on the local disk, in object stores, on HDFS and on web servers.
//!
//! Every client is given keys and an endpoint on loopback, so none looks for credentials elsewhere.

mod commits;
mod delta;
mod delta_logs;
mod delta_streams;
mod hdfs;
mod mini_program;
mod objects;
mod races;
mod scenarios;
mod seaweed;
mod stand_in;
mod support;
mod web;
