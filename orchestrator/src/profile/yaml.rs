//! Reads YAML into a tree of plain values, within the limits, and traces a key back to its line.

use std::cell::Cell;
use std::fmt;

use quorumbox_model::settings::{excerpt, limits, same_word};
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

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
        if map.len() > limits::MAPPING_KEYS {
            let most = limits::MAPPING_KEYS;
            return Err(de::Error::custom(format!("past the limit of {most} keys in a mapping")));
        }
        Ok(map.into())
    }
}

/// Reads a key, and fails if `F` returns a message, so that the error has the key's line.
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
        self.0(key).map_or_else(|| Ok(key.to_owned()), |message| Err(E::custom(message)))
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

/// Follows a path and fails at its end, since the parser gives locations only for errors.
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
