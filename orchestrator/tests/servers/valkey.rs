//! `run` with the real valkey.
