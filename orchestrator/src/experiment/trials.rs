//! Failover trials. Each starts from a whole, caught-up cluster under light load, takes the leader
//! out at a random moment, times the recovery, and brings the old leader back.

use std::time::Duration;

use quorumbox_node::{Command, Index, NodeId, Term, Time};
use rand::RngExt;

use super::converge::Converge;
use super::findings::Trial;
use super::generator::{Mix, Planned};
use super::operation::{Ending, KeyId, Kind};
use super::order::{Milestone, Order};
use super::rig::Rig;
use super::settle::{Settle, Settled};
use super::strike::Blow;
use crate::cell::{Arrivals, Cell, ClientSite, Failover, FailoverFault, Load, System, TalksTo};

/// Where no earlier write is waiting to be sent again, an outage ends with a new one. So that the
/// wait for it does not count as outage, writes come this much faster once a node has won.
const HASTE: f64 = 16.0;

pub(super) struct Trials<'a> {
    failover: &'a Failover,
    wanted: usize,
    step: Step,
    /// When the trial under way stops trying to set itself up.
    give_up: Time,
}

enum Step {
    Settle(Settle),
    /// Waits for a write from each of these sites to succeed, which shows that it has found the
    /// leader.
    Serve {
        since: Time,
        sites: Vec<usize>,
    },
    /// Waits, with the load stopped, for all logs to be equal.
    Level,
    /// Waits for a status from the leader, which shows that it has been told whom to leave behind.
    Withhold {
        level: Index,
        lagging: Vec<NodeId>,
    },
    /// Waits for one more entry to reach all but the lagging followers.
    Lag {
        level: Index,
        lagging: Vec<NodeId>,
    },
    Countdown {
        until: Time,
        term: Term,
    },
    Outage(Box<Outage>),
}

impl Step {
    fn serve(rig: &Rig<'_>) -> Self {
        Self::Serve { since: rig.now, sites: served_sites(rig.cell).collect() }
    }
}

struct Outage {
    blow: Option<Blow>,
    struck: Time,
    old_leader: NodeId,
    old_term: Term,
    /// How many elections had been won before.
    elections: usize,
    trial: Trial,
}

impl<'a> Trials<'a> {
    pub(super) fn new(failover: &'a Failover, wanted: usize, rig: &mut Rig<'_>) -> Self {
        let trials = Self {
            failover,
            wanted,
            step: Step::serve(rig),
            give_up: rig.now + rig.patience() * 2,
        };
        trials.start_load(rig);
        rig.orders.push(Order::Reached(Milestone::MeasuringStarts));
        trials
    }

    pub(super) fn progress(&self, rig: &Rig<'_>) -> f64 {
        rig.findings.trials.len() as f64 / self.wanted as f64
    }

    fn start_load(&self, rig: &mut Rig<'_>) {
        write_at(self.failover.per_second, rig);
    }

    pub(super) fn advance(&mut self, rig: &mut Rig<'_>) -> Option<Converge> {
        while rig.findings.trials.len() < self.wanted {
            if !matches!(self.step, Step::Outage(_)) && rig.due(self.give_up) {
                rig.findings.abandoned_trials = self.wanted - rig.findings.trials.len();
                self.start_over(rig);
                break;
            }
            self.step = self.next_step(rig)?;
        }
        rig.load.stop();
        rig.orders.push(Order::Reached(Milestone::MeasuringEnds));
        Some(Converge::new(rig, None))
    }

