//! A cluster that is kept, and the commands that use it from another terminal.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use quorumbox_node::Index;
use quorumbox_node::raft::{Entry, Payload, Record};
use quorumbox_node::storage::{FileStore, read_records, rewrite_records};
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, eventually};

struct Up<'a> {
    sandbox: &'a Sandbox,
    name: &'static str,
    process: Child,
}

impl<'a> Up<'a> {
    /// Returns once the cluster has settled.
    fn start(sandbox: &'a Sandbox, name: &'static str, arguments: &str) -> Self {
        let mut command = sandbox.command(&format!("up p.yaml --name {name} {arguments}"));
        let mut up =
            Self { sandbox, name, process: command.stderr(Stdio::null()).spawn().unwrap() };
        eventually("it is up", || {
            assert_eq!(up.process.try_wait().unwrap(), None);
            sandbox.command(&format!("status --name {name}")).output().unwrap().status.success()
        });
        up
    }

    fn status(&self) -> Value {
        self.sandbox.succeed(&format!("status --json --name {}", self.name)).parse().unwrap()
    }

    fn folder(&self) -> PathBuf {
        self.status()["folder"].as_str().unwrap().into()
    }
}

impl Drop for Up<'_> {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

fn succeed_eventually(sandbox: &Sandbox, line: &str) {
    eventually(line, || sandbox.command(line).output().unwrap().status.success());
}

#[test]
fn a_cluster_is_used_broken_healed_and_taken_down() {
    let sandbox = Sandbox::new();
    sandbox.fail("status", 2, "no cluster is up");
    let mut up = Up::start(&sandbox, "default", "--load");
    succeed_eventually(&sandbox, "put greeting 'hé llo' --from west");
    assert_eq!(sandbox.succeed("get greeting --from north/a"), "hé llo\n");
    assert_eq!(sandbox.succeed("get absent"), "");
    eventually("the load shows", || up.status()["load"]["per_second"].as_u64() > Some(0));

    assert!(sandbox.succeed("fault kill n1").starts_with("Fault 1: kill n1"));
    eventually("another leads", || matches!(up.status()["leader"].as_str(), Some("n2" | "n3")));
    sandbox.succeed("fault cut n2 n3");
    let status = up.status();
    assert_eq!(status["nodes"][0]["state"], "down");
    let cut = json!({"from": "n2", "to": "n3", "rtt_ms": 10.0, "loss": 0.0, "cut": true});
    assert_eq!(status["links"][3], cut);
    assert_eq!(sandbox.succeed("heal 2"), "Healed: cut n2 ↔ n3.\n");
    assert_eq!(sandbox.succeed("heal"), "Healed: kill n1.\n");
    sandbox.succeed("fault pause n3 --for 50ms");
    sandbox.succeed("fault stop n2 --for 1ms");
    sandbox.succeed("fault power_loss n1 --for 50ms");
    eventually("all are back", || {
        let status = up.status();
        let is_up = |node: &Value| node["state"] == "up";
        status["faults"] == json!([]) && status["nodes"].as_array().unwrap().iter().all(is_up)
    });

    sandbox.fail("fault kill n9", 2, "there is no n9");
    sandbox.fail("fault explode n1", 2, "explode");
    sandbox.fail("heal 7", 2, "no fault 7");
    sandbox.fail("get x --from mars", 2, "use one of");
    let folder = up.folder();
    sandbox.succeed("down");
    assert!(!folder.exists() && up.process.wait().unwrap().success());
    assert_eq!(sandbox.survivors(), [] as [PathBuf; 0]);
}

#[test]
fn two_clusters_stand_side_by_side() {
    let sandbox = Sandbox::new();
    let mut one = Up::start(&sandbox, "one", "--sizes 1 --set network=none");
    let _two = Up::start(&sandbox, "two", "--system leaderless --engine relay");
    sandbox.fail("up p.yaml --name one", 2, "already up");
    sandbox.fail("up p.yaml --name ../one", 2, "letters, digits");
    sandbox.fail("get x", 2, "choose one of one, two");
    succeed_eventually(&sandbox, "put x 1 --name one");
    assert_eq!(sandbox.succeed("get x --name two"), "");

    let folder = one.folder();
    kill(Pid::from_raw(one.process.id().cast_signed()), Signal::SIGINT).unwrap();
    assert!(one.process.wait().unwrap().success() && !folder.exists());
    assert!(sandbox.succeed("status").starts_with("two: leaderless"));

    // Others could swap the socket in a folder that is open to them.
    fs::set_permissions(folder.parent().unwrap(), Permissions::from_mode(0o777)).unwrap();
    sandbox.fail("status", 3, "yours alone");
}

