//! Runs a real server's node until it exits, and pauses, stops or kills all its processes together.
//!
//! The launched process makes the node's namespaces, and forks the supervisor as their first
//! process. It then only passes signals on to it, and exits as it does.

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::fs::lchown;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::{Context, Result, bail};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::WaitStatus;
use nix::unistd::{Pid, getegid, geteuid};
use quorumbox_engine::live::supervisor_signals::{KILL, PAUSE, RESUME, STOP};
use quorumbox_netem::{DiskChannel, NOBODY, fork, hold_signals, run_as_nobody};
use serde::{Deserialize, Serialize};

use super::namespaces;
use super::setup::{NodeSetup, Program};
use super::tree::Tree;

const AFTER_RETRY_INTERVAL: Duration = Duration::from_millis(200);

/// Everything that a supervisor is told.
#[derive(Serialize, Deserialize)]
pub(super) struct NodeLaunch {
    pub(super) setup: NodeSetup,
    pub(super) name: String,
    /// The lines of `/etc/hosts` that name the nodes.
    pub(super) hosts: String,
    pub(super) folder: PathBuf,
    /// Locked for as long as the cluster lives.
    pub(super) lock_file: PathBuf,
    pub(super) has_namespaces: bool,
    /// The two parts of an emulated disk. With either, standard input is the disk's channel.
    pub(super) uses_fuse: bool,
    pub(super) uses_seccomp: bool,
}

/// A file that exists once a node's `before` steps have succeeded, and counts the `after` steps
/// that have. It is beside the node's folder, which some servers want to find empty.
pub(super) fn progress_file(folder: &Path) -> PathBuf {
    folder.with_extension("progress")
}

/// Returns the exit status, in both processes.
pub(super) fn run(launch: &NodeLaunch) -> Result<i32> {
    // The kernel sends SIGHUP to an orphaned process group that has a stopped member.
    let signals = SigSet::from_iter([KILL, PAUSE, RESUME, STOP, Signal::SIGCHLD, Signal::SIGHUP]);
    hold_signals(&signals)?;
    if launch.has_namespaces {
        namespaces::create(launch.setup.refuses_root)?;
    }
    let orphans = Tree::new(false)?;
    if let Some(supervisor) = fork()? {
        return forward_signals(&signals, supervisor, orphans);
    }
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_pdeathsig(KILL)?;
    if launch.has_namespaces {
        let cluster = launch.folder.parent().expect("a node's folder is in its cluster's");
        namespaces::set_up(&launch.name, &launch.hosts, cluster)?;
    }
    let mut supervisor = Supervisor {
        launch,
        tree: Tree::new(launch.has_namespaces)?,
        signals: listen(signals, &launch.lock_file)?,
        disk: io::stdin().as_fd().try_clone_to_owned()?.into(),
        programs: Vec::new(),
        is_paused: false,
    };
    let Err(end) = supervisor.start_and_watch();
    let end = if let End::Stop = end { supervisor.stop() } else { end };
    supervisor.tree.signal(Signal::SIGKILL);
    if launch.uses_fuse {
        supervisor.disk.report_kill();
    }
    supervisor.tree.reap_all();
    match end {
        End::Stop | End::Kill => Ok(0),
        End::Failed(error) => Err(error),
        End::Exited(name, status) => {
            eprintln!("quorumbox: {name} {}", describe(status));
            Ok(exit_code(status))
        }
    }
}

fn forward_signals(signals: &SigSet, supervisor: Pid, mut orphans: Tree) -> Result<i32> {
    loop {
        let signal = signals.wait()?;
        if signal != Signal::SIGCHLD {
            let _ = kill(supervisor, signal);
        }
        while let Some(status) = orphans.reap() {
            if status.pid() == Some(supervisor) {
                // There are some only if it had no namespace and was itself killed.
                orphans.signal(Signal::SIGKILL);
                orphans.reap_all();
                return Ok(exit_code(status));
            }
        }
    }
}

/// The signals that arrive, and `KILL` once the cluster is gone, however it ended.
fn listen(signals: SigSet, lock_file: &Path) -> io::Result<Receiver<Signal>> {
    let (sender, receiver) = mpsc::channel();
    let (lock, on_unlock) = (File::open(lock_file)?, sender.clone());
    thread::Builder::new().spawn(move || {
        let _ = lock.lock_shared();
        on_unlock.send(KILL)
    })?;
    thread::Builder::new()
        .spawn(move || while signals.wait().is_ok_and(|signal| sender.send(signal).is_ok()) {})?;
    Ok(receiver)
}

