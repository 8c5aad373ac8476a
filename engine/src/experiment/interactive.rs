//! The phase of a cluster that stays up and serves control requests: operations, injecting and
//! healing faults, and status.

use std::collections::BTreeMap;
use std::time::Duration;

use quorumbox_model::cell::Action;
use quorumbox_model::results::Histogram;
use quorumbox_node::{OpId, Role, Time};

use super::context::Context;
use super::control::{
    ClusterStatus, ControlRequest, ControlResponse, FaultStatus, LastSecond, RequestId,
};
use super::generator::Mix;
use super::inject::ActiveFault;
use super::order::Order;

/// How long a status request waits for the nodes to answer.
const STATUS_TIMEOUT: Duration = Duration::from_millis(500);
const STATS_PERIOD: Duration = Duration::from_secs(1);
const MAX_ACTIVE_FAULTS: usize = 1000;

pub(super) struct Interactive {
    /// By number, each with the time at which it heals.
    active: BTreeMap<u64, (ActiveFault, Time)>,
    faults_injected: u64,
    status_requests: Vec<RequestId>,
    status_deadline: Time,
    load_stats: Option<Box<LoadStats>>,
}

struct LoadStats {
    until: Time,
    latencies: Histogram,
    errors: u64,
    last: LastSecond,
}

impl Interactive {
    pub(super) fn new(load: bool, cx: &mut Context<'_>) -> Self {
        let load_stats = load.then(|| {
            cx.load.start(cx.now, cx.cell.workload.load, Mix::Workload);
            Box::new(LoadStats::new(cx.now))
        });
        let (active, status_requests) = (BTreeMap::new(), Vec::new());
        Self { active, faults_injected: 0, status_requests, status_deadline: cx.now, load_stats }
    }

    pub(super) fn advance(&mut self, cx: &mut Context<'_>) {
        while let Some((id, request)) = cx.control.requests.pop_front() {
            let response = self.handle(id, request, cx);
            cx.control.responses.extend(response.map(|response| (id, response)));
        }
        let ended: Vec<_> = self.active.extract_if(.., |_, (_, until)| cx.due(*until)).collect();
        ended.into_iter().for_each(|(_, (active, _))| cx.heal(active));
        self.load_stats.iter_mut().for_each(|load_stats| load_stats.advance(cx));
        if !self.status_requests.is_empty() {
            self.answer_status(cx);
        }
    }

    /// `None` if the response comes later.
    fn handle(
        &mut self,
        id: RequestId,
        request: ControlRequest,
        cx: &mut Context<'_>,
    ) -> Option<ControlResponse> {
        match request {
            ControlRequest::Status => {
                if self.status_requests.is_empty() {
                    cx.view.clear_statuses();
                    self.status_deadline = cx.now + STATUS_TIMEOUT;
                }
                self.status_requests.push(id);
                None
            }
            ControlRequest::Operate { site, request } => {
                let operation = OpId(u64::MAX - id.0);
                cx.control.operations.insert(operation, (id, cx.now));
                cx.orders.push(Order::Submit { site, id: operation, request });
                None
            }
            ControlRequest::Inject { action, lasting } => Some(self.inject(&action, lasting, cx)),
            ControlRequest::Heal(Some(number)) if !self.active.contains_key(&number) => {
                let why = format!("no fault {number} is in force; `status` lists them");
                Some(ControlResponse::Refused(why))
            }
            ControlRequest::Heal(wanted) => {
                let chosen = |number: &u64, _: &mut _| wanted.is_none_or(|one| one == *number);
                let healed = self.active.extract_if(.., chosen).map(|(_, (active, _))| {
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
        if self.active.len() >= MAX_ACTIVE_FAULTS {
            let why = format!("{MAX_ACTIVE_FAULTS} faults are in force; heal some");
            return ControlResponse::Refused(why);
        }
        let Some(active) = cx.inject(action) else {
            let why = "no node is known to have that role; name one";
            return ControlResponse::Refused(why.to_owned());
        };
        let what = active.what.clone();
        if action.is_permanent() {
            return ControlResponse::Injected { number: None, what };
        }
        self.faults_injected += 1;
        let until = lasting.map_or(Time::NEVER, |lasting| cx.now + lasting);
        self.active.insert(self.faults_injected, (active, until));
        ControlResponse::Injected { number: Some(self.faults_injected), what }
    }

    fn answer_status(&mut self, cx: &mut Context<'_>) {
        cx.poll_statuses();
        let has_answered = |node| {
            // In a system with a leader, a node has the role `Replica` only if it cannot be
            // queried.
            let cannot_be_asked =
                cx.system.has_leader() && cx.view.node(node).role == Role::Replica;
            cannot_be_asked || cx.view.status(node).is_some()
        };
        if cx.view.running().all(has_answered) || cx.due(self.status_deadline) {
            for id in std::mem::take(&mut self.status_requests) {
                cx.control.responses.push((id, ControlResponse::Status(self.cluster_status(cx))));
            }
        }
    }

    fn cluster_status(&self, cx: &Context<'_>) -> ClusterStatus {
        let fault = |(&number, (active, until)): (_, &(ActiveFault, Time))| FaultStatus {
            number,
            what: active.what.clone(),
            left: (*until != Time::NEVER).then(|| *until - cx.now),
        };
        ClusterStatus {
            leader: cx.view.leader(),
            nodes: cx.cell.topology.node_ids().map(|id| cx.view.node(id).clone()).collect(),
            cuts: cx.faults.cuts(),
            changed_links: cx.faults.changed_links(),
            faults: self.active.iter().map(fault).collect(),
            load: self.load_stats.as_ref().map(|load_stats| load_stats.last),
        }
    }
}

impl LoadStats {
    fn new(now: Time) -> Self {
        let latencies = Histogram::new(3).expect("three digits are within the crate's range");
        Self { until: now + STATS_PERIOD, latencies, errors: 0, last: LastSecond::default() }
    }

    fn advance(&mut self, cx: &mut Context<'_>) {
        while cx.due(self.until) {
            let succeeded = self.latencies.len();
            let median = Duration::from_nanos(self.latencies.value_at_quantile(0.5));
            let errors = std::mem::take(&mut self.errors);
            self.last = LastSecond { succeeded, errors, median: (succeeded > 0).then_some(median) };
            self.latencies.reset();
            self.until += STATS_PERIOD;
        }
        for operation in &cx.completed {
            if operation.result.error().is_some() {
                self.errors += 1;
            } else {
                let nanos = Time::from(operation.complete - operation.intended).0;
                self.latencies.record(nanos).expect("the histogram grows as needed");
            }
        }
    }
}
