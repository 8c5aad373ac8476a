//! The configuration of each node's Patroni and etcd.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use quorumbox_engine::live::Environment;
use quorumbox_model::cell::{Cell, NodeRole};
use quorumbox_node::NodeId;
use serde_json::{Value, json};

use super::ideal::first_primary;
use super::pool;
use super::ports::{ETCD_CLIENT, ETCD_PEER, PORTS, REST_API, SQL};
use super::settings::Postgres;
use crate::server::Ports;

pub(super) const SUPERUSER: &str = "postgres";
/// In the node's folder.
pub(super) const DATA_DIR: &str = "data";
/// For Patroni, its tools, and the node's status.
const OWN_CONNECTIONS: usize = 10;
const DEFAULT_MAX_CONNECTIONS: usize = 100;
/// From a node's folder. The first standbys copy this base backup of the new database, since
/// sending its 40 MB over the links could take minutes.
const BASE_BACKUP: &str = "../patroni/backup/data";

pub(super) struct Config {
    pub(super) postgres: Postgres,
    pub(super) cell: Cell,
    pub(super) ports: Ports,
    bin_dir: String,
    /// Patroni's files are rewritten while it runs, so they are kept off the nodes' emulated disks.
    folder: PathBuf,
    /// The nodes whose files have the `nosync` tag for the time being.
    tagged: RefCell<BTreeSet<NodeId>>,
}

impl Config {
    pub(super) fn new(env: &Environment<'_>, bin_dir: &Path, folder: &Path) -> Result<Self> {
        let folder = std::path::absolute(folder.join("patroni"))?;
        // PostgreSQL may run as another user.
        for (folder, mode) in [(&folder, 0o755), (&folder.join("backup"), 0o1777)] {
            fs::create_dir(folder)?;
            fs::set_permissions(folder, Permissions::from_mode(mode))?;
        }
        Ok(Self {
            postgres: *env.system.downcast(),
            cell: env.cell.clone(),
            ports: Ports::new(env, PORTS)?,
            bin_dir: bin_dir.to_str().context("the path of postgres is not UTF-8")?.to_owned(),
            folder,
            tagged: RefCell::default(),
        })
    }

    pub(super) fn role(&self, node: NodeId) -> NodeRole {
        self.cell.topology.node(node).role
    }

    /// The nodes that run PostgreSQL.
    pub(super) fn databases(&self) -> Vec<NodeId> {
        self.cell.members(&[NodeRole::Full, NodeRole::Learner])
    }

    pub(super) fn etcd_members(&self) -> Vec<NodeId> {
        self.cell.members(&[NodeRole::Full, NodeRole::Witness])
    }

    pub(super) fn etcd_flags(&self, node: NodeId) -> Vec<String> {
        let ports = &self.ports;
        let member = |member| format!("{member}=http://{}", ports.advertised(member, ETCD_PEER));
        let members: Vec<_> = self.etcd_members().into_iter().map(member).collect();
        vec![
            format!("--name={node}"),
            "--data-dir=etcd".to_owned(),
            format!("--listen-client-urls=http://{}", ports.listen(node, ETCD_CLIENT)),
            format!("--advertise-client-urls=http://{}", ports.advertised(node, ETCD_CLIENT)),
            format!("--listen-peer-urls=http://{}", ports.listen(node, ETCD_PEER)),
            format!("--initial-advertise-peer-urls=http://{}", ports.advertised(node, ETCD_PEER)),
            format!("--initial-cluster={}", members.join(",")),
            // The default from 3.5 on.
            "--pre-vote=true".to_owned(),
        ]
    }

    /// The settings that the profile decides, as Patroni's dynamic configuration.
    pub(super) fn describe(&self) -> Vec<String> {
        let line = |(key, value)| format!("{key}: {value}");
        let heading = "# patronictl edit-config".to_owned();
        let parameters = self.parameters().map(line).join(", ");
        let parameters = format!("postgresql: {{parameters: {{{parameters}}}}}");
        [heading].into_iter().chain(self.settings().map(line)).chain([parameters]).collect()
    }

