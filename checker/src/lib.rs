//! A linearizability checker for register histories.
