//! Keeps a layer's report in its file, from a thread that lives only while there is something to save.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::Builder;
use std::time::{Duration, Instant};

use tracing::Subscriber;
use tracing_subscriber::layer::{Context, Layer};

use super::report_file::{Occasion, Outcome, ReportFile};
use super::status::read;
use crate::base::{lock, warn};
use crate::disk::{Files, Place};
use crate::layer::Totals;
use crate::model::report::{Report, Run};
use crate::model::schema::{CostEvent, Schema, is_ours};
use crate::sys;

/// The calls that a sample leaves out are told of once a second, just before a `cost` event, and an
/// estimate is right only then. So a save waits for one, within these times since the last.
const SHORTEST: Duration = Duration::from_millis(500);
const LONGEST: Duration = Duration::from_millis(1500);
/// How long the program waits for a save that it has asked for.
pub(super) const PATIENCE: Duration = Duration::from_secs(3);

static FILES: Files<ReportFile> = Files::new();
static SAVERS: Mutex<Vec<Weak<Owner>>> = Mutex::new(Vec::new());

#[derive(Clone)]
pub(super) struct Saver(Arc<Owner>);

/// Unlike the desk, it is not kept alive by the thread.
struct Owner(Arc<Desk>);

struct Desk {
    totals: Totals,
    place: Place,
    file: Arc<Mutex<ReportFile>>,
    started_ns: u64,
    has_news: AtomicBool,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// A later one takes its place, unless it is the last.
    next: Option<(Report, Occasion)>,
    /// How many saves have been asked for, and how many of those are done with.
    asked: u64,
    served: u64,
    /// When the last save was tried, and when the report in the file was read.
    saved: Option<(Instant, Option<u64>)>,
    /// A `cost` event has come at a good time.
    is_ripe: bool,
    has_thread: bool,
    has_ended: bool,
    has_stalled: bool,
}

impl Saver {
    /// To make one touches no file.
    pub(super) fn new(totals: Totals, place: Place) -> Self {
        Self(Arc::new(Owner(Arc::new(Desk {
            totals,
            file: FILES.writer(place.clone(), ReportFile::new),
            place,
            started_ns: sys::unix_time(sys::now()),
            has_news: AtomicBool::new(false),
            state: Mutex::default(),
            changed: Condvar::new(),
        }))))
    }

    pub(super) fn begin(&self) {
        let mut savers = lock(&SAVERS);
        savers.retain(|saver| saver.strong_count() > 0);
        savers.push(Arc::downgrade(&self.0));
        drop(savers);
        self.save(Occasion::Start);
    }

    /// Those that have begun, and have not made their last save.
    pub(super) fn unfinished() -> Vec<Self> {
        let savers = Vec::from_iter(lock(&SAVERS).iter().filter_map(Weak::upgrade));
        savers.into_iter().filter(|owner| !lock(&owner.0.state).has_ended).map(Self).collect()
    }

    pub(super) fn place(&self) -> &Place {
        &self.0.0.place
    }

    /// Returns the report that it has saved.
    pub(super) fn save(&self, occasion: Occasion) -> Report {
        self.0.0.save(occasion)
    }
}

/// The layer that tells a saver of news. It must come after the one that adds up.
pub(super) struct Saving(pub(super) Option<Saver>);

impl<S: Subscriber> Layer<S> for Saving {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let Some(Saver(owner)) = &self.0 else {
            return;
        };
        let (desk, metadata) = (&owner.0, event.metadata());
        // It is no news, since it comes even when the program has done nothing.
        if metadata.name() == CostEvent::NAME {
            let mut state = lock(&desk.state);
            state.is_ripe =
                state.has_thread && state.saved.is_none_or(|(last, _)| last.elapsed() > SHORTEST);
            desk.changed.notify_all();
        } else if !desk.has_news.load(SeqCst) && is_ours(metadata) {
            desk.has_news.store(true, SeqCst);
            desk.rouse(&mut lock(&desk.state));
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let is_open = |state: MutexGuard<'_, State>| state.asked > 0 && !state.has_ended;
        if !sys::is_forked_child() && is_open(lock(&self.0.state)) {
            self.0.save(Occasion::Exit);
        }
    }
}

impl Desk {
    fn read(&self, occasion: Occasion) -> Report {
        self.has_news.store(false, SeqCst);
        let run = Run {
            ended: Some(occasion.is_last()),
            host: Some(sys::host_name()),
            pid: Some(std::process::id()),
            started_ns: Some(self.started_ns),
            saved_ns: Some(sys::unix_time(sys::now())),
        };
        Report { run, ..read(&self.totals, Totals::since_start) }
    }

    fn save(self: &Arc<Self>, occasion: Occasion) -> Report {
        let report = self.read(occasion);
        let plain = Report { run: Run::default(), ..report.clone() };
        if sys::is_forked_child() {
            return plain;
        }
        let mut state = lock(&self.state);
        if state.has_ended {
            return plain;
        }
        (state.next, state.has_ended) = (Some((report, occasion)), occasion.is_last());
        state.asked += 1;
        self.rouse(&mut state);
        let turn = state.asked;
        let is_waiting = |state: &mut State| state.has_thread && state.served < turn;
        // A disk that has hung holds the program up once, and at its end.
        let patience =
            if state.has_stalled && !state.has_ended { Duration::ZERO } else { PATIENCE };
        let waited = self.changed.wait_timeout_while(state, patience, is_waiting);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if state.served < turn && !std::mem::replace(&mut state.has_stalled, true) {
            drop(state);
            warn(format_args!("going on without waiting for the report to reach {:?}", self.place));
        }
        plain
    }

    fn rouse(self: &Arc<Self>, state: &mut State) {
        if !state.has_thread && (state.next.is_some() || !state.has_ended) {
            let (builder, desk) = (Builder::new().name("gputime-saver".into()), Arc::clone(self));
            state.has_thread = sys::spawn(builder, move || desk.work()).is_ok();
        }
        self.changed.notify_all();
    }

    fn work(&self) {
        let mut state = lock(&self.state);
        while state.next.is_some() || self.has_news.load(SeqCst) && !state.has_ended {
            let early = state.saved.and_then(|(last, _)| LONGEST.checked_sub(last.elapsed()));
            if let Some(early) = early.filter(|_| state.next.is_none() && !state.is_ripe) {
                let waited = self.changed.wait_timeout(state, early);
                (state, _) = waited.unwrap_or_else(PoisonError::into_inner);
                continue;
            }
            let (next, turn, began) = (state.next.take(), state.asked, Instant::now());
            let in_file = state.saved.and_then(|(_, saved_ns)| saved_ns);
            drop(state);
            let (report, occasion) =
                next.unwrap_or_else(|| (self.read(Occasion::News), Occasion::News));
            let is_newer = occasion.is_last() || report.run.saved_ns >= in_file;
            let outcome = is_newer.then(|| lock(&self.file).save(&report, occasion));
            // Until something has been timed the program may fork, and would leave this thread behind.
            let is_owed = occasion == Occasion::News
                || occasion == Occasion::Asked && !report.functions.is_empty();
            if outcome == Some(Outcome::Failed) && is_owed {
                self.has_news.store(true, SeqCst);
            }
            let written = report.run.saved_ns.filter(|_| outcome == Some(Outcome::Written));
            state = lock(&self.state);
            state.is_ripe = false;
            (state.served, state.saved) = (turn, Some((began, in_file.max(written))));
            self.changed.notify_all();
        }
        state.has_thread = false;
    }
}
