//! `run` with the real mongodb.
