//! Link and disk models, and the engines that apply them to real processes. Timestamps are
//! [`Duration`](std::time::Duration)s since an origin.
//!
//! The models ([`Delay`], [`Link`], [`Stream`]) are pure, and the simulator calls them directly.
//! A live run starts one [`Emulator`], and asks it for a [`Network`] for each cluster.

mod conditions;
#[cfg_attr(not(target_os = "linux"), path = "disk/unsupported.rs")]
mod disk;
mod emulator;
mod error;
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
mod timer;
mod worker;

pub use conditions::{Stats, TcpTimeouts};
pub use disk::{DiskChannel, EmulatedDisk};
pub use emulator::{Emulator, Engine, probe_packet_engine};
pub use error::{EngineUnavailable, Error};
pub use model::{
    Burst, Delay, HEADER_BYTES, HostId, InvalidModel, Link, LinkSpec, Links, MIN_RTO, Rng,
    SEGMENT_BYTES, Stream, rng, tcp_bytes_per_second,
};
pub use network::{Network, NetworkSpec, Port};
pub use probe::{PairRtts, Probe, RttError};
pub use process::{
    Namespaces, descendants, die_with_parent, lower_priority, prefer_short_slices, run_queue_wait,
};
pub use sys::{
    NOBODY, fork, hold_signals, ignores_sighup, release_signals, run_as_nobody, set_nodelay_to,
};
pub use time::{now, uptime};
pub use timer::Timer;
