//! Raft. This file dispatches inputs to the current role and changes roles.
//!
//! A bare § cites Ongaro and Ousterhout, "In Search of an Understandable Consensus Algorithm"
//! (extended version); the dissertation is Ongaro's "Consensus: Bridging Theory and Practice".

mod caller;
mod config;
mod election;
mod entry;
mod follower;
mod follower_reads;
mod leader;
mod leader_reads;
mod log;
mod machine;
mod membership;
mod message;
mod planted;
mod progress;
mod recovery;
mod replica;
mod requests;
mod safety;
mod snapshot;

pub use config::Config;
pub use entry::{ENTRY_WEIGHT, Entries, Entry, Payload, Position};
pub use log::MAX_BATCH_BYTES;
pub use message::{FollowerMessage, LeaderMessage, Message, Record, VoteKind};
#[cfg(feature = "planted-bugs")]
pub use planted::PlantedBug;
pub use progress::MAX_BYTES_IN_FLIGHT;
pub use safety::{Safety, Violation};

use crate::client::LeaderClient;
use crate::{
    Address, Checkpoint, Command, Context, Digest, Event, Index, Lsn, Members, NodeId, Operation,
    Protocol, ReplayError, Rng, Role, Status, Term, Time, Traffic,
};
use election::Candidate;
use follower::Follower;
use leader::Leader;
use message::Seq;
use replica::Replica;
use requests::AttemptTable;

type Cx = Context<Raft>;

/// One Raft node.
pub struct Raft {
    replica: Replica,
    state: State,
    attempts: AttemptTable,
    rng: Rng,
    /// When it starts an election, unless it is the leader.
    election_deadline: Time,
    /// Until then it grants no votes, because it has heard from a leader or restarted.
    no_votes_until: Time,
    last_turn: Time,
    /// The role and term of the latest [`Event::Role`].
    announced: Option<(Role, Term)>,
    /// The term of the latest [`Event::Follows`].
    followed: Term,
}

enum State {
    Follower(Follower),
    Candidate(Candidate),
    Leader(Box<Leader>),
}

/// What a node holds in memory, of the things that [`Config`] bounds.
#[derive(Clone, Copy, Debug)]
pub struct MemoryUse {
    /// Entries up to this one have been dropped.
    pub log_base: Index,
    pub log_bytes: u64,
    pub sessions: usize,
}

impl Raft {
    pub fn memory_use(&self) -> MemoryUse {
        let Replica { log, machine, .. } = &self.replica;
        let sessions = machine.kv.session_count();
        MemoryUse { log_base: log.base().index, log_bytes: log.weight(), sessions }
    }

    fn role(&self) -> Role {
        match self.state {
            State::Follower(_) if self.replica.members().votes(self.replica.id) => Role::Follower,
            State::Follower(_) => Role::Learner,
            State::Candidate(Candidate { pre_vote: true, .. }) => Role::PreCandidate,
            State::Candidate(_) => Role::Candidate,
            State::Leader(_) => Role::Leader,
        }
    }

    #[inline]
    fn announce(&mut self, cx: &mut Cx) {
        let (role, term) = (self.role(), self.replica.term);
        if self.announced.replace((role, term)) != Some((role, term)) {
            cx.emit(Event::Role { role, term });
        }
    }

    fn enter(&mut self, state: State, leader: Option<NodeId>, cx: &mut Cx) {
        self.replica.leader = leader;
        match std::mem::replace(&mut self.state, state) {
            State::Follower(follower) => follower.reads.abandon(&self.replica, cx),
            State::Candidate(_) => {}
            State::Leader(leader) => {
                leader.abandon(&mut self.replica, cx);
                self.reset_election_timer(cx.now);
            }
        }
        self.announce(cx);
    }

    fn follow(&mut self, leader: Option<NodeId>, cx: &mut Cx) {
        self.enter(State::Follower(Follower::default()), leader, cx);
    }

    /// Steps down on seeing a higher term. The election timer is not reset, or a node that cannot
    /// win could keep the one that can from ever starting an election.
    fn observe_term(&mut self, term: Term, cx: &mut Cx) {
        if term > self.replica.term {
            self.replica.set_vote(term, None, cx);
            self.follow(None, cx);
        }
    }

    fn receive_from_node(&mut self, from: NodeId, message: Message, cx: &mut Cx) {
        use Message::*;
        match message {
            FromLeader { term, seq, body } => self.on_leader(from, term, seq, body, cx),
            FromFollower { term, seq, body } => match &mut self.state {
                State::Leader(leader) if term == self.replica.term => {
                    leader.on_follower(&self.replica, from, seq, body, cx);
                }
                _ => {}
            },
            RequestVote { term, last_log, kind } => {
                self.on_request_vote(from, term, last_log, kind, cx)
            }
            PreVoteResponse { term, granted: true } => self.on_vote(from, term, true, cx),
            RequestVoteResponse { term, granted: true } => self.on_vote(from, term, false, cx),
            PreVoteResponse { term, .. }
            | RequestVoteResponse { term, .. }
            | StaleTerm { term } => {
                let removed = matches!(&self.state, State::Leader(l) if l.find(from).is_err());
                if !removed {
                    self.observe_term(term, cx);
                }
            }
            Forward(request) => self.on_request(request, Some(from), cx),
            Relay(response) => cx.send(response.request_id.session.client, Response(response)),
            Request(_) | Response(_) | FindLeader | FindLeaderResponse(_) => {}
        }
    }