    fn next_step(&mut self, rig: &mut Rig<'_>) -> Option<Step> {
        Some(match &mut self.step {
            Step::Settle(settle) => match settle.advance(rig)? {
                Settled::Ready => Step::serve(rig),
                Settled::GaveUp => Step::Settle(Settle::again(rig)),
            },
            Step::Serve { since, sites } => {
                sites.retain(|&site| first_write_since(*since, site, rig).is_none());
                sites.is_empty().then_some(())?;
                if self.failover.lagging == 0 {
                    return Some(self.countdown(Duration::ZERO, rig));
                }
                rig.load.stop();
                rig.view.forget_statuses();
                Step::Level
            }
            Step::Level => self.withhold(rig)?,
            Step::Withhold { level, lagging } => {
                rig.survey();
                rig.view.leader_status()?;
                let (site, kind) = (rig.free_site(), Kind::Write(Some(rig.load.next_tag())));
                rig.submit(Planned {
                    site,
                    key: KeyId(0),
                    kind,
                    intended: rig.now,
                    consistency: None,
                });
                Step::Lag { level: *level, lagging: std::mem::take(lagging) }
            }
            Step::Lag { level, lagging } => {
                rig.survey();
                let ahead = |node| rig.view.status(node).map(|status| status.last_index > *level);
                let behind = |node| lagging.contains(&node);
                let deposed = rig.view.leader().is_none_or(behind);
                if deposed || lagging.iter().any(|&node| ahead(node) == Some(true)) {
                    return Some(self.start_over(rig));
                }
                (rig.load.in_flight() == 0
                    && rig.members.all().all(|node| ahead(node) == Some(!behind(node))))
                .then_some(())?;
                // A whole round of heartbeats must follow the append, to restart all timers together.
                self.countdown(rig.cell.raft.heartbeat, rig)
            }
            &mut Step::Countdown { until, term } => {
                rig.due(until).then_some(())?;
                self.strike(term, rig).unwrap_or_else(|| self.start_over(rig))
            }
            Step::Outage(outage) => {
                let trial = outage.advance(self.failover, rig)?;
                self.start_load(rig);
                rig.findings.trials.push(trial);
                self.give_up = rig.now + rig.patience() * 2;
                Step::Settle(Settle::again(rig))
            }
        })
    }

    fn start_over(&self, rig: &mut Rig<'_>) -> Step {
        if self.failover.lagging > 0 {
            rig.orders.extend(
                rig.view
                    .leader()
                    .map(|leader| Order::Command(leader, Command::Withhold(Vec::new()))),
            );
            self.start_load(rig);
        }
        Step::Settle(Settle::again(rig))
    }

    fn withhold(&self, rig: &mut Rig<'_>) -> Option<Step> {
        rig.survey();
        let (leader, status) = rig.view.leader_status()?;
        let level = status.last_index;
        let is_level =
            |node| rig.view.status(node).is_some_and(|status| status.last_index == level);
        (rig.load.in_flight() == 0 && rig.members.all().all(is_level)).then_some(())?;

        let followers: Vec<_> = rig.members.voters().filter(|&node| node != leader).collect();
        let lagging = followers[followers.len().saturating_sub(self.failover.lagging)..].to_vec();
        rig.orders.push(Order::Command(leader, Command::Withhold(lagging.clone())));
        rig.view.forget_statuses();
        Some(Step::Withhold { level, lagging })
    }

    /// Picks a moment that is uniform over the longer of two cycles: the heartbeats' and the writes'.
    fn countdown(&self, least: Duration, rig: &mut Rig<'_>) -> Step {
        let mut cycle = rig.cell.raft.heartbeat;
        if self.failover.lagging == 0 {
            cycle = cycle.max(Duration::from_secs_f64(self.failover.per_second.recip()));
        }
        let until = rig.now + least + cycle.mul_f64(rig.rng.random());
        let term = rig.view.leader().map(|leader| rig.view.node(leader).term).unwrap_or_default();
        Step::Countdown { until, term }
    }

    /// `None` if the cluster is no longer under the leader that it settled with.
    fn strike(&self, old_term: Term, rig: &mut Rig<'_>) -> Option<Step> {
        let chosen = |leader: &NodeId| rig.cell.leader.is_none_or(|wanted| wanted == *leader);
        let old_leader = rig.view.leader().filter(chosen)?;
        rig.members.all().all(|node| rig.view.node(node).term == old_term).then_some(())?;
        let blow = Some(rig.strike(&self.failover.action())?);
        if self.failover.lagging > 0 {
            self.start_load(rig);
        }
        let elections = rig.findings.elections.len();
        let sites = served_sites(rig.cell)
            .filter(|&site| !self.cuts_off(&rig.cell.topology.clients[site], old_leader, rig.cell));
        let outages = sites.map(|site| (site, None)).collect();
        Some(Step::Outage(Box::new(Outage {
            blow,
            struck: rig.now,
            old_leader,
            old_term,
            elections,
            trial: Trial { outages, ..Trial::default() },
        })))
    }

