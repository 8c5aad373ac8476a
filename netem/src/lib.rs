//! What lies between and under nodes.
