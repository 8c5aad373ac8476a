//! A cluster that is kept running, and does what its owner control: operations, faults and their
//! healing, and a look at how it stands.

use std::collections::BTreeMap;
use std::time::Duration;

use quorumbox_model::cell::Action;
use quorumbox_model::results::{Happening, Histogram};
use quorumbox_node::{OpId, Role, Time};

use super::context::Context;
use super::control::{
    ClusterStatus, ControlRequest, ControlResponse, FaultInForce, LastSecond, NodeStatus, RequestId,
};
use super::generator::Mix;
use super::inject::ActiveFault;
use super::order::Order;

/// How long a look waits for a node's status.
const LOOK_PATIENCE: Duration = Duration::from_millis(500);
const TALLY_PERIOD: Duration = Duration::from_secs(1);
const MAX_FAULTS_IN_FORCE: usize = 1000;

pub(super) struct Interactive {
    /// By number, each with the time at which it heals.
    in_force: BTreeMap<u64, (ActiveFault, Time)>,
    faults_struck: u64,
    looking: Vec<RequestId>,
    look_until: Time,
    tally: Option<Tally>,
}

struct Tally {
    until: Time,
    latencies: Histogram,
    errors: u64,
    last: LastSecond,
}

impl Interactive {
    pub(super) fn new(load: bool, cx: &mut Context<'_>) -> Self {
        let tally = load.then(|| {
            cx.load.start(cx.now, cx.cell.workload.load, Mix::Workload);
            let latencies = Histogram::new(3).expect("three digits are within the crate's range");
            Tally {
                until: cx.now + TALLY_PERIOD,
                latencies,
                errors: 0,
                last: LastSecond::default(),
            }
        });
        let (in_force, looking) = (BTreeMap::new(), Vec::new());
        Self { in_force, faults_struck: 0, looking, look_until: cx.now, tally }
    }

    pub(super) fn advance(&mut self, cx: &mut Context<'_>) {
        while let Some((id, wish)) = cx.control.requests.pop_front() {
            let granted = self.grant(id, wish, cx);
            cx.control.responses.extend(granted.map(|granted| (id, granted)));
        }
        let ended: Vec<_> = self.in_force.extract_if(.., |_, (_, until)| cx.due(*until)).collect();
        ended.into_iter().for_each(|(_, (active, _))| cx.heal(active));
        self.tally.iter_mut().for_each(|tally| tally.advance(cx));
        if !self.looking.is_empty() {
            self.look(cx);
        }
    }

    /// `None` for a wish that takes time.
    fn grant(
        &mut self,
        id: RequestId,
        wish: ControlRequest,
        cx: &mut Context<'_>,
    ) -> Option<ControlResponse> {
        match wish {
            ControlRequest::Status => {
                if self.looking.is_empty() {
                    cx.view.forget_statuses();
                    self.look_until = cx.now + LOOK_PATIENCE;
                }
                self.looking.push(id);
                None
            }
            ControlRequest::Operate { site, request } => {
                let operation = OpId(u64::MAX - id.0);
                cx.control.operations.insert(operation, (id, cx.now));
                cx.orders.push(Order::Submit { site, id: operation, request });
                None
            }
            ControlRequest::Inject { action, lasting } => Some(self.inject(&action, lasting, cx)),
            ControlRequest::Heal(Some(number)) if !self.in_force.contains_key(&number) => {
                Some(ControlResponse::Refused(format!(
                    "no fault {number} is in force; `status` lists them"
                )))
            }
            ControlRequest::Heal(wanted) => {
                let chosen = |number: &u64, _: &mut _| wanted.is_none_or(|one| one == *number);
                let healed = self.in_force.extract_if(.., chosen).map(|(_, (active, _))| {
                    let what = active.what.clone();
                    cx.heal(active);
                    what
                });
                Some(ControlResponse::Healed(healed.collect()))
            }
        }
    }

    fn inject(
        &mut self,
        action: &Action,
        lasting: Option<Duration>,
        cx: &mut Context<'_>,
    ) -> ControlResponse {
        if self.in_force.len() >= MAX_FAULTS_IN_FORCE {
            return ControlResponse::Refused(format!(
                "{MAX_FAULTS_IN_FORCE} faults are in force; heal some"
            ));
        }
        let Some(active) = cx.inject(action) else {
            return ControlResponse::Refused(
                "no node is known to have that role; name one".to_owned(),
            );
        };
        let what = active.what.clone();
        if action.is_permanent() {
            cx.world.end(active.id);
            return ControlResponse::Injected { number: None, what };
        }
        self.faults_struck += 1;
        let until = lasting.map_or(Time::NEVER, |lasting| cx.now + lasting);
        self.in_force.insert(self.faults_struck, (active, until));
        ControlResponse::Injected { number: Some(self.faults_struck), what }
    }

    fn look(&mut self, cx: &mut Context<'_>) {
        cx.survey();
        let has_said = |node| {
            // A server with a leader is a plain replica only if there is no way to ask it.
            let cannot_be_asked =
                cx.system.has_leader() && cx.view.node(node).role == Role::Replica;
            cannot_be_asked || cx.view.status(node).is_some()
        };
        if cx.view.running().all(has_said) || cx.due(self.look_until) {
            for id in std::mem::take(&mut self.looking) {
                cx.control.responses.push((id, ControlResponse::Status(self.standing(cx))));
            }
        }
    }

    fn standing(&self, cx: &Context<'_>) -> ClusterStatus {
        let node = |id| {
            let node = cx.view.node(id);
            let (state, paused, role, term) = (node.state, node.paused, node.role, node.term);
            NodeStatus { state, paused, role, term, status: node.status.clone() }
        };
        let fault = |(&number, (active, until)): (_, &(ActiveFault, Time))| FaultInForce {
            number,
            what: active.what.clone(),
            left: (*until != Time::NEVER).then(|| *until - cx.now),
        };
        ClusterStatus {
            leader: cx.view.leader(),
            nodes: cx.cell.topology.node_ids().map(node).collect(),
            cuts: cx.world.cuts(),
            changed_links: cx.world.changed_links(),
            faults: self.in_force.iter().map(fault).collect(),
            load: self.tally.as_ref().map(|tally| tally.last),
        }
    }
}

impl Tally {
    fn advance(&mut self, cx: &mut Context<'_>) {
        while cx.due(self.until) {
            let succeeded = self.latencies.len();
            let median = Duration::from_nanos(self.latencies.value_at_quantile(0.5));
            let errors = std::mem::take(&mut self.errors);
            self.last = LastSecond { succeeded, errors, median: (succeeded > 0).then_some(median) };
            self.latencies.reset();
            self.until += TALLY_PERIOD;
        }
        for operation in &cx.finished {
            if operation.ending.error().is_some() {
                self.errors += 1;
            } else {
                let nanos = Time::from(operation.complete - operation.intended).0;
                self.latencies.record(nanos).expect("the histogram grows as needed");
            }
        }
    }
}

/// What has happened since it was last asked for.
pub struct News {
    pub events: Vec<(Time, Happening)>,
    pub remarks: Vec<String>,
}

impl Context<'_> {
    /// Also forgets all elections but the last, so that nothing grows while a cluster is kept.
    pub(super) fn take_news(&mut self) -> News {
        let findings = &mut self.findings;
        findings.elections.drain(..findings.elections.len().saturating_sub(1));
        News {
            events: std::mem::take(&mut findings.events),
            remarks: std::mem::take(&mut findings.remarks),
        }
    }
}
