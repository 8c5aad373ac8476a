//! Ranks cells by a figure. Failing cells come last, and each cell left out has a reason.

use std::cmp::Ordering;

use quorumbox_model::results::Measure;

use crate::conclusion::{Basis, LeftOut, Order, Ranking, Score};
use crate::entry::Entry;
use crate::estimate::{Estimate, Relation};

impl Ranking {
    /// `exclusion` gives the reason, if any, to leave out a trusted cell.
    pub(crate) fn of<'a>(
        cells: impl IntoIterator<Item = &'a Entry<'a>>,
        of: Measure,
        exclusion: impl Fn(&Entry) -> Option<LeftOut>,
    ) -> Self {
        let why = |entry: &Entry| match entry.trusted() || entry.is_overloaded_in(of) {
            true => exclusion(entry),
            false => Some(LeftOut::Untrusted),
        };
        let cells: Vec<_> = cells.into_iter().map(|entry| (entry, why(entry))).collect();
        let basis = Basis::of(cells.iter().filter(|it| it.1.is_none()).map(|it| it.0), of);
        let (mut healthy, mut failing, mut left_out) = (Vec::new(), Vec::new(), Vec::new());
        for (entry, why) in cells {
            match (entry.score(of, basis), why) {
                (None, _) if (basis, of) == (Basis::Ideal, Measure::Write) => {
                    left_out.push((entry.number, LeftOut::UnknownIdeal));
                }
                (None, _) => {}
                (Some(_), Some(why)) => left_out.push((entry.number, why)),
                (Some(score), None) if score.is_failing() => failing.push(score),
                (Some(score), None) if score.time.is_some() => healthy.push(score),
                (Some(_), None) => left_out.push((entry.number, LeftOut::TooFewSamples)),
            }
        }
        healthy.sort_by(|a, b| time(a).ms.total_cmp(&time(b).ms));
        failing.sort_by(|a, b| a.severity().partial_cmp(&b.severity()).unwrap_or(Ordering::Equal));
        Self { of, basis, order: order(&healthy), healthy, failing, left_out }
    }

    pub(crate) fn len(&self) -> usize {
        self.healthy.len() + self.failing.len()
    }
}

fn time(score: &Score) -> Estimate {
    score.time.expect("a sound cell has a time")
}

fn order(healthy: &[Score]) -> Order {
    let times: Vec<_> = healthy.iter().map(time).collect();
    let (&[best, .., worst], false) = (&times[..], Estimate::are_alike(&times)) else {
        return Order::Alike;
    };
    if !worst.differs_from(best) {
        return Order::Unclear;
    }
    let (mut fastest, mut slowest, mut contenders) = (Vec::new(), Vec::new(), Vec::new());
    for score in healthy {
        match (time(score).against(best), time(score).against(worst)) {
            (Relation::Alike, _) => fastest.push(score.cell),
            (Relation::Unclear, _) => contenders.push(score.cell),
            (_, Relation::Alike) => slowest.push(score.cell),
            _ => {}
        }
    }
    Order::Apart { fastest, slowest, contenders }
}
