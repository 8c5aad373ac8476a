//! Turns a violation into a sentence and the few operations that show it.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use crate::decide::{Cause, Violation};
use crate::history::{Clock, Entry, KeyLog, Kind, NEVER, Text};
use crate::register::EntryId;

/// Limits on the operations shown around a culprit, a read's siblings, and a value's length.
const MAX_NEIGHBOURS: usize = 8;
const MAX_SIBLINGS: usize = 4;
const MAX_VALUE_CHARS: usize = 40;

/// Why a history is not linearizable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Explanation {
    /// The key with the violation. It is empty in a Jepsen history of one register.
    pub key: String,
    /// What went wrong, in one plain sentence.
    pub sentence: String,
    /// The operations that show it, in order of invocation.
    pub operations: Vec<Witness>,
    /// What their times mean.
    pub clock: Clock,
}

/// An operation in an [`Explanation`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Witness {
    /// Its line in the history; in Jepsen's formats, the line of its invocation.
    pub line: u32,
    /// Who sent it.
    pub client: u32,
    /// What it did, such as `read of 7`.
    pub action: String,
    /// When it was sent.
    pub invoke: u64,
    /// When it was answered, or `None` if its outcome is unknown.
    pub complete: Option<u64>,
    /// Whether this is the operation whose result is impossible.
    pub culprit: bool,
}

pub(crate) fn explain(
    key: &str,
    log: &KeyLog,
    initial: Text,
    clock: Clock,
    violation: &Violation,
) -> Explanation {
    let culprit = violation.culprit.entry(log).expect("the start needs nothing");
    let mut explainer = Explainer { log, initial, culprit, shown: Vec::new() };
    let subject = explainer.name(culprit);
    let predicate = explainer.predicate(&violation.cause);
    let sentence = match key {
        "" => format!("C{} {predicate}.", &subject[1..]),
        _ => format!("On key {}, {subject} {predicate}.", show(Some(key.as_bytes()))),
    };
    let mut operations: Vec<_> =
        explainer.shown.iter().map(|entry| explainer.witness(entry)).collect();
    operations.sort_by_key(|witness| (witness.invoke, witness.line));
    Explanation { key: key.to_owned(), sentence, operations, clock }
}

struct Explainer<'a> {
    log: &'a KeyLog,
    initial: Text<'a>,
    culprit: &'a Entry,
    /// The operations to show.
    shown: Vec<&'a Entry>,
}

impl<'a> Explainer<'a> {
    /// The rest of a sentence whose subject is the culprit.
    fn predicate(&mut self, cause: &Cause) -> String {
        let found = self.log.observed(self.culprit);
        let value = found.map(show).unwrap_or_default();
        match *cause {
            Cause::Impossible if self.culprit.kind == Kind::Siblings => {
                for sibling in self.log.values(self.culprit).take(MAX_SIBLINGS) {
                    self.show_writer(Some(sibling));
                }
                "returned several concurrent values, but a register holds one at a time".into()
            }
            Cause::Impossible => "was refused although it met the value that it expected".into(),
            Cause::NeverWritten => self.never_written(&value),
            Cause::TooEarly(late) => {
                self.show_writer(found);
                let late = self.name_by_id(late);
                format!("ended before {late} began, yet it has to come later to find {value}")
            }
            Cause::Fork(other) => {
                self.show_writer(found);
                let other = self.name_by_id(other);
                format!("and {other} both replaced {value}, which the key held only once")
            }
            Cause::Cycle => {
                let mut link = Some(self.culprit);
                for _ in 0..MAX_NEIGHBOURS {
                    link = link.and_then(|cas| self.show_writer(self.log.observed(cas)));
                }
                format!("found {value}, which only cas operations that come after it could write")
            }
            Cause::Overwritten { since, after, before } => {
                self.show_writer(found);
                let [since, after, before] = [since, after, before].map(|it| it.entry(self.log));
                let between = after.zip(before).expect("nothing ends before the start");
                self.overwritten(since, between)
            }
            Cause::NoOrder => self.no_order(),
        }
    }

