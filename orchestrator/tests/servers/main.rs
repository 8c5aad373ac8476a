//! The binary with real servers. They have a test program of their own, so that they never share
//! the cores with long simulations.

mod adapter;
mod disks;
mod etcd;
mod mongodb;
mod postgres;
mod processes;
mod recipe;
mod relay;
#[path = "../cli/sandbox.rs"]
#[allow(dead_code, reason = "the other test program uses the rest")]
mod sandbox;
mod valkey;
mod zookeeper;
