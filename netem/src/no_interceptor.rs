//! A stub of the sync interceptor for systems without seccomp. Starting it always fails.

use std::io;
use std::os::fd::OwnedFd;
use std::process::Command;

use hdrhistogram::Histogram;

use crate::error::During;
use crate::{Delay, Error, Rng};

pub enum SyncInterceptor {}

impl SyncInterceptor {
    pub fn start(_: Delay, _: Rng) -> Result<Self, Error> {
        let why = "it needs Linux; use the real disk, with `disk: {fsync: real}`";
        Err(io::Error::new(io::ErrorKind::Unsupported, why)).during("emulate a server's disk")
    }

    pub fn channel(&self) -> io::Result<OwnedFd> {
        match *self {}
    }

    pub fn attach_through(_: OwnedFd, _: &mut Command) {
        unreachable!("only an interceptor that has started has a channel")
    }

    pub fn set_delay(&self, _: Delay) {
        match *self {}
    }

    pub fn take_lateness(&self) -> Histogram<u64> {
        match *self {}
    }
}
