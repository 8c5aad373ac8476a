//! How a command ends: its exit status, or an error that implies one.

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

impl Exit {
    pub fn status(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Broken => 1,
            Self::BadInput => 2,
            Self::HostUnfit => 3,
            Self::Inconclusive => 4,
        }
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
