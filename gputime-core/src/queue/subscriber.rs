//! Tells subscribers apart, which `tracing` has no method for.

use std::fmt::{self, Write};
use std::hash::Hasher;

use rustc_hash::FxHasher;
use tracing::Dispatch;
use tracing_subscriber::Registry;

/// Unique among the subscribers that are alive, so whoever keeps one also keeps its `Dispatch`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum SubscriberId {
    /// The address of its registry.
    Registry(usize),
    /// A hash of its `Debug` text, which gives its address and is slower to come by.
    Other(u64),
}

impl SubscriberId {
    pub(crate) fn of(dispatch: &Dispatch) -> Self {
        if let Some(registry) = dispatch.downcast_ref::<Registry>() {
            return Self::Registry(std::ptr::from_ref(registry).addr());
        }
        let mut text = HashedText::default();
        let _ = write!(text, "{dispatch:?}");
        Self::Other(text.0.finish())
    }
}

#[derive(Default)]
struct HashedText(FxHasher);

impl Write for HashedText {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.write(text.as_bytes());
        Ok(())
    }
}
