//! What lies between and under nodes: link and disk models, and the engines that apply them to
//! real processes. Timestamps are [`Duration`](std::time::Duration)s since an origin.
//!
//! The models ([`Delay`], [`Link`], [`Stream`]) are pure, and the simulator calls them directly.
//! A live run starts one [`Fabric`], and asks it for a [`Network`] for each cluster.

mod conditions;
mod error;
mod fabric;
#[cfg_attr(not(target_os = "linux"), path = "no_interceptor.rs")]
mod interceptor;
mod loopback;
#[warn(clippy::disallowed_methods, clippy::iter_over_hash_type)]
mod model;
mod network;
#[cfg_attr(not(target_os = "linux"), path = "packet/unsupported.rs")]
mod packet;
mod probe;
mod process;
mod relay;
mod spin;
mod sys;
mod time;
mod worker;

pub use conditions::{Patience, Stats};
pub use error::{Error, Refusal};
pub use fabric::{Engine, Fabric, probe_packet_engine};
pub use interceptor::SyncInterceptor;
pub use model::{
    Burst, Delay, HEADER_BYTES, HostId, InvalidModel, Link, LinkSpec, Links, MIN_TIMEOUT, Rng,
    SEGMENT_BYTES, Stream, rng, tcp_bytes_per_second,
};
pub use network::{MAX_HOSTS, Network, NetworkSpec, Port};
pub use probe::{PairRtts, Probe, RttError};
pub use process::{Namespaces, core_wait, die_with_parent, give_way_to_engine};
pub use sys::ignores_hang_ups;
pub use time::{Timer, now, uptime};