    /// Whether the fault leaves a site no way to a surviving node, however well failover goes.
    fn cuts_off(&self, site: &ClientSite, leader: NodeId, cell: &Cell) -> bool {
        let Failover { fault, whole_region, .. } = *self.failover;
        let region = |node| &cell.topology.node(node).place.region;
        let is_struck = |node| node == leader || whole_region && region(node) == region(leader);
        let isolates_region = whole_region && fault == FailoverFault::Isolate;
        matches!(site.talks_to, TalksTo::Member(node) if is_struck(node))
            || isolates_region && site.place.region == *region(leader)
    }
}

impl Outage {
    fn advance(&mut self, failover: &Failover, rig: &mut Rig<'_>) -> Option<Trial> {
        let Self { struck, old_term, trial, .. } = self;
        let won = rig.findings.elections[self.elections..]
            .iter()
            .filter(|won| won.term > *old_term)
            .min_by_key(|won| won.at);
        let just_elected = won.is_some() && trial.leaderless.is_none();
        trial.leaderless = won.map(|won| won.at - *struck);
        let leaderless_terms = won.map_or_else(|| rig.view.highest_term().0, |won| won.term.0 - 1);
        trial.split_vote = leaderless_terms > old_term.0;
        for (site, outage) in &mut trial.outages {
            *outage = outage.or_else(|| Some(first_write_since(*struck, *site, rig)? - *struck));
        }
        trial.downtime = trial.downtime.or_else(|| {
            all_led_since(self.old_leader, *old_term, rig).map(|heard| heard - *struck)
        });

        if just_elected && !resends_writes(rig.cell) {
            write_at(failover.per_second * HASTE, rig);
        }

        let recovered = trial.leaderless.is_some()
            && trial.outages.iter().all(|(_, outage)| outage.is_some())
            && trial.downtime.is_some();
        (recovered || rig.due(*struck + failover.give_up_after)).then_some(())?;
        rig.heal(self.blow.take().expect("an outage ends once"));
        Some(std::mem::take(&mut self.trial))
    }
}

/// The sites that write, but for any that is tied to a node that only a fault would start.
fn served_sites(cell: &Cell) -> impl Iterator<Item = usize> {
    cell.writing_sites().into_iter().filter(|&site| match cell.topology.clients[site].talks_to {
        TalksTo::Member(node) => cell.raft.voters.contains(&node),
        TalksTo::Leader | TalksTo::Nearest => true,
    })
}

/// Every site that writes gets the whole rate, so that no outage is a wait for the next write.
fn write_at(per_second: f64, rig: &mut Rig<'_>) {
    let per_second = per_second * rig.cell.writing_sites().len() as f64;
    rig.load.start(rig.now, Load::Open { per_second, arrivals: Arrivals::Even }, Mix::OnlyPuts);
}

fn resends_writes(cell: &Cell) -> bool {
    cell.patience.retry && matches!(cell.system, System::Raft)
}

/// When a write that the site sent after `since` was acknowledged, if one was in this turn.
fn first_write_since(since: Time, site: usize, rig: &Rig<'_>) -> Option<Time> {
    rig.finished
        .iter()
        .find(|op| op.site == site && op.ending == Ending::Written && op.invoke >= since)
        .map(|op| op.complete)
}

/// When the last survivor heard from the present leader, if all have and it is a new one.
fn all_led_since(old_leader: NodeId, old_term: Term, rig: &Rig<'_>) -> Option<Time> {
    let leader = rig.view.leader()?;
    let term = Some(rig.view.node(leader).term).filter(|&term| term > old_term)?;
    let survivors =
        rig.view.running().filter(|&node| node != old_leader && !rig.world.is_cut(leader, node));
    survivors
        .map(|node| rig.view.node(node).led)
        .try_fold(Time::ZERO, |last, (led, at)| (led == term).then(|| last.max(at)))
}
