//! A cell's history and events, read without the product's code. Times are milliseconds, and in the
//! first cluster they count from the start of recording.

use std::fs;
use std::path::Path;

use quorumbox_model::results::{CellSummary, Measure, Measured};
use serde_json::Value;

pub(super) const NEVER: f64 = f64::INFINITY;
/// Covers the rounding of times, and the width of a histogram's bucket.
pub(super) fn near(a: f64, b: f64) -> bool {
    a == b || (a - b).abs() <= 1e-3 + 3e-4 * a.min(b).abs()
}

pub(super) struct Op {
    pub(super) cluster: u64,
    pub(super) site: usize,
    pub(super) is_read: bool,
    pub(super) key: String,
    pub(super) value: Value,
    pub(super) due: f64,
    /// A history does not say when a client gave up, so for an unknown outcome it is `due`.
    pub(super) end: f64,
    pub(super) ok: bool,
    pub(super) unknown: bool,
}

impl Op {
    pub(super) fn latency(&self) -> f64 {
        if self.ok { self.end - self.due } else { NEVER }
    }
}

pub(super) struct Event {
    pub(super) cluster: u64,
    pub(super) at: f64,
    pub(super) line: Value,
}

impl Event {
    pub(super) fn is(&self, kind: &str) -> bool {
        self.line["event"] == kind
    }

    pub(super) fn is_election(&self) -> bool {
        self.line["role"] == "leader"
    }
}

pub(super) struct Cell<'a> {
    pub(super) summary: &'a CellSummary,
    pub(super) measured: &'a Measured,
    pub(super) ops: Vec<Op>,
    pub(super) events: Vec<Event>,
    /// The end of recording.
    pub(super) end: f64,
    /// The end of the cool-down, as far as the history shows it.
    pub(super) horizon: f64,
}

impl<'a> Cell<'a> {
    pub(super) fn read(folder: &Path, summary: &'a CellSummary) -> Self {
        let lines = |file| -> Vec<Value> {
            let text = fs::read_to_string(folder.join(&summary.name.dir).join(file)).unwrap();
            text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
        };
        let events = lines("events.jsonl");
        let moment = |kind| events.iter().find(|it| it["event"] == kind).unwrap()["at"].clone();
        let origin = moment("recording-started").as_f64().unwrap();
        let ms = |time: &Value| Some((time.as_f64()? - origin) / 1e6);
        let end = ms(&moment("recording-ended")).unwrap();
        let op = |line: Value| {
            let (key, due) = (line["key"].as_str().unwrap(), ms(&line["intended"]).unwrap());
            Op {
                cluster: key.split_once('/').map_or(0, |(prefix, _)| prefix[1..].parse().unwrap()),
                site: line["client"].as_u64().unwrap() as usize,
                is_read: line["op"] == "read",
                key: key.to_owned(),
                value: line["value"].clone(),
                due,
                end: ms(&line["complete"]).unwrap_or(due),
                ok: line["outcome"] == "ok",
                unknown: line["outcome"] == "unknown",
            }
        };
        let event = |line: Value| Event {
            cluster: line["cluster"].as_u64().unwrap(),
            at: ms(&line["at"]).unwrap(),
            line,
        };
        let ops: Vec<_> = lines("history.jsonl").into_iter().map(op).collect();
        let recorded = ops.iter().filter(|op| op.cluster == 0 && (0.0..end).contains(&op.due));
        let healed = events.iter().filter(|it| it["cluster"] == 0 && it["event"] == "healed");
        let horizon = recorded.map(|op| op.end).chain(healed.filter_map(|it| ms(&it["at"])));
        let horizon = horizon.fold(end, f64::max);
        let (measured, events) =
            (summary.measured.as_ref().unwrap(), events.into_iter().map(event));
        Self { summary, measured, ops, events: events.collect(), end, horizon }
    }

