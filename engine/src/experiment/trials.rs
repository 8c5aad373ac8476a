//! Failover trials. Each starts from a healthy, caught-up cluster under light load, fails the
//! leader at a random moment, times the recovery, and brings the old leader back.

use std::time::Duration;

use quorumbox_model::cell::{Arrivals, Cell, ClientSite, Failover, FailoverFault, Load, TalksTo};
use quorumbox_model::system::{Feature, Guarantee};
use quorumbox_node::{Command, Index, NodeId, Term, Time};
use rand::RngExt;

use super::context::Context;
use super::converge::Converge;
use super::generator::Mix;
use super::inject::ActiveFault;
use super::observations::Trial;
use super::operation::{KeyId, Kind, OpResult};
use super::order::{Milestone, Order};
use super::settle::{Settle, Settled};

/// If clients do not resend writes, only a new write can end an outage. The write rate is raised by
/// this factor after the election, so that waiting for that write does not count as outage.
const RATE_FACTOR_AFTER_ELECTION: f64 = 16.0;

pub(super) struct Trials<'a> {
    failover: &'a Failover,
    wanted: usize,
    step: Step,
    /// The deadline for setting up the current trial.
    give_up: Time,
    budget_ends: Time,
    began: Time,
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
    EqualLogs,
    /// Waits for a status from the leader, which shows that it has received `Command::Withhold`.
    Withhold {
        common_index: Index,
        lagging: Vec<NodeId>,
    },
    /// Waits for one more entry to reach all but the lagging followers.
    Lag {
        common_index: Index,
        lagging: Vec<NodeId>,
    },
    Countdown {
        until: Time,
        term: Term,
    },
    Outage(Box<Outage>),
}

impl Step {
    fn serve(cx: &Context<'_>) -> Self {
        Self::Serve { since: cx.now, sites: served_sites(cx.cell).collect() }
    }
}

struct Outage {
    active: Option<ActiveFault>,
    injected_at: Time,
    old_leader: NodeId,
    old_term: Term,
    /// How many elections had been won before.
    elections: usize,
    trial: Trial,
}

impl<'a> Trials<'a> {
    pub(super) fn new(wanted: usize, cx: &mut Context<'a>) -> Self {
        let failover = cx.cell.failover.as_ref().expect("trials need a failover section");
        let give_up = cx.now + cx.recovery_limit() * 2;
        write_at(failover.per_second, cx);
        cx.orders.push(Order::Reached(Milestone::MeasuringStarts));
        let budget_ends = failover.budget.map_or(Time::NEVER, |budget| cx.now + budget);
        Self { failover, wanted, step: Step::serve(cx), give_up, budget_ends, began: cx.now }
    }

    pub(super) fn progress(&self, cx: &Context<'_>) -> f64 {
        let spent =
            self.failover.budget.map_or(0.0, |all| (cx.now - self.began).div_duration_f64(all));
        (cx.observed.trials.len() as f64 / self.wanted as f64).max(spent).min(1.0)
    }

    pub(super) fn advance(&mut self, cx: &mut Context<'_>) -> Option<Converge> {
        while cx.observed.trials.len() < self.wanted {
            if !matches!(self.step, Step::Outage(_)) && self.leaves_out_the_rest(cx) {
                if let Step::Settle(settle) = &mut self.step {
                    settle.cancel(cx);
                }
                self.start_over(cx);
                break;
            }
            self.step = self.next_step(cx)?;
        }
        cx.load.stop();
        cx.orders.push(Order::Reached(Milestone::MeasuringEnds));
        Some(Converge::new(cx, None))
    }

    /// Whether to start no more trials. If so, it records how many are left out, and why.
    fn leaves_out_the_rest(&self, cx: &mut Context<'_>) -> bool {
        let left = self.wanted - cx.observed.trials.len();
        if left < self.wanted && cx.due(self.budget_ends) {
            cx.observed.trials_over_budget = left;
        } else if cx.due(self.give_up) {
            cx.observed.abandoned_trials = left;
        } else {
            return false;
        }
        true
    }

