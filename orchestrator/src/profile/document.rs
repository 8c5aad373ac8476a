//! A profile as a tree of plain values: read from YAML within the limits, changed by dotted key,
//! and traced back to its lines.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::error::{Checked, Problem, Under, ensure, excerpt};
use super::limits;

/// Text that is not YAML, or is past a limit.
pub(super) struct Malformed {
    pub(super) line: Option<usize>,
    pub(super) message: String,
}

pub(super) fn parse(text: &str) -> Result<Value, Malformed> {
    let (most, deepest) = (limits::BRACKETS, limits::BRACKET_DEPTH);
    if text.matches(['[', '{']).count() > most || bracket_depth(text) > deepest {
        let message = format!("past the limit of {most} brackets, {deepest} deep");
        return Err(Malformed { line: None, message });
    }
    let budget = Cell::new(limits::VALUES);
    Tree(&budget).deserialize(serde_yaml::Deserializer::from_str(text)).map_err(|error| {
        let line = error.location().map(|location| location.line());
        let quoted = line.and_then(|line| text.lines().nth(line - 1)).unwrap_or_default();
        let hint = match quoted {
            _ if quoted.starts_with("```") => "; remove the Markdown fences",
            _ if quoted.contains('\t') => "; YAML is indented with spaces, not tabs",
            _ => "",
        };
        Malformed { line, message: format!("{error}{hint}") }
    })
}

/// How deep brackets nest outside quotes and comments. The parser's time grows with that depth
/// times the length, before it hands over anything that could be counted.
fn bracket_depth(text: &str) -> usize {
    let (mut depth, mut deepest, mut previous) = (0usize, 0, b'\n');
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'#' if previous.is_ascii_whitespace() => {
                bytes.find(|&end| end == b'\n');
                continue;
            }
            b'"' | b'\'' if depth > 0 && !previous.is_ascii_alphanumeric() => {
                while let Some(inside) = bytes.next().filter(|&inside| inside != byte) {
                    if (byte, inside) == (b'"', b'\\') {
                        bytes.next();
                    }
                }
            }
            _ => {}
        }
        (deepest, previous) = (deepest.max(depth), byte);
    }
    deepest
}

/// Builds a value, and charges it to a budget so that aliases cannot multiply without bound.
#[derive(Clone, Copy)]
struct Tree<'a>(&'a Cell<usize>);

impl Tree<'_> {
    fn spend<E: de::Error>(self, values: usize) -> Result<(), E> {
        let left = self.0.get().checked_sub(values).ok_or_else(|| {
            E::custom(format!("past the limit of {} values, with aliases expanded", limits::VALUES))
        })?;
        self.0.set(left);
        Ok(())
    }

    fn text<E: de::Error>(self, text: &str) -> Result<(), E> {
        if text.contains(char::REPLACEMENT_CHARACTER) {
            return Err(E::custom("this text is not UTF-8; save the file as UTF-8"));
        }
        self.spend(text.len() / 32)
    }
}

impl<'de> DeserializeSeed<'de> for Tree<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, yaml: D) -> Result<Value, D::Error> {
        self.spend(1)?;
        yaml.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Tree<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("plain YAML, with no tag and no number beyond 64 bits")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Value, E> {
        let number = serde_json::Number::from_f64(value);
        number.map(Value::Number).ok_or_else(|| E::custom("write a finite number"))
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Value, E> {
        self.text(value).map(|()| value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(key) = entries.next_key_seed(Key(|key: &str| {
            map.contains_key(key).then(|| format!("duplicate key `{}`; keep one", excerpt(key)))
        }))? {
            self.text(&key)?;
            let value = entries.next_value_seed(self)?;
            // Between braces, YAML reads `rtt: 62,5ms` as `rtt: 62` and a key `5ms`.
            if let (Some(Value::Number(whole)), Value::Null) = (map.values().next_back(), &value)
                && key.starts_with(|first: char| first.is_ascii_digit())
            {
                let number = format!("{whole},{}", excerpt(&key));
                let fix = "write decimals with a point, and thousands with nothing";
                return Err(de::Error::custom(format!("`{number}` has a comma; {fix}")));
            }
            map.insert(key, value);
        }
        // YAML's merge key: the mapping's own keys win, then earlier sources.
        let sources = match map.shift_remove("<<") {
            Some(Value::Array(sources)) => sources,
            source => source.into_iter().collect(),
        };
        for source in sources {
            let Value::Object(source) = source else {
                return Err(de::Error::custom("`<<` merges mappings only"));
            };
            for (key, value) in source {
                map.entry(key).or_insert(value);
            }
        }
        Ok(map.into())
    }
}

/// Reads a key, and fails with the objection to it, if any, while the parser is still on its line.
struct Key<F>(F);

impl<'de, F: Fn(&str) -> Option<String>> DeserializeSeed<'de> for Key<F> {
    type Value = String;

    fn deserialize<D: de::Deserializer<'de>>(self, yaml: D) -> Result<String, D::Error> {
        yaml.deserialize_str(self)
    }
}

impl<F: Fn(&str) -> Option<String>> Visitor<'_> for Key<F> {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<String, E> {
        self.0(key).map_or_else(|| Ok(key.to_owned()), |objection| Err(E::custom(objection)))
    }
}