    /// The first cluster's writes or reads that were due in a period, from one site or from all.
    pub(super) fn due(&self, of: Measure, site: Option<usize>, [from, to]: [f64; 2]) -> Vec<&Op> {
        let is_wanted = |op: &&Op| {
            op.cluster == 0
                && op.is_read == (of == Measure::Read)
                && site.is_none_or(|site| site == op.site)
                && (from..to).contains(&op.due)
        };
        self.ops.iter().filter(is_wanted).collect()
    }

    pub(super) fn recorded(&self, of: Measure, site: Option<usize>) -> Times {
        Times::of(&self.due(of, site, [0.0, self.end]))
    }

    /// When a site's writes or reads succeeded, in order.
    pub(super) fn answers(&self, of: Measure, site: usize) -> Vec<f64> {
        let ops = self.due(of, Some(site), [-NEVER, NEVER]);
        Times::new(ops.iter().filter(|op| op.ok).map(|op| op.end)).0
    }

    /// How long a site's operation takes before it is overdue, at most.
    pub(super) fn patience(&self, of: Measure, site: usize) -> f64 {
        let all = self.due(of, Some(site), [-NEVER, self.horizon]);
        let ended = all.iter().filter(|op| op.end <= self.horizon).map(|op| op.latency());
        ended.fold(2.0 * self.summary.clients[site].ideal_ms.unwrap(), f64::min)
    }

    /// For each recorded operation, the time for which it was overdue, or those after it failed too,
    /// while no other succeeded.
    pub(super) fn silences(&self, of: Measure, site: usize) -> Vec<[f64; 2]> {
        let (patience, answers) = (self.patience(of, site), self.answers(of, site));
        let mut all = self.due(of, Some(site), [0.0, self.end]);
        all.sort_by(|a, b| b.due.total_cmp(&a.due));
        let mut failing_until = -NEVER;
        let silence = |op: &Op| {
            failing_until = if op.ok { -NEVER } else { failing_until.max(op.end) };
            let from = op.due + patience;
            let next = answers.iter().copied().find(|&at| at > from && at <= self.horizon);
            [from, op.end.max(failing_until).min(next.unwrap_or(self.end))]
        };
        all.into_iter().map(silence).filter(|[from, _]| *from < self.end).collect()
    }

    pub(super) fn elections(&self, [from, to]: [f64; 2]) -> usize {
        let first = self.events.iter().filter(|it| it.cluster == 0 && (from..to).contains(&it.at));
        first.filter(|event| event.is_election()).count()
    }

    /// Each trial's cluster, and when its fault began and healed.
    pub(super) fn trials(&self) -> Vec<(u64, f64, f64)> {
        let of = |kind| self.events.iter().filter(move |it| it.cluster > 0 && it.is(kind));
        of("fault")
            .zip(of("healed"))
            .map(|(fault, healed)| (fault.cluster, fault.at, healed.at))
            .collect()
    }
}

/// Times in order, with `NEVER` for a failure.
pub(super) struct Times(pub(super) Vec<f64>);

impl Times {
    pub(super) fn new(times: impl IntoIterator<Item = f64>) -> Self {
        let mut times: Vec<_> = times.into_iter().collect();
        times.sort_by(f64::total_cmp);
        Self(times)
    }

    pub(super) fn of(ops: &[&Op]) -> Self {
        Self::new(ops.iter().map(|op| op.latency()))
    }

    /// `NEVER` if there are none.
    pub(super) fn at(&self, percentile: f64) -> f64 {
        let rank = (percentile * self.0.len() as f64 / 100.0).ceil().max(1.0) as usize;
        self.0.get(rank - 1).copied().unwrap_or(NEVER)
    }

    pub(super) fn share_over(&self, limit: f64) -> f64 {
        self.0.iter().filter(|&&time| time > limit).count() as f64 / self.0.len().max(1) as f64
    }

    pub(super) fn failed_share(&self) -> f64 {
        self.share_over(f64::MAX)
    }

    /// Of the successes.
    pub(super) fn mean(&self) -> f64 {
        let successes = || self.0.iter().filter(|time| time.is_finite());
        successes().sum::<f64>() / successes().count() as f64
    }
}
