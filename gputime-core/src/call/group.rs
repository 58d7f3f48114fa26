//! Catches the value of the field that reports are grouped by, on its way into the span.

use std::cell::Cell;
use std::fmt::{self, Write};

use rustc_hash::FxHashSet;
use tracing::field::{Field, Value};

use crate::base::intern::Interner;
use crate::base::settings;

const LONGEST: usize = 100;
const OTHER: &str = "(other)";

static VALUES: Interner = Interner::new(100);

thread_local! {
    static SCRATCH: Cell<(String, FxHashSet<&'static str>)> = Cell::default();
}

/// Passes a span's field through, and leaves its value in `group` if reports are grouped by it.
#[inline]
pub fn field<'a, V: Value>(name: &str, value: &'a V, group: &mut Option<&'static str>) -> &'a V {
    if settings::group_by().is_some_and(|wanted| wanted.eq_ignore_ascii_case(name)) {
        *group = catch(value);
    }
    value
}

fn catch(value: &dyn Value) -> Option<&'static str> {
    // A value shows itself only to a visitor, and only beside a key. Any key will do.
    static KEYS: tracing::callsite::DefaultCallsite =
        tracing::callsite::DefaultCallsite::new(&METADATA);
    static METADATA: tracing::Metadata<'static> = tracing::metadata! {
        name: "group",
        target: "gputime",
        level: tracing::Level::TRACE,
        fields: &["group"],
        callsite: &KEYS,
        kind: tracing::metadata::Kind::HINT,
    };
    let key = METADATA.fields().iter().next()?;
    // Taken, not borrowed: to show itself, the value may call a timed function.
    let (mut text, mut seen) = SCRATCH.try_with(Cell::take).unwrap_or_default();
    text.clear();
    value.record(&key, &mut Text(&mut text));
    if let Some((end, _)) = text.char_indices().nth(LONGEST) {
        text.truncate(end);
    }
    let group = (!text.is_empty()).then(|| VALUES.get_cached(&text, &mut seen).unwrap_or(OTHER));
    let _ = SCRATCH.try_with(|scratch| scratch.set((text, seen)));
    group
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
