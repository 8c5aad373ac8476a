//! Primary-backup with no failover: n1 sends each write to every node, and answers once a quorum
//! has it on disk.

use std::collections::{BTreeMap, VecDeque};

use quorumbox_node::client::{
    Answer, ClientMessage, ClientRequest, ClientResponse, ClusterInfo, LeaderClient,
};
use quorumbox_node::{
    Address, Checkpoint, Command, Context, Event, Index, Key, Lsn, NodeId, Operation, Outcome,
    Protocol, Quorum, ReplayError, Rng, Role, Status, Term, Time, Traffic, Value,
};
use serde::{Deserialize, Serialize};

const PRIMARY: NodeId = NodeId(1);
const TERM: Term = Term(1);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Message {
    Request(Box<ClientRequest>),
    Response(ClientResponse),
    FindLeader,
    FindLeaderResponse(ClusterInfo),
    Copy(Write),
    Copied(Index),
}

type Write = (Index, Key, Option<Value>);

pub(crate) struct PrimaryBackup {
    role: Role,
    nodes: Vec<NodeId>,
    quorum: Quorum,
    pairs: BTreeMap<Key, Option<Value>>,
    last: Index,
    copied: BTreeMap<NodeId, Index>,
    /// Each response leaves when the quorum has its index.
    waiting: VecDeque<(Index, Address, ClientResponse)>,
}

impl PrimaryBackup {
    fn info(&self) -> ClusterInfo {
        ClusterInfo {
            term: TERM,
            leader: Some(PRIMARY),
            last_applied: self.last,
            local_reads: false,
        }
    }

    fn apply(&mut self, (index, key, value): Write) {
        self.pairs.insert(key, value);
        self.last = index;
    }

    fn serve(&mut self, from: Address, request: ClientRequest, cx: &mut Context<Self>) {
        let ClientRequest { attempt, proposal, .. } = request;
        let outcome = if proposal.operation == Operation::Get {
            Outcome::Read(self.pairs.get(&proposal.key).cloned().flatten())
        } else {
            let value =
                if let Operation::Put(value) = proposal.operation { Some(value) } else { None };
            let write = (Index(self.last.0 + 1), proposal.key, value);
            self.nodes.iter().for_each(|&node| cx.send(node, Message::Copy(write.clone())));
            self.apply(write);
            Outcome::Written
        };
        let (request_id, answer) = (proposal.request_id, Answer::Done(outcome));
        self.waiting.push_back((
            self.last,
            from,
            ClientResponse { request_id, attempt, answer, info: self.info() },
        ));
    }
}

impl Protocol for PrimaryBackup {
    /// The nodes, and how many must have a write.
    type Config = (Vec<NodeId>, usize);
    type Message = Message;
    type Record = Write;
    type Client = LeaderClient<Message>;

    fn new(id: NodeId, (nodes, copies): Self::Config, _: Rng) -> Self {
        Self {
            role: if id == PRIMARY { Role::Leader } else { Role::Follower },
            quorum: Quorum::at_least(copies, nodes.clone()),
            nodes,
            pairs: BTreeMap::new(),
            last: Index(0),
            copied: BTreeMap::new(),
            waiting: VecDeque::new(),
        }
    }

    fn replay(&mut self, write: Write) -> Result<(), ReplayError> {
        self.apply(write);
        Ok(())
    }

    fn start(&mut self, cx: &mut Context<Self>) {
        cx.emit(Event::Role { role: self.role, term: TERM });
    }

    fn receive(&mut self, from: Address, message: Message, cx: &mut Context<Self>) {
        match (message, from) {
            (Message::Request(request), _) if self.role == Role::Leader => {
                self.serve(from, *request, cx)
            }
            (Message::Copy(write), _) => {
                cx.persist(write.clone());
                cx.send_when_durable(from, Message::Copied(write.0));
                if self.role != Role::Leader {
                    self.apply(write);
                }
            }
            (Message::Copied(index), Address::Node(node)) => drop(self.copied.insert(node, index)),
            _ => cx.send(from, Message::FindLeaderResponse(self.info())),
        }
    }

    fn advance(&mut self, cx: &mut Context<Self>) {
        let committed =
            self.quorum.highest(|node| self.copied.get(&node).copied().unwrap_or_default());
        while let Some((_, to, response)) = self.waiting.pop_front_if(|it| Some(it.0) <= committed)
        {
            cx.send(to, Message::Response(response));
        }
    }

    fn command(&mut self, _: Command, _: &mut Context<Self>) {}

    fn durable(&mut self, _: Lsn, _: &mut Context<Self>) {}

    fn deadline(&self) -> Time {
        Time::NEVER
    }

    fn checkpoint(&self) -> Checkpoint<Self> {
        let last = self.last;
        Box::new(self.pairs.clone().into_iter().map(move |(key, value)| (last, key, value)))
    }

    fn status(&self) -> Status {
        let (role, leader, last) = (self.role, Some(PRIMARY), self.last);
        Status {
            role,
            term: TERM,
            leader,
            last_index: last,
            commit_index: last,
            last_applied: last,
            ..Status::default()
        }
    }

    fn traffic(_: &Message) -> Traffic {
        Traffic::Other
    }
}

impl From<ClientMessage> for Message {
    fn from(message: ClientMessage) -> Self {
        if let ClientMessage::Request(request) = message {
            Self::Request(request)
        } else {
            Self::FindLeader
        }
    }
}

impl TryFrom<Message> for ClientMessage {
    type Error = ();

    fn try_from(message: Message) -> Result<Self, ()> {
        match message {
            Message::Response(response) => Ok(Self::Response(response)),
            Message::FindLeaderResponse(info) => Ok(Self::FindLeaderResponse(info)),
            _ => Err(()),
        }
    }
}
