//! Errors in setting up an engine or a network.

use std::io;

use serde::{Deserialize, Serialize};

use crate::model::{HostId, InvalidModel, MAX_HOSTS};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Unavailable(#[from] EngineUnavailable),
    #[error("the link from host {} to host {}: {rule}", from.0, to.0)]
    Link { from: HostId, to: HostId, rule: InvalidModel },
    #[error("a network has at most {MAX_HOSTS} hosts, and this one has {0}")]
    TooManyHosts(usize),
    #[error("no probe came back within the measurement")]
    NoProbeReturned,
    #[error("could not {action}: {cause}{}", hint(cause))]
    System { action: &'static str, cause: io::Error },
}

/// Why this machine cannot run the packet engine, and how to fix that.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{reason}; {remedy}")]
pub struct EngineUnavailable {
    pub reason: String,
    pub remedy: String,
}

fn hint(cause: &io::Error) -> &'static str {
    match cause.raw_os_error() {
        Some(libc::EMFILE) => "; raise the open-file limit (ulimit -n)",
        _ => "",
    }
}

/// Names the step at which a system call failed.
pub(crate) trait During<T> {
    fn during(self, action: &'static str) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, action: &'static str) -> Result<T, Error> {
        self.map_err(|cause| Error::System { action, cause: cause.into() })
    }
}
