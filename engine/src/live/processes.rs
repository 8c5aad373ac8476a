//! A cluster's processes, their data folders and their logs. Dropping it kills them all.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use anyhow::{Context, Result, bail};
use bytesize::ByteSize;
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::statvfs::statvfs;
use nix::unistd::Pid;
use quorumbox_netem::descendants;
use quorumbox_node::NodeId;

const LOG_TAIL_BYTES: u64 = 8192;
const LOG_TAIL_LINES: usize = 20;
/// Some servers preallocate this much log as they start.
const NEARLY_FULL: ByteSize = ByteSize::mb(128);

/// What asks a supervisor to act on all the processes of its node.
pub mod supervisor_signals {
    use nix::sys::signal::Signal;

    /// Either of these two cancels the other while it is pending, so they are never reordered.
    pub const PAUSE: Signal = Signal::SIGTSTP;
    pub const RESUME: Signal = Signal::SIGCONT;
    pub const STOP: Signal = Signal::SIGTERM;
    pub const KILL: Signal = Signal::SIGUSR1;
}

pub struct Processes {
    folder: PathBuf,
    are_supervised: bool,
    nodes: Vec<Option<Process>>,
}

/// A child that leads its own process group, so that the terminal's Ctrl-C does not reach it and
/// our signals reach its descendants.
pub struct Process {
    child: Child,
    /// If so, its own child is the supervisor, and the node's programs descend from that.
    is_supervised: bool,
    /// Whether we sent it SIGKILL, or have seen it exit after SIGTERM.
    killed: bool,
    /// Whether we sent it SIGTERM.
    stopping: bool,
}

impl Process {
    /// `None` while it runs.
    pub fn try_wait(&mut self) -> io::Result<Option<std::process::ExitStatus>> {
        self.child.try_wait()
    }

    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let child = command.process_group(0).spawn()?;
        Ok(Self { child, is_supervised: false, killed: false, stopping: false })
    }

    /// The processes that do the work, the main one first.
    fn programs(&self) -> Vec<u32> {
        let id = self.child.id();
        if self.is_supervised { descendants(id).into_iter().skip(1).collect() } else { vec![id] }
    }

    /// Sending fails only to a process that has just died, which `check` finds out.
    fn signal(&mut self, signal: Signal) {
        let pid = |id: u32| Pid::from_raw(id.cast_signed());
        let child = pid(self.child.id());
        if !self.is_supervised {
            let _ = killpg(child, signal);
            return;
        }
        if !matches!(self.child.try_wait(), Ok(None)) {
            return;
        }
        let request = match signal {
            Signal::SIGKILL => supervisor_signals::KILL,
            Signal::SIGSTOP => supervisor_signals::PAUSE,
            other => other,
        };
        let _ = kill(child, request);
        if signal != supervisor_signals::STOP {
            // The fault is timed from now, and on a busy host the supervisor may act late. It may
            // also be waiting for the exec of a child that we have paused.
            for id in self.programs() {
                let _ = kill(pid(id), signal);
            }
        }
        if signal == Signal::SIGKILL {
            // A pause that came before it was ready for one has stopped the process itself.
            let _ = kill(child, Signal::SIGCONT);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal(Signal::SIGKILL);
        let _ = self.child.wait();
    }
}

/// A command that runs the current executable, even if its file has been replaced or removed.
pub fn this_program() -> io::Result<Command> {
    let linux = cfg!(target_os = "linux");
    let mut command =
        Command::new(if linux { "/proc/self/exe".into() } else { std::env::current_exe()? });
    command.arg0("quorumbox");
    Ok(command)
}

/// Sets the name that `ps` shows, which is otherwise `exe` for a child of [`this_program`].
pub fn set_process_name() {
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_name(c"quorumbox");
}

pub fn log_name(node: NodeId) -> String {
    format!("{node}.log")
}

impl Processes {
    pub(super) fn new(folder: &Path, nodes: usize, are_supervised: bool) -> Self {
        Self {
            folder: folder.to_owned(),
            are_supervised,
            nodes: (0..nodes).map(|_| None).collect(),
        }
    }

    /// Kills and waits for the node's previous process, if any, and returns its data folder.
    pub(super) fn reap(&mut self, node: NodeId) -> io::Result<PathBuf> {
        self.nodes[node.position()] = None;
        let data = self.folder.join(node.to_string());
        fs::create_dir_all(&data)?;
        Ok(data)
    }

