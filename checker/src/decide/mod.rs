//! Decides one key, by the cheapest method that is exact for it: [`chains`] for unique values,
//! then [`deletes`] if only absence repeats, and [`search`] for whatever is left.

mod chains;
mod deletes;
mod search;

use crate::budget::{Meter, Stop};
use crate::history::{KeyLog, Text};
use crate::register::{Need, Register, Source};

/// An operation that cannot have had its result.
#[derive(Clone, Debug)]
pub(crate) struct Violation {
    pub(crate) culprit: Source,
    pub(crate) cause: Cause,
}

#[derive(Clone, Debug)]
pub(crate) enum Cause {
    /// No register gives such an answer, whatever it holds.
    Impossible,
    /// Nothing wrote the value that it found.
    NeverWritten,
    /// It ended before this operation began, which its value depends on.
    TooEarly(Source),
    /// This other cas also replaced a value that was written once.
    Fork(Source),
    /// It belongs to a ring of cas operations, each of which expects the value of another.
    Ring,
    /// Its value was in place, or on its way by cas alone, when `since` ended. An unrelated value
    /// came later (`after` began after that) and was there too soon (`before` ended before the
    /// culprit began).
    Overwritten { since: Source, after: Source, before: Source },
    /// Every order of the operations so far has been ruled out.
    NoOrder,
}

/// The violation in a key's operations, if there is one.
pub(crate) fn decide(
    log: &KeyLog,
    initial: Text,
    meter: &mut Meter,
) -> Result<Option<Violation>, Stop> {
    let mut register = match Register::new(log, initial) {
        Ok(register) => register,
        Err(culprit) => return Ok(Some(Violation { culprit, cause: Cause::Impossible })),
    };
    // Only the search understands bare mismatches, but a violation without them is one with them.
    let whole = register.has_bare_mismatch().then(|| register.clone());
    register.steps.retain(|step| !matches!(step.need, Need::Not(_)));
    register.forget_unseen();
    let rest = match chains::contract(register) {
        Ok(rest) => rest,
        Err(violation) => return Ok(Some(violation)),
    };
    let settled = deletes::applies(&rest);
    let mut stuck = if settled { deletes::first_stuck(&rest) } else { None };
    if stuck.is_none() {
        if let Some(mut whole) = whole {
            whole.forget_unseen();
            stuck = search::first_stuck(&whole, meter)?;
        } else if !settled {
            stuck = search::first_stuck(&rest, meter)?;
        }
    }
    Ok(stuck.map(|culprit| Violation { culprit, cause: Cause::NoOrder }))
}
