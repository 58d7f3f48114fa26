//! What is kept of the attribute's `fields(..)`, on their way into the span.

use std::fmt;

use tracing::field::{Field, Value, Visit};

use super::admission::TRIAL;
use super::group::group_of;
use crate::model::span_fields::SpanFields;
use crate::runtime::Runtime;

/// The fields of a call that is about to begin.
#[derive(Default)]
pub struct Noted {
    pub(super) group: Option<&'static str>,
    pub(super) fields: SpanFields,
}

impl Noted {
    /// With none yet.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    pub(crate) fn add(&mut self, runtime: &Runtime, name: &str, value: &dyn Value) {
        if runtime.group_by.get().is_some_and(|wanted| wanted.eq_ignore_ascii_case(name)) {
            self.group = group_of(value);
        }
        // A value shows itself only to a visitor, and only beside a key. Any key will do.
        if let Some(key) = TRIAL.fields().iter().next() {
            value.record(&key, &mut Named(name, &mut self.fields));
        }
    }
}

struct Named<'a>(&'a str, &'a mut SpanFields);

impl Visit for Named<'_> {
    fn record_str(&mut self, _: &Field, value: &str) {
        self.1.set(self.0, format_args!("{value}"));
    }

    fn record_debug(&mut self, _: &Field, value: &dyn fmt::Debug) {
        self.1.set(self.0, format_args!("{value:?}"));
    }
}
