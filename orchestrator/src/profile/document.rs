//! Gets and sets values in a profile's tree by dotted key, ignoring differences of spelling such as
//! letter case.

use quorumbox_model::settings::{Checked, Problem, Under, ensure, limits, same_word};
use serde_json::{Map, Value};

/// Whether two names of places differ at most in letter case.
pub(super) fn same_name(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() {
        return a.eq_ignore_ascii_case(b);
    }
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

/// The region and the zone in a name such as `east/a`.
pub(super) fn split_place(name: &str) -> (&str, Option<&str>) {
    name.split_once('/').map_or((name, None), |(region, zone)| (region.trim(), Some(zone.trim())))
}

/// As [`same_name`], and whatever the spaces around the slash of a zone.
pub(super) fn same_place(a: &str, b: &str) -> bool {
    let [(a, zone_a), (b, zone_b)] = [a, b].map(split_place);
    same_name(a, b) && zone_a.zip(zone_b).map_or(zone_a == zone_b, |(a, b)| same_name(a, b))
}

pub(super) fn steps(dotted: &str) -> Vec<String> {
    dotted.split('.').map(|step| step.trim().to_owned()).collect()
}

/// Whether `path` is `prefix` or lies below it.
pub(super) fn starts_with(path: &[String], prefix: &[String]) -> bool {
    path.len() >= prefix.len() && path.iter().zip(prefix).all(|(a, b)| same_word(a, b))
}

/// The last change that replaced the value at `path`, or else the last that changed a part of it.
pub(super) fn last_to_touch<'a, T>(
    path: &[String],
    changes: &'a [T],
    path_of: impl Fn(&T) -> &Vec<String>,
) -> Option<&'a T> {
    let whole = changes.iter().rfind(|change| starts_with(path, path_of(change)));
    let is_part = |change: &&T| !path.is_empty() && starts_with(path_of(change), path);
    whole.or_else(|| changes.iter().rfind(is_part))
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

/// Removes a key from a mapping, and returns its value unless that is null.
pub(super) fn take(tree: &mut Value, key: &str) -> Option<Value> {
    let map = tree.as_object_mut()?;
    map.shift_remove(&spelling(map, key)?).filter(|value| !value.is_null())
}

/// Sets the value at a path, creating mappings as needed. An index one past the end extends a list.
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

/// Refuses a list that is empty, too long or has a duplicate.
pub(super) fn check_distinct<T: PartialEq>(items: &[T]) -> Checked<()> {
    let most = limits::CELLS;
    ensure!((1..=most).contains(&items.len()), "list from 1 to the limit of {most}");
    match (0..items.len()).find(|&index| items[..index].contains(&items[index])) {
        Some(index) => Err(Problem::new("duplicate of an earlier one; keep one")).under(index),
        None => Ok(()),
    }
}
