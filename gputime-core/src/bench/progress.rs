//! One line on a terminal that shows a long benchmark is alive.

use std::io::{Write, stderr};
use std::time::{Duration, Instant};

use crate::base::terminal::takes_escape_codes;
use crate::base::text::{printable, truncated};

const EVERY: Duration = Duration::from_millis(200);
const CLEAR_LINE: &str = "\r\x1b[K";

pub(super) struct Progress {
    /// `None` if standard error is not a terminal.
    name: Option<String>,
    last: Instant,
    shown: bool,
}

impl Progress {
    pub(super) fn new(name: &str) -> Self {
        // A line that wrapped could not be cleared.
        let name = takes_escape_codes(&stderr()).then(|| truncated(&printable(name), 40));
        Self { name, last: Instant::now(), shown: false }
    }

    pub(super) fn show(&mut self, stage: &str, runs: usize) {
        if let Some(name) = self.name.as_ref().filter(|_| self.last.elapsed() >= EVERY) {
            let _ = write!(stderr(), "{CLEAR_LINE}{name}: {stage}, run {runs}");
            (self.last, self.shown) = (Instant::now(), true);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.shown {
            let _ = stderr().write_all(CLEAR_LINE.as_bytes());
        }
    }
}
