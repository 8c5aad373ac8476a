//! Seeded random fault schedules, for a profile's `random` mix and for torture runs.

use std::ops::Range;
use std::time::Duration;

use quorumbox_model::cell::{Action, Fault, Group, LinkChange, MessageFaults, Place, Target};
use quorumbox_netem::{Burst, Delay, Rng};
use quorumbox_node::NodeId;
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FaultKind {
    Kill,
    SilentDeath,
    PowerLoss,
    Stop,
    Wipe,
    Pause,
    Isolate,
    Partition,
    Cut,
    Link,
    Disk,
    Clock,
    Messages,
    /// Adding, promoting, removing or replacing a node.
    Membership,
    Transfer,
}

impl FaultKind {
    /// The faults that every system supports, and must survive with its guarantees intact.
    pub const COMMON: [Self; 8] = [
        Self::Kill,
        Self::SilentDeath,
        Self::Pause,
        Self::Isolate,
        Self::Partition,
        Self::Cut,
        Self::Link,
        Self::Disk,
    ];
}

/// What to draw from. Faults may overlap, and every one has ended by the end of the window.
#[derive(Clone, Debug)]
pub struct Mix {
    /// Drawn evenly, so a kind that is listed twice comes twice as often.
    pub kinds: Vec<FaultKind>,
    pub window: Range<Duration>,
    /// The mean time between two starts. Above zero.
    pub gap: Duration,
    pub longest: Duration,
    pub voters: Vec<NodeId>,
    /// Nodes that membership changes may bring in, in this order, each once.
    pub spares: Vec<NodeId>,
    pub odds: TargetOdds,
    /// No clock runs faster than another by more than this fraction.
    pub max_drift: f64,
    /// No wall clock jumps by more than this.
    pub max_offset: Duration,
}

/// The probability that a fault targets a role or a place instead of named nodes.
#[derive(Clone, Debug, Default)]
pub struct TargetOdds {
    pub leader: f64,
    pub next_candidate: f64,
    /// One in ten of the remaining faults targets one of these places, with its clients.
    pub places: Vec<Place>,
}

impl Mix {
    /// A schedule in order of time. A kind that cannot apply at its moment, such as a cut in a
    /// cluster of one, is left out.
    pub fn draw(&self, rng: &mut Rng) -> Vec<Fault> {
        let mut draw = Draw {
            mix: self,
            voters: self.voters.clone(),
            learner: None,
            spares: self.spares.iter().rev().copied().collect(),
            fast_clocks: rng.random(),
            rng,
        };
        let gap = Delay::Exponential { mean: self.gap };
        let mut faults = Vec::new();
        let mut at = self.window.start;
        loop {
            at += gap.sample(draw.rng);
            let Some(&kind) = self.kinds.choose(draw.rng).filter(|_| at < self.window.end) else {
                return faults;
            };
            let lasting = draw.time(self.longest).min(self.window.end - at);
            faults.extend(draw.action(kind).map(|action| Fault {
                at,
                lasting: (!action.is_permanent()).then_some(lasting),
                action,
            }));
        }
    }
}

/// A schedule being drawn, with the membership that its changes so far lead to.
struct Draw<'a> {
    mix: &'a Mix,
    rng: &'a mut Rng,
    voters: Vec<NodeId>,
    learner: Option<NodeId>,
    spares: Vec<NodeId>,
    /// All of a schedule's clocks drift the same way, which keeps any two within the bound.
    fast_clocks: bool,
}

