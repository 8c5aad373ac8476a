//! Decides whether a history's pairs are `[key value]` tuples or the values of one register.
//! Operations are buffered until one of them decides it, which is usually the first read.

use super::operation::{Evidence, Operation};
use crate::history::{Clock, History};
use crate::parse::ReadError;

pub(super) struct KeyResolver {
    history: History,
    /// Whether pairs are tuples, once that is decided.
    tuples: Option<bool>,
    waiting: Vec<Operation>,
    /// Whether operations name their keys. All must, or none.
    has_keys: Option<bool>,
    /// Whether the caller set `keyed`.
    explicit: bool,
}

impl KeyResolver {
    pub(super) fn new(keyed: Option<bool>) -> Self {
        let mut history = History::new();
        history.clock = Clock::Order;
        let has_keys = keyed.filter(|&it| it);
        Self { history, tuples: keyed, waiting: Vec::new(), has_keys, explicit: keyed.is_some() }
    }

    pub(super) fn add(&mut self, operation: Operation) -> Result<(), ReadError> {
        if self.tuples != Some(true) && !self.explicit {
            self.tuples = match (operation.evidence(), self.tuples) {
                (Some(Evidence::Keyed), Some(false)) => return Err(self.mixed(&operation)),
                (Some(Evidence::Keyed), _) => Some(true),
                (Some(Evidence::Unkeyed), _) => Some(false),
                (_, settled) => settled,
            };
        }
        self.waiting.push(operation);
        self.tuples.map_or(Ok(()), |tuples| self.record(tuples))
    }

    pub(super) fn finish(mut self) -> Result<History, ReadError> {
        let first = |kind| self.waiting.iter().find(|operation| operation.evidence() == Some(kind));
        let tuples = match [Evidence::ProbablyKeyed, Evidence::ProbablyUnkeyed, Evidence::Ambiguous]
            .map(first)
        {
            [None, Some(_), _] => false,
            [Some(_), Some(unclear), _] | [None, None, Some(unclear)] => {
                let problem = "the history is ambiguous; add --keyed if its pairs are [key value], \
                               or --unkeyed if they are the values of one register";
                return Err(ReadError::at(unclear.invocation.line, problem));
            }
            // Writes alone are linearizable either way.
            [Some(_), None, _] | [None, None, None] => true,
        };
        self.history.pairs_are_values = !tuples;
        self.record(tuples)?;
        Ok(self.history)
    }

    fn record(&mut self, tuples: bool) -> Result<(), ReadError> {
        for operation in std::mem::take(&mut self.waiting) {
            if let Some(has_key) = operation.add_to(&mut self.history, tuples)?
                && *self.has_keys.get_or_insert(has_key) != has_key
            {
                return Err(self.mixed(&operation));
            }
        }
        Ok(())
    }

    fn mixed(&self, operation: &Operation) -> ReadError {
        let problem = match (self.explicit, self.tuples) {
            (true, Some(true)) => "--keyed was given, but this has no [key value] tuple",
            (true, _) => "some operations have a :key and others do not",
            (false, _) => {
                "some operations have a [key value] tuple and others do not; if those pairs are \
                 values, add --unkeyed"
            }
        };
        ReadError::at(operation.invocation.line, problem)
    }
}
