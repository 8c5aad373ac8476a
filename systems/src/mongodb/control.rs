//! Reads members' states, and moves the primary. Each member is asked from its own host, so no cut
//! stops this.

use std::time::Duration;

use bson::{Document, doc};
use quorumbox_node::NodeId;
use tokio::time::{sleep, timeout};
use xxhash_rust::xxh3::xxh3_64;

use super::commands::{COLLECTION, DATABASE, found};
use super::member::{Member, is};
use super::replica_set::ReplicaSet;
use crate::server::{POLL_INTERVAL, Report};

/// How long a primary that steps down waits for secondaries to catch up.
const CATCH_UP_SECS: i32 = 5;
/// How long it then leaves the election to its successor.
const STEP_DOWN_SECS: i32 = 15;

pub(super) async fn status(set: &ReplicaSet, member: &Member, with_digest: bool) -> Option<Report> {
    let hello = member.hello().await?;
    if !set.formation.is_done() {
        set.formation.step(member, &hello, report(set, member.node, &hello).applied).await;
        return Some(Report { term: Some(0), ..Report::default() });
    }
    if is(&hello, "arbiterOnly") {
        return arbiter_report(set, member).await;
    }
    let report = report(set, member.node, &hello);
    if !with_digest {
        return Some(report);
    }
    let applied = last_write(member).await?;
    let hashes = member.run(DATABASE, doc! {"dbHash": 1, "collections": [COLLECTION]}).await?;
    let digest = xxh3_64(hashes.get_str("md5").ok()?.as_bytes());
    Some(Report { applied, digest: Some(digest), ..report })
}

/// `hello` gives the term of a member's last entry. A new primary writes one before it takes writes.
pub(super) fn report(set: &ReplicaSet, node: NodeId, hello: &Document) -> Report {
    let leader = if is(hello, "isWritablePrimary") {
        Some(node)
    } else {
        let named = hello.get_str("primary").ok().and_then(|name| set.member(name));
        named.filter(|&primary| is(hello, "secondary") && primary != node)
    };
    let last = hello.get_document("lastWrite").and_then(|last| last.get_document("opTime")).ok();
    Report {
        leader,
        term: Some(last.and_then(|last| term_in(last, "t")).unwrap_or(0)),
        applied: last.and_then(position).unwrap_or(0),
        digest: None,
    }
}

/// An arbiter has no entries. It knows the primary of its term by the configuration, which each new
/// primary stamps with that term.
async fn arbiter_report(set: &ReplicaSet, member: &Member) -> Option<Report> {
    let status = member.run("admin", doc! {"replSetGetStatus": 1}).await?;
    let term = term_in(&status, "term").unwrap_or(0);
    let mut members = status.get_array("members").ok()?.iter().filter_map(|it| it.as_document());
    let primary = members.find(|member| {
        member.get_str("stateStr").is_ok_and(|state| state == "PRIMARY")
            && term_in(member, "configTerm") == Some(term)
    });
    let leader = primary.and_then(|primary| set.member(primary.get_str("name").ok()?));
    Some(Report { leader, term: Some(term), ..Report::default() })
}

/// The position of the last write to a key. An idle primary logs a no-op every ten seconds, so by
/// the end of their oplogs, replicas that will never agree would seem to be still on their way.
async fn last_write(member: &Member) -> Option<u64> {
    let find = doc! {
        "find": "oplog.rs",
        "filter": {"ns": format!("{DATABASE}.{COLLECTION}")},
        "projection": {"ts": 1},
        "sort": {"$natural": -1},
        "limit": 1,
        "$readPreference": {"mode": "nearest"},
    };
    Some(found(&member.run("local", find).await?).and_then(position).unwrap_or(0))
}

/// MongoDB's own handoff picks the successor itself. `force` turns it off, and the primary still
/// waits for secondaries to catch up.
pub(super) async fn transfer(set: &ReplicaSet, primary: &Member, to: NodeId) {
    let step_down = doc! {
        "replSetStepDown": STEP_DOWN_SECS,
        "secondaryCatchUpPeriodSecs": CATCH_UP_SECS,
        "force": true,
    };
    if primary.run("admin", step_down).await.is_none() {
        return;
    }
    let successor = set.reach(set.hosts[to.position()], to);
    let win = async {
        while !successor.step_up().await {
            sleep(POLL_INTERVAL).await;
        }
    };
    _ = timeout(Duration::from_secs(CATCH_UP_SECS as u64), win).await;
    // It must be free to stand in the next failover.
    primary.run("admin", doc! {"replSetFreeze": 0}).await;
}

/// It may have either width, and is -1 before the first election.
fn term_in(document: &Document, key: &str) -> Option<u64> {
    let number = document.get(key)?;
    number.as_i64().or(number.as_i32().map(i64::from))?.try_into().ok()
}

/// An entry's second, followed by six digits for its number within that second.
fn position(entry: &Document) -> Option<u64> {
    let timestamp = entry.get_timestamp("ts").ok()?;
    Some(u64::from(timestamp.time) * 1_000_000 + u64::from(timestamp.increment.min(999_999)))
}
