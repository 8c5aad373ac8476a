//! What the tests that start clusters share: a folder, a user who is not root, and skipping.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

const NOBODY: u32 = 65534;
/// The system's own programs come first: root's may be out of another user's reach.
const SYSTEM_PATH: &str = "/usr/bin:/usr/sbin:/bin";

/// Three nodes 10 ms apart, with timeouts that keep a test short.
pub(crate) const PROFILE: &str = "
regions: {east: [a], west: [a], north: [a]}
network: {other: {rtt: 10ms}}
sizes: [3]
raft: {election_timeout: 300ms, heartbeat: 30ms}
workload: {rate: 100, warmup: 100ms, duration: 500ms, keys: 10}
";

/// A folder with `p.yaml` and the binary, in which commands run without root.
pub(crate) struct Sandbox(TempDir);

impl Sandbox {
    pub(crate) fn new() -> Self {
        let sandbox = Self(TempDir::new().unwrap());
        fs::set_permissions(sandbox.0.path(), Permissions::from_mode(0o777)).unwrap();
        let (built, own) = (env!("CARGO_BIN_EXE_quorumbox"), sandbox.path("quorumbox"));
        if fs::hard_link(built, &own).is_err() {
            // Written from this process, it could still be open in another test's child.
            assert!(Command::new("cp").arg(built).arg(own).status().unwrap().success());
        }
        sandbox.write("p.yaml", PROFILE);
        sandbox
    }

    /// `None`, after saying so, if the packet engine or one of these programs is missing.
    pub(crate) fn with(programs: &[&str]) -> Option<Self> {
        let sandbox = Self::new();
        let absent = |name: &&str| {
            !sandbox.shell(&format!("command -v {name}")).output().unwrap().status.success()
        };
        let refused = sandbox.succeed("probe-packet-engine") != "null";
        let missing = programs.iter().copied().find(absent);
        let Some(missing) = missing.or(refused.then_some("the packet engine")) else {
            return Some(sandbox);
        };
        assert!(std::env::var("CI").as_deref() != Ok("true"), "CI needs {missing}");
        let test = std::thread::current();
        // Straight to the stream, which the test harness does not capture.
        let notice = format!("SKIPPED {}: it needs {missing}\n", test.name().unwrap());
        io::stderr().write_all(notice.as_bytes()).unwrap();
        None
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
        fs::set_permissions(self.path(name), Permissions::from_mode(0o644)).unwrap();
    }

    fn program(&self, path: &Path) -> Command {
        let mut command = Command::new(path);
        command.current_dir(self.0.path()).env("TMPDIR", self.0.path()).stdin(Stdio::null());
        if nix::unistd::geteuid().is_root() {
            let path = format!("{SYSTEM_PATH}:{}", std::env::var("PATH").unwrap());
            command.uid(NOBODY).gid(NOBODY).env("PATH", path);
        }
        command
    }

    /// `line` is split as a shell would.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = self.program(&self.path("quorumbox"));
        command.args(shlex::split(line).unwrap());
        command
    }

    /// A shell in this folder, where the binary is `./quorumbox`.
    pub(crate) fn shell(&self, script: &str) -> Command {
        let mut shell = self.program("sh".as_ref());
        shell.args(["-c", script]);
        shell
    }

    /// No process is left, and nothing hidden in the result folder `out`.
    #[track_caller]
    pub(crate) fn assert_cleared_up(&self) {
        assert_eq!(self.survivors(), [] as [PathBuf; 0]);
        for file in fs::read_dir(self.path("out")).unwrap() {
            let name = file.unwrap().file_name().into_string().unwrap();
            assert!(!name.starts_with('.'), "{name} is left");
        }
    }

    pub(crate) fn succeed(&self, line: &str) -> String {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        assert!(status.success(), "{line}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    #[track_caller]
    pub(crate) fn fail(&self, line: &str, code: i32, words: &str) {
        assert_failed(&self.command(line).output().unwrap(), code, words);
    }

    /// The processes that were started here and still live.
    pub(crate) fn survivors(&self) -> Vec<PathBuf> {
        let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
        let is_ours = |process: &PathBuf| {
            fs::read_link(process.join("cwd")).is_ok_and(|cwd| cwd.starts_with(self.0.path()))
        };
        processes.map(|entry| entry.path()).filter(is_ours).collect()
    }

    /// Those of them that are built-in nodes.
    pub(crate) fn nodes(&self) -> Vec<PathBuf> {
        let is_node = |process: &PathBuf| {
            let line = fs::read_to_string(process.join("cmdline"));
            line.is_ok_and(|line| line.split('\0').nth(1) == Some("node"))
        };
        self.survivors().into_iter().filter(is_node).collect()
    }
}

#[track_caller]
pub(crate) fn assert_failed(output: &Output, code: i32, words: &str) {
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(code) && said.contains(words), "{words}: {output:?}");
}

/// The first cell of a `run --json` that broke nothing. A busy host may leave it untrusted.
#[track_caller]
#[allow(dead_code, reason = "only the tests of real servers use it")]
pub(crate) fn measure(run: &mut Command) -> Value {
    let output = run.output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(matches!(output.status.code(), Some(0 | 3)) && !said.contains("error:"), "{output:?}");
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["cells"][0].take()
}

#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}
