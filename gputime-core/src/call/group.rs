//! Catches the value of the field that reports are grouped by, on its way into the span.

use std::fmt::{self, Write};

use tracing::field::{Field, Value, Visit};

use super::admission::{TRIAL, is_admitted};
use super::local::Local;
use crate::base::capped::OTHER;
use crate::runtime::Runtime;

const LONGEST: usize = 100;

/// A lasting copy of the value's text, unless that is empty.
pub(super) fn group_of(value: &dyn Value) -> Option<&'static str> {
    // A value shows itself only to a visitor, and only beside a key. Any key will do.
    let key = TRIAL.fields().iter().next()?;
    text_of(&key, |visitor| value.record(&key, visitor))
}

/// The same for the value of `key`, among those that `record` shows.
pub(crate) fn group_among(
    runtime: &'static Runtime,
    key: &Field,
    record: impl FnOnce(&mut dyn Visit),
) -> Option<&'static str> {
    is_admitted(runtime).then(|| text_of(key, record))?
}

fn text_of(key: &Field, record: impl FnOnce(&mut dyn Visit)) -> Option<&'static str> {
    Local::with(|local| {
        // Taken, not borrowed: to show itself, the value may call a timed function.
        let (mut text, mut seen) = local.groups.take();
        text.clear();
        record(&mut Text(key, &mut text));
        if let Some((end, _)) = text.char_indices().nth(LONGEST) {
            text.truncate(end);
        }
        let groups = &local.runtime.groups;
        let group =
            (!text.is_empty()).then(|| groups.get_cached(&text, &mut seen).unwrap_or(OTHER));
        local.groups.set((text, seen));
        group
    })?
}

struct Text<'a>(&'a Field, &'a mut String);

impl Visit for Text<'_> {
    fn record_str(&mut self, key: &Field, value: &str) {
        self.record_debug(key, &format_args!("{value}"));
    }

    fn record_debug(&mut self, key: &Field, value: &dyn fmt::Debug) {
        if key == self.0 {
            let _ = write!(self.1, "{value:?}");
        }
    }
}
