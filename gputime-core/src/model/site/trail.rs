//! The calls that were under way as a node of a graph was captured.

use std::sync::Arc;

use super::Path;

/// Deeper calls go by their caller's trail, so that to drop one cannot overflow the stack.
const MOST_DEPTH: usize = 64;

/// One call, and through `caller` those round it. Unlike a [`Path`], it tells calls apart.
pub(crate) struct Trail {
    pub(crate) caller: Option<Arc<Self>>,
    pub(crate) path: &'static Path,
    /// Its own, and not one that it inherited.
    pub(crate) group: Option<&'static str>,
    pub(crate) bytes: Option<u64>,
    pub(crate) flops: Option<u64>,
}

impl Trail {
    pub(crate) fn shared(self) -> Arc<Self> {
        let mut callers = std::iter::successors(self.caller.as_ref(), |call| call.caller.as_ref());
        match &self.caller {
            Some(caller) if callers.nth(MOST_DEPTH).is_some() => Arc::clone(caller),
            _ => Arc::new(self),
        }
    }
}
