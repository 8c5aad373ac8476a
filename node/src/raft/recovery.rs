//! Replays a node's records after a restart, and builds the checkpoint that replaces them.

use std::iter::once;
use std::sync::Arc;

use super::Raft;
use super::message::{Record, Seq};
use super::replica::Replica;
use super::snapshot::{self, Incoming};
use crate::{Checkpoint, ReplayError};

impl Replica {
    pub(super) fn replay(&mut self, record: Record) -> Result<(), ReplayError> {
        match record {
            Record::Vote { term, .. } if term < self.term => {
                return Err(ReplayError(format!("term {term} follows term {}", self.term)));
            }
            Record::Vote { term, voted_for } => (self.term, self.voted_for) = (term, voted_for),
            Record::Entries { first, entries, commit_index } => {
                let (last, committed) =
                    (self.log.last().index, commit_index.max(self.commit_index));
                if first > last + 1 || first <= committed {
                    return Err(ReplayError(format!(
                        "entry {first} cannot follow {last} entries, {committed} of them committed"
                    )));
                }
                self.splice(first, entries);
                self.commit_index = committed;
                let unapplied = self.log.iter_from(self.machine.last_applied.index + 1);
                for (_, entry) in unapplied.take_while(|&(index, _)| index <= committed) {
                    self.machine.apply(entry, &self.config);
                }
                self.compact(|_| committed);
            }
            Record::Chunk(chunk) => {
                if chunk.number == 0 {
                    self.incoming = Some((self.term, Seq::default(), Incoming::default()));
                } else if self.incoming.is_none() {
                    return Err(ReplayError("a snapshot lacks its first chunk".into()));
                }
                self.add_chunk(&chunk);
            }
        }
        Ok(())
    }

    pub(super) fn checkpoint(&self) -> Checkpoint<Raft> {
        let chunks = |machine| snapshot::chunks(machine, self.config.snapshot_chunk_bytes);
        let record = |chunk| Record::Chunk(Arc::new(chunk));
        let commit_index = self.last_applied();
        let unapplied: Vec<_> = (self.log.runs_from(commit_index + 1))
            .map(|(first, entries)| Record::Entries { first, entries, commit_index })
            .collect();
        // The rest of a snapshot that is arriving will be written after the checkpoint.
        let incoming = self.incoming.as_ref().map(|(.., incoming)| chunks(&incoming.partial));
        let unfinished = incoming.into_iter().flatten().map(move |mut chunk| {
            chunk.summary = None;
            record(chunk)
        });
        Box::new(
            once(Record::Vote { term: self.term, voted_for: self.voted_for })
                .chain(chunks(&self.machine).map(record))
                .chain(unapplied)
                .chain(unfinished),
        )
    }
}