    /// Returns the id of the process from which all of the node's descend.
    pub(super) fn spawn(&mut self, node: NodeId, mut command: Command) -> Result<u32> {
        let log =
            File::options().create(true).append(true).open(self.folder.join(log_name(node)))?;
        let mut process = Process::spawn(command.stdout(log.try_clone()?).stderr(log))
            .with_context(|| format!("cannot start {node}"))?;
        process.is_supervised = self.are_supervised;
        Ok(self.nodes[node.position()].insert(process).child.id())
    }

    /// Does not wait for SIGKILL to take effect.
    pub(super) fn signal(&mut self, node: NodeId, signal: Signal) {
        let process =
            self.nodes[node.position()].as_mut().expect("only a started node is signalled");
        process.killed |= signal == Signal::SIGKILL;
        process.stopping |= signal == Signal::SIGTERM;
        process.signal(signal);
    }

    pub(super) fn kill_if_started(&mut self, node: NodeId) {
        if self.nodes[node.position()].is_some() {
            self.signal(node, Signal::SIGKILL);
        }
    }

    /// The nodes that have exited after SIGTERM since the last call.
    pub(super) fn take_stopped(&mut self) -> io::Result<Vec<NodeId>> {
        let mut stopped = Vec::new();
        for (position, process) in self.nodes.iter_mut().enumerate() {
            if let Some(Process { child, killed: killed @ false, stopping: true, .. }) = process
                && child.try_wait()?.is_some()
            {
                *killed = true;
                stopped.push(NodeId::at(position));
            }
        }
        Ok(stopped)
    }

    /// The process ids of each node that should be alive, its main program first.
    pub(super) fn programs(&self) -> impl Iterator<Item = (NodeId, Vec<u32>)> + '_ {
        self.nodes.iter().enumerate().filter_map(|(position, process)| {
            let process = process.as_ref().filter(|process| !process.killed)?;
            Some((NodeId::at(position), process.programs()))
        })
    }

    /// The id of each such node's main program or, where that cannot be found, its supervisor's.
    pub fn ids(&self) -> impl Iterator<Item = (NodeId, u32)> + '_ {
        self.programs().filter_map(|(node, programs)| {
            let child = &self.nodes[node.position()].as_ref()?.child;
            Some((node, programs.first().copied().unwrap_or(child.id())))
        })
    }

    /// Fails if a node has exited unexpectedly.
    pub(super) fn check(&mut self) -> Result<()> {
        for (position, process) in self.nodes.iter_mut().enumerate() {
            if let Some(Process { child, killed: false, stopping: false, .. }) = process
                && let Some(status) = child.try_wait()?
            {
                let node = NodeId::at(position);
                let tail = tail(&self.folder.join(log_name(node)))?;
                let hint = self.disk_full_hint().unwrap_or_default();
                bail!("{node} exited unexpectedly ({status}). {hint}The end of its log:\n{tail}");
            }
        }
        Ok(())
    }

    /// A node that dies of a full disk has no room to say so in its log.
    fn disk_full_hint(&self) -> Option<String> {
        let disk = statvfs(&self.folder).ok()?;
        let free = ByteSize(disk.fragment_size().saturating_mul(disk.blocks_available() as _));
        (free < NEARLY_FULL).then(|| format!("Its disk is full or nearly so, with {free} free. "))
    }

    /// Kills the nodes and removes their data, which is large. The logs are kept.
    pub(super) fn discard(mut self) {
        self.kill_all();
        for position in 0..self.nodes.len() {
            // Anything left behind is removed with the cluster's folder.
            let _ = self.reap(NodeId::at(position)).and_then(fs::remove_dir_all);
        }
    }

    /// Signals all before waiting for any, so that the last ones have no time for an election.
    fn kill_all(&mut self) {
        self.nodes.iter_mut().flatten().for_each(|process| process.signal(Signal::SIGKILL));
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        self.kill_all();
    }
}

/// The last lines of a log, indented for a message.
pub fn tail(log: &Path) -> io::Result<String> {
    let (mut file, mut bytes) = (File::open(log)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LOG_TAIL_BYTES)))?;
    file.read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.lines().map(|line| format!("  {line}")).collect();
    Ok(lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].join("\n"))
}
