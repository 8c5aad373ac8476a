//! Raft's replicated state: the key-value machine, the membership and the last entry applied.

use super::config::Config;
use super::entry::{Entry, Payload, Position};
use super::planted::planted;
use crate::Members;
use crate::kv::{self, Applied, mix};

#[derive(Clone, Default)]
pub(super) struct StateMachine {
    pub(super) last_applied: Position,
    /// A hash of every entry up to `last_applied`.
    pub(super) log_hash: u64,
    pub(super) members: Members,
    pub(super) kv: kv::Machine,
}

impl StateMachine {
    /// Applies the next entry. Only a proposal has a result.
    #[inline]
    pub(super) fn apply(&mut self, entry: &Entry, config: &Config) -> Option<Applied> {
        let index = self.last_applied.index + 1;
        self.last_applied = Position { term: entry.term, index };
        let (hash, applied) = match &entry.payload {
            Payload::Noop => (0, None),
            Payload::Members(members) => {
                self.members = members.clone();
                let lists = [&members.voters, &members.outgoing, &members.learners];
                let hashes = lists.map(|list| list.iter().fold(0, |h, id| mix([h, id.0.into()])));
                (mix(hashes), None)
            }
            Payload::Proposal(proposal) => {
                let max_sessions = (!planted!(config, ApplyTwice)).then_some(config.max_sessions);
                let (hash, applied) = self.kv.apply(proposal, index, max_sessions);
                (hash, Some(applied))
            }
        };
        self.log_hash = mix([self.log_hash, entry.term.0, hash]);
        applied
    }

    pub(super) fn digest(&self) -> u64 {
        let [pairs, sessions] = self.kv.hashes();
        mix([self.last_applied.index.0, self.log_hash, pairs, sessions])
    }
}
