//! Puts the stages together for a program.

mod exit;
mod handle;
mod report_file;
mod saver;
mod status;

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use tracing::Subscriber;
use tracing_subscriber::layer::{Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

pub use self::handle::Handle;
use self::saver::{Saver, Saving};
use crate::base::warn_once;
use crate::disk::Place;
use crate::engine::Engine;
use crate::export::Timeline;
use crate::layer::Totals;
use crate::process::{self, Settings, is_enabled};
use crate::watcher::{alone, watching};

/// Sets up a subscriber that only times, and prints the table when the result is dropped.
///
/// If the program has a subscriber already, this says so on standard error and does nothing: add
/// [`layer`] to that subscriber instead.
pub fn init() -> ReportGuard {
    builder().init()
}

/// A layer that adds up timed calls, and a handle to its reports.
///
/// The layer has a filter of its own, and asks only for what it times. So give the
/// other layers their filters with `.with_filter(..)`: a filter on the whole subscriber would hide
/// events from this layer too.
pub fn layer<S>() -> (impl Layer<S> + Send + Sync, Handle)
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    builder().layer()
}

/// Gives settings in code.
pub fn builder() -> Builder {
    Builder::default()
}

/// Settings given in code. Each has an environment variable, which wins where it is set.
///
/// All but the two files and [`slow`](Self::slow) apply to the whole process.
#[derive(Clone, Debug, Default)]
#[must_use = "settings take effect in `init`, `layer` or `apply`"]
pub struct Builder(Settings);

impl Builder {
    /// Whether to time at all (`GPUTIME`). See also [`set_enabled`](crate::set_enabled).
    pub fn enabled(self, enabled: bool) -> Self {
        Self(Settings { enabled: Some(enabled), ..self.0 })
    }

    /// How to measure (`GPUTIME_ENGINE`). It cannot change after the first timed call.
    pub fn engine(self, engine: Engine) -> Self {
        Self(Settings { engine: Some(engine), ..self.0 })
    }

    /// Times the program's own `tracing` spans too (`GPUTIME_SPANS`): each entry of one is a call.
    /// `filter` is written as for `tracing_subscriber::filter::Targets`, as in `candle_transformers`.
    ///
    /// It needs one of gputime's layers, and must be set once, before the spans are made. It chooses the
    /// CUPTI engine unless one is named.
    pub fn spans(self, filter: impl Into<String>) -> Self {
        Self(Settings { spans: Some(filter.into()), ..self.0 })
    }

    /// Gives work from a thread with no timed call to the call that is active elsewhere, if there is
    /// exactly one (`GPUTIME_ADOPT`). That is right for a caller that blocks while a library's thread
    /// launches. It chooses the CUPTI engine unless one is named.
    pub fn adopt(self, adopt: bool) -> Self {
        Self(Settings { adopt: Some(adopt), ..self.0 })
    }

    /// Follows device memory (`GPUTIME_MEMORY`): rows gain the bytes that they allocated, still hold and
    /// held at the peak, and a failed allocation prints who holds what.
    ///
    /// It chooses the CUPTI engine unless one is named, and does not go with a budget. Set it before CUDA is
    /// first used: earlier allocations are not known.
    pub fn memory(self, memory: bool) -> Self {
        Self(Settings { memory: Some(memory), ..self.0 })
    }

    /// The CUPTI library, or its folder, in place of the usual search (`GPUTIME_CUPTI`).
    pub fn cupti_path(self, path: impl Into<PathBuf>) -> Self {
        Self(Settings { cupti_path: Some(path.into()), ..self.0 })
    }

    /// Under the CUPTI engine, reports each kernel of a graph replay instead of the whole, under the
    /// calls that captured it (`GPUTIME_SPLIT_GRAPHS`). That makes replays slower to launch.
    pub fn split_graphs(self, split: bool) -> Self {
        Self(Settings { split_graphs: Some(split), ..self.0 })
    }

    /// Times a random one in `one_in` outermost calls, with their callees, and scales the totals
    /// (`GPUTIME_SAMPLE`). Zero counts as one.
    pub fn sample(self, one_in: u32) -> Self {
        Self(Settings { sample: NonZeroU32::new(one_in.max(1)), ..self.0 })
    }

    /// Times only as much as fits in `percent` of the program's time, and scales the totals
    /// (`GPUTIME_BUDGET`): `1.0` is 1%. It takes the place of [`sample`](Self::sample).
    ///
    /// It chooses the CUPTI engine unless one is named, and attaches that for short windows. Under
    /// the events engine it adapts the sampling. It must be set once, before the engine starts.
    ///
    /// Attaching waits for the device, and holds up driver calls meanwhile. Name the events engine
    /// in a program whose kernels wait for later launches, or never end.
    pub fn budget(self, percent: f64) -> Self {
        Self(Settings { budget: Some(percent), ..self.0 })
    }

