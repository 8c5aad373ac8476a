//! A real server's processes under faults.
