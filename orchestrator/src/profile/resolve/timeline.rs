//! A cell's faults in order of time, with repeats and random mixes spelled out and checked.

use std::time::Duration;

use quorumbox_model::cell::{Action, Cell, Fault, NodeRole, Place, Target};
use quorumbox_model::settings::{
    Checked, Name, Problem, Span, Under, bounded, ensure, limits, time, wait, within,
};
use quorumbox_model::system::{System, Timeouts};
use quorumbox_node::NodeId;

use super::actions::{self, added_node};
use super::places::Regions;
use crate::profile::random::{FaultKind, Mix, TargetOdds};
use crate::profile::syntax;

/// How many nodes a random mix of membership changes may bring in.
const RANDOM_SPARES: usize = 2;

/// The faults as written, each with its action unless it is a random mix.
pub(crate) struct WrittenFaults<'a>(Vec<(&'a syntax::Fault, Option<Action>)>);

impl<'a> WrittenFaults<'a> {
    pub(super) fn new(faults: &'a [syntax::Fault], regions: &Regions) -> Checked<Self> {
        let read = |(index, fault)| Ok((fault, actions::action(fault, regions).under(index)?));
        faults.iter().enumerate().map(read).collect::<Checked<_>>().map(Self)
    }

    fn actions(&self) -> impl Iterator<Item = &Action> {
        self.0.iter().filter_map(|(_, action)| action.as_ref())
    }

    fn mixes_membership(&self) -> usize {
        let mixes = self.0.iter().filter_map(|(fault, _)| fault.random.as_ref()?.kinds.as_ref());
        mixes.filter(|kinds| kinds.contains(&FaultKind::Membership)).count()
    }

    /// These places of a cluster's nodes, then those of the spares that join it.
    pub(super) fn with_spares(
        &self,
        mut places: Vec<Place>,
        regions: &Regions,
    ) -> Checked<Vec<Place>> {
        for position in places.len()..self.nodes_needed(places.len()) {
            let given = self.0.iter().enumerate().find_map(|(index, (written, action))| {
                let action =
                    action.as_ref().filter(|a| added_node(a) == Some(NodeId::at(position)))?;
                let place = regions.node_place(written.place()?, &places);
                Some(place.under("in").under(actions::key(action)).under(index))
            });
            places.push(given.transpose()?.unwrap_or_else(|| regions.default_place(position)));
        }
        Ok(places)
    }

    fn nodes_needed(&self, size: usize) -> usize {
        let joining = self.actions().filter_map(added_node).map(|new| new.position() + 1);
        let spares = if self.mixes_membership() > 0 { RANDOM_SPARES } else { 0 };
        joining.fold((size + spares).min(limits::NODES), usize::max)
    }

    pub(super) fn targets_a_place(&self) -> bool {
        let mut targets = self.actions().flat_map(Action::targets);
        targets.any(|target| matches!(target, Target::Place(_) | Target::LeaderRegion))
    }

    pub(super) fn schedule(
        &self,
        cell: &Cell,
        system: &dyn System,
        seed: u64,
    ) -> Checked<Vec<Fault>> {
        let planned = self.actions().any(|action| action.changes_membership());
        ensure!(
            self.mixes_membership() + usize::from(planned) <= 1,
            "a random mix of membership changes cannot share the timeline with other such changes"
        );
        let mut faults = Vec::new();
        for (index, (written, action)) in self.0.iter().enumerate() {
            let room = limits::FAULTS - faults.len();
            let expanded = match action {
                Some(action) => repeats(written, action, cell, system, room),
                None => {
                    let rng = quorumbox_netem::rng(seed, &format!("faults.{index}"));
                    random(written, cell, system, room, rng)
                }
            };
            faults.extend(expanded.under(index)?.into_iter().map(|fault| (index, fault)));
        }
        faults.sort_by_key(|(_, fault)| fault.at);
        let mut members = Members { voters: cell.voters.clone(), ..Members::default() };
        let mut kept = Vec::new();
        for (index, fault) in faults {
            match check_successor(&fault.action, cell).and_then(|()| members.apply(&fault.action)) {
                Ok(()) => kept.push(fault),
                // A random mix ignores roles and the written membership changes, so it may target
                // a witness or a removed node.
                Err(_) if self.0[index].1.is_none() => {}
                refused => refused.under(actions::key(&fault.action)).under(index)?,
            }
        }
        Ok(kept)
    }
}

