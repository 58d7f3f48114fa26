//! Adds up the windows, and finds the time round them that was not seen.

use crate::model::report::Windows;
use crate::model::schema::{CallEvent, WindowEvent};

#[derive(Default)]
pub(super) struct WindowSums {
    ended: Option<Windows>,
    /// Some call began in one, which may still be open.
    has_calls: bool,
    /// When timing first ended with a window, and when work was last begun.
    timing_ended: Option<u64>,
    last_begun: u64,
    /// When a budget's last window ended.
    budget_ended: Option<u64>,
}

impl WindowSums {
    pub(super) fn add_window(&mut self, window: &WindowEvent) {
        self.ended.get_or_insert_default().join(Windows {
            count: 1,
            open_ns: window.end_ns.saturating_sub(window.start_ns),
            pause_ns: window.attach_ns.saturating_add(window.detach_ns),
            longest_pause_ns: window.attach_ns.max(window.detach_ns),
            has_gaps: false,
            are_sample: window.budget,
        });
        self.timing_ended = self.timing_ended.or(window.ends_timing.then_some(window.end_ns));
        self.budget_ended = window.budget.then_some(window.end_ns).or(self.budget_ended);
    }

    pub(super) fn add_call(&mut self, call: &CallEvent) {
        self.has_calls |= call.window.is_some();
        self.add_work(if call.replayed { 0 } else { call.start_ns });
    }

    pub(super) fn add_work(&mut self, begun: u64) {
        self.last_begun = self.last_begun.max(begun);
    }

    /// How much of a run that ends at `end` has come since a budget's last window, if it has had one.
    pub(super) fn unseen_tail(&self, end: u64) -> Option<u64> {
        self.budget_ended.map(|ended| end.saturating_sub(ended.max(self.last_begun)))
    }

    pub(super) fn finish(&self) -> Option<Windows> {
        let has_gaps = self.timing_ended.is_some_and(|ended| self.last_begun > ended);
        self.ended.or(self.has_calls.then(Windows::default)).map(|all| Windows { has_gaps, ..all })
    }
}
