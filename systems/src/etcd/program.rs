//! The etcd program: finding it, and the flags that it is started with.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, ensure};
use quorumbox_model::cell::Cell;
use quorumbox_model::exit::Error;
use quorumbox_model::results::Server;
use quorumbox_node::NodeId;
use quorumbox_node::raft::Config;

use super::{CLIENT_PORT, PEER_PORT, log, quota};
use crate::server::{self, Ports, find_program};

/// The first with a structured log, and with the applied index in its status.
const OLDEST_VERSION: [u32; 2] = [3, 4];
const INSTALL: &str = "install etcd 3.4 or later (Debian and Ubuntu: `apt install etcd-server`; \
                       macOS: `brew install etcd`), or name it with --etcd PATH";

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
    pub(super) path: PathBuf,
    pub(super) version: String,
    extra_flags: Vec<String>,
    has_load: bool,
}

impl Program {
    /// Without a `path`, it is the one on PATH.
    pub(super) fn find(
        path: Option<&Path>,
        extra_flags: &[String],
        has_load: bool,
    ) -> Result<Self, Error> {
        extra_flags.iter().try_for_each(|flag| check_flag(flag)).map_err(Error::bad_input)?;
        let path = find_program(path, &["etcd"], &[], INSTALL)?;
        let ask = |flags: &[String]| {
            let mut command = etcd(&path).command();
            let output = command.args(flags).arg("--version").stdin(Stdio::null()).output();
            output.with_context(|| format!("{INSTALL}; cannot run {}", path.display()))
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
        Ok(Self { path, version, extra_flags: extra_flags.to_vec(), has_load })
    }

    /// Pre-vote is always spelled out: it is off by default in 3.4, and on from 3.5.
    fn settings(&self, raft: &Config, cell: &Cell) -> Vec<String> {
        let timing = [
            format!("--heartbeat-interval={}", raft.heartbeat.as_millis()),
            format!("--election-timeout={}", raft.election_timeout.start.as_millis()),
            format!("--pre-vote={}", raft.pre_vote),
        ];
        let quota = self.has_load.then(|| quota::flags(&cell.workload, &self.extra_flags));
        timing
            .into_iter()
            .chain(quota.into_iter().flatten())
            .chain(self.extra_flags.iter().cloned())
            .collect()
    }

    pub(super) fn describe(&self, raft: &Config, cell: &Cell) -> Server {
        Server { version: Some(self.version.clone()), flags: self.settings(raft, cell) }
    }

    pub(super) fn member(
        &self,
        raft: &Config,
        cell: &Cell,
        node: NodeId,
        ports: &Ports,
    ) -> server::Program {
        let member = |node| format!("{node}=http://{}", ports.advertised(node, PEER_PORT));
        let cluster: Vec<_> = cell.topology.node_ids().map(member).collect();
        // etcd reads a log's path as a URL, so the pipe is named relative to its folder.
        let program = etcd(&self.path).args([
            format!("--name={node}"),
            "--data-dir=data".to_owned(),
            format!("--listen-client-urls=http://{}", ports.listen(node, CLIENT_PORT)),
            format!("--advertise-client-urls=http://{}", ports.advertised(node, CLIENT_PORT)),
            format!("--listen-peer-urls=http://{}", ports.listen(node, PEER_PORT)),
            format!("--initial-advertise-peer-urls=http://{}", ports.advertised(node, PEER_PORT)),
            format!("--initial-cluster={}", cluster.join(",")),
            "--logger=zap".to_owned(),
            format!("--log-outputs=stderr,{}", log::PIPE),
        ]);
        program.args(self.settings(raft, cell)).env("TZ", "UTC")
    }
}

/// etcd takes any flag from an `ETCD_` variable, and the result would not show it.
fn etcd(path: &Path) -> server::Program {
    // This one is no flag. Where it is needed, even `--version` fails without it.
    const ARCH: &str = "ETCD_UNSUPPORTED_ARCH";
    let program = server::Program::new(path).without_env(|name| name.starts_with("ETCD_"));
    let arch = std::env::var_os(ARCH);
    match arch.or_else(|| unsupported_arch(std::env::consts::ARCH).map(Into::into)) {
        Some(arch) => program.env(ARCH, arch),
        None => program,
    }
}

/// Go's name for an architecture on which some release of etcd will not start unless it is named.
fn unsupported_arch(rust_name: &str) -> Option<&str> {
    match rust_name {
        "x86_64" | "powerpc64" => None,
        "aarch64" => Some("arm64"),
        "x86" => Some("386"),
        "loongarch64" => Some("loong64"),
        same => Some(same),
    }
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