/// A fault to apply by hand to a running cluster.
pub(crate) fn single(written: &syntax::Fault, cell: &Cell, system: &dyn System) -> Checked<Fault> {
    let regions = Regions::from_places(cell.topology.hosts().map(|host| cell.topology.place(host)));
    let action = actions::action(written, &regions)?
        .filter(|_| written.every.is_none() && written.times.is_none());
    let action = action
        .ok_or_else(|| Problem::new("repeats and random mixes belong in a profile's `faults`"))?;
    if let Some(new) = added_node(&action) {
        check_spare(new, written, &regions, cell).under(actions::key(&action))?;
    }
    actions::check(&action, cell, system)?;
    check_successor(&action, cell).under(actions::key(&action))?;
    Ok(Fault {
        at: time(written.at).unwrap_or_default(),
        lasting: lasting(written, &action)?,
        action,
    })
}

fn check_successor(action: &Action, cell: &Cell) -> Checked<()> {
    if let Action::Transfer(Target::Node(id)) = *action {
        let is_full = cell.topology.node(id).role == NodeRole::Full;
        ensure!(is_full, "only a full node can lead, and {id} is not one; name another");
    }
    Ok(())
}

/// A running cluster's spares, and their places, were fixed when it started.
fn check_spare(
    new: NodeId,
    written: &syntax::Fault,
    regions: &Regions,
    cell: &Cell,
) -> Checked<()> {
    let place = written.place().map_or(String::new(), |place| format!(", in: {place}"));
    let fix = format!("start it with --set 'faults=[{{add: {{node: {new}{place}}}}}]'");
    let spare = cell.topology.nodes.get(new.position());
    let spare =
        spare.ok_or_else(|| Problem::new(format!("the cluster has no spare {new}; {fix}")))?;
    let is_there =
        |Name(name): &Name| regions.place(name, &[]).is_ok_and(|it| it.contains(&spare.place));
    ensure!(
        written.place().is_none_or(is_there),
        "the cluster has {new} in {}; leave the place out, or {fix}",
        spare.place
    );
    Ok(())
}

fn start(written: &syntax::Fault, cell: &Cell) -> Checked<Duration> {
    let (at, end) = (time(written.at).unwrap_or_default(), cell.workload.duration);
    ensure!(at < end, at "at", "the recording ends at {}; start earlier, or raise `workload.duration`", Span(end));
    Ok(at)
}

fn lasting(written: &syntax::Fault, action: &Action) -> Checked<Option<Duration>> {
    ensure!(written.lasting.is_none() || !action.is_permanent(), at "for", "this step is never undone; remove `for`");
    within("for", written.lasting, Duration::from_micros(1))
}

fn repeats(
    written: &syntax::Fault,
    action: &Action,
    cell: &Cell,
    system: &dyn System,
    room: usize,
) -> Checked<Vec<Fault>> {
    actions::check(action, cell, system)?;
    let (first, end, lasting) =
        (start(written, cell)?, cell.workload.duration, lasting(written, action)?);
    let times = bounded("times", written.times, 1..=limits::FAULTS)?;
    let (every, count) = match wait("every", written.every)? {
        Some(every) => {
            let ends = action.is_permanent() || lasting.is_some_and(|lasting| lasting < every);
            ensure!(ends, at "every", "each repeat must end before the next; add a `for` below {}", Span(every));
            let fit = (end - first).as_nanos().div_ceil(every.as_nanos()) as usize;
            ensure!(times.is_none_or(|times| times <= fit), at "times", "only {fit} start before the recording ends");
            (every, times.unwrap_or(fit))
        }
        None => {
            ensure!(times.is_none(), at "times", "add `every`, to say how far apart they are");
            (Duration::ZERO, 1)
        }
    };
    ensure!(count <= room, "past the limit of {} faults in a cell", limits::FAULTS);
    let fault = |at| Fault {
        at,
        lasting: lasting.filter(|&lasting| at + lasting <= end),
        action: action.clone(),
    };
    Ok((0..count as u32).map(|turn| fault(first + every * turn)).collect())
}

