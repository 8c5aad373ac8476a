//! One adapter process on one host. It matches replies to requests, and whatever it cannot match
//! or read ends the run: a guess could put a wrong line in the history.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use bytes::{Buf, BufMut, BytesMut};
use futures_util::StreamExt;
use quorumbox_engine::live::{Environment, Process, tail};
use quorumbox_netem::{HostId, Network};
use quorumbox_node::{NodeId, Time};
use tokio::io::AsyncWrite;
use tokio::net::unix::pipe;
use tokio_util::codec::{FramedRead, LinesCodec};

use super::External;
use super::protocol::{Op, Reply, Request, Start};
use super::recipe::AdapterProgram;
use super::template::port_fields;
use crate::server::{Launcher, Ports};

/// What all of a cluster's adapters write to standard error.
const ADAPTER_LOG: &str = "adapter.log";
const MAX_LINE_BYTES: usize = 16 << 20;
const MAX_UNREAD_BYTES: usize = 256 << 20;
/// How long past its deadline a request is remembered, and an adapter has for its first reply.
const GRACE: Duration = Duration::from_secs(10);
const EXCERPT_CHARS: usize = 200;

/// How a cluster's adapters are started.
pub(super) struct AdapterCommand {
    program: AdapterProgram,
    size: usize,
    ports: Ports,
    /// What the first line calls each port.
    port_fields: Vec<String>,
    local_reads: bool,
    launcher: Launcher,
    network: Arc<Network>,
    log: PathBuf,
    deadline: Duration,
}

impl AdapterCommand {
    pub(super) fn new(
        program: AdapterProgram,
        env: &Environment<'_>,
        ports: &Ports,
        further_ports: &[String],
        launcher: &Launcher,
        folder: &Path,
    ) -> Self {
        Self {
            program,
            size: env.cell.topology.nodes.len(),
            ports: ports.clone(),
            port_fields: port_fields(further_ports, "address"),
            local_reads: env.system.downcast::<External>().reads_locally(),
            launcher: launcher.clone(),
            network: env.network.clone(),
            log: folder.join(ADAPTER_LOG),
            deadline: env.cell.client.deadline,
        }
    }

    fn first_line(&self, host: HostId) -> Start {
        let addresses = |node: NodeId| {
            let addresses =
                (0..self.port_fields.len()).map(|port| self.ports.dial_address(host, node, port));
            (node.to_string(), self.port_fields.iter().cloned().zip(addresses).collect())
        };
        Start {
            nodes: (0..self.size).map(NodeId::at).map(addresses).collect(),
            local_reads: self.local_reads,
            deadline_ms: self.deadline.as_millis(),
        }
    }
}

/// `T` is what its owner remembers of a request.
pub(super) struct Adapter<T> {
    adapter_command: Rc<AdapterCommand>,
    host: HostId,
    running: Option<Running>,
    outgoing: BytesMut,
    last_id: u64,
    /// Ids rise with time, so the first is the oldest.
    waiting: BTreeMap<u64, (Time, T)>,
    /// A reply up to this id may be to a request that has been forgotten.
    forgotten: u64,
    has_replied: bool,
}

struct Running {
    _process: Process,
    requests: pipe::Sender,
    replies: FramedRead<pipe::Receiver, LinesCodec>,
}

impl<T> Adapter<T> {
    /// The process starts with the first request, unless [`start`](Self::start) comes sooner.
    pub(super) fn new(adapter_command: &Rc<AdapterCommand>, host: HostId) -> Self {
        let mut outgoing = BytesMut::new();
        write_line(&mut outgoing, &adapter_command.first_line(host));
        Self {
            adapter_command: adapter_command.clone(),
            host,
            running: None,
            outgoing,
            last_id: 0,
            waiting: BTreeMap::new(),
            forgotten: 0,
            has_replied: false,
        }
    }

