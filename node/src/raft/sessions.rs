//! The table that makes a retried write apply once (dissertation §6.3). It is part of the
//! replicated state, so every node opens and expires the same sessions at the same index.
//!
//! A session opens with its first write. That write could also be a late copy from a session that
//! has expired, so it names an index from before it was first sent. If no session that was used
//! after that index has expired, the write is certainly new.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::entry::{Proposal, SessionId};
use super::map::Map;
use crate::{Index, Outcome};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Session {
    sequence: u64,
    /// The index of its latest write.
    used: Index,
    outcome: Outcome,
}

#[derive(Clone, Default)]
pub(super) struct Sessions {
    pub(super) open: Map<SessionId, Session>,
    /// No session that has expired was used after this index.
    pub(super) expired: Index,
    /// The sum of the indexes at which the open sessions were last used.
    hash: u64,
}

impl Session {
    pub(super) fn weight(&self) -> usize {
        let seen = if let Outcome::Mismatch(Some(value)) = &self.outcome { value.len() } else { 0 };
        size_of::<(SessionId, Self)>() + seen
    }
}

impl Sessions {
    pub(super) fn hash(&self) -> u64 {
        self.hash
    }

    /// Runs `write` unless it has run before, and returns its outcome. `None` means that the table
    /// can no longer tell, so that neither this copy nor any later one runs.
    pub(super) fn once(
        &mut self,
        proposal: &Proposal,
        index: Index,
        write: impl FnOnce() -> Outcome,
    ) -> Option<Outcome> {
        let (id, sequence) = (proposal.ticket.session, proposal.ticket.sequence);
        let Some(session) = self.open.get_mut(&id) else {
            let outcome = (proposal.after >= self.expired).then(write)?;
            self.insert(id, Session { sequence, used: index, outcome: outcome.clone() });
            return Some(outcome);
        };
        match sequence.cmp(&session.sequence) {
            Ordering::Less => return None,
            Ordering::Equal => {}
            Ordering::Greater => {
                self.hash = self.hash.wrapping_add(index.0).wrapping_sub(session.used.0);
                *session = Session { sequence, used: index, outcome: write() };
            }
        }
        Some(session.outcome.clone())
    }

    pub(super) fn insert(&mut self, id: SessionId, session: Session) {
        self.hash = self.hash.wrapping_add(session.used.0);
        self.open.insert(&id, session);
    }

    /// Past the limit the idler half expires, so a write pays for no ordering of the table.
    pub(super) fn limit(&mut self, max_sessions: usize) {
        if self.open.len() <= max_sessions {
            return;
        }
        let mut by_use: Vec<_> =
            self.open.entries().map(|(id, session)| (session.used, id)).collect();
        let count = by_use.len() - max_sessions.div_ceil(2);
        by_use.select_nth_unstable_by_key(count - 1, |&(used, _)| used);
        self.expired = by_use[count - 1].0;
        for (_, id) in &by_use[..count] {
            let session = self.open.remove(id).expect("it was just listed");
            self.hash = self.hash.wrapping_sub(session.used.0);
        }
    }
}
