//! What a report says of faults, against the history.

use anyhow::{Context, Result, ensure};
use quorumbox_model::results::{
    Afterwards, Change, Effect, FaultSummary, Impact, Measure, Shift, Stop,
};
use quorumbox_report::conclusion::{EffectKind, Incident, Leader, Trend};

use super::draw::{DEADLINE_MS, HARMLESS};
use super::history::{Cell, NEVER, Op, Times, near};

const KINDS: [Measure; 2] = [Measure::Write, Measure::Read];

/// Every second of silence that begins under a fault is some fault's stop, and every effect is true.
pub(super) fn none_missed(cell: &Cell) -> Result<()> {
    let faults = &cell.measured.faults;
    for (site, of) in (0..cell.summary.clients.len()).flat_map(|site| KINDS.map(|of| (site, of))) {
        let impacts = || faults.iter().filter_map(|it| Some((it, it.clients[site].impact(of)?)));
        for [from, to] in
            cell.silences(of, site).into_iter().filter(|[from, to]| to - from > 1001.0)
        {
            let began =
                cell.answers(of, site).into_iter().rfind(|&at| at <= from).unwrap_or(-NEVER);
            let under_a_fault = faults.iter().any(|it| it.start_ms <= began && from < it.end_ms);
            let mut stops = impacts().filter_map(|(_, impact)| impact.change.stop());
            let is_told = stops.any(|stop| stop.for_ms >= to - from - 1e-3 || !stop.resumed);
            ensure!(
                is_told || !under_a_fault || cell.summary.overloaded,
                "site {site} was out from {from} to {to}"
            );
        }
        for (fault, impact) in impacts() {
            let series = Series { cell, of, site, fault };
            series
                .check(impact)
                .with_context(|| format!("{}, site {site}, {of:?}: {impact:?}", fault.what))?;
        }
    }
    for site in faults.iter().flat_map(|fault| &fault.clients) {
        let effects = KINDS.iter().filter_map(|&of| Some(site.impact(of)?.change.effect()));
        ensure!(site.effect == effects.max().unwrap_or(Effect::Unknown));
    }
    Ok(())
}

/// One site's writes or reads under one fault.
struct Series<'a> {
    cell: &'a Cell<'a>,
    of: Measure,
    site: usize,
    fault: &'a FaultSummary,
}

