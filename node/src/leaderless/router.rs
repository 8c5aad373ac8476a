//! Chooses the node that coordinates for a client: the first in its order of preference that is up.

use std::time::Duration;

use super::message::{Epoch, Message};
use crate::{ClientContext, ClientPolicy, NodeId, Time};

/// How often a node that is not known to be up is pinged, while another node is up.
const PING_INTERVAL: Duration = Duration::from_millis(250);
const MIN_PING_INTERVAL: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, PartialEq)]
enum Liveness {
    /// Not yet heard from. Requests wait for it, so that they do not go to a less preferred node.
    New,
    Up(Epoch),
    Down,
}

struct Route {
    node: NodeId,
    liveness: Liveness,
    heard: Time,
    pinged: Option<Time>,
}

pub(super) struct Router {
    routes: Vec<Route>,
    attempt_timeout: Duration,
    backoff: Duration,
    /// When the nodes that are still new count as down.
    startup_ends: Option<Time>,
}

impl Router {
    pub(super) fn new(policy: &ClientPolicy) -> Self {
        let route =
            |&node| Route { node, liveness: Liveness::New, heard: Time::ZERO, pinged: None };
        Self {
            routes: policy.nodes.iter().map(route).collect(),
            attempt_timeout: policy.attempt_timeout,
            backoff: policy.backoff.clamp(MIN_PING_INTERVAL, PING_INTERVAL),
            startup_ends: None,
        }
    }

    pub(super) fn choice(&self) -> Option<(NodeId, Epoch)> {
        let route = self.routes.iter().find(|route| route.liveness != Liveness::Down)?;
        if let Liveness::Up(epoch) = route.liveness { Some((route.node, epoch)) } else { None }
    }

    pub(super) fn heard(&mut self, node: NodeId, epoch: Option<Epoch>, now: Time) {
        if let Some(route) = self.routes.iter_mut().find(|route| route.node == node) {
            route.heard = now;
            route.liveness = epoch.map_or(route.liveness, Liveness::Up);
        }
    }

    /// Marks the node as down, unless it has been heard from after `since`.
    pub(super) fn suspect(&mut self, node: NodeId, since: Time) {
        if let Some(route) = self.routes.iter_mut().find(|r| r.node == node && r.heard <= since) {
            route.liveness = Liveness::Down;
        }
    }

    pub(super) fn advance(&mut self, cx: &mut ClientContext<Message>) {
        let startup_ends = *self.startup_ends.get_or_insert(cx.now + self.attempt_timeout);
        let interval = self.ping_interval();
        for route in &mut self.routes {
            if route.liveness == Liveness::New && startup_ends <= cx.now {
                route.liveness = Liveness::Down;
            }
            if route.next_ping(interval) <= cx.now {
                route.pinged = Some(cx.now);
                cx.sends.push((route.node, Message::Ping));
            }
        }
    }

    pub(super) fn deadline(&self) -> Time {
        let interval = self.ping_interval();
        let next = |route: &Route| match (route.liveness, self.startup_ends) {
            (Liveness::New, Some(end)) => route.next_ping(interval).min(end),
            _ => route.next_ping(interval),
        };
        self.routes.iter().map(next).min().unwrap_or(Time::NEVER)
    }

    fn ping_interval(&self) -> Duration {
        let all_down = self.routes.iter().all(|route| route.liveness == Liveness::Down);
        if all_down { self.backoff } else { PING_INTERVAL }
    }
}

impl Route {
    fn next_ping(&self, interval: Duration) -> Time {
        match self.liveness {
            Liveness::Up(_) => Time::NEVER,
            _ => self.pinged.map_or(Time::ZERO, |last| last + interval),
        }
    }
}
