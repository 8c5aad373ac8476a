//! Values with units: times, ranges of times, percentages, sizes and bandwidths.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};

use super::limits;
use super::problem::excerpt;

/// Reads a type from its text, and gives it the schema that follows.
macro_rules! from_text {
    ($name:ident, $($schema:tt)+) => {
        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
                String::deserialize(reader)?.parse().map_err(de::Error::custom)
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($($schema)+)
            }
        }
    };
}

const TIME_PATTERN: &str = r"([0-9.]+ ?[A-Za-zµμ]+ ?)+";

/// A number and its unit, in lower case.
fn quantity(text: &str, example: &str) -> Result<(f64, String), String> {
    let text = text.trim();
    let shown = excerpt(text);
    if text.starts_with('-') {
        return Err(format!("`{shown}` is negative; write 0 or more, as in {example}"));
    }
    if text.contains(',') {
        return Err(format!("`{shown}` has a comma; write a decimal point and no separators"));
    }
    let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.' && c != '_');
    let (number, unit) = text.split_at(digits.unwrap_or(text.len()));
    match number.replace('_', "").parse::<f64>() {
        Ok(number) if number.is_finite() => Ok((number, unit.trim().to_lowercase())),
        _ => Err(format!("`{shown}` is not a number with a unit, as in {example}")),
    }
}

/// A length of time, such as `62ms`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span(pub Duration);

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let shown = excerpt(text.trim());
        let (number, unit) = quantity(text, "62ms")?;
        if unit.is_empty() && number != 0.0 {
            return Err(format!("`{shown}` has no unit; write {shown}ms, or use us or s"));
        }
        // Keyboards give a micro sign or a Greek mu.
        let unit = if unit.is_empty() { "s".to_owned() } else { unit.replace(['µ', 'μ'], "u") };
        let unknown = |_| format!("`{shown}` is not a time; use us, ms, s, min or h, as in 62ms");
        let seconds = if unit.contains(|c: char| c.is_ascii_digit()) {
            humantime::parse_duration(&format!("{number}{unit}")).map_err(unknown)?.as_secs_f64()
        } else {
            number * humantime::parse_duration(&format!("1{unit}")).map_err(unknown)?.as_secs_f64()
        };
        if seconds > limits::TIME.as_secs_f64() {
            return Err(format!("`{shown}` is past the limit of {}", Self(limits::TIME)));
        }
        Ok(Self(Duration::from_nanos((seconds * 1e9).round() as u64)))
    }
}

/// Reads back as the same span.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nanos = self.0.as_nanos();
        match nanos {
            1.. if nanos.is_multiple_of(3_600_000_000_000) => {
                write!(f, "{}h", self.0.as_secs() / 3600)
            }
            1_000_000_000.. => write!(f, "{}s", nanos as f64 / 1e9),
            _ => write!(f, "{}ms", nanos as f64 / 1e6),
        }
    }
}

from_text!(Span, {
    "description": "A time with its unit, such as 62ms, 400us or 1.5s.",
    "anyOf": [{"type": "string", "pattern": format!("^{TIME_PATTERN}$")}, {"const": 0}]
});

/// A time that may be negative, in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct Offset(pub i64);

impl FromStr for Offset {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Span(size) = text.strip_prefix(['-', '+']).unwrap_or(text).parse()?;
        Ok(Self(size.as_nanos() as i64 * if text.starts_with('-') { -1 } else { 1 }))
    }
}

from_text!(Offset, {
    "anyOf": [{"type": "string", "pattern": format!("^[-+]?{TIME_PATTERN}$")}, {"const": 0}]
});

/// `150ms..300ms`, or only its start.
#[derive(Clone, Copy, Debug)]
pub struct Spans {
    pub least: Duration,
    pub most: Option<Duration>,
}

impl FromStr for Spans {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((least, most)) = text.split_once("..") else {
            if text.trim_start_matches('-').contains(['-', '–']) {
                return Err(format!("`{}` is not a range; write 150ms..300ms", excerpt(text)));
            }
            return Ok(Self { least: text.parse::<Span>()?.0, most: None });
        };
        let (least, most): (Span, Span) = (least.parse()?, most.parse()?);
        if least.0 > most.0 {
            return Err(format!("this range runs backwards; write {most}..{least}"));
        }
        Ok(Self { least: least.0, most: Some(most.0) })
    }
}

from_text!(Spans, {
    "description": "A range of times, such as 150ms..300ms.",
    "type": "string", "pattern": format!(r"^{TIME_PATTERN}(\.\. ?{TIME_PATTERN})?$")
});

/// A time, or the one word that a setting takes instead of one.
macro_rules! span_or {
    ($(#[$doc:meta])* $name:ident, $word:literal $(| $also:literal)*) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name(pub Option<Duration>);

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                if [$word $(, $also)*].iter().any(|word| text.eq_ignore_ascii_case(word)) {
                    return Ok(Self(None));
                }
                let Span(span) = text.parse().map_err(|why| format!("{why} (or `{}`)", $word))?;
                Ok(Self(Some(span)))
            }
        }

        from_text!($name, {"anyOf": [
            {"type": "string", "pattern": format!("^{TIME_PATTERN}$")},
            {"enum": [$word, $($also,)* 0]}
        ]});
    };
}

