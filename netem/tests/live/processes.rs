//! Child processes: emulated syncs on an unmodified `dd`, parent-death signals, and run-queue time.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::thread;
use std::time::Duration;

use quorumbox_netem::{
    Delay, DiskChannel, EmulatedDisk, die_with_parent, now, rng, run_queue_wait,
};

use crate::Named;
use crate::support::*;

pub(crate) const TESTS: &[Named<fn()>] = named![
    both_calls_take_the_modelled_time_across_restarts,
    a_stalled_sync_can_be_killed_or_can_recover,
    a_child_dies_with_the_thread_that_spawned_it,
    threads_that_outnumber_the_cores_wait_for_one
];

fn disk(sync: Duration) -> EmulatedDisk {
    let (never_mounted, syncs) = Default::default();
    EmulatedDisk::start(never_mounted, Delay::Constant(sync), rng(1, "disk"), syncs).unwrap()
}

/// Syncing /dev/null for real would fail.
fn sync_once(disk: &EmulatedDisk, call: &str) -> Command {
    let mut dd = Command::new("dd");
    dd.args(["if=/dev/null", "of=/dev/null", "status=none", &format!("conv={call}")]);
    DiskChannel::from(disk.channel().unwrap()).intercept(&mut dd).unwrap();
    dd
}

fn is_in_sync(pid: u32) -> bool {
    let call = std::fs::read_to_string(format!("/proc/{pid}/syscall")).unwrap_or_default();
    call.starts_with(&format!("{} ", libc::SYS_fsync))
}

fn both_calls_take_the_modelled_time_across_restarts() {
    let disk = disk(ms(50));
    for call in ["fsync", "fdatasync"] {
        let start = now();
        assert!(sync_once(&disk, call).status().unwrap().success());
        assert!(now() - start >= ms(50));
    }
    assert_eq!(disk.take_lateness().len(), 2);
}

fn a_stalled_sync_can_be_killed_or_can_recover() {
    let disk = disk(Duration::from_secs(3600));
    let [mut killed, mut spared] = [(); 2].map(|()| sync_once(&disk, "fsync").spawn().unwrap());
    wait_until(|| is_in_sync(killed.id()) && is_in_sync(spared.id()));
    killed.kill().unwrap();
    assert!(!killed.wait().unwrap().success());
    assert!(spared.try_wait().unwrap().is_none());
    disk.set_delay(Delay::Constant(ms(1)));
    assert!(spared.wait().unwrap().success());
}

fn a_child_dies_with_the_thread_that_spawned_it() {
    let spawn = || {
        let mut command = Command::new("sleep");
        die_with_parent(command.arg("30"));
        command.spawn()
    };
    let mut child = thread::spawn(spawn).join().unwrap().unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGKILL));
    assert_eq!(run_queue_wait(child.id()), None);
}

fn threads_that_outnumber_the_cores_wait_for_one() {
    let wait = || run_queue_wait(std::process::id()).unwrap();
    wait_until(|| {
        thread::scope(|scope| {
            for _ in 0..2 * thread::available_parallelism().unwrap().get() {
                scope.spawn(thread::yield_now);
            }
        });
        !wait().is_zero()
    });
}
