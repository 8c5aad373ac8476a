//! A simulated TCP connection from a node or a client site to a node: its handshake, a stream each
//! way, resets, and the dialler's timeout when it stalls.

use std::time::Duration;

use quorumbox_netem::{Link, Stream};
use quorumbox_node::Time;
use quorumbox_node::live::{DIAL_INTERVAL, MAX_UNSENT_BYTES};

const HANDSHAKE_BYTES: usize = 60;

/// The links that a connection crosses: from the dialler, and back.
pub(super) type LinkPair<'a> = [&'a mut Link; 2];

/// The incarnation of the node at the accepting end, or `None` if that node is down.
pub(super) type Peer = Option<u32>;

pub(super) struct Connection<M> {
    state: State<M>,
    blocked: bool,
    user_timeout: Duration,
}

enum State<M> {
    Closed,
    Dialling(Dialling<M>),
    Open(Box<Open<M>>),
}

struct Dialling<M> {
    waiting: Vec<(M, usize)>,
    next_handshake: Time,
    answered: Time,
    give_up: Time,
}

struct Open<M> {
    /// The incarnation that accepted the connection, or `None` once it has been reset.
    peer: Peer,
    out: Stream<M>,
    /// `None` is a reset.
    back: Stream<Option<M>>,
}

pub(super) enum Arrival<M> {
    Opened,
    AtNode(M),
    AtDialler(M),
    /// The dialler learns that the connection was refused, reset or stuck.
    Lost,
}

impl<M> Connection<M> {
    pub(super) fn new(user_timeout: Duration) -> Self {
        Self { state: State::Closed, blocked: false, user_timeout }
    }

    pub(super) fn leads_to(&self, peer: Peer) -> bool {
        matches!(&self.state, State::Open(open) if open.peer == peer)
    }

    /// Reconnects, dropping any queued messages. If already dialling, resends the handshake now.
    pub(super) fn dial(&mut self, now: Time) {
        if let State::Dialling(dialling) = &mut self.state {
            dialling.next_handshake = now;
        } else {
            let give_up = now + self.user_timeout;
            self.state = State::Dialling(Dialling {
                waiting: Vec::new(),
                next_handshake: now,
                answered: Time::NEVER,
                give_up,
            });
        }
    }

    pub(super) fn close(&mut self) {
        self.state = State::Closed;
    }

    /// Call after a change to either link, or to whether packets can pass.
    pub(super) fn refresh(&mut self, blocked: bool, path: &LinkPair<'_>) {
        self.blocked = blocked;
        if let State::Open(open) = &mut self.state {
            open.out.set_cut(blocked);
            open.back.set_cut(blocked);
            open.out.set_round_trip(round_trip(path));
            open.back.set_round_trip(round_trip(path));
        }
    }

    #[inline]
    pub(super) fn send(&mut self, now: Time, link: &mut Link, message: M, bytes: usize) {
        match &mut self.state {
            State::Open(open) if open.out.queued_bytes() >= MAX_UNSENT_BYTES => {}
            State::Open(open) => open.out.send(now.into(), link, message, bytes),
            State::Dialling(dialling) => dialling.waiting.push((message, bytes)),
            State::Closed => {
                self.dial(now);
                self.send(now, link, message, bytes);
            }
        }
    }

    /// Sends to the dialler, unless the accepting end has been reset.
    #[inline]
    pub(super) fn reply(&mut self, now: Time, link: &mut Link, message: M, bytes: usize) {
        if let State::Open(open) = &mut self.state
            && open.peer.is_some()
        {
            open.back.send(now.into(), link, Some(message), bytes);
        }
    }

    /// Sends the dialler a reset, as the kernel does when the accepting process dies.
    pub(super) fn reset(&mut self, now: Time, link: &mut Link) {
        if let State::Open(open) = &mut self.state
            && open.peer.take().is_some()
        {
            open.back.send(now.into(), link, None, 0);
        }
    }

    #[inline]
    pub(super) fn deadline(&self) -> Time {
        match &self.state {
            State::Closed => Time::NEVER,
            State::Dialling(dialling) => {
                dialling.next_handshake.min(dialling.answered).min(dialling.give_up)
            }
            State::Open(open) => {
                let moves = due(open.out.deadline()).min(due(open.back.deadline()));
                moves.min(due(open.out.abort_deadline(self.user_timeout)))
            }
        }
    }

    /// The next arrival that is due by `now`.
    #[inline]
    pub(super) fn poll(&mut self, now: Time, path: LinkPair<'_>, peer: Peer) -> Option<Arrival<M>> {
        let open = match &mut self.state {
            State::Closed => return None,
            State::Dialling(_) => return self.poll_handshake(now, path, peer),
            State::Open(open) => open,
        };
        let [out, back] = path;
        while let Some(message) = open.out.receive(now.into(), out) {
            if peer.is_some() && open.peer == peer {
                return Some(Arrival::AtNode(message));
            } else if open.peer.take().is_some() {
                open.back.send(now.into(), back, None, 0);
            }
        }
        match open.back.receive(now.into(), back) {
            Some(Some(message)) => Some(Arrival::AtDialler(message)),
            None if now < due(open.out.abort_deadline(self.user_timeout)) => None,
            _ => {
                self.close();
                Some(Arrival::Lost)
            }
        }
    }

    #[cold]
    fn poll_handshake(&mut self, now: Time, path: LinkPair<'_>, peer: Peer) -> Option<Arrival<M>> {
        let State::Dialling(dialling) = &mut self.state else { return None };
        if dialling.next_handshake <= now {
            dialling.next_handshake = now + DIAL_INTERVAL;
            // Both legs are sampled at `now`, since a link cannot be sampled at a future time.
            let legs = [0, 1].map(|leg| path[leg].transmit_waiting(now.into(), HANDSHAKE_BYTES));
            if let ([Some(there), Some(back)], false) = (legs, self.blocked) {
                dialling.answered =
                    dialling.answered.min(Time::from(there) + (Time::from(back) - now));
            }
        }
        if now < dialling.answered.min(dialling.give_up) {
            return None;
        }
        if now < dialling.answered || peer.is_none() {
            self.close();
            return Some(Arrival::Lost);
        }
        let waiting = std::mem::take(&mut dialling.waiting);
        let trip = round_trip(&path);
        self.state =
            State::Open(Box::new(Open { peer, out: Stream::new(trip), back: Stream::new(trip) }));
        self.refresh(self.blocked, &path);
        for (message, bytes) in waiting {
            self.send(now, path[0], message, bytes);
        }
        Some(Arrival::Opened)
    }
}

#[inline]
fn due(deadline: Option<Duration>) -> Time {
    deadline.map_or(Time::NEVER, Time::from)
}

fn round_trip(path: &LinkPair<'_>) -> Duration {
    path[0].median_delay() + path[1].median_delay()
}
