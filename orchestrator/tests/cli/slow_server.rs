//! Experiments on a scripted server: it takes 30 s to fail over, cannot hand leadership over, and
//! has a witness.

use std::collections::BTreeSet;
use std::time::Duration;

use quorumbox::profile::{Overrides, load_text};
use quorumbox_engine::experiment::{
    Convergence, Experiment, Input, Observations, Order, START, Script, Spec,
};
use quorumbox_model::cell::{Cell, NodeRole};
use quorumbox_model::results::ClusterEvent;
use quorumbox_model::system::{About, Feature, Guarantee, System, Timeouts};
use quorumbox_node::{Digest, Event, Index, NodeId, Outcome, Reason, Role, Status, Term, Time};

const TIMEOUT: Duration = Duration::from_secs(30);
const STEP: Duration = Duration::from_millis(50);

#[derive(Debug)]
struct Slow;

impl System for Slow {
    fn about(&self) -> &'static About {
        const { &About::new("slow", &[Feature::Leader, Feature::Witnesses, Feature::Digests]) }
    }

    fn timeouts(&self) -> Timeouts {
        Timeouts::with_elections(TIMEOUT..TIMEOUT, TIMEOUT / 3)
    }

    fn guarantees(&self, _: Guarantee, _: &Cell) -> bool {
        false
    }
}

/// n1 is the witness. Nodes ignore SIGTERM.
#[derive(Default)]
struct Server {
    /// The first of these that is up wins an election.
    preferred: Vec<NodeId>,
    up: BTreeSet<NodeId>,
    leader: Option<NodeId>,
    elect_at: Time,
    /// An isolated leader takes writes until then.
    replace_at: Option<Time>,
    term: Term,
    operations: u64,
    /// Each node that was killed, and whether an operation came in the same turn.
    kills: Vec<(String, bool)>,
}

impl Server {
    fn role(&self, node: NodeId) -> Role {
        if self.leader == Some(node) { Role::Leader } else { Role::Follower }
    }

    fn status(&self, node: NodeId) -> Status {
        let Self { leader, term, .. } = *self;
        let digests = |hash| vec![Digest { part: 0, hash }];
        if node == NodeId::at(0) {
            return Status { leader, term: Term(99), digests: digests(1), ..Status::default() };
        }
        let at = Index(self.operations);
        let (last_index, commit_index, last_applied) = (at, at, at);
        let (role, digests) = (self.role(node), digests(2));
        Status {
            role,
            term,
            leader,
            last_index,
            commit_index,
            last_applied,
            digests,
            ..Status::default()
        }
    }

    fn announce(&self, node: NodeId, inputs: &mut Vec<Input>) {
        let Status { role, term, leader, .. } = self.status(node);
        inputs.push(Input::Event(node, Event::Role { role, term }));
        let followed = leader.filter(|_| node != NodeId::at(0));
        inputs.extend(followed.map(|leader| Input::Event(node, Event::Follows { leader, term })));
    }

    fn turn(&mut self, now: Time, orders: Vec<Order>) -> Vec<Input> {
        let mut inputs = Vec::new();
        let is_busy = orders.iter().any(|order| matches!(order, Order::Submit { .. }));
        for order in orders {
            match order {
                Order::Start(node, _) => {
                    self.up.insert(node);
                    self.announce(node, &mut inputs);
                }
                Order::Kill(node) => {
                    self.up.remove(&node);
                    self.kills.push((node.to_string(), is_busy));
                    if self.leader.take_if(|leader| *leader == node).is_some() {
                        self.elect_at = now + TIMEOUT;
                    }
                }
                Order::SetCut { cut: true, .. } => self.replace_at = Some(now + TIMEOUT),
                Order::AskStatus(node) => {
                    inputs.push(Input::Status(node, self.status(node).into()))
                }
                Order::Submit { id, .. } => {
                    self.operations += u64::from(self.leader.is_some());
                    let refused = Outcome::Failed(Reason::NoLeader);
                    inputs.push(Input::Outcome(
                        id,
                        self.leader.map_or(refused, |_| Outcome::Written),
                    ));
                }
                _ => {}
            }
        }
        let isolated = self.replace_at.take_if(|at| now >= *at).and_then(|_| self.leader.take());
        if self.leader.is_none() && now >= self.elect_at {
            let can_win = |node: &NodeId| self.up.contains(node) && Some(*node) != isolated;
            self.leader = self.preferred.iter().copied().find(can_win);
            self.term.0 += 1;
            self.up.iter().for_each(|&node| self.announce(node, &mut inputs));
        }
        inputs
    }
}

