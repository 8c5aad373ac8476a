//! The emulated disk under a real server.
