//! The table that makes a retried write apply once (Ongaro's dissertation, §6.3). It is part of the
//! replicated state, so every node opens and expires the same sessions at the same index.
//!
//! A session opens with its first write. That write could also be a late copy from an expired
//! session, so it carries an index from before it was first sent. If no session that was used after
//! that index has expired, the write is certainly new.

use serde::{Deserialize, Serialize};

use super::map::Map;
use super::{Proposal, SessionId};
use crate::{Index, Value};

/// Every node computes this and only the leader needs an `Outcome`, so it is kept small.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum WriteResult {
    /// The stored format does not use tag 0.
    Unused(Never),
    Written,
    Mismatch(Box<Option<Value>>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Never {}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Session {
    sequence: u64,
    /// The index of its latest write.
    used: Index,
    result: WriteResult,
}

#[derive(Clone, Default)]
pub(super) struct Sessions {
    pub(super) open: Map<SessionId, Session>,
    /// No session that has expired was used after this index.
    pub(super) expired: Index,
    /// The sum of the indexes at which the open sessions were last used.
    pub(super) hash: u64,
}

impl Session {
    /// Roughly its size in memory.
    pub(super) fn weight(&self) -> usize {
        const FIXED: usize = 40;
        let WriteResult::Mismatch(found) = &self.result else { return FIXED };
        FIXED + found.as_deref().map_or(0, <[u8]>::len)
    }
}

impl Sessions {
    /// Runs `write` unless it has run before, and returns its result. `None` means that the
    /// session can no longer tell whether it has run, and then no later copy runs either.
    #[inline]
    pub(super) fn once(
        &mut self,
        proposal: &Proposal,
        index: Index,
        write: impl FnOnce() -> WriteResult,
    ) -> Option<WriteResult> {
        let (id, sequence) = (proposal.request_id.session, proposal.request_id.sequence);
        let session = self.open.get_mut(&id);
        match &session {
            Some(session) if sequence == session.sequence => return Some(session.result.clone()),
            Some(session) if sequence < session.sequence => return None,
            None if proposal.sent_after < self.expired => return None,
            _ => {}
        }
        let result = write();
        let latest = Session { sequence, used: index, result: result.clone() };
        match session {
            Some(session) => {
                self.hash = self.hash.wrapping_add(index.0).wrapping_sub(session.used.0);
                *session = latest;
            }
            None => self.insert(id, latest),
        }
        Some(result)
    }

    pub(super) fn insert(&mut self, id: SessionId, session: Session) {
        self.hash = self.hash.wrapping_add(session.used.0);
        self.open.insert(&id, session);
    }

    /// Keeps the most recently used sessions. Expiring in bulk saves keeping the table sorted.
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