impl Series<'_> {
    fn due(&self, period: [f64; 2]) -> Vec<&Op> {
        self.cell.due(self.of, Some(self.site), period)
    }

    /// Whether nothing else can bear on its operations: one fault, and no long wait without it.
    fn is_plain(&self) -> bool {
        let before = [-NEVER, self.fault.start_ms];
        self.cell.measured.faults.len() == 1
            && self.before().0.len() >= 8
            && self.cell.elections([-500.0, self.fault.start_ms]) == 0
            && self.due(before).iter().all(|op| op.latency() < 1000.0 || op.end > before[1])
    }

    /// From the middle of the warm-up, but for what the fault met in flight.
    fn before(&self) -> Times {
        let mut ops = self.due([-500.0, self.fault.start_ms]);
        ops.retain(|op| op.end < self.fault.start_ms);
        Times::of(&ops)
    }

    fn check(&self, impact: &Impact) -> Result<()> {
        match impact.change {
            Change::Stopped(stop) => self.stopped(stop, impact)?,
            Change::Slowed(slowdown) if self.is_plain() => {
                let during = Times::of(&self.due([slowdown.from_ms, slowdown.until_ms]));
                ensure!(near(slowdown.slow_share, during.share_over(slowdown.slow_over_ms)));
                ensure!(near(slowdown.failed_share, during.failed_share()));
                ensure!(
                    slowdown
                        .median
                        .is_none_or(|it| near(it.to_ms, during.at(50.0)) && it.to_ms > it.from_ms)
                );
                ensure!(slowdown.median.is_some() || slowdown.slow_share > 0.0);
                ensure!(during.at(100.0) > self.before().at(50.0), "nothing was slower");
            }
            Change::Slowed(slowdown) => {
                let during = Times::of(&self.due([slowdown.from_ms, slowdown.until_ms]));
                ensure!(slowdown.slow_share == 0.0 || during.at(100.0) > slowdown.slow_over_ms);
                ensure!(slowdown.failed_share == 0.0 || during.failed_share() > 0.0);
            }
            Change::None { faster, from_ms, until_ms, .. } => {
                let (before, during) = (self.before(), Times::of(&self.due([from_ms, until_ms])));
                ensure!(during.0.len() >= 20, "too few operations tell");
                if self.is_plain() {
                    ensure!(during.at(50.0) <= 1.15 * before.at(60.0), "the median rose");
                    ensure!(
                        during.share_over(1.25 * before.at(100.0).min(f64::MAX / 2.0))
                            <= 0.03 + 1.5 * before.failed_share(),
                        "the tail grew"
                    );
                    ensure!(during.failed_share() == 0.0 || before.failed_share() > 0.0);
                    ensure!(
                        faster.is_none_or(
                            |it| near(it.to_ms, during.at(50.0)) && it.to_ms < it.from_ms
                        )
                    );
                }
            }
            Change::Unknown => {}
        }
        self.afterwards(impact.afterwards)
    }

    fn stopped(&self, stop: Stop, impact: &Impact) -> Result<()> {
        let (from, to, fault) = (stop.from_ms, stop.from_ms + stop.for_ms, self.fault);
        let answers = self.cell.answers(self.of, self.site);
        let answered =
            |from: f64, to: f64| answers.iter().any(|&at| from + 1e-3 < at && at < to - 1e-3);
        ensure!(!answered(from, to), "some succeeded");
        ensure!(stop.for_ms >= 100.0 || !stop.resumed || from == 0.0);
        ensure!(stop.resumed || !answered(from, self.cell.horizon), "they resumed");
        ensure!(!stop.resumed || answered(to - 1.0, NEVER), "they never resumed");
        ensure!(
            self.due([-NEVER, from + 1e-3]).iter().any(|op| !op.ok || op.end >= to - 1e-3),
            "none waited"
        );
        ensure!(fault.start_ms <= to, "the fault came after the stop");
        let served = |op: &&Op| op.ok && op.end < fault.end_ms;
        ensure!(
            !stop.throughout || !self.due([fault.start_ms + 20.0, fault.end_ms]).iter().any(served)
        );

        // A stop that begins as a harmful fault starts is not the doing of a harmless one.
        let faults = &self.cell.measured.faults;
        let last_served = self
            .due([-NEVER, from])
            .iter()
            .filter(|op| op.ok && op.end <= from + 1e-3)
            .map(|op| op.due)
            .fold(-NEVER, f64::max);
        let began_it = |it: &FaultSummary| it.start_ms + 20.0 >= last_served && it.start_ms <= from;
        let has_culprit = faults
            .iter()
            .any(|it| began_it(it) && it.end_ms > from && !it.what.starts_with(HARMLESS));
        if fault.what.starts_with(HARMLESS) && has_culprit {
            ensure!(!impact.together_with.is_empty(), "a harmless fault is blamed alone");
            ensure!(
                began_it(fault) || fault.start_ms > from,
                "an earlier, harmless fault is blamed"
            );
        }
        Ok(())
    }

    fn afterwards(&self, afterwards: Option<Afterwards>) -> Result<()> {
        let (fault, end) = (self.fault, self.cell.end);
        let Some(afterwards) = afterwards.filter(|_| self.is_plain() && fault.end_ms < end) else {
            return Ok(());
        };
        let middle = fault.end_ms.midpoint(end);
        let mut late = self.due([middle, end]);
        let silences = self.cell.silences(self.of, self.site);
        let stopped_until = silences
            .iter()
            .filter(|[from, to]| to - from >= 100.0)
            .map(|it| it[1])
            .fold(0.0, f64::max);
        let is_exact = self.cell.elections([middle, end]) == 0
            && late.iter().all(|op| op.due >= stopped_until);
        late.retain(|op| op.due >= stopped_until);
        let (before, late) = (self.before(), Times::of(&late).at(50.0));
        match afterwards {
            _ if !is_exact => {}
            Afterwards::Slower(shift) => ensure!(near(shift.to_ms, late) && late > before.at(40.0)),
            Afterwards::Faster(shift) => ensure!(near(shift.to_ms, late) && late < before.at(60.0)),
            Afterwards::AsBefore => {
                ensure!(late <= 1.15 * before.at(60.0) && late >= before.at(40.0) / 1.15)
            }
        }
        Ok(())
    }
}