    fn settings(&self) -> [(&'static str, Value); 6] {
        let postgres = &self.postgres;
        [
            ("ttl", json!(postgres.ttl.as_secs())),
            ("loop_wait", json!(postgres.loop_wait.as_secs())),
            ("retry_timeout", json!(postgres.retry_timeout.as_secs())),
            ("synchronous_mode", json!(postgres.synchronous_standbys > 0)),
            ("synchronous_mode_strict", json!(postgres.strict)),
            ("synchronous_node_count", json!(postgres.synchronous_standbys.max(1))),
        ]
    }

    fn parameters(&self) -> [(&'static str, Value); 2] {
        let pools: usize = pool::sizes(&self.postgres, &self.cell).iter().sum();
        let connections = (pools + self.reserved_connections()).max(DEFAULT_MAX_CONNECTIONS);
        [
            ("synchronous_commit", json!(self.postgres.synchronous_commit)),
            ("max_connections", json!(connections)),
        ]
    }

    /// A backend that waits for a standby outlives its client, so the load can take all the rest.
    fn reserved_connections(&self) -> usize {
        OWN_CONNECTIONS + self.cell.topology.clients.len()
    }

    pub(super) fn patroni_file(&self, node: NodeId) -> PathBuf {
        self.folder.join(format!("{node}.yml"))
    }

    /// A node that is tagged `nosync` is never made a synchronous standby.
    pub(super) fn write_patroni_file(&self, node: NodeId, nosync: bool) -> Result<()> {
        let file = tempfile::NamedTempFile::new_in(&self.folder)?;
        fs::write(&file, format!("{:#}", self.patroni(node, nosync)))?;
        fs::set_permissions(&file, Permissions::from_mode(0o644))?;
        file.persist(self.patroni_file(node))?;
        let mut tagged = self.tagged.borrow_mut();
        tagged.remove(&node);
        tagged.extend(nosync.then_some(node));
        Ok(())
    }

    pub(super) fn tagged(&self) -> BTreeSet<NodeId> {
        self.tagged.borrow().clone()
    }

    /// After this, a standby that must start afresh copies the primary over the network.
    pub(super) fn remove_base_backup(&self) {
        let _ = fs::remove_dir_all(self.folder.join("backup"));
    }

    fn patroni(&self, node: NodeId, nosync: bool) -> Value {
        let (ports, is_learner) = (&self.ports, self.role(node) == NodeRole::Learner);
        let mut etcd = self.etcd_members();
        let host = |node| self.cell.topology.node_host(node);
        etcd.sort_by_cached_key(|&to| (to != node, self.cell.topology.rtt(host(node), host(to))));
        let address = |to| match to == node {
            true => ports.listen(to, ETCD_CLIENT),
            false => ports.advertised(to, ETCD_CLIENT),
        };
        let mut config = json!({
            "scope": "quorumbox",
            "name": node.to_string(),
            // With `use_proxies` it tries them in this order, and not at random.
            "etcd3": {"hosts": Vec::from_iter(etcd.into_iter().map(address)), "use_proxies": true},
            "restapi": {
                "listen": ports.listen(node, REST_API),
                "connect_address": ports.advertised(node, REST_API),
            },
            "postgresql": {
                "listen": ports.listen(node, SQL),
                "connect_address": ports.advertised(node, SQL),
                "bin_dir": self.bin_dir,
                "data_dir": DATA_DIR,
                "pgpass": "./pgpass",
                "authentication": {
                    "superuser": {"username": SUPERUSER},
                    "replication": {"username": "replicator"},
                },
                "pg_hba": ["host all all all trust", "host replication all all trust"],
                "parameters": {
                    "unix_socket_directories": "",
                    "superuser_reserved_connections": self.reserved_connections(),
                },
                "use_pg_rewind": true,
                "remove_data_directory_on_rewind_failure": true,
                "create_replica_methods": ["copy", "basebackup"],
                // PostgreSQL syncs the whole of a base backup when it first starts on it.
                "copy": {"command": format!("cp -R {BASE_BACKUP} {DATA_DIR}"), "no_params": true},
                "basebackup": {"checkpoint": "fast"},
            },
            "tags": {"nosync": nosync || is_learner, "nofailover": is_learner},
            "watchdog": {"mode": "off"},
        });
        // Only a node with this section may create the database.
        if node == first_primary(&self.cell) {
            config["bootstrap"] = self.bootstrap();
        }
        config
    }

    fn bootstrap(&self) -> Value {
        let mut dcs = Value::from_iter(self.settings());
        dcs["postgresql"] = json!({"parameters": Value::from_iter(self.parameters())});
        let mut bootstrap = json!({"dcs": dcs, "initdb": [{"encoding": "UTF8"}, "no-locale"]});
        if self.databases().len() > 1 {
            // Patroni splits it as a shell would, and adds the connection string.
            let program = format!("{}/pg_basebackup", self.bin_dir);
            let program = shlex::try_quote(&program).expect("a path has no NUL");
            bootstrap["post_bootstrap"] = json!(format!(
                "{program} --pgdata={BASE_BACKUP} --checkpoint=fast --no-sync --no-manifest --dbname"
            ));
        }
        bootstrap
    }
}
