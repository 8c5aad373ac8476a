//! A fast path for lines that have the documented order of fields and no escapes, as a run writes
//! them. It accepts only what serde_json would read the same, and leaves every other line and every
//! error to serde_json.
//!
//! On a run's history of 1M operations, serde_json with borrowed `&str` fields takes 2.0 times the
//! instructions to read it, and 1.8 times for the whole check (release build, by callgrind).

use super::line::{Field, Line, OpName, OutcomeName};

#[inline]
pub(super) fn scan(text: &str) -> Option<Line<'_>> {
    let mut cursor = Cursor { text, rest: text.as_bytes() };
    cursor.eat(br#"{"client":"#)?;
    let client = cursor.number()?.try_into().ok()?;
    cursor.name(br#""op":"#)?;
    let op = (cursor.eat(br#""read""#).map(|()| OpName::Read))
        .or_else(|| cursor.eat(br#""write""#).map(|()| OpName::Write))
        .or_else(|| cursor.eat(br#""cas""#).map(|()| OpName::Cas))?;
    let key = cursor.field(br#""key":"#)?;
    let expect = cursor.field(br#""expect":"#)?;
    let value = cursor.field(br#""value":"#)?;
    cursor.name(br#""invoke":"#)?;
    let invoke = cursor.number()?;
    cursor.name(br#""complete":"#)?;
    let complete = if cursor.eat(b"null").is_some() { None } else { Some(cursor.number()?) };
    cursor.name(br#""outcome":"#)?;
    let outcome = (cursor.eat(br#""ok""#).map(|()| OutcomeName::Ok))
        .or_else(|| cursor.eat(br#""mismatch""#).map(|()| OutcomeName::Mismatch))
        .or_else(|| cursor.eat(br#""fail""#).map(|()| OutcomeName::Fail))
        .or_else(|| cursor.eat(br#""unknown""#).map(|()| OutcomeName::Unknown))?;
    let saw = cursor.field(br#""saw":"#)?;
    if cursor.name(br#""intended":"#).is_some() {
        cursor.number()?;
    }
    cursor.field(br#""error":"#)?;
    let line =
        || Line { client, op, key, value, expect, saw, siblings: None, invoke, complete, outcome };
    (cursor.rest == b"}").then(line)
}

struct Cursor<'a> {
    text: &'a str,
    rest: &'a [u8],
}

impl<'a> Cursor<'a> {
    /// Moves past `token` and a space after it, if it is next.
    #[inline(always)]
    fn eat<const N: usize>(&mut self, token: &[u8; N]) -> Option<()> {
        let rest = self.rest.strip_prefix(token)?;
        self.rest = rest.strip_prefix(b" ").unwrap_or(rest);
        Some(())
    }

    /// Moves past a comma and a field's name, if both are next.
    #[inline(always)]
    fn name<const N: usize>(&mut self, name: &[u8; N]) -> Option<()> {
        let mut ahead = Self { ..*self };
        ahead.eat(b",")?;
        ahead.eat(name)?;
        self.rest = ahead.rest;
        Some(())
    }

    #[inline(always)]
    fn number(&mut self) -> Option<u64> {
        let (mut number, mut digits) = (0_u64, 0);
        while let Some(digit @ b'0'..=b'9') = self.rest.get(digits) {
            number = number.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
            digits += 1;
        }
        // Nineteen digits cannot overflow, and JSON has no leading zeros.
        let valid = digits == 1 || (2..=19).contains(&digits) && self.rest[0] != b'0';
        self.rest = &self.rest[digits..];
        valid.then_some(number)
    }

    #[inline(always)]
    fn field<const N: usize>(&mut self, name: &[u8; N]) -> Option<Field<'a>> {
        if self.name(name).is_none() {
            return Some(Field::Missing);
        }
        let Some(inside) = self.rest.strip_prefix(b"\"") else {
            return self.eat(b"null").map(|()| Field::Null);
        };
        let length = inside.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?;
        self.rest = inside[length..].strip_prefix(b"\"")?;
        let start = self.text.len() - inside.len();
        Some(Field::Text(self.text[start..start + length].into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_serde_json_on_every_line_within_one_edit_of_a_plain_one() {
        for text in [
            r#"{"client":3,"op":"cas","key":"é","expect":null,"value":"8","invoke":20,"complete":9223372036854775807,"outcome":"mismatch","saw":"","intended":0}"#,
            r#"{"client": 429496729, "op": "read", "key": "x", "invoke": 1, "complete": null, "outcome": "fail", "error": "no"}"#,
        ] {
            assert!(scan(text).is_some());
            for (at, old) in text.char_indices() {
                for new in ["", "0", "9", "-", ".", " ", ",", "\"", "\\", "\t", "}", "n"] {
                    for end in [at, at + old.len_utf8()] {
                        let edited = [&text[..at], new, &text[end..]].concat();
                        if let Some(line) = scan(&edited) {
                            assert_eq!(Some(line), serde_json::from_str(&edited).ok(), "{edited}");
                        }
                    }
                }
            }
        }
    }
}
