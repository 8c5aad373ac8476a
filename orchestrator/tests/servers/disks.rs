//! A real server's emulated disk: its syncs, its power losses, and hosts that lack a part of it.

use std::io::{self, Write};

use nix::unistd::geteuid;
use serde_json::{Value, json};

use crate::processes::{Host, lines_of};
use crate::sandbox::{Sandbox, assert_failed, eventually, measure};

const POWER_LOSS: &str = "--set leader=any --set workload.duration=1s --set workload.keys=1000
    --set 'faults=[{at: 600ms, for: 200ms, power_loss: [n1, n2, n3]}]'";

fn sandbox(programs: &[&str]) -> Option<Sandbox> {
    let sandbox = Sandbox::with(programs)?;
    sandbox.write("user.py", include_str!("disk_user.py"));
    sandbox.write("mock.py", include_str!("mock_adapter.py"));
    Some(sandbox)
}

/// Runs quorumbox as root if only root has FUSE. `None`, after saying so, if nobody has.
fn with_fuse<'a>(sandbox: &'a Sandbox, without: &'a str) -> Option<Host<'a>> {
    let users = [false].into_iter().chain(geteuid().is_root().then_some(true));
    let host = users.map(|as_root| Host { sandbox, without, as_root }).find(|host| {
        host.succeed("launch probe").parse::<Value>().unwrap()["fuse"] == json!({"Ok": null})
    });
    if host.is_none() {
        let name = std::thread::current().name().unwrap().to_owned();
        writeln!(io::stderr(), "SKIPPED {name}: it needs /dev/fuse").unwrap();
    }
    host
}

#[test]
fn every_kind_of_sync_takes_the_profiles_time() {
    for without in ["", "seccomp"] {
        let Some(sandbox) = sandbox(&["python3"]) else { return };
        let Some(host) = with_fuse(&sandbox, without) else { return };
        let _up = host.up("--set disk.fsync=100ms -- python3 user.py syncs {data}");
        for line in lines_of(&sandbox, "said", 7).lines() {
            assert!(line.split_once(' ').unwrap().1.parse::<u32>().unwrap() >= 100, "{line}");
        }
    }
}

#[test]
fn files_behave_as_on_any_disk() {
    let Some(sandbox) = sandbox(&["python3"]) else { return };
    let Some(host) = with_fuse(&sandbox, "") else { return };
    let _up = host.up("-- python3 user.py files {data}");
    assert_eq!(
        lines_of(&sandbox, "said", 4),
        "b'text' 1048576 0o100600 2\nlocked True\nb'pipe' b'socket' 2\nc pipe socket soft 300\n"
    );
}

#[test]
fn a_stalled_sync_holds_up_neither_writes_nor_a_kill() {
    let Some(sandbox) = sandbox(&["python3"]) else { return };
    let Some(host) = with_fuse(&sandbox, "") else { return };
    let _up = host.up("-- python3 user.py stall {data}");
    lines_of(&sandbox, "said", 1);
    host.succeed("fault disk '{nodes: n1, fsync: stalled}'");
    sandbox.write("go", "");
    lines_of(&sandbox, "said", 2);
    host.succeed("fault kill n1 --for 10ms");
    assert_eq!(lines_of(&sandbox, "said", 4), "started\nwrote\nstarted\nwrote\n");
    host.succeed("heal");
    assert!(lines_of(&sandbox, "said", 6).ends_with("synced\nsynced\n"));
}

#[test]
fn a_kill_keeps_unsynced_data_and_a_later_power_loss_drops_it() {
    let Some(sandbox) = sandbox(&["python3"]) else { return };
    let Some(host) = with_fuse(&sandbox, "") else { return };
    let _up = host.up("-- python3 user.py power {data}");
    for (fault, lives) in [("kill", 1), ("power_loss", 2)] {
        lines_of(&sandbox, "said", lives);
        host.succeed(&format!("fault {fault} n1 --for 10ms"));
    }
    let (kept, dropped) =
        ("['oldnew', 'new', 'new', 'o', 'new']", "['old', 'old', 'old', 'old', '']");
    assert_eq!(lines_of(&sandbox, "said", 3), format!("{kept}\n{kept}\n{dropped}\n"));
}

