//! From one line of a log to the fields of an event.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use gputime_core::internal::{FieldRule, MARKER, Scalar};
use memchr::memmem::{self, Finder};
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::event::EventReader;

static QUOTED_MARKER: LazyLock<Finder<'static>> =
    LazyLock::new(|| Finder::new(&format!("\"{MARKER}\"")).into_owned());

/// Why a line that has the marker is not an event.
pub(super) enum Damage {
    CutOff,
    Other(String),
}

/// The fields of one of gputime's events.
pub(super) struct Fields<'a> {
    pub(super) kind: &'static str,
    entries: Entries<'a>,
}

type Entries<'a> = Vec<(Cow<'a, str>, Value<'a>)>;

impl Fields<'_> {
    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, Scalar<'_>)> {
        self.entries.iter().filter_map(|(name, value)| {
            let scalar = match value {
                Value::Whole(number) => Scalar::Number(*number),
                Value::Text(text) => Scalar::Text(text),
                Value::Flag(flag) => Scalar::Flag(*flag),
                _ => return None,
            };
            Some((&**name, scalar))
        })
    }
}

/// Whether the line has the marker field of an event. Other lines are never parsed, so they may
/// hold anything.
pub(super) fn is_marked(line: &[u8]) -> bool {
    QUOTED_MARKER.find_iter(line).any(|at| {
        let rest = line[at + QUOTED_MARKER.needle().len()..].trim_ascii_start();
        let value = rest.strip_prefix(b":").and_then(|r| r.trim_ascii_start().strip_prefix(b"\""));
        let word = value.and_then(|value| value.split(|byte| *byte == b'"').next());
        EventReader::KINDS.iter().any(|(kind, _)| word == Some(kind.as_bytes()))
    })
}

/// `None` if the marker turns out to be in someone else's data.
pub(super) fn parse(line: &[u8]) -> Result<Option<Fields<'_>>, Damage> {
    // Docker, journald and job launchers put a prefix before each line.
    let Some(start) = memmem::find(line, b"{\"").or_else(|| memchr::memchr(b'{', line)) else {
        let why = "its start is missing, or the log is pretty-printed, which `jq -c .` undoes";
        return Err(Damage::Other(why.to_owned()));
    };
    let mut entries = match serde_json::from_slice(&line[start..]) {
        Ok(Value::Object(entries)) => entries,
        Ok(_) => return Ok(None),
        Err(error) if error.is_eof() => return Err(Damage::CutOff),
        Err(_) if line.contains(&b'\r') => {
            return Err(Damage::Other("a CR alone does not end a line".to_owned()));
        }
        Err(error) => {
            return Err(Damage::Other(format!("bad JSON at column {}", start + error.column())));
        }
    };
    if let Some((_, Value::Object(nested))) = entries.iter_mut().find(|(key, _)| key == "fields") {
        entries = std::mem::take(nested);
    }
    let text = |name| match entries.iter().find(|(key, _)| key == name) {
        Some((_, Value::Text(text))) => Some(&**text),
        _ => None,
    };
    let Some((kind, rules)) =
        EventReader::KINDS.into_iter().find(|(kind, _)| text(MARKER) == Some(kind))
    else {
        return Ok(None);
    };
    check(&entries, rules).map_err(Damage::Other)?;
    Ok(Some(Fields { kind, entries }))
}

fn check(entries: &Entries<'_>, rules: &[FieldRule]) -> Result<(), String> {
    for (name, _) in
        entries.iter().filter(|(_, value)| !matches!(value, Value::Whole(_) | Value::Null))
    {
        if rules.iter().any(|rule| rule.is_figure && rule.name == name) {
            return Err(format!("`{name}` is not a whole number of zero or more"));
        }
    }
    for &FieldRule { name, is_figure, .. } in rules.iter().filter(|rule| rule.is_needed) {
        match (is_figure, entries.iter().find(|(key, _)| key == name)) {
            (true, Some((_, Value::Whole(_)))) | (false, Some((_, Value::Text(_)))) => {}
            _ => return Err(format!("it has no `{name}`")),
        }
    }
    Ok(())
}

/// JSON that borrows its text, and keeps only what an event can hold.
enum Value<'a> {
    Whole(i64),
    Text(Cow<'a, str>),
    Flag(bool),
    Object(Entries<'a>),
    Null,
    Other,
}

impl<'de> Deserialize<'de> for Value<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = Value<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_u64<E>(self, number: u64) -> Result<Self::Value, E> {
        Ok(number.try_into().map_or(Value::Other, Value::Whole))
    }

    fn visit_i64<E>(self, _negative: i64) -> Result<Self::Value, E> {
        Ok(Value::Other)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self::Value, E> {
        Ok(Value::Other)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Self::Value, E> {
        Ok(Value::Flag(flag))
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Value::Null)
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(Value::Text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Value::Text(text.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
        IgnoredAny.visit_seq(list).map(|_| Value::Other)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut entries = Vec::new();
        while let Some((Value::Text(key), value)) = map.next_entry()? {
            entries.push((key, value));
        }
        Ok(Value::Object(entries))
    }
}
