//! What lies between and under nodes: link and disk models, and the engines that apply them to
//! real processes. Timestamps are [`Duration`](std::time::Duration)s since an origin.

mod model;

pub use model::{Burst, Delay, InvalidModel, Link, LinkSpec, Rng, Stream, rng};
