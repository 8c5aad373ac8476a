//! A minimal EDN reader for Jepsen's histories. A form stays a slice of the input until its parts
//! are requested, so an operation's other fields are skipped without being built, and nesting uses
//! no stack.

use std::borrow::Cow;

/// How deep a value that is compared may nest.
const MAX_DEPTH: usize = 32;

/// Why the input is not a form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Malformed {
    #[error("a bracket or a string is never closed")]
    Unfinished,
    #[error("a bracket closes without a matching opening one")]
    Unbalanced,
    #[error("a value nests more than {MAX_DEPTH} deep")]
    TooDeep,
}

/// The text of one form, without its tags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Form<'a>(pub(super) &'a str);

impl<'a> Form<'a> {
    pub(super) const NIL: Form<'static> = Form("nil");

    pub(super) fn is_scalar(self) -> bool {
        !self.0.starts_with(['[', '(', '{']) && !self.0.starts_with("#{")
    }

    /// One spelling for all forms that are equal in Clojure: lists as vectors, sets and maps
    /// sorted, single spaces, and big integers without their N.
    pub(super) fn canonical(self) -> Result<Cow<'a, str>, Malformed> {
        self.canonical_within(MAX_DEPTH)
    }

    fn canonical_within(self, depth: usize) -> Result<Cow<'a, str>, Malformed> {
        if self.is_scalar() {
            let integer = self.0.strip_suffix('N').filter(|digits| digits.parse::<i128>().is_ok());
            return Ok(integer.unwrap_or(self.0).into());
        }
        let depth = depth.checked_sub(1).ok_or(Malformed::TooDeep)?;
        let parts = Self(self.0.trim_start_matches('#')).parts(&['[', '(', '{']);
        let parts = parts.into_iter().flatten().map(|part| part.canonical_within(depth));
        let parts: Vec<_> = parts.collect::<Result<_, _>>()?;
        let unordered = |width, separator| {
            let mut members: Vec<_> = parts.chunks(width).map(|member| member.join(" ")).collect();
            members.sort_unstable();
            members.join(separator)
        };
        Ok(Cow::Owned(match self.0.as_bytes()[0] {
            b'#' => format!("#{{{}}}", unordered(1, " ")),
            b'{' => format!("{{{}}}", unordered(2, ", ")),
            _ => format!("[{}]", parts.join(" ")),
        }))
    }

    /// The parts of a collection that opens with one of `brackets`.
    pub(super) fn parts(self, brackets: &[char]) -> Option<impl Iterator<Item = Self> + use<'a>> {
        let mut reader = Reader { rest: self.0.strip_prefix(brackets)? };
        Some(std::iter::from_fn(move || reader.form().ok().flatten()))
    }

    /// The parts of a vector or list of two.
    pub(super) fn pair(self) -> Option<(Self, Self)> {
        let mut parts = self.parts(&['[', '('])?;
        let pair = (parts.next()?, parts.next()?);
        parts.next().is_none().then_some(pair)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub(super) rest: &'a str,
}

impl<'a> Reader<'a> {
    /// Moves past white space, commas and comments, and returns the byte that follows.
    pub(super) fn peek(&mut self) -> Option<u8> {
        loop {
            let blank = self.rest.bytes().take_while(|&byte| is_blank(byte)).count();
            self.rest = &self.rest[blank..];
            if !self.rest.starts_with(';') {
                return self.rest.bytes().next();
            }
            self.rest = self.rest.split_once(['\n', '\r']).map_or("", |(_, rest)| rest);
        }
    }

    /// The next form, or `None` at a closing bracket or the end.
    pub(super) fn form(&mut self) -> Result<Option<Form<'a>>, Malformed> {
        let mut discards = 0_usize;
        let mut tagged = false;
        loop {
            let first = match self.peek() {
                None if tagged || discards > 0 => return Err(Malformed::Unfinished),
                None | Some(b']' | b')' | b'}') => return Ok(None),
                Some(first) => first,
            };
            let start = self.rest;
            match self.token()? {
                "#_" => discards += 1,
                token if first == b'#' && !token.starts_with("##") && token != "#{" => {
                    tagged = true
                }
                token => {
                    self.finish_collection(token)?;
                    if discards == 0 {
                        return Ok(Some(Form(&start[..start.len() - self.rest.len()])));
                    }
                    (discards, tagged) = (discards - 1, false);
                }
            }
        }
    }

    /// Moves past the bracket that closes `opener`, if that is a bracket.
    fn finish_collection(&mut self, opener: &str) -> Result<(), Malformed> {
        let closer_of =
            |token: &str| closer(if token == "#{" { b'{' } else { token.as_bytes()[0] });
        let mut closers = smallvec::SmallVec::<[u8; 16]>::from_iter(closer_of(opener));
        while let Some(&expected) = closers.last() {
            let byte = self.peek().ok_or(Malformed::Unfinished)?;
            let token = self.token()?;
            match byte {
                _ if byte == expected => _ = closers.pop(),
                b']' | b')' | b'}' => return Err(Malformed::Unbalanced),
                _ => closers.extend(closer_of(token)),
            }
        }
        Ok(())
    }

    /// A bracket, a string or a word. There must be one.
    fn token(&mut self) -> Result<&'a str, Malformed> {
        let bytes = self.rest.as_bytes();
        let word = |from: usize| from + bytes[from..].iter().take_while(|&&it| in_word(it)).count();
        let length = match bytes {
            [b'"', ..] => string_length(bytes).ok_or(Malformed::Unfinished)?,
            [b'#', b'_' | b'{', ..] => 2,
            [b'\\', _, ..] => word(2),
            _ => word(0).max(1),
        };
        let token;
        (token, self.rest) = self.rest.split_at(length);
        Ok(token)
    }
}

fn string_length(bytes: &[u8]) -> Option<usize> {
    let mut length = 1;
    loop {
        length += memchr::memchr2(b'"', b'\\', bytes.get(length..)?)? + 1;
        if bytes[length - 1] == b'"' {
            return Some(length);
        }
        length += 1;
    }
}

pub(super) fn closer(opener: u8) -> Option<u8> {
    match opener {
        b'[' => Some(b']'),
        b'(' => Some(b')'),
        b'{' => Some(b'}'),
        _ => None,
    }
}

fn is_blank(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == b','
}

fn in_word(byte: u8) -> bool {
    !is_blank(byte) && !matches!(byte, b'[' | b']' | b'(' | b')' | b'{' | b'}' | b'"' | b';')
}