    fn next_step(&mut self, cx: &mut Context<'_>) -> Option<Step> {
        Some(match &mut self.step {
            Step::Settle(settle) => match settle.advance(cx)? {
                Settled::Ready => {
                    if cx.load.is_stopped() {
                        write_at(self.failover.per_second, cx);
                    }
                    Step::serve(cx)
                }
                Settled::GaveUp => Step::Settle(Settle::again(cx)),
            },
            Step::Serve { since, sites } => {
                sites.retain(|&site| first_write_since(*since, site, cx).is_none());
                sites.is_empty().then_some(())?;
                if self.failover.lagging == 0 {
                    return Some(self.countdown(Duration::ZERO, cx));
                }
                cx.load.stop();
                cx.view.clear_statuses();
                Step::EqualLogs
            }
            Step::EqualLogs => self.withhold(cx)?,
            Step::Withhold { common_index, lagging } => {
                cx.poll_statuses();
                cx.view.leader_status()?;
                cx.submit(KeyId(0), Kind::Write(Some(cx.load.next_tag())), None);
                Step::Lag { common_index: *common_index, lagging: std::mem::take(lagging) }
            }
            Step::Lag { common_index, lagging } => {
                cx.poll_statuses();
                let ahead =
                    |node| cx.view.status(node).map(|status| status.last_index > *common_index);
                let behind = |node| lagging.contains(&node);
                let deposed = cx.view.leader().is_none_or(behind);
                if deposed || lagging.iter().any(|&node| ahead(node) == Some(true)) {
                    return Some(self.start_over(cx));
                }
                (cx.load.in_flight() == 0
                    && cx.members.all().all(|node| ahead(node) == Some(!behind(node))))
                .then_some(())?;
                // A whole round of heartbeats must follow the append, to restart all timers together.
                self.countdown(heartbeat(cx), cx)
            }
            &mut Step::Countdown { until, term } => {
                cx.due(until).then_some(())?;
                self.inject(term, cx).unwrap_or_else(|| self.start_over(cx))
            }
            Step::Outage(outage) => {
                let trial = outage.advance(self.failover, cx)?;
                write_at(self.failover.per_second, cx);
                cx.observed.trials.push(trial);
                self.give_up = cx.now + cx.recovery_limit() * 2;
                Step::Settle(Settle::again(cx))
            }
        })
    }

    fn start_over(&self, cx: &mut Context<'_>) -> Step {
        if self.failover.lagging > 0 {
            if let Some(leader) = cx.view.leader() {
                cx.orders.push(Order::Command(leader, Command::Withhold(Vec::new())));
            }
            write_at(self.failover.per_second, cx);
        }
        Step::Settle(Settle::again(cx))
    }

    fn withhold(&self, cx: &mut Context<'_>) -> Option<Step> {
        cx.poll_statuses();
        let (leader, status) = cx.view.leader_status()?;
        let common_index = status.last_index;
        let is_equal =
            |node| cx.view.status(node).is_some_and(|status| status.last_index == common_index);
        (cx.load.in_flight() == 0 && cx.members.all().all(is_equal)).then_some(())?;

        let followers: Vec<_> = cx.members.voters().filter(|&node| node != leader).collect();
        let lagging = followers[followers.len().saturating_sub(self.failover.lagging)..].to_vec();
        cx.orders.push(Order::Command(leader, Command::Withhold(lagging.clone())));
        cx.view.clear_statuses();
        Some(Step::Withhold { common_index, lagging })
    }

    /// Picks a moment that is uniform over the longer of two cycles: the heartbeats' and the writes'.
    fn countdown(&self, least: Duration, cx: &mut Context<'_>) -> Step {
        let mut cycle = heartbeat(cx);
        if self.failover.lagging == 0 {
            cycle = cycle.max(Duration::from_secs_f64(self.failover.per_second.recip()));
        }
        let until = cx.now + least + cycle.mul_f64(cx.rng.random());
        let term = cx.view.leader().map(|leader| cx.view.node(leader).term).unwrap_or_default();
        Step::Countdown { until, term }
    }

    /// `None` if the cluster is no longer under the leader that it settled with.
    fn inject(&self, old_term: Term, cx: &mut Context<'_>) -> Option<Step> {
        let chosen = |leader: &NodeId| cx.cell.leader.is_none_or(|wanted| wanted == *leader);
        let old_leader = cx.view.leader().filter(chosen)?;
        cx.replicas().all(|node| cx.view.node(node).term == old_term).then_some(())?;
        let active = Some(cx.inject(&self.failover.action())?);
        if self.failover.fault == FailoverFault::Stop {
            // A handover can be over long before the next write is due.
            write_at(self.failover.per_second * RATE_FACTOR_AFTER_ELECTION, cx);
        } else if self.failover.lagging > 0 {
            write_at(self.failover.per_second, cx);
        }
        let serves_on = old_leader_serves_on(self.failover, cx);
        serves_on.into_iter().for_each(|caveat| cx.observed.remark(caveat));
        let elections = cx.observed.elections.len();
        let sites = served_sites(cx.cell)
            .filter(|&site| !self.cuts_off(&cx.cell.topology.clients[site], old_leader, cx.cell));
        let trial = Trial { outages: sites.map(|site| (site, None)).collect(), ..Trial::default() };
        let outage = Outage { active, injected_at: cx.now, old_leader, old_term, elections, trial };
        Some(Step::Outage(Box::new(outage)))
    }