    fn never_written(&mut self, value: &str) -> String {
        let found = self.log.observed(self.culprit);
        let had_no_effect = |entry: &Entry| matches!(entry.kind, Kind::Failed | Kind::Mismatch);
        match self.nearest(|it| had_no_effect(it) && self.log.attempted(it) == found) {
            Some(attempt) => {
                format!("found {value}, although {} had no effect", self.name(attempt))
            }
            None if found == Some(None) => {
                format!("found no value, though the key started at {}", show(self.initial))
            }
            None => format!("found {value}, which nothing wrote"),
        }
    }

    fn overwritten(&mut self, since: Option<&'a Entry>, between: (&'a Entry, &'a Entry)) -> String {
        let found = self.log.observed(self.culprit);
        let held = since.map_or(Some(self.initial), |since| self.log.value_after(since));
        let problem = if held == found {
            "was out of date"
        } else {
            "continues a chain of cas operations that was broken"
        };
        let since = match (since, self.initial) {
            (Some(since), _) => self.name(since),
            (None, None) => "the empty start".into(),
            (None, initial) => format!("the start at {}", show(initial)),
        };
        let (after, before) = (self.name(between.0), self.name(between.1));
        self.show_writer(self.log.observed(between.0));
        if after == before {
            format!("{problem}: {after} came between {since} and it")
        } else {
            format!(
                "{problem}: {after} came after {since}, and is tied by its value to {before}, which ended before it began"
            )
        }
    }

    /// The search reports only the culprit. Usually a simple argument also rules it out; if not,
    /// the operations around it are shown.
    fn no_order(&mut self) -> String {
        let Self { log, culprit, .. } = *self;
        let found = log.observed(culprit);
        let entries = log.entries.iter().filter(|entry| !std::ptr::eq(*entry, culprit));
        let begun = entries.filter(|entry| entry.invoke <= culprit.complete);
        let ended = begun.clone().filter(|entry| entry.complete < culprit.invoke);
        let previous = ended.filter(|it| log.value_after(it).is_some()).max_by_key(|it| it.invoke);
        let fits = |value| match found {
            Some(found) => value == found,
            None => Some(value) != log.values(culprit).nth(1),
        };
        let mut writes = begun.clone().filter(|entry| log.written(entry).is_some_and(fits));
        let write = writes.clone().max_by_key(|entry| (entry.complete, entry.invoke));
        let wanted = found.map_or_else(|| "another value".into(), show);

        if write.is_none() && !fits(self.initial) {
            return format!("found {wanted} before any write of it began");
        }
        let conflicting = previous.filter(|it| !log.value_after(it).is_some_and(fits));
        self.shown.extend(write);
        if let Some(previous) = conflicting
            && write.is_none_or(|write| write.complete < previous.invoke)
        {
            let previous = self.name(previous);
            return format!(
                "came after {previous}, and nothing could have left {wanted} in between"
            );
        }
        let from = previous.map_or(0, |previous| previous.invoke);
        let only_unknown = writes.all(|it| it.complete < from || it.complete == NEVER);
        self.show_surroundings(previous, fits);
        match conflicting {
            Some(previous) if only_unknown => {
                let previous = self.name(previous);
                format!(
                    "came after {previous}, and each operation of unknown outcome that could have \
                     left {wanted} in between is used up or ruled out by the others"
                )
            }
            _ => "fits in no order that also suits the operations around it".into(),
        }
    }