/// The cell asks for n2 as its leader. Also returns the nodes killed, and how long it all took.
fn run(
    more: &str,
    preferred: &[usize],
    script: Script,
) -> (Observations, Vec<(String, bool)>, Duration) {
    let profile = format!(
        "regions: [a]\nsizes: [4]\nleader: n2\nraft: {{election_timeout: 30s}}\n\
         workload: {{rate: 20, duration: 5s}}\n{more}"
    );
    let mut cell = load_text("p", &profile, &Overrides::default()).unwrap().cells.remove(0).cell;
    cell.topology.nodes[0].role = NodeRole::Witness;
    let preferred = preferred.iter().map(|number| NodeId::at(number - 1)).collect();
    let mut server = Server { preferred, ..Server::default() };
    let mut experiment = Experiment::new(Spec { cell: &cell, system: &Slow, script, seed: 1 });
    let mut now = START;
    while !experiment.is_done() {
        assert!(now < START + Duration::from_hours(1), "it never ends");
        experiment.advance(now);
        experiment.completed().for_each(drop);
        let inputs = server.turn(now, experiment.orders().collect());
        now += STEP;
        inputs.into_iter().for_each(|input| experiment.observe(now, input));
    }
    let observed = experiment.into_observations();
    assert_eq!((observed.convergence, observed.unread_keys), (Convergence::Agreed, 0));
    (observed, server.kills, now - START)
}

fn faults(observed: &Observations) -> Vec<&str> {
    let events = observed.events.iter();
    let faults = events.filter_map(|(_, event)| match event {
        ClusterEvent::Fault { what } => Some(what.as_str()),
        _ => None,
    });
    faults.collect()
}

#[test]
fn the_wrong_leader_is_restarted_and_that_is_no_fault() {
    let (observed, kills, _) = run("", &[4, 2, 3], Script::Record);
    assert_eq!(kills, [("n4".to_owned(), false)]);
    assert_eq!(observed.leader, Some(NodeId::at(1)));
    assert!(faults(&observed).is_empty() && observed.remarks.is_empty(), "{observed:?}");
}

#[test]
fn a_leader_that_never_wins_is_given_up_with_every_node_back() {
    let (observed, kills, _) = run("", &[4, 3, 2], Script::Record);
    assert!(kills.len() > 2, "{kills:?}");
    assert!(matches!(observed.leader, Some(leader) if leader != NodeId::at(1)));
    assert!(observed.remarks[0].contains("did not settle"), "{:?}", observed.remarks);
}

#[test]
fn trials_end_with_their_budget_wherever_it_finds_them() {
    // A trial takes one timeout, and bringing n2 back another.
    for (budget, trials) in [(1, 1), (45, 1), (80, 2), (180, 3)] {
        let failover = format!("failover: {{trials: 100, budget: {budget}s}}");
        let (observed, kills, took) = run(&failover, &[2, 3, 4], Script::Trials(100));
        let counts =
            (observed.trials.len(), observed.trials_over_budget, observed.abandoned_trials);
        assert_eq!(counts, (trials, 100 - trials, 0), "{budget}");
        assert!(took < Duration::from_secs(budget) + TIMEOUT * 3 / 2, "{took:?}");
        assert_eq!(faults(&observed), vec!["kill n2 (leader)"; trials]);
        assert!(kills.iter().all(|(node, is_busy)| node == "n2" || !is_busy), "{kills:?}");
        for trial in &observed.trials {
            assert!(trial.downtime >= Some(TIMEOUT) && !trial.split_vote, "{trial:?}");
        }
    }
}

#[test]
fn writes_that_an_isolated_leader_takes_do_not_end_the_outage() {
    let (observed, ..) = run("failover: {fault: isolate}", &[2, 3, 4], Script::Trials(1));
    let trial = &observed.trials[0];
    assert!(trial.leaderless >= Some(TIMEOUT) && trial.outages[0].1 >= Some(TIMEOUT), "{trial:?}");
    assert!(observed.remarks[0].starts_with("An isolated leader"), "{:?}", observed.remarks);
}

#[test]
fn a_node_that_will_not_stop_is_killed_and_only_then_restarted() {
    let stop = "faults: [{at: 1s, for: 1s, stop: follower}]";
    let (observed, kills, took) = run(stop, &[2, 3, 4], Script::Record);
    assert_eq!(faults(&observed), ["stop n3 (follower)"]);
    assert_eq!(kills, [("n3".to_owned(), false)]);
    assert_eq!(observed.remarks, ["n3 had not stopped 180 s after SIGTERM, and was killed."]);
    assert!(took > Duration::from_secs(180));
}
