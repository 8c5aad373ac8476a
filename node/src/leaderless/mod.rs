//! A Dynamo-style store: any node or client coordinates a request over a key's replicas.

mod config;

pub use config::{ClientConfig, Config, Coordinator, ReadRepair, Site, Versions};
