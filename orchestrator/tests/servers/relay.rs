//! Real servers on the relay engine, and what `doctor` says about them.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::net::TcpStream;
use std::process::Child;

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_failed, eventually, measure};

/// A user with no mapping in its namespace may make no other, like any user in stock Docker.
const WITH_NO_NAMESPACES: &str = "unshare --user ./quorumbox";

struct Up(Child);

impl Drop for Up {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[test]
fn without_namespaces_etcd_meets_the_links_delays_before_and_after_a_restart() {
    let Some(sandbox) = Sandbox::with(&["etcd", "unshare"]) else { return };
    let cell = measure(&mut sandbox.shell(&format!(
        "{WITH_NO_NAMESPACES} run p.yaml --system etcd --json --out out --attempts 1 \
         --set network.other.rtt=40ms --set disk.fsync=real --set workload.duration=3s \
         --set 'faults=[{{at: 500ms, for: 800ms, kill: leader}}]'"
    )));
    assert_eq!((&cell["verdict"], &cell["broken"]), (&json!("linearizable"), &json!([])));
    assert!(!cell.to_string().contains("unknown dialler"), "{cell}");
    let summary = fs::read_to_string(sandbox.path("out/summary.json")).unwrap();
    assert!(summary.contains(r#""engine": "relay""#));

    let history = fs::read_to_string(sandbox.path("out/etcd-n3/history.jsonl")).unwrap();
    let history = history.lines().map(|line| line.parse::<Value>().unwrap());
    let writes: Vec<_> =
        history.filter(|it| it["op"] == "write" && it["outcome"] == "ok").collect();
    assert!(writes.len() >= 20);
    for write in writes {
        let nanos = write["complete"].as_u64().unwrap() - write["invoke"].as_u64().unwrap();
        assert!(nanos >= 40_000_000, "faster than a round trip: {write}");
    }
    eventually("no process is left", || sandbox.survivors().is_empty());
}

#[test]
fn an_isolated_leader_is_cut_off_from_members_and_from_clients_that_discover_it() {
    let Some(sandbox) = Sandbox::with(&["etcd", "etcdctl"]) else { return };
    let succeeds = |line: &str| sandbox.command(line).output().unwrap().status.success();
    let status = || sandbox.succeed("status --json").parse::<Value>().unwrap();
    let mut up = sandbox.command("up p.yaml --system etcd --engine relay --set raft={}");
    let _up = Up(up.stderr(File::create(sandbox.path("said")).unwrap()).spawn().unwrap());
    eventually("it takes a write", || succeeds("exec west -- etcdctl put colour blue"));

    let members = sandbox.succeed("exec west -- etcdctl member list");
    let n1 = members.lines().find(|line| line.contains(" n1,")).unwrap();
    let advertised = n1.split(", ").nth(4).unwrap().trim_start_matches("http://");
    let read_n1 = |from| {
        format!(
            "exec {from} -- env ETCDCTL_ENDPOINTS={advertised} \
             etcdctl get colour --consistency=s --print-value-only"
        )
    };
    eventually("n1 has it", || sandbox.succeed(&read_n1("west")) == "blue\n");

    assert_eq!(status()["leader"], "n1");
    sandbox.succeed("fault isolate east");
    eventually("another leads", || matches!(status()["leader"].as_str(), Some("n2" | "n3")));
    eventually("the others write on", || succeeds("put colour red --from west"));
    sandbox.fail(&format!("{} --command-timeout=1s", read_n1("west")), 1, "deadline");
    sandbox.fail("exec east -- etcdctl --command-timeout=1s get colour", 1, "deadline");
    assert_eq!(sandbox.succeed(&read_n1("east")), "blue\n");

    let said = || fs::read_to_string(sandbox.path("said")).unwrap();
    assert!(!said().contains("refused"));
    let refusal = TcpStream::connect(advertised).unwrap().read(&mut [0]).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::ConnectionReset);
    eventually("the refusal is told", || said().contains("Start clients with `quorumbox exec`"));

    sandbox.succeed("heal");
    eventually("n1 catches up", || sandbox.succeed(&read_n1("east")) == "red\n");
}

#[test]
fn a_server_that_cannot_advertise_is_refused_with_the_remedy() {
    let Some(sandbox) = Sandbox::with(&["unshare"]) else { return };
    sandbox.fail("up p.yaml --engine relay -- sleep 60", 3, "leave out --engine relay");
    let output = sandbox.shell(&format!("{WITH_NO_NAMESPACES} up p.yaml -- sleep 60")).output();
    assert_failed(&output.unwrap(), 3, "could not create a user namespace");
}

#[test]
fn doctor_gives_each_servers_program_or_its_install_command() {
    let Some(sandbox) = Sandbox::with(&["etcd"]) else { return };
    let diagnosis: Value = sandbox.succeed("doctor --json").parse().unwrap();
    let etcd = &diagnosis["servers"][0];
    assert_eq!((&etcd["system"], &etcd["problem"]), (&json!("etcd"), &Value::Null));
    assert!(etcd["programs"][0]["path"].as_str().unwrap().ends_with("/etcd"));
    assert!(etcd["programs"][0]["version"].as_str().unwrap().starts_with("3."));

    let output = sandbox
        .command("doctor")
        .env("PATH", "/absent")
        .env("QUORUMBOX_WITHOUT", "fuse,seccomp")
        .output()
        .unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && text.contains("apt install etcd-server"), "{text}");
    assert!(text.contains("add --set disk.fsync=real"), "{text}");
}

#[test]
fn the_apparmor_profile_names_this_program_and_no_other() {
    let sandbox = Sandbox::new();
    fs::hard_link(sandbox.path("quorumbox"), sandbox.path("my *box")).unwrap();
    let profile = sandbox.shell("'./my *box' doctor --apparmor").output().unwrap().stdout;
    let path = fs::canonicalize(sandbox.path("my *box")).unwrap().display().to_string();
    let rule = format!("\"{}\" flags=(unconfined) {{\n  userns,", path.replace('*', "\\*"));
    assert!(String::from_utf8(profile).unwrap().contains(&rule));
}
