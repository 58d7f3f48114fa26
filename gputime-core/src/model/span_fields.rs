//! The fields of a call's span, as text. A few short ones need no allocation.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use smallvec::SmallVec;
use tracing::field::{Field, Visit};

use super::schema::MARKER;

/// In bytes, of one value and of all the fields.
const LONGEST: usize = 100;
const MOST: usize = 1024;
/// How much of a value is formatted before its formatter is given an error, to stop it.
const MOST_FORMATTED: usize = 2048;
/// It follows each name and each value, and is in no UTF-8 text.
const END: u8 = 0xff;

#[derive(Default)]
pub(crate) struct SpanFields(SmallVec<[u8; 96]>);

impl Clone for SpanFields {
    fn clone(&self) -> Self {
        Self(SmallVec::from_slice(&self.0))
    }
}

impl SpanFields {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    /// Takes the place of any earlier value.
    pub(crate) fn set(&mut self, name: &str, value: fmt::Arguments<'_>) {
        let mut start = 0;
        let earlier = self.pairs().find_map(|(known, value)| {
            let place = start..start + known.len() + value.len() + 2;
            start = place.end;
            (known == name.as_bytes()).then_some(place)
        });
        if let Some(place) = earlier {
            self.0.drain(place);
        }
        if self.0.len() < MOST {
            self.0.extend_from_slice(name.as_bytes());
            self.0.push(END);
            let _ = Cut { bytes: &mut self.0, offered: 0 }.write_fmt(value);
            self.0.push(END);
        }
    }

    /// Sets each of the `newer` fields.
    pub(crate) fn update(&mut self, newer: &Self) {
        for (name, value) in newer.texts() {
            self.set(name, format_args!("{value}"));
        }
    }

    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string(&BTreeMap::from_iter(self.texts())).unwrap_or_default()
    }

    fn pairs(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut pieces = self.0.split(|byte| *byte == END);
        std::iter::from_fn(move || pieces.next().zip(pieces.next()))
    }

    fn texts(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pairs()
            .filter_map(|(name, value)| str::from_utf8(name).ok().zip(str::from_utf8(value).ok()))
    }
}

impl Visit for SpanFields {
    fn record_str(&mut self, key: &Field, value: &str) {
        self.record_debug(key, &format_args!("{value}"));
    }

    fn record_debug(&mut self, key: &Field, value: &dyn fmt::Debug) {
        if key.name() != MARKER {
            self.set(key.name(), format_args!("{value:?}"));
        }
    }
}

/// Keeps the start of a value.
struct Cut<'a> {
    bytes: &'a mut SmallVec<[u8; 96]>,
    offered: usize,
}

impl Write for Cut<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if let Some(room) = LONGEST.checked_sub(self.offered) {
            let fits = (0..=room.min(text.len())).rfind(|end| text.is_char_boundary(*end));
            self.bytes.extend_from_slice(&text.as_bytes()[..fits.unwrap_or(0)]);
            if text.len() > room {
                self.bytes.extend_from_slice("…".as_bytes());
            }
        }
        let is_stopped = self.offered > MOST_FORMATTED;
        self.offered = self.offered.saturating_add(text.len());
        if is_stopped { Err(fmt::Error) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_value_replaces_an_earlier_and_a_long_one_is_cut() {
        let mut fields = SpanFields::default();
        for step in 0..1000 {
            fields.set("step", format_args!("{step}"));
            fields.set("empty", format_args!(""));
        }
        fields.set("text", format_args!("{}{:?}", "語".repeat(34), [0; 10_000]));
        let expected = format!(r#"{{"empty":"","step":"999","text":"{}…"}}"#, "語".repeat(33));
        assert_eq!(fields.to_json(), expected);
    }
}
