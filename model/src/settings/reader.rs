//! Reads a tree of plain values into typed settings, as people write them: keys and keywords in
//! any case, a lone value for a list of one, a number for a name. Errors carry their key.

use std::fmt;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};
use serde_json::Value;

use super::problem::{Checked, Problem, Under, excerpt};

/// A key or a keyword in the one spelling that code compares: `Read-Index` is `read_index`.
pub fn plain_word(word: &str) -> String {
    plain_letters(word).collect()
}

fn plain_letters(word: &str) -> impl Iterator<Item = char> {
    let letters = word.trim().chars().flat_map(char::to_lowercase);
    letters.map(|letter| if matches!(letter, '-' | ' ') { '_' } else { letter })
}

pub fn same_word(a: &str, b: &str) -> bool {
    a == b || plain_letters(a).eq(plain_letters(b))
}

pub fn read<T: DeserializeOwned>(value: &Value) -> Checked<T> {
    T::deserialize(Reader(value))
}

#[derive(Clone, Copy)]
struct Reader<'a>(&'a Value);

impl Reader<'_> {
    fn expected(self, what: &str) -> Problem {
        let found = match self.0 {
            Value::Null => "nothing".to_owned(),
            Value::Array(_) => "a list".to_owned(),
            Value::Object(_) => "a mapping".to_owned(),
            _ => format!("`{}`", excerpt(&self.text().unwrap_or_default())),
        };
        Problem::new(format!("expected {what}, but found {found}"))
    }

    fn text(self) -> Option<String> {
        match self.0 {
            Value::String(text) => Some(text.trim().to_owned()),
            Value::Number(_) | Value::Bool(_) => Some(self.0.to_string()),
            _ => None,
        }
    }

    fn number(self) -> Option<f64> {
        self.text()?.replace('_', "").parse().ok().filter(|number: &f64| number.is_finite())
    }
}

impl<'de> Deserializer<'de> for Reader<'de> {
    type Error = Problem;

    /// Every scalar is text to a type that takes several shapes.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Checked<V::Value> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Array(_) => self.deserialize_seq(visitor),
            Value::Object(_) => self.deserialize_map(visitor),
            _ => self.deserialize_string(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Checked<V::Value> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Checked<V::Value> {
        match self.text().map(|text| plain_word(&text)).as_deref() {
            Some("true" | "yes" | "on") => visitor.visit_bool(true),
            Some("false" | "no" | "off") => visitor.visit_bool(false),
            _ => Err(self.expected("true or false")),
        }
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Checked<V::Value> {
        let exact = self.text().and_then(|text| text.parse().ok());
        let whole = self.number().filter(|n| n.fract() == 0.0 && (0.0..1e15).contains(n));
        let number = exact.or(whole.map(|number| number as u64));
        visitor.visit_u64(number.ok_or_else(|| self.expected("a whole number, 0 or more"))?)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Checked<V::Value> {
        visitor.visit_f64(self.number().ok_or_else(|| self.expected("a number"))?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Checked<V::Value> {
        visitor.visit_string(self.text().ok_or_else(|| self.expected("a single value"))?)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Checked<V::Value> {
        let items = match self.0 {
            Value::Null => &[],
            Value::Array(items) => items.as_slice(),
            lone => std::slice::from_ref(lone),
        };
        visitor.visit_seq(Items { items: items.iter().enumerate(), listed: self.0.is_array() })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Checked<V::Value> {
        if !self.0.is_object() && !self.0.is_null() {
            return Err(self.expected("a mapping, as in {key: value}"));
        }
        let entries = self.0.as_object().into_iter().flatten();
        visitor.visit_map(Entries { entries, current: None })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Checked<V::Value> {
        if !self.0.is_object() && !self.0.is_null() {
            return Err(self.expected(&format!("a mapping with keys among {}", keys.join(", "))));
        }
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        words: &'static [&'static str],
        visitor: V,
    ) -> Checked<V::Value> {
        let text = self.text().ok_or_else(|| self.expected(&words.join(" or ")))?;
        let word = words.iter().find(|word| same_word(word, &text)).map_or(&*text, |word| word);
        visitor.visit_enum(word.into_deserializer())
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 f32 char str bytes byte_buf unit unit_struct newtype_struct
        tuple tuple_struct identifier ignored_any
    }
}

struct Items<I> {
    items: I,
    /// Whether the items were written as a list, and so have an index.
    listed: bool,
}

impl<'de, I: Iterator<Item = (usize, &'de Value)>> de::SeqAccess<'de> for Items<I> {
    type Error = Problem;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Checked<Option<S::Value>> {
        let Some((index, item)) = self.items.next() else { return Ok(None) };
        let item = seed.deserialize(Reader(item)).map(Some);
        if self.listed { item.under(index) } else { item }
    }
}

struct Entries<'a, I> {
    entries: I,
    current: Option<(&'a String, &'a Value)>,
}

impl<'de, I: Iterator<Item = (&'de String, &'de Value)>> de::MapAccess<'de> for Entries<'de, I> {
    type Error = Problem;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Checked<Option<S::Value>> {
        self.current = self.entries.next();
        self.current.map(|(key, _)| seed.deserialize(KeyReader(key)).under(key)).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Checked<S::Value> {
        let (key, value) = self.current.take().expect("a value is read after its key");
        seed.deserialize(Reader(value)).under(key)
    }
}

/// A setting's key may be spelled loosely. A user's own name stays as written.
struct KeyReader<'a>(&'a str);

impl<'de> Deserializer<'de> for KeyReader<'_> {
    type Error = Problem;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Checked<V::Value> {
        visitor.visit_str(self.0.trim())
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Checked<V::Value> {
        visitor.visit_str(&plain_word(self.0))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum ignored_any
    }
}

/// A setting with a short form, a single value or a list, and a full one, a mapping. Unlike an
/// untagged enum it reports what is wrong inside the form that was written.
#[derive(Clone, Debug)]
pub enum Either<S, F> {
    Short(S),
    Full(F),
}

impl<'de, S: DeserializeOwned, F: Deserialize<'de>> Deserialize<'de> for Either<S, F> {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        reader.deserialize_any(Shape(PhantomData))
    }
}

struct Shape<T>(PhantomData<T>);

impl<'de, S: DeserializeOwned, F: Deserialize<'de>> Visitor<'de> for Shape<Either<S, F>> {
    type Value = Either<S, F>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
        Err(E::custom("a value is missing here"))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        read(&text.into()).map(Either::Short).map_err(|problem| E::custom(problem.message))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        S::deserialize(SeqAccessDeserializer::new(items)).map(Either::Short)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, entries: A) -> Result<Self::Value, A::Error> {
        F::deserialize(MapAccessDeserializer::new(entries)).map(Either::Full)
    }
}

impl<S: JsonSchema, F: JsonSchema> JsonSchema for Either<S, F> {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        format!("{}Or{}", S::schema_name(), F::schema_name()).into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [generator.subschema_for::<S>(), generator.subschema_for::<F>()]})
    }
}

/// A list, of which a lone item may be written without brackets.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct List<T>(pub Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> std::ops::Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T: JsonSchema> JsonSchema for List<T> {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        format!("ListOf{}", T::schema_name()).into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Either::<T, Vec<T>>::json_schema(generator)
    }
}