span_or!(
    /// `None` is the real disk.
    SpanOrReal,
    "real"
);
span_or!(
    /// `None` never ends.
    SpanOrStalled,
    "stalled"
);
span_or!(
    /// `None` switches a feature off.
    SpanOrOff,
    "off" | "none" | "false"
);

/// A percentage of any size, as a fraction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Percent(pub f64);

impl FromStr for Percent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let shown = excerpt(text.trim());
        match quantity(text, "0.1%")? {
            // Moving the decimal point keeps 0.1% the nearest float to 0.001.
            (number, unit) if unit == "%" => {
                Ok(Self(format!("{number}e-2").parse().unwrap_or(0.0)))
            }
            (0.0, unit) if unit.is_empty() => Ok(Self(0.0)),
            (_, unit) if unit.is_empty() => {
                Err(format!("`{shown}` has no unit; write a percentage, such as {shown}%"))
            }
            _ => Err(format!("`{shown}` is not a percentage; write it as in 0.1%")),
        }
    }
}

from_text!(Percent, {"anyOf": [{"type": "string", "pattern": "^[0-9.]+ ?%$"}, {"const": 0}]});

/// A percentage of at most 100, as a fraction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Share(pub f64);

impl FromStr for Share {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse()? {
            Percent(share @ ..=1.0) => Ok(Self(share)),
            _ => Err(format!("`{}` is more than all; write 0% to 100%", excerpt(text))),
        }
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", (self.0 * 1e12).round() / 1e10)
    }
}

from_text!(Share, {
    "description": "A percentage, such as 0.1%.",
    "anyOf": [{"type": "string", "pattern": "^[0-9.]+ ?%$"}, {"const": 0}]
});

/// A number of bytes, such as `256` or `64KiB`.
#[derive(Clone, Copy, Debug)]
pub struct Size(pub usize);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, unit) = quantity(text, "256 or 64KiB")?;
        let bytes = match unit.as_str() {
            "" | "b" | "bytes" => number,
            "kb" => number * 1e3,
            "kib" => number * 1024.0,
            "mb" => number * 1e6,
            "mib" => number * 1024.0 * 1024.0,
            _ => {
                return Err(format!(
                    "`{}` is not a size; use B, KB, KiB, MB or MiB",
                    excerpt(text)
                ));
            }
        };
        Ok(Self(bytes.round() as usize))
    }
}

from_text!(Size, {
    "description": "Bytes, such as 256 or 64KiB.",
    "anyOf": [{"type": "integer", "minimum": 0}, {"type": "string", "pattern": "^[0-9.]+ ?[A-Za-z]+$"}]
});

/// Bits a second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bandwidth(pub u64);

impl FromStr for Bandwidth {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let shown = excerpt(text.trim());
        let (number, unit) = quantity(text, "100Mbit/s")?;
        let (scale, rest) = match unit.split_at_checked(1) {
            Some(("k", rest)) => (1e3, rest),
            Some(("m", rest)) => (1e6, rest),
            Some(("g", rest)) => (1e9, rest),
            _ => (1.0, unit.as_str()),
        };
        // Letter case is all that tells bytes from bits.
        let bits = match rest {
            "b/s" if text.contains("B/s") => 8.0,
            "bit" | "bit/s" => 1.0,
            "bps" | "b/s" if text.contains('b') => 1.0,
            _ => return Err(format!("`{shown}` is not a bandwidth; write 100Mbit/s or 12.5MB/s")),
        };
        match number * scale * bits {
            rate @ 1e3..=1e12 => Ok(Self(rate.round() as u64)),
            _ => Err(format!("`{shown}` is outside the limits of 1kbit/s to 1000Gbit/s")),
        }
    }
}

from_text!(Bandwidth, {
    "description": "Such as 100Mbit/s or 12.5MB/s.",
    "type": "string", "pattern": "^[0-9.]+ ?[A-Za-z/]+$"
});

/// Operations a second, or `None` for as many as a closed loop reaches.
#[derive(Clone, Copy, Debug)]
pub struct Rate(pub Option<f64>);

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("max") {
            return Ok(Self(None));
        }
        match quantity(text, "500") {
            Ok((rate @ 0.001..=limits::RATE, unit)) if unit.is_empty() || unit == "/s" => {
                Ok(Self(Some(rate)))
            }
            _ => Err(format!(
                "`{}` is not a rate; write operations a second, from 0.001 to the limit of {}, or `max`",
                excerpt(text),
                limits::RATE
            )),
        }
    }
}

from_text!(Rate, {"anyOf": [
    {"type": "number", "exclusiveMinimum": 0, "maximum": limits::RATE},
    {"type": "string", "pattern": "^(max|[0-9._]+ ?/s)$"}
]});

/// A name of the user's choosing, or a reference to one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name(pub String);

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.is_empty() || text.contains(char::is_control) {
            return Err("a name must be printable, on one line, and not empty".to_owned());
        }
        if text.chars().count() > limits::NAME_CHARS {
            return Err(format!(
                "this name is past the limit of {} characters",
                limits::NAME_CHARS
            ));
        }
        Ok(Self(text.to_owned()))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

from_text!(Name, {"type": ["string", "number"]});

/// As a profile writes it.
impl From<Span> for serde_json::Value {
    fn from(span: Span) -> Self {
        span.to_string().into()
    }
}

impl From<Share> for serde_json::Value {
    fn from(share: Share) -> Self {
        share.to_string().into()
    }
}
