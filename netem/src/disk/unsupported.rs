//! A stub of the emulated disk for systems without FUSE or seccomp. Starting it always fails.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use hdrhistogram::Histogram;

use crate::error::During;
use crate::{Delay, Error, Rng};

fn unsupported<T>() -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "it needs Linux"))
}

pub enum EmulatedDisk {}

impl EmulatedDisk {
    pub fn start(_: PathBuf, _: Delay, _: Rng, _: Arc<AtomicU64>) -> Result<Self, Error> {
        unsupported().during("emulate a server's disk")
    }

    pub fn channel(&self) -> io::Result<OwnedFd> {
        match *self {}
    }

    pub fn set_delay(&self, _: Delay) {}

    pub fn lose_power(&self) -> io::Result<()> {
        match *self {}
    }

    pub fn forget_files(&self) {}

    pub fn take_lateness(&self) -> Histogram<u64> {
        match *self {}
    }

    pub fn escaped(&self) -> BTreeSet<&'static str> {
        match *self {}
    }

    pub fn has_synced_elsewhere(&self) -> bool {
        match *self {}
    }
}

pub struct DiskChannel;

impl From<OwnedFd> for DiskChannel {
    fn from(_: OwnedFd) -> Self {
        Self
    }
}

impl DiskChannel {
    pub fn mount(&mut self, _: &Path, _: u32, _: u32) -> io::Result<()> {
        unsupported()
    }

    pub fn intercept(&self, _: &mut Command) -> io::Result<()> {
        unsupported()
    }

    pub fn report_kill(&self) {}

    pub fn probe_mount(_: &Path) -> io::Result<()> {
        unsupported()
    }

    pub fn probe_interception() -> io::Result<()> {
        unsupported()
    }
}
