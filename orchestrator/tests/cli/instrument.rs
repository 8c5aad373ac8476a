//! What the instrument says of its own accuracy, and lines that links share.