#[test]
fn etcdctl_runs_in_a_place_and_meets_its_faults() {
    let Some(sandbox) = Sandbox::with(&["etcd", "etcdctl"]) else { return };
    let up = Up::start(&sandbox, "default", "--system etcd");
    succeed_eventually(&sandbox, "exec west -- etcdctl put colour blue");
    assert_eq!(sandbox.succeed("get colour"), "blue\n");

    // Cut off, a member still gives its status and its own copy, but commits nothing.
    let local = "exec west -- sh -c 'ETCDCTL_ENDPOINTS=$QUORUMBOX_N2 \
                 etcdctl get colour --consistency=s --print-value-only'";
    eventually("n2 has it", || sandbox.succeed(local) == "blue\n");
    sandbox.succeed("fault isolate west");
    eventually("n2 gives its status", || up.status()["nodes"][1]["applied"].is_u64());
    assert_eq!(sandbox.succeed(local), "blue\n");
    sandbox.fail("exec west -- etcdctl --command-timeout=300ms put colour red", 1, "deadline");
    sandbox.succeed("heal");

    sandbox.succeed("fault disk '{nodes: [n1, n2, n3], fsync: stalled}'");
    sandbox.fail("exec east -- etcdctl --command-timeout=300ms put colour red", 1, "deadline");
    sandbox.succeed("heal");
    succeed_eventually(&sandbox, "put colour green");
}

#[test]
fn a_killed_orchestrator_leaves_no_process_and_blocks_no_successor() {
    let Some(sandbox) = Sandbox::with(&[]) else { return };
    // Each server has a child, and a hang-up ends neither.
    let server = "-- sh -c 'trap \"\" HUP; sleep 120 & echo \"$0\" > \"$1/said\"; wait' \
                  '{name} $(true); {others:{number}}' {data}";
    let up = Up::start(&sandbox, "default", server);
    let folder = up.folder();
    for (node, said) in [("n1", "n1 $(true); 2,3\n"), ("n2", "n2 $(true); 1,3\n")] {
        let read = || fs::read_to_string(folder.join(node).join("said")).unwrap_or_default();
        eventually("the server has its arguments", || read() == said);
    }
    sandbox.fail("get x", 2, "no adapter");
    sandbox.succeed("fault pause n2");
    drop(up);
    eventually("no process is left", || sandbox.survivors().is_empty());

    let _successor = Up::start(&sandbox, "default", "--sizes 1");
    assert!(!folder.join("n2").exists());
}

/// Kills n3, lets `tamper` change its records, moves the others on, and sees n3 repaired.
fn a_follower_is_repaired_after(tamper: impl FnOnce(&mut Vec<Record>)) {
    let sandbox = Sandbox::new();
    let up = Up::start(&sandbox, "default", "--set raft.election_timeout=1s");
    let progress = |node: usize| {
        let node = &up.status()["nodes"][node];
        (node["last_index"].as_u64(), node["applied"].as_u64())
    };
    (0..6).for_each(|value| succeed_eventually(&sandbox, &format!("put before {value}")));
    eventually("every node has the writes", || {
        progress(1) == progress(0) && progress(2) == progress(0)
    });
    sandbox.succeed("fault kill n3");
    eventually("n3 has let go of its disk", || sandbox.nodes().len() == 2);

    let mut disk = FileStore::open(up.folder().join("n3")).unwrap();
    let mut records = read_records(&disk).unwrap();
    tamper(&mut records);
    rewrite_records(&mut disk, records).unwrap();
    // The node is another user if the tests run as root.
    for file in fs::read_dir(up.folder().join("n3")).unwrap() {
        fs::set_permissions(file.unwrap().path(), Permissions::from_mode(0o666)).unwrap();
    }

    sandbox.succeed("fault transfer n2");
    eventually("n2 leads", || up.status()["leader"] == "n2");
    succeed_eventually(&sandbox, "put after 1");
    sandbox.succeed("heal");
    eventually("n3 has caught up", || progress(2) == progress(1));
    sandbox.succeed("fault transfer n3");
    eventually("n3 leads", || up.status()["leader"] == "n3");
    assert_eq!([sandbox.succeed("get before"), sandbox.succeed("get after")], ["5\n", "1\n"]);
}

#[test]
fn a_follower_whose_log_was_shortened_is_repaired() {
    a_follower_is_repaired_after(|records| records.truncate(records.len() - 3));
}

#[test]
fn a_follower_that_was_given_a_stale_suffix_is_repaired() {
    a_follower_is_repaired_after(|records| {
        let Some(Record::Entries { first, entries, commit_index }) = records.last() else {
            panic!("a write came last")
        };
        let stale = vec![Entry { term: entries[0].term, payload: Payload::Noop }; 50];
        records.push(Record::Entries {
            first: Index(first.0 + entries.len() as u64),
            entries: stale.into_iter().collect(),
            commit_index: *commit_index,
        });
    });
}