fn random(
    written: &syntax::Fault,
    cell: &Cell,
    system: &dyn System,
    room: usize,
    mut rng: quorumbox_netem::Rng,
) -> Checked<Vec<Fault>> {
    let random = written.random.as_ref().expect("a fault with no action is a mix");
    ensure!(
        written.every.is_none() && written.times.is_none(),
        "a mix does not repeat; set its `gap`"
    );
    let (first, end) = (start(written, cell)?, cell.workload.duration);
    let window = first..time(written.lasting).map_or(end, |lasting| end.min(first + lasting));
    let usual = if cell.topology.direct {
        &[FaultKind::Kill, FaultKind::Pause, FaultKind::Disk][..]
    } else {
        &FaultKind::COMMON
    };
    let kinds = random.kinds.as_deref().unwrap_or(usual).to_vec();
    ensure!(!kinds.is_empty(), at "random.kinds", "name at least one kind");
    // Long enough for the system to detect a fault and react.
    let Timeouts { detection: reaction, max_clock_drift, .. } = system.timeouts();
    let mix = Mix {
        kinds,
        gap: wait("gap", random.gap).under("random")?.unwrap_or(reaction * 2),
        longest: wait("longest", random.longest).under("random")?.unwrap_or(reaction * 3),
        window,
        voters: cell.voters.clone(),
        spares: cell.topology.node_ids().skip(cell.size()).collect(),
        odds: TargetOdds {
            leader: if system.has_leader() { 0.4 } else { 0.0 },
            ..TargetOdds::default()
        },
        max_drift: max_clock_drift,
        max_offset: reaction,
    };
    let expected = (mix.window.end - first).div_duration_f64(mix.gap);
    let too_many = format!("past the limit of {} faults in a cell; widen `gap`", limits::FAULTS);
    ensure!(expected <= room as f64, at "random", "{too_many}");
    let faults = mix.draw(&mut rng);
    // A sample of each kind is checked too, so that a refusal does not depend on the seed.
    let samples = mix.kinds.iter().flat_map(|&kind| {
        let sample = Mix { kinds: vec![kind], window: Duration::ZERO..mix.gap * 30, ..mix.clone() };
        sample.draw(&mut quorumbox_netem::rng(0, "sample")).into_iter().take(1)
    });
    for fault in samples {
        actions::check(&fault.action, cell, system)
            .map_err(|problem| Problem::at("random.kinds", problem))?;
    }
    ensure!(faults.len() <= room, at "random", "{too_many}");
    Ok(faults)
}

/// The membership that the timeline so far leads to.
#[derive(Default)]
struct Members {
    voters: Vec<NodeId>,
    learners: Vec<NodeId>,
    gone: Vec<NodeId>,
    /// Voters that were removed by role, and so are not known by name.
    unnamed_gone: usize,
}

impl Members {
    fn apply(&mut self, action: &Action) -> Checked<()> {
        match action {
            Action::Add(new) => {
                self.ensure_spare(*new)?;
                self.learners.push(*new);
            }
            Action::Promote(id) => {
                ensure!(
                    self.learners.contains(id),
                    "{id} is not a learner by then; `add` it at an earlier time"
                );
                self.learners.retain(|learner| learner != id);
                self.voters.push(*id);
            }
            Action::Remove(old) => {
                self.remove(old)?;
                ensure!(self.voters.len() > self.unnamed_gone, "this would remove the last voter");
            }
            Action::Replace { old, new } => {
                self.ensure_spare(*new)?;
                self.remove(old)?;
                self.voters.push(*new);
            }
            Action::Transfer(Target::Node(id)) => {
                ensure!(self.voters.contains(id), "{id} is not a voter by then, so it cannot lead");
            }
            _ => action.targets().iter().try_for_each(|target| self.ensure_member(target))?,
        }
        Ok(())
    }

    fn is_member(&self, id: NodeId) -> bool {
        self.voters.contains(&id) || self.learners.contains(&id)
    }

    fn ensure_member(&self, target: &Target) -> Checked<()> {
        if let Target::Node(id) = *target {
            ensure!(
                self.is_member(id),
                "{id} is not in the cluster at that time; name a node that is"
            );
        }
        Ok(())
    }

    fn ensure_spare(&self, id: NodeId) -> Checked<()> {
        let used = self.voters.len() + self.learners.len() + self.gone.len();
        let fresh = !self.is_member(id) && !self.gone.contains(&id);
        ensure!(fresh, "{id} is or was a member; name a new node, such as {}", NodeId::at(used));
        Ok(())
    }

    fn remove(&mut self, target: &Target) -> Checked<()> {
        self.ensure_member(target)?;
        match *target {
            Target::Node(id) => {
                self.voters.retain(|&voter| voter != id);
                self.learners.retain(|&learner| learner != id);
                self.gone.push(id);
            }
            _ => self.unnamed_gone += 1,
        }
        Ok(())
    }
}
