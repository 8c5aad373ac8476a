//! Decides one key, by the cheapest method that is exact for it: [`chains`] for unique values,
//! then [`deletes`] if only absence repeats, and [`search`] for whatever is left.

mod chains;
mod deletes;
mod search;

use crate::budget::{Meter, Stop};
use crate::history::{KeyLog, Text};
use crate::register::{EntryId, Need, Register};

/// An operation that cannot have had its result.
#[derive(Clone, Debug)]
pub(crate) struct Violation {
    pub(crate) culprit: EntryId,
    pub(crate) cause: Cause,
}

#[derive(Clone, Debug)]
pub(crate) enum Cause {
    /// The result is impossible whatever the register holds.
    Impossible,
    /// Nothing wrote the value that it found.
    NeverWritten,
    /// It ended before this operation began, although its value depends on that operation.
    TooEarly(EntryId),
    /// This other cas also replaced a value that was written once.
    Fork(EntryId),
    /// It is in a cycle of cas operations, each of which expects the value of another.
    Cycle,
    /// When `since` ended, the key held the culprit's value, or one that leads to it by cas alone.
    /// An unrelated value was then held in between: `after` began after `since` ended, and `before`
    /// ended before the culprit began.
    Overwritten { since: EntryId, after: EntryId, before: EntryId },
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
    // Only the search handles bare mismatches. A violation found without them is still a violation.
    let whole = register.has_bare_mismatch().then(|| register.clone());
    register.steps.retain(|step| !matches!(step.need, Need::Not(_)));
    register.merge_unseen();
    let rest = match chains::contract(register) {
        Ok(rest) => rest,
        Err(violation) => return Ok(Some(violation)),
    };
    let settled = deletes::applies(&rest);
    let mut failure = if settled { deletes::first_failure(&rest) } else { None };
    if failure.is_none() {
        if let Some(mut whole) = whole {
            whole.merge_unseen();
            failure = search::first_failure(&whole, meter)?;
        } else if !settled {
            failure = search::first_failure(&rest, meter)?;
        }
    }
    Ok(failure.map(|culprit| Violation { culprit, cause: Cause::NoOrder }))
}
