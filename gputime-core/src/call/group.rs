//! Catches the value of the field that reports are grouped by, on its way into the span.

use std::fmt::{self, Write};

use tracing::field::{Field, Value};

use super::admission::TRIAL;
use super::local::Local;
use crate::base::capped::OTHER;

const LONGEST: usize = 100;

/// A lasting copy of the value's text, unless that is empty.
pub(crate) fn group_of(value: &dyn Value) -> Option<&'static str> {
    // A value shows itself only to a visitor, and only beside a key. Any key will do.
    let key = TRIAL.fields().iter().next()?;
    Local::with(|local| {
        // Taken, not borrowed: to show itself, the value may call a timed function.
        let (mut text, mut seen) = local.groups.take();
        text.clear();
        value.record(&key, &mut Text(&mut text));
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

struct Text<'a>(&'a mut String);

impl tracing::field::Visit for Text<'_> {
    fn record_str(&mut self, _: &Field, value: &str) {
        self.0.push_str(value);
    }

    fn record_debug(&mut self, _: &Field, value: &dyn fmt::Debug) {
        let _ = write!(self.0, "{value:?}");
    }
}
