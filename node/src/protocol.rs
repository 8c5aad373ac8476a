//! The interface between a replication protocol and the host that runs it.

use std::fmt::Debug;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Address, Client, Command, Event, NodeId, Rng, Status, Time};

/// A replication protocol as a pure state machine.
///
/// A host calls [`new`](Self::new), [`replay`](Self::replay) for each stored record, and
/// [`start`](Self::start). From then on it works in turns: any number of inputs, then one
/// [`advance`](Self::advance), in which the protocol does the work of those inputs as a batch.
pub trait Protocol: Sized + 'static {
    type Config: Clone + Debug + Serialize + DeserializeOwned + Send;
    /// Everything that crosses the network, between nodes and to and from clients.
    type Message: Clone + Debug + Serialize + DeserializeOwned;
    /// What is written to the log. Replaying any prefix of the records must give a valid state.
    type Record: Debug + Serialize + DeserializeOwned;
    type Client: Client<Message = Self::Message>;

    fn new(id: NodeId, config: Self::Config, rng: Rng) -> Self;

    fn replay(&mut self, record: Self::Record) -> Result<(), ReplayError>;

    /// Must emit [`Event::Role`], which is `Role::Replica` in a protocol with no leader.
    fn start(&mut self, cx: &mut Context<Self>);

    /// Messages may be lost, repeated and reordered.
    fn receive(&mut self, from: Address, message: Self::Message, cx: &mut Context<Self>);

    fn command(&mut self, command: Command, cx: &mut Context<Self>);

    /// Every record up to and including `lsn` is now on disk.
    fn durable(&mut self, lsn: Lsn, cx: &mut Context<Self>);

    /// Ends a turn: fires the timers that are due and sends the messages that are waiting.
    fn advance(&mut self, cx: &mut Context<Self>);

    /// When the next turn is needed if no input comes first, on the clock of [`Context::now`].
    fn deadline(&self) -> Time;

    /// Records that replace all those persisted so far. The host reads them over many turns, so
    /// this call must be cheap, and each record small.
    fn checkpoint(&self) -> Checkpoint<Self>;

    fn status(&self) -> Status;

    /// Whether a message is a read or a write for the replica that receives it.
    fn traffic(message: &Self::Message) -> Traffic;
}

pub type Checkpoint<P> = Box<dyn Iterator<Item = <P as Protocol>::Record>>;

/// Lets a host delay or drop a replica's reads and writes without affecting other messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traffic {
    Read,
    Write,
    Other,
}

/// A stored record that cannot follow those before it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ReplayError(pub String);

/// A log sequence number: counts the records persisted since the node started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lsn(pub u64);

#[derive(Debug)]
pub enum Effect<M, R> {
    /// Sent immediately. A node may send to itself.
    Send(Address, M),
    /// Sent once every earlier record is on disk.
    SendWhenDurable(Address, M),
    Persist(R),
    Emit(Event),
}

/// The clocks during one call to a protocol, and the effects that it returns.
pub struct Context<P: Protocol> {
    /// The node's monotonic clock, which may run fast.
    pub now: Time,
    /// The node's wall clock, which may also be offset and may jump.
    pub wall: Time,
    pub effects: Vec<Effect<P::Message, P::Record>>,
    persisted: Lsn,
}

impl<P: Protocol> Context<P> {
    pub fn new(now: Time) -> Self {
        Self { now, wall: now, effects: Vec::new(), persisted: Lsn::default() }
    }

    #[inline]
    pub fn send(&mut self, to: impl Into<Address>, message: P::Message) {
        self.effects.push(Effect::Send(to.into(), message));
    }

    pub fn send_when_durable(&mut self, to: impl Into<Address>, message: P::Message) {
        self.effects.push(Effect::SendWhenDurable(to.into(), message));
    }

    /// Returns the number that [`Protocol::durable`] will reach once the record is on disk.
    #[inline]
    pub fn persist(&mut self, record: P::Record) -> Lsn {
        self.effects.push(Effect::Persist(record));
        self.persisted.0 += 1;
        self.persisted
    }

    pub fn emit(&mut self, event: Event) {
        self.effects.push(Effect::Emit(event));
    }
}
