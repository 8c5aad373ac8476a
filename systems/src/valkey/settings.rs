//! The `valkey` section of a profile.

use std::time::Duration;

use quorumbox_model::ideal::tidy;
use quorumbox_model::settings::{Checked, Span, bounded, ensure, wait};
use quorumbox_model::system::Settings;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::definition::Context;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Valkey")]
pub(crate) struct Section {
    /// How many replicas the client waits for after each write, with WAIT.
    wait: Option<u64>,
    /// How long WAIT waits. The outcome of a write with too few replicas by then is unknown.
    wait_timeout: Option<Span>,
    /// When the append-only file is synced, or `off` for no such file.
    appendfsync: Option<AppendFsync>,
    /// The master refuses writes with fewer replicas than this.
    min_replicas_to_write: Option<u64>,
    /// A replica that has been silent for longer does not count toward min_replicas_to_write.
    min_replicas_max_lag: Option<Span>,
    /// How long a node must be silent before a Sentinel takes it to be down.
    down_after: Option<Span>,
    /// Sentinel's limit on a failover. It waits twice this long before it tries again.
    failover_timeout: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum AppendFsync {
    Off,
    No,
    Everysec,
    Always,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Valkey {
    pub(super) wait: usize,
    pub(super) wait_timeout: Duration,
    pub(super) appendfsync: AppendFsync,
    pub(super) min_replicas_to_write: usize,
    pub(super) min_replicas_max_lag: Duration,
    pub(super) down_after: Duration,
    pub(super) failover_timeout: Duration,
}

pub(super) fn resolve(written: &Section, context: &Context<'_>) -> Checked<Valkey> {
    const MILLISECONDS: (Duration, &str) = (Duration::from_millis(1), "milliseconds");
    const SECONDS: (Duration, &str) = (Duration::from_secs(1), "seconds");
    let count = |key, written| bounded(key, written, 0..=63).map(Option::unwrap_or_default);
    let time = |key, written, (unit, units): (Duration, &str), usual| -> Checked<Duration> {
        let time = wait(key, written)?.unwrap_or(usual);
        ensure!(time.as_nanos() % unit.as_nanos() == 0, at key, "Valkey takes whole {units}");
        Ok(time)
    };
    let seconds = Duration::from_secs;
    let wait_timeout = tidy(context.pace.request * 3).max(seconds(1));
    let Section { min_replicas_max_lag: max_lag, failover_timeout, .. } = *written;
    Ok(Valkey {
        wait: count("wait", written.wait)?,
        wait_timeout: time("wait_timeout", written.wait_timeout, MILLISECONDS, wait_timeout)?,
        appendfsync: written.appendfsync.unwrap_or(AppendFsync::Off),
        min_replicas_to_write: count("min_replicas_to_write", written.min_replicas_to_write)?,
        min_replicas_max_lag: time("min_replicas_max_lag", max_lag, SECONDS, seconds(10))?,
        down_after: time("down_after", written.down_after, MILLISECONDS, seconds(30))?,
        failover_timeout: time("failover_timeout", failover_timeout, MILLISECONDS, seconds(180))?,
    })
}

impl Valkey {
    pub(super) fn check_replicas(&self, replicas: usize) -> Checked<()> {
        for (key, needed) in
            [("wait", self.wait), ("min_replicas_to_write", self.min_replicas_to_write)]
        {
            ensure!(
                needed <= replicas,
                at key,
                "the master has too few replicas for any write to succeed; write at most \
                 {replicas}, or add nodes that hold data"
            );
        }
        Ok(())
    }

    pub(super) fn written(&self) -> Settings {
        Settings {
            derived: vec![("valkey.wait_timeout", Span(self.wait_timeout).into())],
            others: vec![
                ("valkey.wait", json!(self.wait)),
                ("valkey.appendfsync", json!(self.appendfsync)),
                ("valkey.min_replicas_to_write", json!(self.min_replicas_to_write)),
                ("valkey.min_replicas_max_lag", Span(self.min_replicas_max_lag).into()),
                ("valkey.down_after", Span(self.down_after).into()),
                ("valkey.failover_timeout", Span(self.failover_timeout).into()),
            ],
        }
    }
}
