//! Safety bugs that Raft implementations have shipped, planted to prove that tests find them. They
//! exist only under the `planted-bugs` feature.

/// Whether this bug is switched on. Without the feature it is the constant `false`.
macro_rules! planted {
    ($config:expr, $planted_bug:ident) => {{
        #[cfg(feature = "planted-bugs")]
        let planted = $config.planted_bug == Some($crate::raft::PlantedBug::$planted_bug);
        #[cfg(not(feature = "planted-bugs"))]
        let planted = {
            let _ = &$config;
            false
        };
        planted
    }};
}
pub(super) use planted;

#[cfg(feature = "planted-bugs")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PlantedBug {
    /// Commits an earlier term's entry by counting copies (Figure 8).
    CommitOldTerm,
    /// Grants a vote before it is durable.
    VoteBeforeSync,
    /// Acknowledges an append, and counts the leader's own copy, before it is durable.
    AckBeforeSync,
    /// Compares logs by length alone when it votes.
    VoteByLength,
    /// Truncates entries that match, on a late or repeated append.
    TruncateMatching,
    /// Serves reads before it has committed an entry in its term.
    ReadBeforeCommit,
    /// Confirms a read with the reply to an earlier heartbeat.
    ConfirmWithOldReply,
    /// Keeps a lease without a quorum.
    KeepLease,
    /// Applies a retried write again.
    ApplyTwice,
    /// Reports as failed a write that was appended and may yet commit.
    FailAppended,
    /// Keeps a membership whose entry was truncated or replaced by a snapshot.
    KeepMembership,
}

#[cfg(feature = "planted-bugs")]
impl PlantedBug {
    pub const ALL: [Self; 11] = [
        Self::CommitOldTerm,
        Self::VoteBeforeSync,
        Self::AckBeforeSync,
        Self::VoteByLength,
        Self::TruncateMatching,
        Self::ReadBeforeCommit,
        Self::ConfirmWithOldReply,
        Self::KeepLease,
        Self::ApplyTwice,
        Self::FailAppended,
        Self::KeepMembership,
    ];
}