    pub(super) fn start(&mut self) -> io::Result<()> {
        let AdapterCommand { program, launcher, network, log, .. } = &*self.adapter_command;
        let ((their_requests, requests), (replies, their_replies)) = (io::pipe()?, io::pipe()?);
        let mut command = launcher.command(None)?;
        command.args(&program.words).stdin(their_requests).stdout(their_replies);
        if let Some(folder) = &program.folder {
            command.current_dir(folder);
        }
        command.stderr(File::options().create(true).append(true).open(log)?);
        let replies = pipe::Receiver::from_owned_fd(replies.into())?;
        self.running = Some(Running {
            _process: network.enter(self.host, || Process::spawn(&mut command))??,
            requests: pipe::Sender::from_owned_fd(requests.into())?,
            replies: FramedRead::new(replies, LinesCodec::new_with_max_length(MAX_LINE_BYTES)),
        });
        Ok(())
    }

    pub(super) fn cluster_size(&self) -> usize {
        self.adapter_command.size
    }

    /// It leaves with the next poll.
    pub(super) fn send(&mut self, now: Time, node: NodeId, op: Op<'_>, tag: T) {
        self.last_id += 1;
        write_line(&mut self.outgoing, &Request { id: self.last_id, node: node.to_string(), op });
        self.waiting.insert(self.last_id, (now, tag));
    }

    /// Hands each reply to `take`, whose errors are blamed on that reply.
    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        now: Time,
        take: impl FnMut(T, Reply) -> Result<()>,
    ) -> Result<()> {
        if self.running.is_none() && self.last_id > 0 {
            self.start()?;
        }
        self.exchange(cx, take).and_then(|()| self.forget_overdue(now)).map_err(|error| match tail(
            &self.adapter_command.log,
        )
        .unwrap_or_default()
        {
            log if log.is_empty() => anyhow!("the adapter {error:#}"),
            log => anyhow!("the adapter {error:#}. The end of its log:\n{log}"),
        })
    }

    fn exchange(
        &mut self,
        cx: &mut Context<'_>,
        mut take: impl FnMut(T, Reply) -> Result<()>,
    ) -> Result<()> {
        let Some(Running { requests, replies, .. }) = &mut self.running else { return Ok(()) };
        // A failure to write shows as the end of what there is to read.
        while !self.outgoing.is_empty()
            && let Poll::Ready(Ok(count)) = Pin::new(&mut *requests).poll_write(cx, &self.outgoing)
        {
            self.outgoing.advance(count);
        }
        ensure!(self.outgoing.len() <= MAX_UNREAD_BYTES, "has stopped reading its requests");
        while let Poll::Ready(line) = replies.poll_next_unpin(cx) {
            let line = line.context("has ended")?.context("printed something other than lines")?;
            if line.trim().is_empty() {
                continue;
            }
            let mut accept = || {
                let reply: Reply = serde_json::from_str(&line)?;
                self.has_replied = true;
                match self.waiting.remove(&reply.id) {
                    Some((_, tag)) => take(tag, reply),
                    None if (1..=self.forgotten).contains(&reply.id) => Ok(()),
                    None if (1..=self.last_id).contains(&reply.id) => bail!("it is a second reply"),
                    None => bail!("no request has that id"),
                }
            };
            accept().with_context(|| {
                let excerpt: String = line.chars().take(EXCERPT_CHARS).collect();
                format!("printed `{}`", excerpt.replace(char::is_control, " "))
            })?;
        }
        Ok(())
    }

    fn forget_overdue(&mut self, now: Time) -> Result<()> {
        while let Some(oldest) = self.waiting.first_entry()
            && now - oldest.get().0 > self.adapter_command.deadline + GRACE
        {
            ensure!(self.has_replied, "has replied to nothing; does it flush its output?");
            self.forgotten = oldest.remove_entry().0;
        }
        Ok(())
    }
}

fn write_line(buffer: &mut BytesMut, message: &impl serde::Serialize) {
    serde_json::to_writer(buffer.writer(), message).expect("a request is plain data");
    buffer.put_u8(b'\n');
}
