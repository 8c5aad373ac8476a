//! The table that makes a retried write apply once (dissertation §6.3). It is part of the
//! replicated state, so every node opens and expires the same sessions at the same index.
//!
//! A session opens with its first write. That write could also be a late copy from a session that
//! has expired, so it names an index from before it was first sent. If no session that was used
//! after that index has expired, the write is certainly new.

use serde::{Deserialize, Serialize};

use super::entry::{Proposal, SessionId};
use super::machine::Applied;
use super::map::Map;
use crate::Index;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Session {
    sequence: u64,
    /// The index of its latest write.
    used: Index,
    applied: Applied,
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
        let seen = match &self.applied {
            Applied::Mismatch(found) => found.as_deref().map_or(0, <[u8]>::len),
            _ => 0,
        };
        size_of::<(SessionId, Self)>() + seen
    }
}

impl Sessions {
    pub(super) fn hash(&self) -> u64 {
        self.hash
    }

    /// Runs `write` unless it has run before, and returns what became of it. Once that is
    /// [`Applied::Expired`], no later copy runs either.
    #[inline]
    pub(super) fn once(
        &mut self,
        proposal: &Proposal,
        index: Index,
        write: impl FnOnce() -> Applied,
    ) -> Applied {
        let (id, sequence) = (proposal.ticket.session, proposal.ticket.sequence);
        let session = self.open.get_mut(&id);
        match &session {
            Some(session) if sequence == session.sequence => return session.applied.clone(),
            Some(session) if sequence < session.sequence => return Applied::Expired,
            None if proposal.after < self.expired => return Applied::Expired,
            _ => {}
        }
        let applied = write();
        let latest = Session { sequence, used: index, applied: applied.clone() };
        match session {
            Some(session) => {
                self.hash = self.hash.wrapping_add(index.0).wrapping_sub(session.used.0);
                *session = latest;
            }
            None => self.insert(id, latest),
        }
        applied
    }

    pub(super) fn insert(&mut self, id: SessionId, session: Session) {
        self.hash = self.hash.wrapping_add(session.used.0);
        self.open.insert(&id, session);
    }

    /// Keeps only the sessions used last. Many go at once, so a write pays for no ordering of the table.
    pub(super) fn expire(&mut self, kept: usize) {
        let mut by_use: Vec<_> =
            self.open.entries().map(|(id, session)| (session.used, id)).collect();
        let count = by_use.len() - kept;
        by_use.select_nth_unstable_by_key(count - 1, |&(used, _)| used);
        self.expired = by_use[count - 1].0;
        for (_, id) in &by_use[..count] {
            let session = self.open.remove(id).expect("it was just listed");
            self.hash = self.hash.wrapping_sub(session.used.0);
        }
    }
}
