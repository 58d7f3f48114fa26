//! What gputime's own layers in the process have a use for.

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use crate::base::warn_once;

/// Which fields are worth formatting. That runs the program's code, which may be slow, take a lock or
/// wait for the GPU, so it is done only for a layer that will show the result.
#[derive(Clone, Copy)]
pub(crate) enum Formats {
    /// Those that the attribute names with `%` or `?`, for the list of the slowest calls.
    Outermost = 1,
    /// The same for every call, for a timeline.
    Nested,
    /// Those of chosen spans too, whose `#[instrument]` may hold any argument.
    All,
}

#[derive(Default)]
pub(crate) struct Hearers {
    /// The most of [`Formats`], or zero until there is a layer.
    formats: AtomicU8,
    /// A setting names a file.
    pub(crate) has_files: AtomicBool,
}

impl Hearers {
    /// For each layer as it is set up.
    pub(crate) fn note(&self, has_timeline: bool, has_threshold: bool) {
        let formats = match (has_timeline, has_threshold) {
            (true, true) => Formats::All,
            (true, false) => Formats::Nested,
            (false, _) => Formats::Outermost,
        };
        self.formats.fetch_max(formats as u8, Relaxed);
    }

    pub(crate) fn want(&self, formats: Formats) -> bool {
        self.formats.load(Relaxed) >= formats as u8
    }

    pub(crate) fn warn_of_unkept_files(&self) {
        if self.has_files.load(Relaxed) && !self.want(Formats::Outermost) {
            warn_once!(
                "GPUTIME_JSON and GPUTIME_TRACE need `gputime::init()` or `gputime::layer()`. This run \
                 writes neither file, so any that is there is an earlier run's"
            );
        }
    }
}
