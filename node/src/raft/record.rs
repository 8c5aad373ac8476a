//! What a node keeps on disk, and how it comes back from it.

use std::iter::once;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Raft;
use super::entry::Entries;
use super::message::Stamp;
use super::replica::Replica;
use super::snapshot::{Chunk, Chunks, Incoming};
use crate::{Checkpoint, Inconsistent, Index, NodeId, Term};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Record {
    Vote {
        term: Term,
        vote: Option<NodeId>,
    },
    /// Replaces the log from `first` on. What was committed before it lets recovery apply entries
    /// as it reads them, instead of holding them all.
    Entries {
        first: Index,
        entries: Entries,
        commit: Index,
    },
    /// Part of a snapshot, which replaces the state and the log once its last chunk is read.
    Chunk(Arc<Chunk>),
}

impl Replica {
    pub(super) fn replay(&mut self, record: Record) -> Result<(), Inconsistent> {
        match record {
            Record::Vote { term, .. } if term < self.term => {
                return Err(Inconsistent(format!("term {term} follows term {}", self.term)));
            }
            Record::Vote { term, vote } => (self.term, self.vote) = (term, vote),
            Record::Entries { first, entries, commit } => {
                self.replay_entries(first, entries, commit)?;
            }
            Record::Chunk(chunk) => {
                if chunk.number == 0 {
                    self.incoming = Some((self.term, Stamp::default(), Incoming::default()));
                } else if self.incoming.is_none() {
                    return Err(Inconsistent("a snapshot lacks its first chunk".into()));
                }
                self.stage(&chunk);
            }
        }
        Ok(())
    }

    fn replay_entries(
        &mut self,
        first: Index,
        entries: Entries,
        commit: Index,
    ) -> Result<(), Inconsistent> {
        let (last, committed) = (self.log.last().index, commit.max(self.commit));
        if first > last + 1 || first <= committed {
            return Err(Inconsistent(format!(
                "entry {first} cannot follow a log of {last} entries, {committed} of them committed"
            )));
        }
        self.splice(first, entries);
        self.commit = committed;
        let unapplied = self.log.iter_from(self.machine.applied.index + 1);
        for (_, entry) in unapplied.take_while(|&(index, _)| index <= committed) {
            self.machine.apply(entry, &self.config);
        }
        self.compact(|_| committed);
        Ok(())
    }

    pub(super) fn checkpoint(&self) -> Checkpoint<Raft> {
        let chunks = |machine| Chunks::new(machine, self.config.snapshot_chunk_bytes);
        let record = |chunk| Record::Chunk(Arc::new(chunk));
        let commit = self.applied();
        let unapplied: Vec<_> = (self.log.runs_from(commit + 1))
            .map(|(first, entries)| Record::Entries { first, entries, commit })
            .collect();
        // The rest of a snapshot that is arriving will be written after the checkpoint.
        let incoming = self.incoming.as_ref().map(|(.., incoming)| chunks(&incoming.partial));
        let unfinished = incoming.into_iter().flatten().map(move |mut chunk| {
            chunk.summary = None;
            record(chunk)
        });
        Box::new(
            once(Record::Vote { term: self.term, vote: self.vote })
                .chain(chunks(&self.machine).map(record))
                .chain(unapplied)
                .chain(unfinished),
        )
    }
}