/// The line of the deepest part of `path` that the text has.
pub(super) fn line_of(text: &str, path: &[String]) -> Option<usize> {
    (1..=path.len()).rev().find_map(|depth| {
        let yaml = serde_yaml::Deserializer::from_str(text);
        let stop = Seek(&path[..depth]).deserialize(yaml).err()?;
        stop.location().map(|location| location.line())
    })
}

/// Walks down a path and fails at its end: an error is the only thing that the parser locates.
struct Seek<'a>(&'a [String]);

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, yaml: D) -> Result<(), D::Error> {
        yaml.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seek<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a collection")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let (step, rest) = self.0.split_first().ok_or_else(|| de::Error::custom("here"))?;
        for index in 0usize.. {
            let item = if step.parse() == Ok(index) {
                items.next_element_seed(Seek(rest))?
            } else {
                items.next_element::<IgnoredAny>()?.map(drop)
            };
            if item.is_none() {
                break;
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let (step, rest) = self.0.split_first().ok_or_else(|| de::Error::custom("here"))?;
        let last = |key: &str| (rest.is_empty() && same_word(key, step)).then(String::new);
        while let Some(key) = entries.next_key_seed(Key(last))? {
            if same_word(&key, step) {
                entries.next_value_seed(Seek(rest))?;
            } else {
                entries.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

/// A key or a keyword in the one spelling that code compares: `Read-Index` is `read_index`.
pub(super) fn plain_word(word: &str) -> String {
    word.trim().to_lowercase().replace(['-', ' '], "_")
}

pub(super) fn same_word(a: &str, b: &str) -> bool {
    a == b || plain_word(a) == plain_word(b)
}

pub(super) fn steps(dotted: &str) -> Vec<String> {
    dotted.split('.').map(|step| step.trim().to_owned()).collect()
}

/// Whether `path` is `prefix` or lies below it.
pub(super) fn starts_with(path: &[String], prefix: &[String]) -> bool {
    path.len() >= prefix.len() && path.iter().zip(prefix).all(|(a, b)| same_word(a, b))
}

/// `step` as this mapping spells it.
fn spelling(map: &Map<String, Value>, step: &str) -> Option<String> {
    let exact = map.contains_key(step).then(|| step.to_owned());
    exact.or_else(|| map.keys().find(|key| same_word(key, step)).cloned())
}

/// The value at a path, unless it is absent or null.
pub(super) fn get<'a>(tree: &'a Value, path: &[impl AsRef<str>]) -> Option<&'a Value> {
    let found = path.iter().try_fold(tree, |value, step| match value {
        Value::Object(map) => map.get(&spelling(map, step.as_ref())?),
        Value::Array(items) => items.get(step.as_ref().parse::<usize>().ok()?),
        _ => None,
    });
    found.filter(|value| !value.is_null())
}

/// Takes a key out of a mapping.
pub(super) fn take(tree: &mut Value, key: &str) -> Option<Value> {
    let map = tree.as_object_mut()?;
    map.shift_remove(&spelling(map, key)?).filter(|value| !value.is_null())
}

/// Replaces the value at a path, making the mappings on the way. One past its end extends a list.
pub(super) fn set(tree: &mut Value, path: &[String], new: Value) -> Checked<()> {
    let Some((step, rest)) = path.split_first() else {
        *tree = new;
        return Ok(());
    };
    ensure!(!step.is_empty(), "a key has an empty part; write it as in raft.heartbeat");
    ensure!(path.len() <= 32, "a key has more than the limit of 32 parts");
    if !tree.is_array() && !tree.is_object() {
        let listed = step.parse::<usize>().is_ok();
        *tree = if listed { Value::Array(Vec::new()) } else { Value::Object(Map::new()) };
    }
    let slot = match tree {
        Value::Array(items) => {
            let last = items.len();
            let Some(index) = step.parse().ok().filter(|&index: &usize| index <= last) else {
                let fix = format!("this list has {last} items, counted from 0; {last} adds one");
                return Err(Problem::new(fix)).under(step);
            };
            items.resize(last.max(index + 1), Value::Null);
            &mut items[index]
        }
        Value::Object(map) => {
            let key = spelling(map, step).unwrap_or_else(|| step.clone());
            map.entry(key).or_insert(Value::Null)
        }
        _ => unreachable!("a scalar was replaced above"),
    };
    set(slot, rest, new).under(step)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_in_quotes_and_comments_hide_no_depth() {
        for level in [r#"["]","#, "[']',", r#"["\"]","#, "[ # ]\n"] {
            assert_eq!(bracket_depth(&level.repeat(500)), 500, "{level}");
        }
        assert_eq!(bracket_depth("a: [it's, [b]] # [[[\nc: {d: '[['}"), 2);
    }
}
