//! A limit on the rate of operations, and its cause.

use crate::results::Bottleneck;

/// A rate, in operations a second for the whole cell, and what sets it.
#[derive(Clone)]
pub(super) struct Bound {
    pub(super) per_second: f64,
    pub(super) bottleneck: Bottleneck,
}

impl Bound {
    const NONE: Self = Self { per_second: f64::INFINITY, bottleneck: Bottleneck::Servers };

    fn min(self, other: Self) -> Self {
        if other.per_second < self.per_second { other } else { self }
    }
}

/// The model is approximate, so a limit is a range. Only a run can tell whether a rate within it is
/// carried.
#[derive(Clone)]
pub struct Limit {
    /// Below this, the load is carried.
    pub(super) lower: Bound,
    /// Above this, it is not. It is 0 for a link that is down.
    pub(super) upper: Bound,
}

impl Limit {
    pub const NONE: Self = Self { lower: Bound::NONE, upper: Bound::NONE };

    pub fn between(lower: f64, upper: f64, bottleneck: Bottleneck) -> Self {
        let bound = |per_second| Bound { per_second, bottleneck: bottleneck.clone() };
        Self { lower: bound(lower.min(upper)), upper: bound(upper) }
    }

    /// The limit of what needs both.
    pub fn and(self, other: Self) -> Self {
        Self { lower: self.lower.min(other.lower), upper: self.upper.min(other.upper) }
    }
}
