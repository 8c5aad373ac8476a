//! An experiment's operations as samples.

use crate::experiment::{Finished, Kind};
pub(super) use crate::results::analysis::{Count, Sample, Samples, Tally};

impl Sample {
    pub(super) fn of(operation: &Finished) -> Self {
        let Finished { site, kind, intended, invoke, complete, ref ending, .. } = *operation;
        Self::new(site, kind == Kind::Read, [intended, invoke, complete], ending.error())
    }
}