#[test]
fn etcd_loses_nothing_when_every_node_loses_power() {
    let Some(sandbox) = sandbox(&["etcd"]) else { return };
    let Some(host) = with_fuse(&sandbox, "") else { return };
    let cell = measure(
        &mut host.command(&format!("run p.yaml --system etcd --json --attempts 1 {POWER_LOSS}")),
    );
    assert_eq!((&cell["verdict"], &cell["lost_writes"]), (&json!("linearizable"), &json!(0)));
    assert!(cell["write"]["count"].as_u64().unwrap() > 0);
    assert!(!cell["remarks"].to_string().contains("sync"), "{}", cell["remarks"]);
    eventually("no process is left", || sandbox.survivors().is_empty());
}

#[test]
fn nats_loses_acknowledged_writes_when_every_node_loses_power() {
    let Some(sandbox) = sandbox(&["python3", "nats-server"]) else { return };
    let Some(host) = with_fuse(&sandbox, "") else { return };
    sandbox.write("nats.py", include_str!("../../../examples/nats_adapter.py"));
    let cell = measure(&mut host.command(&format!(
        "run p.yaml --json --attempts 1 {POWER_LOSS}
         --client 'python3 nats.py' -- nats-server -js -sd {{data}}
         -n {{name}} -a {{ip}} -p {{port}} -m {{admin_port}} --cluster_name box
         --cluster nats://{{peer_address}} --routes {{each:nats://{{peer_address}}}}"
    )));
    assert!(cell["lost_writes"].as_u64().unwrap() > 0, "{cell}");
    assert!(cell["remarks"].to_string().contains("acknowledges writes without syncing"));
}

fn remarks_on(host: Host<'_>, server: &str) -> String {
    let run = "run p.yaml --json --attempts 1 --sizes 2 --set leader=n2 --set workload.duration=2s";
    let run = format!("{run} --client 'python3 mock.py none' -- {server}");
    measure(&mut host.command(&run))["remarks"].to_string()
}

#[test]
fn without_fuse_the_syncs_that_escape_are_reported() {
    let Some(sandbox) = sandbox(&["python3"]) else { return };
    let host = Host::new(&sandbox, "fuse");
    let remarks = remarks_on(host, "python3 user.py syncs {data}");
    assert!(remarks.contains("(O_DSYNC or O_SYNC; RWF_DSYNC or RWF_SYNC; msync)"), "{remarks}");
    assert!(!remarks.contains("without syncing"), "that is unknown: {remarks}");
    let remarks = remarks_on(host, "sleep 120");
    assert!(remarks.contains("without syncing") && !remarks.contains("escaped"), "{remarks}");
}

#[test]
fn a_sync_outside_the_data_folder_is_reported() {
    let Some(sandbox) = sandbox(&["python3"]) else { return };
    let Some(host) = with_fuse(&sandbox, "") else { return };
    assert!(remarks_on(host, "python3 user.py syncs .").contains("outside its data folder"));
}

#[test]
fn what_the_host_cannot_do_is_refused_by_name() {
    let Some(sandbox) = sandbox(&[]) else { return };
    for (without, arguments, words) in [
        ("fuse", POWER_LOSS, "`power_loss` needs FUSE"),
        ("namespaces", "--set failover.fault=power_loss", "`power_loss` needs FUSE"),
        ("", &format!("{POWER_LOSS} --set disk.fsync=real"), "needs an emulated disk"),
        ("fuse,seccomp", "", "--set disk.fsync=real"),
    ] {
        let run = format!("run p.yaml --out out {arguments} --client cat -- sleep 120");
        assert_failed(&Host::new(&sandbox, without).command(&run).output().unwrap(), 3, words);
        assert!(!sandbox.path("out").exists());
    }
    let host = Host::new(&sandbox, "fuse");
    let _up = host.up("-- sleep 120");
    assert_failed(&host.command("fault power_loss n1").output().unwrap(), 3, "needs FUSE");
}
