//! `run` with the real postgres.
