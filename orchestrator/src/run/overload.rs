//! Adds what the recordings show of overload to what arithmetic says of it.

use super::take::Take;
use crate::results::CellSummary;

pub(super) fn settle<'a>(_summary: &mut CellSummary, _recordings: impl Iterator<Item = &'a Take>) {}
