//! Every process that a supervisor has started, directly or not.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpid};
use quorumbox_netem::{descendants, die_with_parent, release_signals};

const EVERY_PROCESS: Pid = Pid::from_raw(-1);

pub(super) struct Tree {
    has_namespace: bool,
    /// Each leads a process group. Outside Linux, the groups are all that can be found.
    children: Vec<Pid>,
}

impl Tree {
    /// `has_namespace` says that this is the first process of a PID namespace made for the node.
    pub(super) fn new(has_namespace: bool) -> io::Result<Self> {
        // Anywhere else, a signal to every process would reach all of the user's.
        assert!(!has_namespace || getpid().as_raw() == 1);
        // Orphans become our children, so that a daemon cannot leave the tree.
        #[cfg(target_os = "linux")]
        nix::sys::prctl::set_child_subreaper(true)?;
        Ok(Self { has_namespace, children: Vec::new() })
    }

    pub(super) fn spawn(&mut self, command: &mut Command) -> io::Result<Pid> {
        release_signals(command);
        die_with_parent(command);
        let child = Pid::from_raw(command.process_group(0).spawn()?.id().cast_signed());
        self.children.push(child);
        Ok(child)
    }

    /// Sending fails only for processes that have just ended.
    pub(super) fn signal(&self, signal: Signal) {
        if self.has_namespace {
            let _ = kill(EVERY_PROCESS, signal);
            return;
        }
        for &child in &self.children {
            let _ = killpg(child, signal);
        }
        // A process can fork until its signal arrives, so look again until no more turn up.
        let mut reached = BTreeSet::new();
        loop {
            let mut found = descendants(std::process::id());
            found.retain(|&id| reached.insert(id));
            for id in &found {
                let _ = kill(Pid::from_raw(id.cast_signed()), signal);
            }
            if found.is_empty() || signal == Signal::SIGCONT {
                return;
            }
        }
    }

    /// A process that has ended, if there is one.
    pub(super) fn reap(&mut self) -> Option<WaitStatus> {
        let status = waitpid(None, Some(WaitPidFlag::WNOHANG)).ok()?;
        let ended = status.pid()?;
        self.children.retain(|&child| child != ended);
        Some(status)
    }

    /// Waits for processes that have been killed. That frees their ports and locks, and adds their
    /// CPU time to ours, where the self-check finds it.
    pub(super) fn reap_all(mut self) {
        self.children.clear();
        while waitpid(None, None) != Err(Errno::ECHILD) {
            // A walk can miss a process while it passes from a dying parent to us.
            self.signal(Signal::SIGKILL);
        }
    }
}
