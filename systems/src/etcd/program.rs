//! The etcd program: finding it, and the flags that it is started with.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, ensure};
use quorumbox_model::exit::Error;
use quorumbox_model::results::Server;
use quorumbox_node::NodeId;
use quorumbox_node::raft::Config;

use super::log;
use crate::server;

/// The first with a structured log, and with the applied index in its status.
const OLDEST_VERSION: [u32; 2] = [3, 4];

/// The flags that a user may not pass on, by how their names begin, and why.
const RESERVED: [(&[&str], &str); 3] = [
    (
        &["heartbeat-interval", "election-timeout", "pre-vote"],
        "the profile sets it, as raft.heartbeat, raft.election_timeout or raft.pre_vote",
    ),
    (&["logger", "log-level", "log-outputs", "log-format"], "elections are timed from etcd's log"),
    (
        &[
            "name",
            "data-dir",
            "config-file",
            "listen-",
            "advertise-client-urls",
            "initial-advertise-peer-urls",
            "initial-cluster",
            "discovery",
            "force-new-cluster",
        ],
        "quorumbox lays the cluster out",
    ),
];

pub(super) struct Program {
    path: PathBuf,
    version: String,
    release: Vec<u32>,
    extra_flags: Vec<String>,
}

impl Program {
    /// Without a `path`, it is the one on PATH.
    pub(super) fn find(path: Option<&Path>, extra_flags: &[String]) -> Result<Self, Error> {
        extra_flags.iter().try_for_each(|flag| check_flag(flag)).map_err(Error::bad_input)?;
        let path = path.map_or(Ok("etcd".into()), std::path::absolute)?;
        let ask = |flags: &[String]| {
            let mut command = etcd(&path).command();
            command.args(flags).arg("--version").stdin(Stdio::null()).output().with_context(|| {
                format!(
                    "install etcd 3.4 or later (Debian and Ubuntu: `apt install etcd-server`), or \
                     name it with --etcd PATH; cannot run {}",
                    path.display()
                )
            })
        };
        let version = version_in(&String::from_utf8_lossy(&ask(&[])?.stdout))
            .with_context(|| format!("{} is not etcd: it gives no etcd version", path.display()))?;
        let release: Vec<_> = version.split('.').map_while(|part| part.parse().ok()).collect();
        if release[..] < OLDEST_VERSION[..] {
            return Err(anyhow!("this is etcd {version}; install 3.4 or later").into());
        }
        // etcd parses all of its flags before it acts on `--version`.
        let tried = ask(extra_flags)?;
        if !tried.status.success() {
            let complaint = String::from_utf8_lossy(&tried.stderr);
            let complaint = complaint.lines().next().unwrap_or_default();
            return Err(Error::bad_input(anyhow!("etcd {version} refuses its flags: {complaint}")));
        }
        Ok(Self { path, version, release, extra_flags: extra_flags.to_vec() })
    }

    /// Makes etcd forget old revisions, unless the user's flags say how. An endless load would
    /// otherwise fill its quota.
    pub(super) fn compact_history(&mut self) {
        if !self.extra_flags.iter().any(|flag| flag.contains("auto-compaction")) {
            let flags = ["--auto-compaction-mode=revision", "--auto-compaction-retention=100000"];
            self.extra_flags.extend(flags.map(String::from));
        }
    }

    /// Pre-vote is always spelled out: it is off by default in 3.4, and on from 3.5.
    fn settings(&self, raft: &Config) -> Vec<String> {
        let timing = [
            format!("--heartbeat-interval={}", raft.heartbeat.as_millis()),
            format!("--election-timeout={}", raft.election_timeout.start.as_millis()),
            format!("--pre-vote={}", raft.pre_vote),
        ];
        timing.into_iter().chain(self.extra_flags.iter().cloned()).collect()
    }

    pub(super) fn describe(&self, raft: &Config) -> Server {
        Server { version: Some(self.version.clone()), flags: self.settings(raft) }
    }

    /// `peers` has every node's address for other members, this one's included.
    pub(super) fn member(
        &self,
        raft: &Config,
        node: NodeId,
        address: SocketAddr,
        peers: &[SocketAddr],
    ) -> server::Program {
        let member = |(position, peer)| format!("{}=http://{peer}", NodeId::at(position));
        let cluster: Vec<_> = peers.iter().enumerate().map(member).collect();
        let peer = peers[node.position()];
        // etcd reads a log's path as a URL, so the pipe is named relative to its folder.
        let mut program = etcd(&self.path).args([
            format!("--name={node}"),
            "--data-dir=data".to_owned(),
            format!("--listen-client-urls=http://{address}"),
            format!("--advertise-client-urls=http://{address}"),
            format!("--listen-peer-urls=http://{peer}"),
            format!("--initial-advertise-peer-urls=http://{peer}"),
            format!("--initial-cluster={}", cluster.join(",")),
            "--logger=zap".to_owned(),
            format!("--log-outputs=stderr,{}", log::PIPE),
        ]);
        // Only Linux lets a server bind a reserved port without it. The flag is new in 3.5.
        if !cfg!(target_os = "linux") && self.release[..] >= [3, 5][..] {
            program = program.args(["--socket-reuse-port"]);
        }
        program.args(self.settings(raft)).env("TZ", "UTC")
    }
}

/// etcd takes any flag from an `ETCD_` variable, and the result would not show it.
fn etcd(path: &Path) -> server::Program {
    // This one is no flag: without it, older releases refuse to start on ARM.
    server::Program::new(path)
        .without_env(|name| name.starts_with("ETCD_") && name != "ETCD_UNSUPPORTED_ARCH")
}

fn version_in(output: &str) -> Option<String> {
    output.lines().find_map(|line| line.strip_prefix("etcd Version: ")).map(str::to_owned)
}

fn check_flag(flag: &str) -> Result<()> {
    let name = flag.trim_start_matches('-');
    ensure!(
        name != flag && !name.is_empty(),
        "`{flag}` is not a flag; write each as one word, as in --etcd-flag=--snapshot-count=10000"
    );
    for (names, why) in RESERVED {
        let reserved = names.iter().any(|reserved| name.starts_with(reserved));
        ensure!(!reserved, "`{flag}` cannot be passed on to etcd: {why}");
    }
    Ok(())
}
