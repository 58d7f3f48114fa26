//! Catches the value of the field that reports are grouped by, on its way into the span.

use std::cell::{Cell, RefCell};
use std::fmt::{self, Write};

use rustc_hash::FxHashSet;
use tracing::field::{Field, Value};

use crate::base::intern::Interner;
use crate::base::settings;

const LONGEST: usize = 100;
const OTHER: &str = "(other)";

static VALUES: Interner = Interner::new(100);

thread_local! {
    static CAUGHT: Cell<Option<&'static str>> = const { Cell::new(None) };
    static SCRATCH: RefCell<(String, FxHashSet<&'static str>)> = RefCell::default();
}

/// Passes a span's field through.
#[inline]
pub fn field<'a, V: Value>(name: &str, value: &'a V) -> &'a V {
    if settings::group_by().is_some_and(|wanted| wanted.eq_ignore_ascii_case(name)) {
        catch(value);
    }
    value
}

/// The value caught while the latest span was made.
#[inline]
pub(super) fn take() -> Option<&'static str> {
    CAUGHT.take()
}

fn catch(value: &dyn Value) {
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
    let _ = SCRATCH.try_with(|scratch| {
        let (text, seen) = &mut *scratch.try_borrow_mut().ok()?;
        text.clear();
        value.record(&METADATA.fields().iter().next()?, &mut Text(text));
        if let Some((end, _)) = text.char_indices().nth(LONGEST) {
            text.truncate(end);
        }
        CAUGHT.set((!text.is_empty()).then(|| VALUES.get_cached(text, seen).unwrap_or(OTHER)));
        Some(())
    });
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
