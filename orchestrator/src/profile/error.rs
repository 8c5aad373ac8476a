//! What is wrong with a profile, and where.

use std::fmt::Display;

/// An error in a profile or in the arguments that change it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{origin}: {message}")]
pub struct ProfileError {
    /// A file with its line, or an argument.
    pub origin: String,
    pub message: String,
}

impl ProfileError {
    pub(crate) fn new(origin: impl Display, message: impl Display) -> Self {
        Self { origin: origin.to_string(), message: message.to_string() }
    }
}
