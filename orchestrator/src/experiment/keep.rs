//! A cluster that is kept running, and does what its owner wishes: operations, faults and their
//! healing, and a look at how it stands.

use std::collections::BTreeMap;
use std::time::Duration;

use quorumbox_node::{OpId, Role, Time};

use super::generator::Mix;
use super::order::Order;
use super::rig::Rig;
use super::strike::Blow;
use super::wish::{FaultInForce, Granted, LastSecond, NodeStanding, Standing, Wish, WishId};
use crate::cell::{Action, System};
use crate::results::{Happening, Histogram};

/// How long a look waits for a node's status.
const LOOK_PATIENCE: Duration = Duration::from_millis(500);
const TALLY_PERIOD: Duration = Duration::from_secs(1);
const MAX_FAULTS_IN_FORCE: usize = 1000;

pub(super) struct Keep {
    /// By number, each with the time at which it heals.
    in_force: BTreeMap<u64, (Blow, Time)>,
    faults_struck: u64,
    looking: Vec<WishId>,
    look_until: Time,
    tally: Option<Tally>,
}

struct Tally {
    until: Time,
    latencies: Histogram,
    errors: u64,
    last: LastSecond,
}

impl Keep {
    pub(super) fn new(load: bool, rig: &mut Rig<'_>) -> Self {
        let tally = load.then(|| {
            rig.load.start(rig.now, rig.cell.workload.load, Mix::Workload);
            let latencies = Histogram::new(3).expect("three digits are within the crate's range");
            Tally {
                until: rig.now + TALLY_PERIOD,
                latencies,
                errors: 0,
                last: LastSecond::default(),
            }
        });
        let (in_force, looking) = (BTreeMap::new(), Vec::new());
        Self { in_force, faults_struck: 0, looking, look_until: rig.now, tally }
    }

    pub(super) fn advance(&mut self, rig: &mut Rig<'_>) {
        while let Some((id, wish)) = rig.wishes.made.pop_front() {
            let granted = self.grant(id, wish, rig);
            rig.wishes.granted.extend(granted.map(|granted| (id, granted)));
        }
        let ended: Vec<_> = self.in_force.extract_if(.., |_, (_, until)| rig.due(*until)).collect();
        ended.into_iter().for_each(|(_, (blow, _))| rig.heal(blow));
        self.tally.iter_mut().for_each(|tally| tally.advance(rig));
        if !self.looking.is_empty() {
            self.look(rig);
        }
    }

    /// `None` for a wish that takes time.
    fn grant(&mut self, id: WishId, wish: Wish, rig: &mut Rig<'_>) -> Option<Granted> {
        match wish {
            Wish::Look => {
                if self.looking.is_empty() {
                    rig.view.forget_statuses();
                    self.look_until = rig.now + LOOK_PATIENCE;
                }
                self.looking.push(id);
                None
            }
            Wish::Operate { site, request } => {
                let operation = OpId(u64::MAX - id.0);
                rig.wishes.operations.insert(operation, (id, rig.now));
                rig.orders.push(Order::Submit { site, id: operation, request });
                None
            }
            Wish::Strike { action, lasting } => Some(self.strike(&action, lasting, rig)),
            Wish::Heal(Some(number)) if !self.in_force.contains_key(&number) => Some(
                Granted::Refused(format!("no fault {number} is in force; `status` lists them")),
            ),
            Wish::Heal(wanted) => {
                let chosen = |number: &u64, _: &mut _| wanted.is_none_or(|one| one == *number);
                let healed = self.in_force.extract_if(.., chosen).map(|(_, (blow, _))| {
                    let what = blow.what.clone();
                    rig.heal(blow);
                    what
                });
                Some(Granted::Healed(healed.collect()))
            }
        }
    }

    fn strike(&mut self, action: &Action, lasting: Option<Duration>, rig: &mut Rig<'_>) -> Granted {
        if self.in_force.len() >= MAX_FAULTS_IN_FORCE {
            return Granted::Refused(format!(
                "{MAX_FAULTS_IN_FORCE} faults are in force; heal some"
            ));
        }
        let Some(blow) = rig.strike(action) else {
            return Granted::Refused("no node is known to have that role; name one".to_owned());
        };
        let what = blow.what.clone();
        if !action.is_undone() {
            rig.world.end(blow.id);
            return Granted::Struck { number: None, what };
        }
        self.faults_struck += 1;
        let until = lasting.map_or(Time::NEVER, |lasting| rig.now + lasting);
        self.in_force.insert(self.faults_struck, (blow, until));
        Granted::Struck { number: Some(self.faults_struck), what }
    }

    fn look(&mut self, rig: &mut Rig<'_>) {
        rig.survey();
        let has_said = |node| {
            let no_adapter = matches!(rig.cell.system, System::External)
                && rig.view.node(node).role == Role::Replica;
            no_adapter || rig.view.status(node).is_some()
        };
        if rig.view.running().all(has_said) || rig.due(self.look_until) {
            for id in std::mem::take(&mut self.looking) {
                rig.wishes.granted.push((id, Granted::Standing(self.standing(rig))));
            }
        }
    }

    fn standing(&self, rig: &Rig<'_>) -> Standing {
        let node = |id| {
            let node = rig.view.node(id);
            let (life, paused, role, term) = (node.life, node.paused, node.role, node.term);
            NodeStanding { life, paused, role, term, status: node.status.clone() }
        };
        let fault = |(&number, (blow, until)): (_, &(Blow, Time))| FaultInForce {
            number,
            what: blow.what.clone(),
            left: (*until != Time::NEVER).then(|| *until - rig.now),
        };
        Standing {
            leader: rig.view.leader(),
            nodes: rig.cell.topology.node_ids().map(node).collect(),
            cuts: rig.world.cuts(),
            changed_links: rig.world.changed_links(),
            faults: self.in_force.iter().map(fault).collect(),
            load: self.tally.as_ref().map(|tally| tally.last),
        }
    }
}

impl Tally {
    fn advance(&mut self, rig: &mut Rig<'_>) {
        while rig.due(self.until) {
            let succeeded = self.latencies.len();
            let median = Duration::from_nanos(self.latencies.value_at_quantile(0.5));
            let errors = std::mem::take(&mut self.errors);
            self.last = LastSecond { succeeded, errors, median: (succeeded > 0).then_some(median) };
            self.latencies.reset();
            self.until += TALLY_PERIOD;
        }
        for operation in &rig.finished {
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

impl Rig<'_> {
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
