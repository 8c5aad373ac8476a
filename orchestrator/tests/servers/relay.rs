//! Real servers on the relay engine.