    /// Closes a call's span when the call returns, not when its work ends (`GPUTIME_DETACH`). Its
    /// event then has no parent, and so lacks the fields of the spans round it.
    pub fn detach(self, detach: bool) -> Self {
        Self(Settings { detach: Some(detach), ..self.0 })
    }

    /// How many calls, and how many operations, may be pending before the newest are dropped and
    /// counted (`GPUTIME_MAX_PENDING`). The default is 80,000. Zero counts as one.
    pub fn max_pending(self, limit: u32) -> Self {
        Self(Settings { max_pending: NonZeroU32::new(limit.max(1)), ..self.0 })
    }

    /// Breaks the report down by this field of `fields(..)`, which callees inherit
    /// (`GPUTIME_GROUP_BY`). It can be set once.
    pub fn group_by(self, field: impl Into<String>) -> Self {
        Self(Settings { group_by: Some(field.into()), ..self.0 })
    }

    /// Keeps the report in this file, about once a second (`GPUTIME_JSON`).
    ///
    /// In the path, `%p` is the process id, `%h` the host, `%q{VAR}` a variable and `%%` the sign itself.
    pub fn json(self, path: impl Into<PathBuf>) -> Self {
        Self(Settings { json: Some(Place::new(&path.into())), ..self.0 })
    }

    /// Streams a timeline to this file, in the Chrome trace format that Perfetto opens
    /// (`GPUTIME_TRACE`). The path takes the placeholders of [`json`](Self::json).
    pub fn trace(self, path: impl Into<PathBuf>) -> Self {
        Self(Settings { trace: Some(Place::new(&path.into())), ..self.0 })
    }

    /// Has the timeline keep only the outermost calls whose total is longer than this, each with all
    /// that is under it (`GPUTIME_SLOW`).
    pub fn slow(self, threshold: Duration) -> Self {
        Self(Settings { slow: Some(threshold), ..self.0 })
    }

    /// Puts the settings into force, for a program that has no gputime layer.
    pub fn apply(self) {
        self.0.under_environment().store(process::runtime());
        // A subscriber may have turned down some of the spans already.
        if self.0.spans.is_some() {
            tracing::callsite::rebuild_interest_cache();
        }
        process::start_chosen_engine();
    }

    /// As [`layer`], with these settings.
    pub fn layer<S>(self) -> (impl Layer<S> + Send + Sync, Handle)
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let (layer, parts) = self.parts();
        (layer, self.begin(parts))
    }

    /// To make these changes no setting and no file.
    fn parts<S>(&self) -> (impl Layer<S> + Send + Sync + use<S>, Parts)
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let settings = self.0.under_environment();
        let (totals, timeline) = (Totals::default(), Timeline::new(settings.trace, settings.slow));
        let saver = settings.json.map(|place| Saver::new(totals.clone(), place));
        let layer = totals.clone().and_then(timeline.clone()).and_then(Saving(saver.clone()));
        (watching(layer), Parts { totals, timeline, saver })
    }

    fn begin(self, Parts { totals, timeline, saver }: Parts) -> Handle {
        let settings = self.0.under_environment();
        if settings.slow.is_some() && settings.trace.is_none() {
            warn_once!(
                "GPUTIME_SLOW chooses what a timeline keeps, and there is none: set GPUTIME_TRACE"
            );
        }
        process::runtime().hearers.note(settings.trace.is_some(), settings.slow.is_some());
        self.apply();
        timeline.open(is_enabled());
        saver.iter().for_each(Saver::begin);
        if saver.is_some() || Timeline::is_any_open() {
            exit::watch();
        }
        Handle::new(totals, saver)
    }

    /// As [`init`], with these settings.
    pub fn init(self) -> ReportGuard {
        let (layer, parts) = self.parts();
        let subscriber = alone(tracing_subscriber::registry().with(layer));
        if tracing::subscriber::set_global_default(subscriber).is_err() {
            warn_once!(
                "`init()` does nothing, because a tracing subscriber is already set: add \
                 `gputime::layer()` to that subscriber instead"
            );
            return ReportGuard(None);
        }
        exit::owe_table(parts.totals.clone());
        ReportGuard(Some(self.begin(parts)))
    }
}

/// What a layer shares with its handle and its set-up.
struct Parts {
    totals: Totals,
    timeline: Timeline,
    saver: Option<Saver>,
}

/// When dropped, waits at most a second for pending work and prints the table to standard error.
///
/// If the program exits while it is alive, as by `process::exit`, the table is printed then.
#[derive(Debug)]
#[must_use = "the table is printed when this is dropped: bind it with `let _report = ..`"]
pub struct ReportGuard(Option<Handle>);

impl ReportGuard {
    /// For reports while the program runs. `None` if another subscriber was already set.
    pub fn handle(&self) -> Option<&Handle> {
        self.0.as_ref()
    }
}

impl Drop for ReportGuard {
    fn drop(&mut self) {
        let Some(report) = self.0.take().map(Handle::into_report) else {
            return;
        };
        exit::forget_table();
        if is_enabled() || !report.functions.is_empty() {
            status::print(&report, std::io::stderr());
        }
    }
}
