//! Load that a cluster cannot carry.