impl Draw<'_> {
    fn action(&mut self, kind: FaultKind) -> Option<Action> {
        Some(match kind {
            FaultKind::Kill => Action::Kill(self.targets()),
            FaultKind::SilentDeath => Action::SilentDeath(self.targets()),
            FaultKind::PowerLoss => Action::PowerLoss(self.targets()),
            FaultKind::Stop => Action::Stop(self.targets()),
            FaultKind::Wipe => Action::Wipe(vec![Target::Node(self.voter())]),
            FaultKind::Pause => Action::Pause(self.targets()),
            FaultKind::Isolate => Action::Isolate(self.targets()),
            FaultKind::Partition => Action::Partition(self.sides()?.into()),
            // The candidate wins the votes that it has already requested, and is then cut off.
            FaultKind::Cut if self.chance(self.mix.odds.next_candidate) => {
                let (from, to) = (vec![Target::NextCandidate], self.shuffled_members());
                Action::Cut { from, to, both_ways: false }
            }
            FaultKind::Cut => {
                let [from, to] = self.sides()?;
                Action::Cut { from, to, both_ways: self.rng.random() }
            }
            FaultKind::Link => {
                let [from, to] = self.sides()?;
                Action::Link { from, to, both_ways: self.rng.random(), change: self.link_change() }
            }
            FaultKind::Disk => {
                let slow =
                    Delay::Uniform { min: Duration::ZERO, max: self.time(self.mix.longest / 4) };
                Action::Disk {
                    nodes: self.targets(),
                    sync: self.rng.random_bool(0.7).then_some(slow),
                }
            }
            FaultKind::Clock => self.clock(),
            FaultKind::Messages => {
                let faults = MessageFaults {
                    drop: self.rng.random_range(0.0..0.3),
                    duplicate: self.rng.random_range(0.0..0.3),
                    delay: Delay::Exponential { mean: self.time(self.mix.longest / 10) },
                };
                Action::Messages { nodes: self.targets(), faults }
            }
            FaultKind::Membership => self.membership()?,
            FaultKind::Transfer => Action::Transfer(Target::Node(self.voter())),
        })
    }

    /// From a hundredth of `longest` up to it, short times being as likely as long ones.
    fn time(&mut self, longest: Duration) -> Duration {
        let scale = *[0.1, 1.0, 1.0].choose(self.rng).expect("there are three");
        longest.mul_f64(scale * self.rng.random_range(0.1..1.0))
    }

    fn chance(&mut self, share: f64) -> bool {
        share > 0.0 && self.rng.random_bool(share)
    }

    fn voter(&mut self) -> NodeId {
        *self.voters.choose(self.rng).expect("a cluster has a voter")
    }

    fn shuffled_members(&mut self) -> Group {
        let mut members: Group =
            self.voters.iter().copied().chain(self.learner).map(Target::Node).collect();
        members.shuffle(self.rng);
        members
    }

    /// Mostly the leader or one node, and sometimes any number, up to all at once.
    fn targets(&mut self) -> Group {
        let odds = &self.mix.odds;
        if self.chance(odds.leader) {
            return vec![Target::Leader];
        }
        if self.chance(odds.next_candidate) {
            return vec![Target::NextCandidate];
        }
        if let Some(place) = odds.places.choose(self.rng).filter(|_| self.chance(0.1)) {
            return vec![Target::Place(place.clone())];
        }
        let mut members = self.shuffled_members();
        let several = self.rng.random_bool(0.3);
        members.truncate(if several { self.rng.random_range(1..=members.len()) } else { 1 });
        members
    }

    /// Two groups with no node in common. Half the time some nodes are in neither, and see both.
    fn sides(&mut self) -> Option<[Group; 2]> {
        let mut members = self.shuffled_members();
        if members.len() < 2 {
            return None;
        }
        if self.rng.random() {
            members.truncate(self.rng.random_range(2..=members.len()));
        }
        let others = members.split_off(self.rng.random_range(1..members.len()));
        Some([members, others])
    }

    fn link_change(&mut self) -> LinkChange {
        let unchanged = LinkChange::default();
        let time = self.time(self.mix.longest / 5).max(Duration::from_millis(1));
        match self.rng.random_range(0..4) {
            0 => LinkChange { delay: Some(Delay::Constant(time)), ..unchanged },
            1 => LinkChange { loss: Some(self.rng.random_range(0.01..0.3)), ..unchanged },
            2 => LinkChange { burst: Some(Burst { every: time, lasting: time / 4 }), ..unchanged },
            _ => LinkChange {
                bandwidth: Some(self.rng.random_range(100_000..10_000_000)),
                ..unchanged
            },
        }
    }

    fn clock(&mut self) -> Action {
        let ratio = 1.0 + self.mix.max_drift * self.rng.random::<f64>();
        let most = self.mix.max_offset.as_nanos() as i64;
        Action::Clock {
            nodes: self.targets(),
            offset_nanos: self.rng.random_range(-most..=most),
            rate: if self.fast_clocks { ratio } else { ratio.recip() },
        }
    }

    fn membership(&mut self) -> Option<Action> {
        if let Some(learner) = self.learner.take() {
            self.voters.push(learner);
            return Some(Action::Promote(learner));
        }
        let old = self.voter();
        let choice = self.rng.random_range(0..3);
        if self.voters.len() > 2 && (choice == 0 || self.spares.is_empty()) {
            self.voters.retain(|&voter| voter != old);
            return Some(Action::Remove(Target::Node(old)));
        }
        let new = self.spares.pop()?;
        // With fewer than three voters, the death of one would leave no quorum to replace it.
        if self.voters.len() > 2 && choice == 1 {
            self.voters.retain(|&voter| voter != old);
            self.voters.push(new);
            return Some(Action::Replace { old: Target::Node(old), new });
        }
        self.learner = Some(new);
        Some(Action::Add(new))
    }
}
