//! What is kept of the attribute's `fields(..)`, on their way into the span.

use std::cell::Cell;
use std::fmt;

use tracing::field::Value;

use super::admission::TRIAL;
use super::frame::Lineage;
use super::group::group_of;
use super::local::Local;
use crate::model::hearers::Formats;
use crate::model::span_fields::{SpanFields, Taker};
use crate::runtime::Runtime;

/// The fields of a call that is about to begin.
pub struct Noted {
    lineage: Lineage,
    pub(super) group: Cell<Option<&'static str>>,
    /// Taken, not borrowed: to show itself, a value may call a timed function.
    pub(super) fields: Cell<SpanFields>,
}

impl Noted {
    /// With none yet.
    #[inline]
    pub fn new(lineage: Lineage) -> Self {
        Self { lineage, group: Cell::new(None), fields: Cell::default() }
    }

    pub(crate) fn add_group(&self, runtime: &Runtime, name: &str, value: &dyn Value) {
        if runtime.group_by.get().is_some_and(|wanted| wanted.eq_ignore_ascii_case(name)) {
            self.group.set(group_of(value));
        }
    }

    /// For a field with no `%` or `?`.
    pub(crate) fn add_plain(&self, runtime: &Runtime, name: &str, value: &dyn Value) {
        // A value shows itself only to a visitor, and only beside a key. Any key will do.
        if let Some(key) = TRIAL.fields().iter().next() {
            let (name, formats) = (Some(name), runtime.hearers.want(Formats::All));
            self.change(|fields| value.record(&key, &mut Taker { fields, name, formats }));
        }
    }

    fn change<T>(&self, change: impl FnOnce(&mut SpanFields) -> T) -> T {
        let mut fields = self.fields.take();
        let outcome = change(&mut fields);
        self.fields.set(fields);
        outcome
    }
}

/// Stands for a field that has `%` or `?`. Some values can be formatted only once, so it listens as the
/// subscriber does that. Only if none has, and a layer will show the text, does it format the value itself.
pub struct Overheard<'a> {
    runtime: &'static Runtime,
    name: &'static str,
    value: &'a dyn fmt::Debug,
    noted: &'a Noted,
    is_formatted: Cell<bool>,
}

impl<'a> Overheard<'a> {
    pub(crate) fn new(
        runtime: &'static Runtime,
        name: &'static str,
        value: &'a dyn fmt::Debug,
        noted: &'a Noted,
    ) -> Self {
        Self { runtime, name, value, noted, is_formatted: Cell::new(false) }
    }

    fn is_wanted(&self) -> bool {
        let hearers = &self.runtime.hearers;
        let may_be_outermost = || {
            self.noted.lineage != Lineage::Nested
                || Local::with(|local| local.stack.has_call()) == Some(false)
        };
        hearers.want(Formats::Nested) || hearers.want(Formats::Outermost) && may_be_outermost()
    }
}

impl fmt::Debug for Overheard<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let has_flags = f.alternate() || f.width().or(f.precision()).is_some();
        if self.is_formatted.replace(true) || has_flags {
            return self.value.fmt(f);
        }
        self.noted.change(|fields| {
            fields.set_and_copy(self.name, format_args!("{:?}", self.value), Some(f))
        })
    }
}

impl Drop for Overheard<'_> {
    fn drop(&mut self) {
        if !self.is_formatted.get() && !std::thread::panicking() && self.is_wanted() {
            self.noted.change(|fields| fields.set(self.name, format_args!("{:?}", self.value)));
        }
    }
}
