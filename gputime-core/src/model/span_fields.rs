//! The fields of a call's span, as text. A few short ones need no allocation.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use smallvec::SmallVec;
use tracing::field::{Field, Visit};

/// In bytes, of one value and of all the fields.
const LONGEST: usize = 100;
const MOST: usize = 1024;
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
        let _ = self.set_and_copy(name, value, None);
    }

    /// The value is formatted once, and all its text goes to `copy` too.
    pub(crate) fn set_and_copy(
        &mut self,
        name: &str,
        value: fmt::Arguments<'_>,
        copy: Option<&mut dyn Write>,
    ) -> fmt::Result {
        let mut start = 0;
        let earlier = self.pairs().find_map(|(known, value)| {
            let place = start..start + known.len() + value.len() + 2;
            start = place.end;
            (known == name.as_bytes()).then_some(place)
        });
        if let Some(place) = earlier {
            self.0.drain(place);
        }
        if self.0.len() >= MOST {
            return copy.map_or(Ok(()), |copy| copy.write_fmt(value));
        }
        self.0.extend_from_slice(name.as_bytes());
        self.0.push(END);
        let written = Cut { bytes: &mut self.0, offered: 0, copy: copy.map(|copy| copy as _) }
            .write_fmt(value);
        self.0.push(END);
        written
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

/// Takes the fields that it is shown.
pub(crate) struct Taker<'a> {
    pub(crate) fields: &'a mut SpanFields,
    /// In place of their own.
    pub(crate) name: Option<&'a str>,
    /// Whether it also takes those that the program's code must format.
    pub(crate) formats: bool,
}

macro_rules! plain_values {
    ($($method:ident($type:ty)),*) => {$(
        fn $method(&mut self, key: &Field, value: $type) {
            self.fields.set(self.name.unwrap_or(key.name()), format_args!("{value}"));
        }
    )*};
}

impl Visit for Taker<'_> {
    plain_values!(record_str(&str), record_bool(bool), record_f64(f64), record_i64(i64));
    plain_values!(record_u64(u64), record_i128(i128), record_u128(u128));

    fn record_debug(&mut self, key: &Field, value: &dyn fmt::Debug) {
        if self.formats {
            self.fields.set(self.name.unwrap_or(key.name()), format_args!("{value:?}"));
        }
    }
}

/// Keeps the start of a value. It makes up no error for the rest, since a formatter may unwrap that.
struct Cut<'a> {
    bytes: &'a mut SmallVec<[u8; 96]>,
    offered: usize,
    copy: Option<&'a mut dyn Write>,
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
        self.offered = self.offered.saturating_add(text.len());
        self.copy.as_mut().map_or(Ok(()), |copy| copy.write_str(text))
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
