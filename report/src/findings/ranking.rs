//! Puts cells in order of a figure, with the failing ones last and none passed over in silence.

use std::cmp::Ordering;

use quorumbox_model::results::Measure;

use crate::conclusion::{Basis, LeftOut, Order, Ranking, Rated};
use crate::entry::Entry;
use crate::estimate::{Estimate, Relation};

impl Ranking {
    /// `excuse` gives the reason, if there is one, why a trusted cell is not to be ranked.
    pub(crate) fn of<'a>(
        cells: impl IntoIterator<Item = &'a Entry<'a>>,
        of: Measure,
        excuse: impl Fn(&Entry) -> Option<LeftOut>,
    ) -> Self {
        let why = |entry: &Entry| match entry.trusted() || entry.is_overloaded_in(of) {
            true => excuse(entry),
            false => Some(LeftOut::Untrusted),
        };
        let cells: Vec<_> = cells.into_iter().map(|entry| (entry, why(entry))).collect();
        let basis = Basis::of(cells.iter().filter(|it| it.1.is_none()).map(|it| it.0), of);
        let (mut sound, mut failing, mut left_out) = (Vec::new(), Vec::new(), Vec::new());
        for (entry, why) in cells {
            match (entry.rated(of, basis), why) {
                (None, _) => {}
                (Some(_), Some(why)) => left_out.push((entry.number, why)),
                (Some(rated), None) if rated.is_failing() => failing.push(rated),
                (Some(rated), None) if rated.time.is_some() => sound.push(rated),
                (Some(_), None) => left_out.push((entry.number, LeftOut::TooFewSamples)),
            }
        }
        sound.sort_by(|a, b| time(a).ms.total_cmp(&time(b).ms));
        failing.sort_by(|a, b| a.gravity().partial_cmp(&b.gravity()).unwrap_or(Ordering::Equal));
        Self { of, basis, order: order(&sound), sound, failing, left_out }
    }

    pub(crate) fn len(&self) -> usize {
        self.sound.len() + self.failing.len()
    }
}

fn time(rated: &Rated) -> Estimate {
    rated.time.expect("a sound cell has a time")
}

fn order(sound: &[Rated]) -> Order {
    let times: Vec<_> = sound.iter().map(time).collect();
    let (&[best, .., worst], false) = (&times[..], Estimate::are_alike(&times)) else {
        return Order::Alike;
    };
    if !worst.differs_from(best) {
        return Order::Unclear;
    }
    let (mut fastest, mut slowest, mut contenders) = (Vec::new(), Vec::new(), Vec::new());
    for rated in sound {
        match (time(rated).against(best), time(rated).against(worst)) {
            (Relation::Alike, _) => fastest.push(rated.cell),
            (Relation::Unclear, _) => contenders.push(rated.cell),
            (_, Relation::Alike) => slowest.push(rated.cell),
            _ => {}
        }
    }
    Order::Apart { fastest, slowest, contenders }
}
