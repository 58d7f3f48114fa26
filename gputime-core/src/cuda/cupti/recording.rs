//! Decides, as a driver call begins, whether its work is recorded.

use super::graphs::Tracing;
use super::session::Cupti;
use crate::model::cost::Part;

#[derive(Clone, Copy, Default)]
pub(super) struct Recording {
    /// The listener is to be told of the work.
    pub(super) is_wanted: bool,
    /// What its record is a cost of, if records were on as it began.
    pub(super) record: Option<Part>,
    claim: Claim,
}

impl Recording {
    pub(super) fn is_on(self) -> bool {
        self.record.is_some()
    }
}

/// What a driver call has to give up when it ends.
#[derive(Clone, Copy, Default)]
enum Claim {
    #[default]
    None,
    /// It keeps records on.
    Hold,
    /// It keeps CUPTI attached, and records from resting.
    Pass,
}

impl Cupti {
    /// For a launch, a copy or a fill.
    #[inline(always)]
    pub(super) fn record_work(&self, is_wanted: bool) -> Recording {
        if is_wanted { self.hold(true) } else { self.go_without(false) }
    }

    /// `graph` is the address of the executable graph.
    pub(super) fn record_replay(&self, graph: usize) -> Recording {
        let is_wanted = self.listener.wants();
        let is_needed = || is_wanted || self.graphs.replays.is_owed(graph);
        // Records of whole graphs are always on.
        if self.graphs.tracing != Tracing::Whole && is_needed() {
            return self.hold(is_wanted);
        }
        match is_wanted {
            true => Recording { is_wanted, record: Some(Part::Work), claim: self.pass() },
            false => self.go_without(true),
        }
    }

    #[inline(always)]
    fn hold(&self, is_wanted: bool) -> Recording {
        let Ok(Some(took)) = self.gate.hold(&self.symbols).map_err(|error| self.fail(error)) else {
            return Recording::default();
        };
        if is_wanted {
            self.gate.note_wanted();
        }
        if took > 0 {
            self.meter.add(Part::Work, took);
        }
        Recording { is_wanted, record: Some(Part::Work), claim: Claim::Hold }
    }

    #[cold]
    fn go_without(&self, is_replay: bool) -> Recording {
        let is_due = self.gate.is_rest_due(is_replay);
        let took = if is_due { self.gate.rest(&self.symbols) } else { 0 };
        if took > 0 {
            self.meter.add(Part::Work, took);
        }
        let claim = self.pass();
        // If only other threads' unwanted work keeps records on, to time less is no help.
        let part = || if is_due && self.gate.is_idly_on() { Part::Attached } else { Part::Work };
        Recording { is_wanted: false, record: self.gate.is_on().then(part), claim }
    }

    fn pass(&self) -> Claim {
        if self.gate.pass() { Claim::Pass } else { Claim::None }
    }

    /// For a driver call that has ended.
    #[inline(always)]
    pub(super) fn release(&self, recording: Recording) {
        match recording.claim {
            Claim::None => {}
            Claim::Hold => self.gate.release(),
            Claim::Pass => self.gate.end_pass(),
        }
    }
}
