//! The `postgres` section of a profile.

use std::time::Duration;

use quorumbox_model::settings::{Checked, Span, bounded, ensure, limits, within};
use quorumbox_model::system::Settings;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

// Patroni's own defaults and limits.
const TTL: Duration = Duration::from_secs(30);
const LOOP_WAIT_AND_RETRY_TIMEOUT: Duration = Duration::from_secs(10);
const MIN_TTL: Duration = Duration::from_secs(20);
const MIN_LOOP_WAIT: Duration = Duration::from_secs(1);
const MIN_RETRY_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Postgres")]
pub(crate) struct Section {
    /// What a commit waits for. The default is `on`.
    synchronous_commit: Option<SynchronousCommit>,
    /// Patroni's `synchronous_node_count`. The default is 1, and 0 turns `synchronous_mode` off.
    synchronous_standbys: Option<u64>,
    /// Patroni's `synchronous_mode_strict`: with no standby left, commits wait for one.
    strict: Option<bool>,
    /// How long the primary's leader key outlives its last renewal.
    ttl: Option<Span>,
    /// How often Patroni renews that key and looks at the cluster.
    loop_wait: Option<Span>,
    /// How long the primary tries to reach etcd before it demotes itself.
    retry_timeout: Option<Span>,
}

/// Each level waits for all that the one before it does.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub(super) enum SynchronousCommit {
    Off,
    Local,
    RemoteWrite,
    On,
    RemoteApply,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Postgres {
    pub(super) synchronous_commit: SynchronousCommit,
    pub(super) synchronous_standbys: usize,
    pub(super) strict: bool,
    pub(super) ttl: Duration,
    pub(super) loop_wait: Duration,
    pub(super) retry_timeout: Duration,
}

impl Section {
    pub(super) fn resolve(&self) -> Checked<Postgres> {
        let ttl = seconds("ttl", self.ttl, MIN_TTL)?.unwrap_or(TTL);
        let usual = Duration::from_secs(ttl.as_secs() / 3).min(LOOP_WAIT_AND_RETRY_TIMEOUT);
        let loop_wait = seconds("loop_wait", self.loop_wait, MIN_LOOP_WAIT)?.unwrap_or(usual);
        let retry_timeout =
            seconds("retry_timeout", self.retry_timeout, MIN_RETRY_TIMEOUT)?.unwrap_or(usual);
        let least_ttl = loop_wait + retry_timeout * 2;
        ensure!(
            least_ttl <= ttl,
            at "ttl",
            "Patroni needs loop_wait + 2 × retry_timeout to fit in it; write at least {}", Span(least_ttl)
        );
        let standbys = self.synchronous_standbys;
        let standbys = bounded("synchronous_standbys", standbys, 0..=limits::NODES)?.unwrap_or(1);
        let strict = self.strict.unwrap_or(false);
        ensure!(
            !strict || standbys > 0,
            at "strict",
            "it applies only to synchronous standbys; remove it, or write synchronous_standbys: 1"
        );
        Ok(Postgres {
            synchronous_commit: self.synchronous_commit.unwrap_or(SynchronousCommit::On),
            synchronous_standbys: standbys,
            strict,
            ttl,
            loop_wait,
            retry_timeout,
        })
    }
}

fn seconds(key: &str, written: Option<Span>, least: Duration) -> Checked<Option<Duration>> {
    let time = within(key, written, least)?;
    ensure!(time.is_none_or(|time| time.subsec_nanos() == 0), at key, "Patroni takes whole seconds");
    Ok(time)
}

impl Postgres {
    pub(super) fn written(&self) -> Settings {
        let others = vec![
            ("postgres.synchronous_commit", json!(self.synchronous_commit)),
            ("postgres.synchronous_standbys", json!(self.synchronous_standbys)),
            ("postgres.strict", json!(self.strict)),
            ("postgres.ttl", Span(self.ttl).into()),
            ("postgres.loop_wait", Span(self.loop_wait).into()),
            ("postgres.retry_timeout", Span(self.retry_timeout).into()),
        ];
        Settings { derived: Vec::new(), others }
    }
}
