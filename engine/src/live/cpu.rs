//! CPU usage, from Linux's `/proc`. A closed loop keeps every core busy by design, so this is the
//! only way to detect that another program took a share.

use std::fs;

use quorumbox_netem::descendants;

/// In clock ticks.
pub(super) struct CpuTime {
    all: u64,
    /// Spent in any program, or stolen by the hypervisor.
    used: u64,
    ours: u64,
}

impl CpuTime {
    /// This process and the calling thread's descendants count as ours, dead ones included. See
    /// proc_stat(5) and proc_pid_stat(5) for the fields.
    pub(super) fn read() -> Option<Self> {
        let children = fs::read_to_string("/proc/thread-self/children").ok()?;
        let system = fs::read_to_string("/proc/stat").ok()?;
        let [user, nice, kernel, idle, io_wait, irq, soft_irq, steal] =
            numbers(system.split_whitespace().skip(1))?;
        let used = user + nice + kernel + steal;
        let children = children.split_whitespace().filter_map(|id| id.parse().ok());
        let trees = children.flat_map(|id| descendants(id).into_iter().chain([id]));
        let ours = trees.chain([std::process::id()]).filter_map(|id| {
            let process = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
            // Its own user and kernel time, then that of the children it has reaped.
            let times: [u64; 4] = numbers(process.rsplit_once(')')?.1.split_whitespace().skip(11))?;
            Some(times.iter().sum::<u64>())
        });
        Some(Self { all: used + idle + io_wait + irq + soft_irq, used, ours: ours.sum() })
    }

    pub(super) fn foreign_share_since(&self, then: &Self) -> f64 {
        let foreign = (self.used + then.ours).saturating_sub(then.used + self.ours);
        foreign as f64 / self.all.saturating_sub(then.all).max(1) as f64
    }
}

fn numbers<'a, const N: usize>(words: impl Iterator<Item = &'a str>) -> Option<[u64; N]> {
    words.take(N).map(|word| word.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
}
