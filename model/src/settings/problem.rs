//! What is wrong with a setting, and how to correct it.

use std::fmt::{self, Display};

use serde::de;

/// An error at a key, before it is known which file or argument gave that key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Problem {
    pub path: Vec<String>,
    pub message: String,
}

pub type Checked<T> = Result<T, Problem>;

impl Problem {
    pub fn new(message: impl Display) -> Self {
        Self { path: Vec::new(), message: message.to_string() }
    }

    /// A problem at one of the profile's own dotted keys.
    pub fn at(key: &str, message: impl Display) -> Self {
        Self { path: key.split('.').map(String::from).collect(), message: message.to_string() }
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "{}: ", excerpt(&self.path.join(".")))?;
        }
        f.write_str(&self.message)
    }
}

pub trait Under {
    /// Places a problem below a key or an index, as the error passes it on the way out.
    fn under(self, step: impl Display) -> Self;
}

impl<T> Under for Checked<T> {
    fn under(self, step: impl Display) -> Self {
        self.map_err(|mut problem| {
            problem.path.insert(0, step.to_string());
            problem
        })
    }
}

/// Returns a [`Problem`] unless the condition holds: at a dotted key with `at KEY`, and otherwise
/// at the value in hand.
#[macro_export]
macro_rules! ensure {
    ($holds:expr, at $key:expr, $($message:tt)+) => {
        if let false = $holds {
            return Err($crate::settings::Problem::at($key, format!($($message)+)));
        }
    };
    ($holds:expr, $($message:tt)+) => {
        if let false = $holds {
            return Err($crate::settings::Problem::new(format!($($message)+)));
        }
    };
}

impl de::Error for Problem {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(message)
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        Self::new(format!("unknown key; {}", suggest(key, known)))
    }

    fn unknown_variant(word: &str, known: &'static [&'static str]) -> Self {
        Self::new(format!("unknown value `{}`; {}", excerpt(word), suggest(word, known)))
    }

    fn missing_field(key: &'static str) -> Self {
        Self::new(format!("`{key}` is missing; add it"))
    }

    fn duplicate_field(key: &'static str) -> Self {
        Self::new(format!("duplicate key `{key}`; keep one"))
    }
}

/// The fix for a name that is none of `known`: the nearest if one is near, and otherwise all.
pub fn suggest(name: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let known: Vec<String> = known.into_iter().map(|known| excerpt(known.as_ref())).collect();
    let name = excerpt(name).to_lowercase();
    let likeness = |other: &String| {
        let other = other.to_lowercase();
        let part =
            name.len().min(other.len()) > 3 && (other.contains(&name) || name.contains(&other));
        strsim::normalized_damerau_levenshtein(&name, &other).max(if part { 0.6 } else { 0.0 })
    };
    match known.iter().rev().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) if likeness(nearest) >= 0.6 => format!("did you mean `{nearest}`?"),
        _ => format!("use one of: {}", known.join(", ")),
    }
}

/// A user's text, short and free of control characters, to quote in a message.
pub fn excerpt(text: &str) -> String {
    const LONGEST: usize = 80;
    let printable = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    printable.take(LONGEST).chain(text.chars().nth(LONGEST).map(|_| '…')).collect()
}