    fn on_leader(&mut self, from: NodeId, term: Term, seq: Seq, body: LeaderMessage, cx: &mut Cx) {
        if term < self.replica.term {
            return cx.send(from, Message::StaleTerm { term: self.replica.term });
        }
        if term > self.replica.term {
            self.replica.set_vote(term, None, cx);
            self.follow(Some(from), cx);
        } else if self.replica.leader.is_none() {
            self.follow(Some(from), cx);
        } else if self.replica.leader != Some(from) {
            // Only a wiped disk can give a term two leaders.
            return;
        }
        if std::mem::replace(&mut self.followed, term) != term {
            cx.emit(Event::Follows { leader: from, term });
        }
        self.suspend_voting(cx.now);
        if matches!(body, LeaderMessage::TimeoutNow) && self.may_campaign() {
            self.start_election(VoteKind::Transfer, cx);
        } else if let State::Follower(follower) = &mut self.state {
            follower.handle(&mut self.replica, seq, body, cx);
        }
    }
}

impl Protocol for Raft {
    type Config = Config;
    type Message = Message;
    type Record = Record;
    type Client = LeaderClient<Message>;

    fn new(id: NodeId, config: Config, rng: Rng) -> Self {
        Self {
            replica: Replica::new(id, config),
            state: State::Follower(Follower::default()),
            attempts: AttemptTable::default(),
            rng,
            election_deadline: Time::NEVER,
            no_votes_until: Time::ZERO,
            last_turn: Time::ZERO,
            announced: None,
            followed: Term(0),
        }
    }

    fn replay(&mut self, record: Record) -> Result<(), ReplayError> {
        self.replica.replay(record)
    }

    fn start(&mut self, cx: &mut Cx) {
        self.replica.recovered();
        self.last_turn = cx.now;
        if self.replica.term == Term(0) {
            self.reset_election_timer(cx.now);
        } else {
            // It may have heard from a leader just before it crashed.
            self.suspend_voting(cx.now);
        }
        self.announce(cx);
    }

    fn receive(&mut self, from: Address, message: Message, cx: &mut Cx) {
        match (from, message) {
            (Address::Node(node), message) => self.receive_from_node(node, message, cx),
            (Address::Client(_), Message::Request(request)) => self.on_request(request, None, cx),
            (Address::Client(_), Message::FindLeader) => {
                cx.send(from, Message::FindLeaderResponse(self.info()))
            }
            (Address::Client(_), _) => {}
        }
    }

    fn command(&mut self, command: Command, cx: &mut Cx) {
        match (command, &mut self.state) {
            (Command::Campaign, _) => self.campaign(cx),
            (Command::Transfer(to), State::Leader(leader)) => {
                leader.transfer(&self.replica, to, cx.now);
            }
            (Command::Resign, State::Leader(leader)) => leader.resign(&self.replica, cx.now),
            (Command::Reconfigure { voters, learners }, State::Leader(leader)) => {
                leader.reconfigure(&mut self.replica, Members::new(voters, learners), cx);
            }
            (Command::Withhold(nodes), State::Leader(leader)) => leader.withhold(&nodes),
            _ => {}
        }
    }

    fn durable(&mut self, lsn: Lsn, cx: &mut Cx) {
        self.replica.synced(lsn);
        self.count_votes(cx);
    }

    fn advance(&mut self, cx: &mut Cx) {
        self.last_turn = cx.now;
        if cx.now >= self.election_deadline && !matches!(self.state, State::Leader(_)) {
            self.election_timeout(cx);
        }
        // Compacting first leaves what this turn applies in the log, for `Safety` to see.
        self.replica.compact(|replica| match &self.state {
            State::Leader(leader) => leader.needed(replica, cx.now),
            _ => replica.commit_index,
        });
        match &mut self.state {
            State::Follower(follower) => follower.advance(&mut self.replica, cx),
            State::Candidate(_) => self.replica.apply(cx),
            State::Leader(leader) => {
                if leader.advance(&mut self.replica, cx).is_break() {
                    self.follow(None, cx);
                }
            }
        }
        self.announce(cx);
    }

    #[inline]
    fn deadline(&self) -> Time {
        match &self.state {
            _ if self.replica.last_applied() < self.replica.commit_index => self.last_turn,
            State::Leader(leader) => leader.heartbeat_at,
            _ => self.election_deadline,
        }
    }

    fn checkpoint(&self) -> Checkpoint<Self> {
        self.replica.checkpoint()
    }

    fn status(&self) -> Status {
        let replica = &self.replica;
        Status {
            role: self.role(),
            term: replica.term,
            leader: replica.leader,
            last_index: replica.log.last().index,
            commit_index: replica.commit_index,
            last_applied: replica.last_applied(),
            members: replica.machine.members.clone(),
            pending_hints: 0,
            digests: vec![Digest { part: 0, hash: replica.machine.digest() }],
        }
    }

    fn traffic(message: &Message) -> Traffic {
        match message {
            Message::FromLeader { body: LeaderMessage::AppendEntries { .. }, .. } => Traffic::Write,
            Message::Request(r) if r.proposal.operation == Operation::Get => Traffic::Read,
            Message::Request(_) => Traffic::Write,
            _ => Traffic::Other,
        }
    }
}
