//! Changes of role, read from etcd's log as it writes them. Polling its status would blur them.

use std::path::PathBuf;
use std::task::{Context, Poll};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use anyhow::Result;
use futures_util::StreamExt;
use nix::sys::stat::Mode;
use quorumbox_engine::experiment::Input;
use quorumbox_engine::live::Clock;
use quorumbox_node::{Event, NodeId, Role, Term, Time};
use serde::Deserialize;
use tokio::net::unix::pipe;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use super::member_ids::MemberIds;

/// The named pipe, in a node's folder, that gets a copy of its log.
pub(super) const PIPE: &str = "log.pipe";
/// etcd 3.4 rounds its times down to this.
const STAMP_RESOLUTION: Duration = Duration::from_millis(1);
/// A line may quote a request's key, but never its value.
const MAX_LINE_BYTES: usize = 16 << 20;

pub(super) struct Log {
    node: NodeId,
    ids: MemberIds,
    path: PathBuf,
    /// With a writer of its own, or the pipe would read as ended before etcd has opened it.
    pipe: Option<(FramedRead<pipe::Receiver, AnyDelimiterCodec>, pipe::Sender)>,
    last_role: Option<(Role, Term)>,
}

#[derive(Deserialize)]
struct Line<'a> {
    ts: &'a str,
    msg: &'a str,
}

#[derive(Debug, PartialEq, Eq)]
enum LogEvent {
    Became { member: u64, role: Role, term: Term },
    Follows { leader: u64, term: Term },
}

impl Log {
    /// Makes a new pipe, so that lines from the node's previous process are not read.
    pub(super) fn new(path: PathBuf, node: NodeId, ids: MemberIds) -> io::Result<Self> {
        if path.exists() {
            fs::remove_file(&path)?;
        }
        nix::unistd::mkfifo(&path, Mode::S_IRUSR | Mode::S_IWUSR)?;
        Ok(Self { node, ids, path, pipe: None, last_role: None })
    }

    /// Until this is called, etcd waits at its very start, where it opens its log.
    pub(super) fn open(&mut self) -> io::Result<()> {
        if self.pipe.is_none() {
            let options = pipe::OpenOptions::new();
            let codec =
                AnyDelimiterCodec::new_with_max_length(b"\n".into(), vec![], MAX_LINE_BYTES);
            let lines = FramedRead::new(options.open_receiver(&self.path)?, codec);
            self.pipe = Some((lines, options.open_sender(&self.path)?));
        }
        Ok(())
    }

    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        clock: Clock,
        inputs: &mut Vec<(Time, Input)>,
    ) -> Result<()> {
        while let Some((lines, _)) = &mut self.pipe
            && let Poll::Ready(Some(line)) = lines.poll_next_unpin(cx)
        {
            let line = line?;
            // The lines that matter have no escapes, so those that cannot be borrowed do not.
            let Ok(Line { ts, msg }) = serde_json::from_slice(&line) else { continue };
            if let Some(event) = parse_message(msg).and_then(|event| self.event(event)) {
                let at = Duration::from(clock.now()).saturating_sub(least_age(ts));
                inputs.push((at.into(), Input::Event(self.node, event)));
            }
        }
        Ok(())
    }

    fn event(&mut self, event: LogEvent) -> Option<Event> {
        match event {
            LogEvent::Became { member, role, term } => {
                self.ids.insert(self.node, member);
                let changed = self.last_role.replace((role, term)) != Some((role, term));
                changed.then_some(Event::Role { role, term })
            }
            LogEvent::Follows { leader, term } => {
                let leader = self.ids.node(leader).filter(|&leader| leader != self.node)?;
                Some(Event::Follows { leader, term })
            }
        }
    }
}

/// A line normally arrives within microseconds, which is finer than its stamp. The stamp counts
/// where it proves that the line has waited.
fn least_age(stamp: &str) -> Duration {
    let latest = humantime::parse_rfc3339(stamp).map(|time| time + STAMP_RESOLUTION);
    latest.ok().and_then(|time| SystemTime::now().duration_since(time).ok()).unwrap_or_default()
}

/// The wording is that of raft.go and node.go in etcd's Raft library.
fn parse_message(message: &str) -> Option<LogEvent> {
    let (what, term) = message.rsplit_once(" at term ")?;
    let term = Term(term.parse().ok()?);
    let id = |hex| u64::from_str_radix(hex, 16).ok();
    Some(match what.split(' ').collect::<Vec<_>>()[..] {
        [member, "became", role] => {
            let role = match role {
                "follower" => Role::Follower,
                "pre-candidate" => Role::PreCandidate,
                "candidate" => Role::Candidate,
                "leader" => Role::Leader,
                _ => return None,
            };
            LogEvent::Became { member: id(member)?, role, term }
        }
        ["raft.node:", _, "elected", "leader", leader]
        | ["raft.node:", _, "changed", "leader", "from", _, "to", leader] => {
            LogEvent::Follows { leader: id(leader)?, term }
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_changes_of_role_and_leader_are_parsed() {
        let became = LogEvent::Became { member: 0x6a, role: Role::PreCandidate, term: Term(12) };
        assert_eq!(parse_message("6a became pre-candidate at term 12"), Some(became));
        for line in [
            "raft.node: 6a elected leader ff at term 3",
            "raft.node: 6a changed leader from 1 to ff at term 3",
        ] {
            assert_eq!(
                parse_message(line),
                Some(LogEvent::Follows { leader: 0xff, term: Term(3) })
            );
        }
        assert_eq!(parse_message("raft.node: 6a lost leader ff at term 3"), None);
        assert_eq!(parse_message("6a is starting a new election at term 3"), None);
    }

    #[test]
    fn a_line_that_waited_keeps_its_own_time() {
        let stamp = |time| humantime::format_rfc3339_millis(time).to_string();
        let second = Duration::from_secs(1);
        assert!(least_age(&stamp(SystemTime::now() - second)) >= second - STAMP_RESOLUTION);
        assert_eq!(least_age(&stamp(SystemTime::now() + second * 60)), Duration::ZERO);
    }
}
