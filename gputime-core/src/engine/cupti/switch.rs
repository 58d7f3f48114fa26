//! Settles which engine is in use, and attaches CUPTI: for good, or for a window.
//!
//! Attaching and detaching wait for the device. No two threads may be in here at once.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use super::relay::{Observer, Relay};
use super::{Start, Tenure};
use crate::base::{warn, warn_once};
use crate::cuda::cupti::{Cupti, Detaching, Tracing};
use crate::engine::Engine;
use crate::engine::state::Engines;
use crate::model::cost::Part;
use crate::model::sight::Sight;
use crate::{cuda, sys};

impl Engines {
    /// Whether all work can be seen, with no need of a window.
    pub(crate) fn sees_all_always(&self) -> bool {
        self.cupti.tenure() == Tenure::Always
    }

    /// Whether a budget is held by windows, and not by sampling.
    pub(crate) fn times_in_windows(&self) -> bool {
        self.cupti.tenure() == Tenure::InWindows
    }

    /// Starts the chosen engine, the first time.
    pub(crate) fn settle(&'static self, observer: impl Observer + 'static) {
        self.cupti.tenure.get_or_init(|| {
            let wants_memory = *self.choice.memory.get_or_init(|| false);
            let (engine, needed_by) = (self.choice.settle(), self.choice.needs_records.get());
            let tenure = self.choice.budget.get().map_or(Tenure::Always, |_| Tenure::InWindows);
            match (engine != Engine::Events).then(|| self.attach(observer, tenure)) {
                Some(Ok(())) if wants_memory && tenure == Tenure::InWindows => {
                    warn(format_args!("ignoring GPUTIME_MEMORY: a budget detaches CUPTI, and would miss allocations"));
                    return tenure;
                }
                Some(Ok(())) => return tenure,
                Some(Err(reason)) if engine == Engine::Cupti || needed_by.is_some() || wants_memory => {
                    warn(format_args!("using the events engine, because {reason}"));
                }
                _ => {}
            }
            needed_by.inspect(|setting| warn_of_blindness(setting));
            if wants_memory {
                warn(format_args!("ignoring GPUTIME_MEMORY: only the CUPTI engine sees allocations"));
            }
            Tenure::OnDemand
        });
    }

    /// Makes CUPTI the engine, unless one is named or has started.
    pub(crate) fn need_records(&self, setting: &'static str) {
        let is_first = self.choice.needs_records.set(setting).is_ok();
        if is_first && self.cupti.tenure.get() == Some(&Tenure::OnDemand) {
            warn_of_blindness(setting);
        }
    }

    /// Readies the engine for a window, and gives what it can see. `None` if there is to be no window.
    pub(crate) fn begin_window(
        &'static self,
        observer: impl Observer + 'static,
    ) -> Option<&'static Sight> {
        let (tenure, engine) = (self.cupti.tenure(), self.choice.for_window());
        if tenure == Tenure::Always || engine == Engine::Events {
            return Some(self.sight());
        }
        match (self.attach(observer, Tenure::InWindows), tenure) {
            (Ok(()), _) if self.cupti.attached().is_some_and(Cupti::is_unusable) => {}
            (Ok(()), _) => return Some(Sight::OF_RECORDS),
            (Err(reason), Tenure::InWindows) => {
                warn_once!("nothing is timed for as long as {reason}");
                return None;
            }
            (Err(reason), _) if engine == Engine::Cupti => {
                warn_once!("a window uses the events engine, because {reason}");
            }
            _ => {}
        }
        Some(Sight::OF_PAIRS)
    }

    /// Undoes [`Self::begin_window`]. `is_read` says that no record is awaited.
    pub(in crate::engine) fn end_window(&self, is_read: bool) -> Detaching {
        let mut outcome = Detaching::Done;
        if let Some(cupti) = self.cupti.attached().filter(|_| self.cupti.tenure() != Tenure::Always)
        {
            let began = sys::now();
            sys::unless_exiting(|| outcome = cupti.detach(is_read, watch_switch));
            if outcome == Detaching::Done {
                self.meter.add(Part::Switches, sys::now() - began);
            }
        }
        outcome
    }

    fn attach(
        &'static self,
        observer: impl Observer + 'static,
        tenure: Tenure,
    ) -> Result<(), String> {
        let (choice, is_for_window) = (&self.choice, tenure != Tenure::Always);
        let graphs = if choice.splits_graphs() {
            Tracing::Split
        } else if is_for_window || cuda::is_initialised() {
            // To trace whole graphs in a context that CUPTI did not see created can fault the device.
            Tracing::Joined
        } else {
            Tracing::Whole
        };
        self.cupti.is_for_window.store(is_for_window, Relaxed);
        let listener = || &*Box::leak(Box::new(Relay { engines: self, observer }));
        let (path, began) = (choice.cupti_path.get().map(PathBuf::as_path), sys::now());
        let mut attached = Err("the program is exiting".to_owned());
        let is_in_use = cuda::is_initialised();
        if is_in_use {
            sys::watch_for_exit();
        }
        if !is_for_window && choice.memory.get() == Some(&true) {
            self.cupti.memory.get_or_init(|| if is_in_use { Start::Late } else { Start::Early });
        }
        let watch = is_in_use.then(watch_switch);
        sys::unless_exiting(|| attached = Cupti::attach(path, listener, &self.meter, graphs));
        drop(watch);
        let cupti = attached?;
        self.cupti.cupti.get_or_init(|| cupti);
        if is_for_window {
            self.meter.add(Part::Switches, sys::now() - began);
        }
        cupti.prepare_here();
        Ok(())
    }
}

/// Says why the program stands still, unless the result is dropped soon.
fn watch_switch() -> mpsc::Sender<()> {
    const PATIENCE: Duration = Duration::from_secs(5);
    let (sender, done) = mpsc::channel();
    let _ = sys::spawn(thread::Builder::new().name("gputime".to_owned()), move || {
        if done.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
            warn_once!(
                "switching CUPTI has waited {PATIENCE:?} for the device, and holds up all driver calls \
                 meanwhile. If a kernel waits for a later launch, or never ends, this will not end: \
                 set GPUTIME_ENGINE=events, or attach CUPTI for good before CUDA is first used"
            );
        }
    });
    sender
}

fn warn_of_blindness(setting: &str) {
    warn(format_args!(
        "{setting} needs the CUPTI engine: with events, only the launches in functions that have \
         the attribute are seen"
    ));
}
