//! The leaderless store, on real hosts and logs in virtual time.

mod anomalies;
mod random;
mod repair;
mod requests;
mod ring;
mod setup;