    /// Whether the fault cuts a site off from every surviving node, so that no failover can help
    /// it.
    fn cuts_off(&self, site: &ClientSite, leader: NodeId, cell: &Cell) -> bool {
        let Failover { fault, whole_region, .. } = *self.failover;
        let region = |node| &cell.topology.node(node).place.region;
        let is_target = |node| node == leader || whole_region && region(node) == region(leader);
        let isolates_region = whole_region && fault == FailoverFault::Isolate;
        matches!(site.talks_to, TalksTo::Member(node) if is_target(node))
            || isolates_region && site.place.region == *region(leader)
    }
}

impl Outage {
    fn advance(&mut self, failover: &Failover, cx: &mut Context<'_>) -> Option<Trial> {
        let Self { injected_at, old_term, trial, .. } = self;
        let won = cx.observed.elections[self.elections..]
            .iter()
            .filter(|won| won.term > *old_term)
            .min_by_key(|won| won.at);
        let just_elected = won.is_some() && trial.leaderless.is_none();
        trial.leaderless = won.map(|won| won.at - *injected_at);
        let leaderless_terms = won.map_or_else(|| cx.view.highest_term().0, |won| won.term.0 - 1);
        trial.split_vote = leaderless_terms > old_term.0;
        let may_be_old_leader = won.is_none() && old_leader_serves_on(failover, cx).is_some();
        for (site, outage) in trial.outages.iter_mut().filter(|_| !may_be_old_leader) {
            *outage =
                outage.or_else(|| Some(first_write_since(*injected_at, *site, cx)? - *injected_at));
        }
        trial.downtime = trial.downtime.or_else(|| {
            all_led_since(self.old_leader, *old_term, cx).map(|heard| heard - *injected_at)
        });

        if just_elected && !resends_writes(cx) {
            write_at(failover.per_second * RATE_FACTOR_AFTER_ELECTION, cx);
        }

        let recovered = trial.leaderless.is_some()
            && trial.outages.iter().all(|(_, outage)| outage.is_some())
            && trial.downtime.is_some();
        (recovered || cx.due(*injected_at + failover.give_up_after)).then_some(())?;
        cx.heal(self.active.take().expect("an outage ends once"));
        Some(std::mem::take(&mut self.trial))
    }
}

/// If the old leader may acknowledge writes after the fault, what a reader must know of the outage.
fn old_leader_serves_on(failover: &Failover, cx: &Context<'_>) -> Option<&'static str> {
    let keeps_writes = || {
        [Guarantee::DurableWrites, Guarantee::Linearizable]
            .iter()
            .any(|&it| cx.system.guarantees(it, cx.cell))
    };
    match failover.fault {
        FailoverFault::Stop => Some(
            "A leader may serve on while it stops, so the outage of a trial runs from SIGTERM to \
             the first write acknowledged after the election, and is an upper bound.",
        ),
        FailoverFault::Isolate if !keeps_writes() => Some(
            "An isolated leader may go on acknowledging writes that are then lost, so the outage \
             of a trial runs to the first write acknowledged after the election. Even that one may \
             be the old leader's.",
        ),
        _ => None,
    }
}

/// The sites that write, except those tied to a node that is not an initial member.
fn served_sites(cell: &Cell) -> impl Iterator<Item = usize> {
    cell.writing_sites().into_iter().filter(|&site| match cell.topology.clients[site].talks_to {
        TalksTo::Member(node) => cell.voters.contains(&node),
        TalksTo::Leader | TalksTo::Nearest => true,
    })
}

/// Every site that writes gets the whole rate, so that no outage is a wait for the next write.
fn write_at(per_second: f64, cx: &mut Context<'_>) {
    let per_second = per_second * cx.cell.writing_sites().len() as f64;
    cx.load.start(cx.now, Load::Open { per_second, arrivals: Arrivals::Even }, Mix::OnlyPuts);
}

fn heartbeat(cx: &Context<'_>) -> Duration {
    cx.timeouts.elections.as_ref().expect("only a system with a leader has trials").heartbeat
}

fn resends_writes(cx: &Context<'_>) -> bool {
    cx.cell.client.retry && cx.system.supports(Feature::Sessions)
}

/// When a write that the site sent after `since` was acknowledged, if one was in this turn.
fn first_write_since(since: Time, site: usize, cx: &Context<'_>) -> Option<Time> {
    cx.completed
        .iter()
        .find(|op| op.site == site && op.result == OpResult::Written && op.invoke >= since)
        .map(|op| op.complete)
}

/// When the last survivor with data first heard from the new leader. `None` until all of them have.
fn all_led_since(old_leader: NodeId, old_term: Term, cx: &Context<'_>) -> Option<Time> {
    let leader = cx.view.leader()?;
    let term = Some(cx.view.node(leader).term).filter(|&term| term > old_term)?;
    let survivors =
        cx.view.running().filter(|&node| node != old_leader && !cx.faults.is_cut(leader, node));
    survivors
        .filter(|&node| cx.view.holds_data(node))
        .map(|node| cx.view.node(node).leader_seen)
        .try_fold(Time::ZERO, |last, (seen, at)| (seen == term).then(|| last.max(at)))
}