/// Why a node stops running.
enum End {
    Stop,
    Kill,
    /// One of `programs`, by name.
    Exited(String, WaitStatus),
    Failed(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for End {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

struct Supervisor<'a> {
    launch: &'a NodeLaunch,
    tree: Tree,
    signals: Receiver<Signal>,
    disk: DiskChannel,
    /// Those of the setup's `programs` that are running.
    programs: Vec<(Pid, &'a Program)>,
    is_paused: bool,
}

impl Supervisor<'_> {
    fn start_and_watch(&mut self) -> Result<std::convert::Infallible, End> {
        let NodeLaunch { setup, folder, .. } = self.launch;
        write_missing_files(setup, folder)?;
        if self.drops_root() {
            give_to_nobody(folder).context("cannot give the node's folder to the user nobody")?;
        }
        let progress = progress_file(folder);
        if !progress.exists() {
            for step in &setup.before {
                let child = self.spawn(step, false)?;
                succeeded(step, self.wait_for(child)?)?;
            }
            File::create(&progress)?;
        }
        // Only now, so that what the steps above wrote costs no time and is safe from a power loss.
        if self.launch.uses_fuse {
            self.mount_disk().context("cannot mount the node's disk")?;
        }
        for program in &setup.programs {
            let child = self.spawn(program, true)?;
            self.programs.push((child, program));
        }
        // The count is the file's length, which a kill cannot leave half written.
        let progress = File::options().write(true).open(progress)?;
        for (step, count) in setup.after.iter().zip(1..).skip(progress.metadata()?.len() as usize) {
            loop {
                let child = self.spawn(step, true)?;
                if exit_code(self.wait_for(child)?) == 0 {
                    break;
                }
                let retry_at = Instant::now() + AFTER_RETRY_INTERVAL;
                while self.next_exit(Some(retry_at))?.is_some() {}
            }
            progress.set_len(count)?;
        }
        loop {
            self.next_exit(None)?;
        }
    }

    fn drops_root(&self) -> bool {
        self.launch.setup.refuses_root && geteuid().is_root()
    }

    fn mount_disk(&mut self) -> Result<()> {
        let own = (geteuid().as_raw(), getegid().as_raw());
        let (user, group) = if self.drops_root() { (NOBODY, NOBODY) } else { own };
        let folder = &self.launch.folder;
        namespaces::keeping_pipes(folder, || Ok(self.disk.mount(folder, user, group)?))
    }

    fn spawn(&mut self, program: &Program, on_emulated_disk: bool) -> Result<Pid> {
        let mut command = program.command();
        command.stdin(Stdio::null());
        if !self.launch.setup.in_callers_folder {
            command.current_dir(&self.launch.folder);
        }
        if self.drops_root() {
            run_as_nobody(&mut command);
        }
        if on_emulated_disk && self.launch.uses_seccomp {
            self.disk.intercept(&mut command)?;
        }
        self.tree.spawn(&mut command).with_context(|| format!("cannot run {}", program.name()))
    }

    /// Asks each program to end once the one before it has.
    fn stop(&mut self) -> End {
        while !self.programs.is_empty() {
            let (first, _) = self.programs[0];
            let _ = kill(first, Signal::SIGTERM);
            while self.programs.first().is_some_and(|&(child, _)| child == first) {
                if let Err(End::Kill) = self.next_exit(None) {
                    return End::Kill;
                }
            }
        }
        End::Stop
    }

    fn wait_for(&mut self, child: Pid) -> Result<WaitStatus, End> {
        loop {
            if let Some(status) = self.next_exit(None)?.filter(|it| it.pid() == Some(child)) {
                return Ok(status);
            }
        }
    }

    /// Obeys signals until a process ends or the deadline passes. It does not return to start
    /// anything while the node is paused.
    fn next_exit(&mut self, deadline: Option<Instant>) -> Result<Option<WaitStatus>, End> {
        loop {
            if !self.is_paused
                && let Some(status) = self.tree.reap()
            {
                let ended = self.programs.extract_if(.., |it| Some(it.0) == status.pid()).next();
                return match ended {
                    Some((_, program)) => Err(End::Exited(program.name(), status)),
                    None => Ok(Some(status)),
                };
            }
            let signal = match deadline.filter(|_| !self.is_paused) {
                Some(at) => {
                    self.signals.recv_timeout(at.saturating_duration_since(Instant::now())).ok()
                }
                None => Some(self.signals.recv()?),
            };
            match signal {
                None => return Ok(None),
                Some(KILL) => return Err(End::Kill),
                Some(STOP) => {
                    self.set_paused(false);
                    return Err(End::Stop);
                }
                Some(PAUSE) => self.set_paused(true),
                Some(RESUME) => self.set_paused(false),
                Some(_) => {}
            }
        }
    }

    fn set_paused(&mut self, is_paused: bool) {
        self.is_paused = is_paused;
        self.tree.signal(if is_paused { Signal::SIGSTOP } else { Signal::SIGCONT });
    }
}

fn write_missing_files(setup: &NodeSetup, folder: &Path) -> Result<()> {
    let files = setup.files.iter().map(|(path, text)| (folder.join(path), text));
    for (path, text) in files.filter(|(path, _)| !path.exists()) {
        fs::create_dir_all(path.parent().expect("a file is in a folder"))
            .and_then(|()| fs::write(&path, text))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

fn give_to_nobody(path: &Path) -> io::Result<()> {
    lchown(path, Some(NOBODY), Some(NOBODY))?;
    if path.symlink_metadata()?.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| give_to_nobody(&entry?.path()))?;
    }
    Ok(())
}

fn succeeded(step: &Program, status: WaitStatus) -> Result<()> {
    if exit_code(status) != 0 {
        bail!("{}, which prepares the node, {}", step.name(), describe(status));
    }
    Ok(())
}

/// As a shell would give it.
fn exit_code(status: WaitStatus) -> i32 {
    match status {
        WaitStatus::Exited(_, code) => code,
        WaitStatus::Signaled(_, signal, _) => 128 + signal as i32,
        _ => unreachable!("only the ends of processes are waited for"),
    }
}

fn describe(status: WaitStatus) -> String {
    match status {
        WaitStatus::Signaled(_, signal, _) => format!("was killed by {signal}"),
        _ => format!("exited with status {}", exit_code(status)),
    }
}
