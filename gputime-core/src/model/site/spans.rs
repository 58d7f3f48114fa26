//! Sites for the spans that the program enters by itself.

use std::cell::RefCell;
use std::sync::Mutex;

use rustc_hash::FxHashMap;
use tracing::Metadata;

use super::{Extent, Site};
use crate::base::lock;
use crate::model::schema::is_ours;

/// By the address of a span's metadata, which is static too.
type ByMetadata = FxHashMap<usize, &'static Site>;

#[derive(Default)]
pub(crate) struct SpanSites(Mutex<ByMetadata>);

/// Those that one thread has met.
pub(crate) type KnownSites = RefCell<ByMetadata>;

impl SpanSites {
    /// A timed call's own span needs a site only for what is done in it after the call has returned.
    pub(crate) fn of(&self, known: &KnownSites, span: &'static Metadata<'static>) -> &'static Site {
        let key = std::ptr::from_ref(span).addr();
        let make = || {
            let (module, name) = match is_ours(span) {
                false => (span.target(), span.name()),
                true => {
                    (&*format!("{}::{}", span.target(), span.name()).leak(), "(outside the call)")
                }
            };
            &*Box::leak(Box::new(Site::new(Extent::Part, name, module, || "")))
        };
        let find = || *lock(&self.0).entry(key).or_insert_with(make);
        known.borrow_mut().entry(key).or_insert_with(find)
    }
}