    /// Shows `previous`, the last earlier observation of a matching value, the latest operations
    /// since, and the next one that still needs a value that was written only once.
    fn show_surroundings(
        &mut self,
        previous: Option<&'a Entry>,
        fits: impl Fn(Text<'a>) -> bool + Copy,
    ) {
        let Self { log, culprit, .. } = *self;
        let entries = log.entries.iter();
        let from = previous.map_or(0, |previous| previous.invoke);
        let observers =
            entries.clone().filter(|it| it.complete < from && log.observed(it).is_some_and(fits));
        let observer = observers.max_by_key(|entry| entry.invoke);

        let overlapping =
            entries.clone().filter(|it| it.invoke <= culprit.complete && it.complete >= from);
        let mut near: Vec<_> = overlapping
            .filter(|it| log.value_after(it).is_some_and(|left| it.complete != NEVER || fits(left)))
            .collect();
        near.sort_by_key(|it| (!log.value_after(it).is_some_and(fits), Reverse(it.invoke)));
        near.truncate(MAX_NEIGHBOURS);

        let written_once =
            |&value: &_| entries.clone().filter(|it| log.written(it) == Some(value)).count() == 1;
        let held: Vec<_> =
            near.iter().filter_map(|it| log.value_after(it)).filter(written_once).collect();
        let later = entries.clone().filter(|entry| entry.invoke > culprit.complete);
        let waiting =
            later.filter(|it| log.observed(it).is_some_and(|value| held.contains(&value)));
        let waiting = waiting.min_by_key(|entry| entry.invoke);
        for entry in [previous, observer, waiting].into_iter().flatten().chain(near) {
            self.include(entry);
        }
    }

    /// Shows the write of `value` that began nearest to the culprit.
    fn show_writer(&mut self, value: Option<Text>) -> Option<&'a Entry> {
        let value = value?;
        self.nearest(|it| self.log.written(it) == Some(value))
            .inspect(|writer| self.include(writer))
    }

    fn nearest(&self, matches: impl Fn(&Entry) -> bool) -> Option<&'a Entry> {
        let entries = self.log.entries.iter().filter(|entry| matches(entry));
        entries.min_by_key(|entry| entry.invoke.abs_diff(self.culprit.invoke))
    }

    fn include(&mut self, entry: &'a Entry) {
        if !self.shown.iter().any(|&other| std::ptr::eq(other, entry)) {
            self.shown.push(entry);
        }
    }

    fn name_by_id(&mut self, source: EntryId) -> String {
        self.name(source.entry(self.log).expect("the start is neither late nor a cas"))
    }

    /// Describes an operation, and adds it to those shown.
    fn name(&mut self, entry: &'a Entry) -> String {
        self.include(entry);
        format!("client {}'s {} (line {})", entry.client, self.action(entry), entry.line)
    }

    fn action(&self, entry: &Entry) -> String {
        let values: Vec<_> = self.log.values(entry).take(MAX_SIBLINGS + 1).map(show).collect();
        let deletes = self.log.values(entry).next() == Some(None);
        match (entry.kind, &values[..]) {
            (Kind::Write, _) if deletes => "delete".into(),
            (Kind::Write, [value]) => format!("write of {value}"),
            (Kind::Failed, [value]) => format!("failed write of {value}"),
            (Kind::Cas, [value, expect]) => format!("cas from {expect} to {value}"),
            (Kind::Mismatch, [value, expect]) => format!("refused cas from {expect} to {value}"),
            (Kind::Mismatch, [value, expect, saw]) => {
                format!("refused cas from {expect} to {value} that saw {saw}")
            }
            _ if values.len() > MAX_SIBLINGS => {
                format!("read of {} and more", values[..MAX_SIBLINGS].join(" and "))
            }
            _ => format!("read of {}", values.join(" and ")),
        }
    }

    fn witness(&self, entry: &Entry) -> Witness {
        Witness {
            line: entry.line,
            client: entry.client,
            action: self.action(entry),
            invoke: entry.invoke,
            complete: (entry.complete != NEVER).then_some(entry.complete),
            culprit: std::ptr::eq(entry, self.culprit),
        }
    }
}

/// Formats a value for a sentence: bare if it is a plain word, else quoted and escaped, so that it
/// cannot be confused with the sentence or send control codes to a terminal.
fn show(value: Text) -> String {
    let Some(value) = value else { return "null".into() };
    let text = String::from_utf8_lossy(value);
    let short: String = text.chars().take(MAX_VALUE_CHARS).collect();
    let cut = if short.len() < text.len() { "…" } else { "" };
    let plain = short.chars().all(|c| c.is_alphanumeric() || "-_.:/".contains(c));
    if plain && !matches!(&*short, "" | "null") {
        format!("{short}{cut}")
    } else {
        format!("{short:?}{cut}")
    }
}
