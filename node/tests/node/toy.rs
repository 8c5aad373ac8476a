//! A minimal protocol for testing a host: an unreplicated map, and a client for it.

use std::collections::BTreeMap;

use quorumbox_node::host::{Host, Output};
use quorumbox_node::storage::JournalConfig;
use quorumbox_node::storage::{Job, StorageError, Store};
use quorumbox_node::*;
use rand::SeedableRng;
use serde::{Deserialize, Serialize};

pub(crate) const CLIENT: Address = Address::Client(ClientId(1));

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Message {
    Ask(OpId, Request),
    Answer(OpId, Outcome),
    /// Has the node pass a message on.
    Relay(Address, Box<Message>),
    /// Has the node emit an event that names the sender.
    Ping(Term),
    /// Has the node record its clocks at this time.
    Alarm(Time),
}

#[derive(Default)]
pub(crate) struct Toy {
    pub(crate) map: BTreeMap<Key, Value>,
    pub(crate) durable: Lsn,
    alarm: Option<Time>,
    /// The monotonic and the wall clock.
    pub(crate) rang: Option<(Time, Time)>,
}

impl Protocol for Toy {
    type Config = ();
    type Message = Message;
    type Record = (Key, Value);
    type Client = ToyClient;

    fn new(_: NodeId, (): (), _: Rng) -> Self {
        Self::default()
    }

    fn replay(&mut self, (key, value): (Key, Value)) -> Result<(), ReplayError> {
        self.map.insert(key, value);
        Ok(())
    }

    fn start(&mut self, _: &mut Context<Self>) {}

    fn receive(&mut self, from: Address, message: Message, cx: &mut Context<Self>) {
        match (message, from) {
            (Message::Ask(id, Request { key, operation: Operation::Put(value), .. }), _) => {
                self.map.insert(key.clone(), value.clone());
                cx.persist((key, value));
                cx.send_when_durable(from, Message::Answer(id, Outcome::Written));
            }
            (Message::Ask(id, request), _) => {
                let value = self.map.get(&request.key).cloned();
                cx.send(from, Message::Answer(id, Outcome::Read(value)));
            }
            (Message::Relay(to, message), _) => cx.send(to, *message),
            (Message::Ping(term), Address::Node(leader)) => {
                cx.emit(Event::Follows { leader, term })
            }
            (Message::Alarm(at), _) => self.alarm = Some(at),
            (Message::Answer(..) | Message::Ping(_), _) => {}
        }
    }

    fn command(&mut self, _: Command, _: &mut Context<Self>) {}

    fn durable(&mut self, lsn: Lsn, _: &mut Context<Self>) {
        self.durable = lsn;
    }

    fn advance(&mut self, cx: &mut Context<Self>) {
        if self.alarm.take_if(|at| *at <= cx.now).is_some() {
            self.rang = Some((cx.now, cx.wall));
        }
    }

    fn deadline(&self) -> Time {
        self.alarm.unwrap_or(Time::NEVER)
    }

    fn checkpoint(&self) -> Checkpoint<Self> {
        Box::new(self.map.clone().into_iter())
    }

    fn status(&self) -> Status {
        Status::default()
    }

    fn traffic(message: &Message) -> Traffic {
        if matches!(message, Message::Ask(..)) { Traffic::Write } else { Traffic::Other }
    }
}

/// Asks `n1`, and waits for ever unless the connection closes.
#[derive(Default)]
pub(crate) struct ToyClient(Vec<OpId>);

impl Client for ToyClient {
    type Config = ();
    type Message = Message;

    fn new(_: ClientId, (): (), _: ClientPolicy, _: Rng) -> Self {
        Self::default()
    }

    fn submit(&mut self, id: OpId, request: Request, cx: &mut ClientContext<Message>) {
        self.0.push(id);
        cx.sends.push((NodeId(1), Message::Ask(id, request)));
    }

    fn receive(&mut self, _: NodeId, message: Message, cx: &mut ClientContext<Message>) {
        if let Message::Answer(id, outcome) = message {
            self.0.retain(|&waiting| waiting != id);
            cx.outcomes.push((id, outcome));
        }
    }

    fn disconnected(&mut self, _: NodeId, cx: &mut ClientContext<Message>) {
        cx.outcomes.extend(self.0.drain(..).map(|id| (id, Outcome::Unknown(Reason::Disconnected))));
    }

    fn advance(&mut self, _: &mut ClientContext<Message>) {}

    fn deadline(&self) -> Time {
        Time::NEVER
    }
}

pub(crate) fn recover(
    id: u16,
    store: &mut impl Store,
    config: JournalConfig,
) -> Result<Host<Toy>, StorageError> {
    Host::recover(NodeId(id), (), Rng::seed_from_u64(0), store, config, Time::ZERO)
}

pub(crate) fn put(id: u64, key: impl Into<Key>, value: impl Into<Value>) -> Message {
    Message::Ask(OpId(id), Request::new(key, Operation::Put(value.into())))
}

/// Ends a turn, and returns the operations answered and the jobs.
pub(crate) fn turn(host: &mut Host<Toy>, now: Time) -> (Vec<u64>, Vec<Job>) {
    host.advance(now);
    let (mut answered, mut jobs) = (Vec::new(), Vec::new());
    for output in host.outputs() {
        match output {
            Output::Send(_, Message::Answer(id, _)) => answered.push(id.0),
            Output::Disk(job) => jobs.push(job),
            other => panic!("unexpected {other:?}"),
        }
    }
    (answered, jobs)
}
