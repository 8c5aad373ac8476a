//! A real server's processes: faults reach them all, and none is left behind.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, geteuid};
use quorumbox_systems::server::{NodeSetup, Program};
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, eventually};

/// How quorumbox is run in a sandbox.
#[derive(Clone, Copy)]
pub(crate) struct Host<'a> {
    pub(crate) sandbox: &'a Sandbox,
    /// The value of `QUORUMBOX_WITHOUT`.
    pub(crate) without: &'a str,
    pub(crate) as_root: bool,
}

impl<'a> Host<'a> {
    pub(crate) fn new(sandbox: &'a Sandbox, without: &'a str) -> Self {
        Self { sandbox, without, as_root: false }
    }

    pub(crate) fn command(self, line: &str) -> Command {
        let mut command = self.sandbox.command(line);
        command.env("QUORUMBOX_WITHOUT", self.without);
        if self.as_root {
            command.uid(0).gid(0);
        }
        command
    }

    pub(crate) fn succeed(self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Keeps a cluster of one node.
    pub(crate) fn up(self, arguments: &str) -> Up {
        let mut command = self.command(&format!("up p.yaml --sizes 1 {arguments}"));
        let mut up = Up(command.stderr(Stdio::null()).spawn().unwrap());
        eventually("it is up", || {
            assert_eq!(up.0.try_wait().unwrap(), None);
            self.command("status").output().unwrap().status.success()
        });
        up
    }
}

/// Dropping it SIGKILLs the orchestrator.
pub(crate) struct Up(Child);

impl Drop for Up {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// The text of a file in the sandbox, once it has this many lines.
pub(crate) fn lines_of(sandbox: &Sandbox, name: &str, count: usize) -> String {
    let read = || fs::read_to_string(sandbox.path(name)).unwrap_or_default();
    eventually(&format!("{name} has {count} lines"), || read().matches('\n').count() >= count);
    read()
}

/// The state of each `sleep` that was started in the sandbox: S if it runs, and T if it is paused.
fn sleepers(sandbox: &Sandbox) -> String {
    let state = |process: PathBuf| {
        let stat = fs::read_to_string(process.join("stat")).ok()?;
        stat.split_once("(sleep) ")?.1.chars().next()
    };
    sandbox.survivors().into_iter().filter_map(state).collect()
}

#[test]
fn faults_reach_a_daemon_that_left_its_session() {
    for without in ["", "namespaces"] {
        let Some(sandbox) = Sandbox::with(&["setsid"]) else { return };
        sandbox.write("server.sh", "(setsid sleep 120 &); exec sleep 121");
        let up = Host::new(&sandbox, without).up("-- sh server.sh");
        eventually("both run", || sleepers(&sandbox) == "SS");
        let status: Value = sandbox.succeed("status --json").parse().unwrap();
        let pid = &status["nodes"][0]["pid"];
        assert_eq!(fs::read(format!("/proc/{pid}/cmdline")).unwrap(), b"sleep\x00121\x00");
        for (command, states) in [
            ("fault pause n1", "TT"),
            ("heal", "SS"),
            ("fault kill n1", ""),
            ("heal", "SS"),
            ("fault stop n1", ""),
            ("heal", "SS"),
            ("fault pause n1", "TT"),
        ] {
            sandbox.succeed(command);
            eventually(command, || sleepers(&sandbox) == states);
        }
        drop(up);
        eventually("no process is left", || sandbox.survivors().is_empty());
    }
}

#[test]
fn a_node_has_its_own_name_and_shared_memory() {
    let Some(sandbox) = Sandbox::with(&["ipcmk", "getent"]) else { return };
    sandbox.write(
        "server.sh",
        "found=$(ls /dev/shm; ipcs -m | grep 0x); touch /dev/shm/left; ipcmk -M 4096
         echo $(uname -n) $(getent hosts n1 | grep -c $1) [$found] >> said; exec sleep 120",
    );
    let _up = Host::new(&sandbox, "").up("-- sh server.sh {ip}");
    lines_of(&sandbox, "said", 1);
    sandbox.succeed("fault kill n1");
    sandbox.succeed("heal");
    assert_eq!(lines_of(&sandbox, "said", 2), "n1 1 []\nn1 1 []\n");
}

#[test]
fn a_program_that_ends_is_named() {
    let Some(sandbox) = Sandbox::with(&[]) else { return };
    sandbox.fail("run p.yaml --client 'sleep 120' -- sh -c 'exit 7'", 3, "sh exited with status 7");
    sandbox.fail("run p.yaml --client 'sleep 120' -- ./absent", 3, "cannot run ./absent");
    eventually("no process is left", || sandbox.survivors().is_empty());
}

/// Starts a supervisor as a cluster would, and as the tests' own user. The file is its lock.
fn supervise(sandbox: &Sandbox, setup: &NodeSetup, has_namespaces: bool) -> (Child, File) {
    let (folder, lock_file) = (sandbox.path("private/n1"), sandbox.path("lock"));
    fs::create_dir_all(&folder).unwrap();
    fs::set_permissions(sandbox.path("private"), PermissionsExt::from_mode(0o700)).unwrap();
    let lock = File::create(&lock_file).unwrap();
    lock.lock().unwrap();
    let launch = json!({
        "setup": setup, "name": "n1", "hosts": "", "folder": folder, "lock_file": lock_file,
        "has_namespaces": has_namespaces, "uses_fuse": false, "uses_seccomp": false,
    });
    sandbox.write("launch", &launch.to_string());
    let mut command = Command::new(sandbox.path("quorumbox"));
    (command.args(["launch", "node"]).arg(sandbox.path("launch")).spawn().unwrap(), lock)
}

fn shell(script: &str) -> Program {
    Program::new("sh").args(["-c", script])
}

#[test]
fn steps_run_once_and_programs_stop_in_order() {
    let Some(sandbox) = Sandbox::with(&[]) else { return };
    let server = |name: &str, delay: &str| {
        let on_term = format!("sleep {delay}; echo {name} >> said; exit");
        shell(&format!("trap '{on_term}' TERM; echo up >> said; sleep 120 & wait"))
    };
    let setup = NodeSetup {
        files: vec![("etc/word".into(), "before\n".to_owned())],
        before: vec![shell("cat etc/word >> said")],
        programs: vec![server("slow", "0.2"), server("quick", "0")],
        after: vec![shell("[ $(grep -c up said) -ge 2 ] && echo after >> said")],
        ..NodeSetup::default()
    };
    for lines in [4, 8] {
        let (mut node, _lock) = supervise(&sandbox, &setup, true);
        lines_of(&sandbox, "private/n1/said", lines);
        let progress = || fs::metadata(sandbox.path("private/n1.progress")).unwrap().len();
        eventually("the last step is noted", || progress() == 1);
        kill(Pid::from_raw(node.id().cast_signed()), Signal::SIGTERM).unwrap();
        assert!(node.wait().unwrap().success());
        assert_eq!(sandbox.survivors(), [] as [PathBuf; 0]);
    }
    let said = lines_of(&sandbox, "private/n1/said", 10).replace('\n', " ");
    assert_eq!(said, "before up up after slow quick up up slow quick ");
}

#[test]
fn a_server_that_refuses_root_reaches_its_folder_as_another_user() {
    for has_namespaces in [true, false] {
        let Some(sandbox) = Sandbox::with(&[]) else { return };
        let script = shell(r#"[ -w "$PWD" ] && id -u >> "$PWD/said""#);
        let (before, programs) = (vec![script.clone()], vec![script]);
        let setup = NodeSetup { before, programs, refuses_root: true, ..NodeSetup::default() };
        let (mut node, _lock) = supervise(&sandbox, &setup, has_namespaces);
        assert!(node.wait().unwrap().success());
        let user = if geteuid().is_root() { 65534 } else { geteuid().as_raw() };
        assert_eq!(lines_of(&sandbox, "private/n1/said", 2), format!("{user}\n{user}\n"));
    }
}
