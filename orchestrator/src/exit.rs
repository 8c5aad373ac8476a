//! How a command ends: its exit status, or an error that implies one.

use std::process::ExitCode;

/// Ordered so that the greatest of several is the one to exit with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Done,
    /// A check ran out of its budget.
    Inconclusive,
    /// The host could not do the job, or a cell stayed untrusted.
    HostUnfit,
    /// A guarantee was broken, or an expectation missed.
    Broken,
    BadInput,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Done => 0,
            Exit::Broken => 1,
            Exit::BadInput => 2,
            Exit::HostUnfit => 3,
            Exit::Inconclusive => 4,
        })
    }
}

/// Why a command stopped. `?` on any other error blames the host; use [`Error::bad_input`] where
/// the user can put it right.
#[derive(Debug)]
pub struct Error {
    pub exit: Exit,
    pub cause: anyhow::Error,
}

impl Error {
    pub fn bad_input(cause: impl Into<anyhow::Error>) -> Self {
        Self { exit: Exit::BadInput, cause: cause.into() }
    }
}

impl<E: Into<anyhow::Error>> From<E> for Error {
    fn from(cause: E) -> Self {
        Self { exit: Exit::HostUnfit, cause: cause.into() }
    }
}