pub(super) fn incident(cell: &Cell, incident: &Incident) -> Result<()> {
    let faults = &cell.measured.faults;
    for (fault, outcome) in faults.iter().zip(&incident.faults) {
        let mut told = 0;
        for group in &outcome.effects {
            for (&of, &site) in
                group.of.iter().flat_map(|of| group.sites.iter().map(move |site| (of, site)))
            {
                let change = fault.clients[site].impact(of).context("it sent none")?.change;
                ensure!(group.figures.contains(&change) && describes(group.kind, change, fault));
                told += 1;
            }
        }
        let sent =
            |site| KINDS.iter().filter(|&&of| !cell.recorded(of, Some(site)).0.is_empty()).count();
        ensure!(told == (0..fault.clients.len()).map(sent).sum::<usize>(), "a site is passed over");
        for group in &outcome.afterwards {
            let fits = |shift: &Option<Shift>| match shift {
                Some(shift) => {
                    group.kind
                        == if shift.to_ms > shift.from_ms { Trend::Slower } else { Trend::Faster }
                }
                None => matches!(group.kind, Trend::AsBefore | Trend::Unknown),
            };
            ensure!(group.figures.iter().all(fits));
        }
        ensure!(
            fault.new_leaders as usize <= cell.elections([fault.start_ms, NEVER])
                || faults.len() > 1
        );
    }
    let with = |effect| {
        faults.iter().filter(|it| it.clients.iter().any(|site| site.effect == effect)).count()
    };
    ensure!(incident.stopping == with(Effect::Stopped) && incident.slowing <= with(Effect::Slowed));
    ensure!(incident.lost_writes.is_none_or(|lost| lost == lost_writes(cell)));
    // The history does not say when the cool-down ended, if that was with a client giving up.
    let gave_up = cell.ops.iter().any(|op| op.unknown);
    let latest = cell.horizon + if gave_up { DEADLINE_MS } else { 0.0 };
    let moments = cell.events.iter().filter(|it| it.cluster == 0).map(|event| event.at + 1e-6);
    let mut moments = moments.filter(|at| (cell.horizon..latest).contains(at));
    if moments.any(|moment| leader(cell, &incident.leader, moment).is_ok()) {
        return Ok(());
    }
    leader(cell, &incident.leader, cell.horizon)
}

fn describes(seen: EffectKind, change: Change, fault: &FaultSummary) -> bool {
    match (seen, change) {
        (EffectKind::StoppedForGood, Change::Stopped(stop)) => !stop.resumed,
        (EffectKind::StoppedThroughout, Change::Stopped(stop)) => stop.resumed && stop.throughout,
        (EffectKind::StoppedAfterHealing, Change::Stopped(stop)) => stop.from_ms >= fault.end_ms,
        (EffectKind::Stopped, Change::Stopped(stop)) => stop.resumed,
        (EffectKind::Failing, Change::Slowed(slowdown)) => slowdown.failed_share > 0.0,
        (EffectKind::SlowerMedian, Change::Slowed(slowdown)) => slowdown.median.is_some(),
        (EffectKind::SlowerTail, Change::Slowed(slowdown)) => slowdown.slow_share > 0.0,
        (EffectKind::Faster, Change::None { faster, .. }) => faster.is_some(),
        (EffectKind::AsBefore, Change::None { partly, .. }) => !partly,
        (EffectKind::PartlyAsBefore, Change::None { .. })
        | (EffectKind::Unknown, Change::Unknown) => true,
        _ => false,
    }
}

fn leader(cell: &Cell, stated: &Leader, moment: f64) -> Result<()> {
    let events: Vec<_> =
        cell.events.iter().filter(|it| it.cluster == 0 && it.at < moment).collect();
    let elections = events.iter().enumerate().filter(|(_, event)| event.is_election());
    let Some((position, won)) = elections.max_by_key(|(_, event)| event.line["term"].as_u64())
    else {
        ensure!(*stated == Leader::Unknown);
        return Ok(());
    };
    let node = won.line["node"].as_str().unwrap();
    let last = events[position..]
        .iter()
        .rfind(|it| it.line["node"] == node && !it.is("snapshot-installed"));
    let deposed = events[position + 1..]
        .iter()
        .any(|it| it.line["node"] == node && (it.is("role") || it.is("down")));
    match stated {
        Leader::Nobody => ensure!(deposed || last.unwrap().is("paused")),
        Leader::Elected(stated) => ensure!(stated == node && !deposed),
        Leader::Unchanged => ensure!(!deposed && cell.summary.leader.as_deref() == Some(node)),
        Leader::Unknown => ensure!(false, "{node} was elected"),
    }
    Ok(())
}

/// The acknowledged writes that began after the one whose value their key was last seen to hold.
fn lost_writes(cell: &Cell) -> u64 {
    let mut lost = 0;
    let keys: std::collections::BTreeSet<_> = cell.ops.iter().map(|op| &op.key).collect();
    for key in keys {
        let ops = || cell.ops.iter().filter(move |op| op.key == *key);
        let reads = ops().filter(|op| op.is_read && op.ok);
        let Some(last) = reads.max_by(|a, b| a.due.total_cmp(&b.due)) else { continue };
        let source = ops().find(|op| !op.is_read && op.value == last.value);
        let since = source.map_or(-NEVER, |op| if op.unknown { NEVER } else { op.end });
        lost +=
            ops().filter(|op| !op.is_read && op.ok && op.due > since && op.end < last.due).count();
    }
    lost as u64
}

/// Whether no write that was due well into some fault succeeded before its end.
pub(super) fn halted(cell: &Cell) -> bool {
    cell.measured.faults.iter().any(|fault| {
        let writes = cell.due(Measure::Write, None, [fault.start_ms + 20.0, fault.end_ms]);
        !writes.iter().any(|op| op.ok && op.end < fault.end_ms)
    })
}
