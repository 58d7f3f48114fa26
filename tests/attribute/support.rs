//! Ways to drive futures, watch drops and count operations.

use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use gputime::Report;
use gputime::report::{OpKind, Operation};

use crate::common::{is_cupti, report_of, row, take_turn};

/// Times work that needs no GPU. It takes a turn, since a flush waits for every test's work.
pub fn host_report(work: impl FnOnce()) -> Report {
    let _turn = take_turn();
    report_of(work)
}

pub fn poll_once<F: Future>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

pub fn block_on<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = poll_once(future.as_mut()) {
            return output;
        }
    }
}

/// Is pending once.
pub async fn pause() {
    let mut paused = false;
    let poll = |context: &mut Context<'_>| {
        context.waker().wake_by_ref();
        if std::mem::replace(&mut paused, true) { Poll::Ready(()) } else { Poll::Pending }
    };
    std::future::poll_fn(poll).await;
}

pub fn sendable<T: Send>(value: T) -> T {
    value
}

/// A timed function that shows, by its path, which call was active.
#[gputime::gpu_timed]
pub fn probe() {}

/// How often `probe` ran directly inside the function of this name.
pub fn probes_in(report: &Report, name: &str) -> u64 {
    let ids = [row(report, name).id.clone(), row(report, "probe").id.clone()];
    report.paths.iter().filter(|row| row.path.ends_with(&ids)).map(|row| row.calls).sum()
}

pub fn operations<'a>(report: &'a Report, name: &str, kind: OpKind) -> Vec<&'a Operation> {
    let id = &row(report, name).id;
    report.operations.iter().flatten().filter(|op| op.function == *id && op.kind == kind).collect()
}

pub fn count(report: &Report, name: &str, kind: OpKind) -> u64 {
    operations(report, name, kind).iter().map(|op| op.count).sum()
}

#[track_caller]
pub fn assert_kernels(report: &Report, name: &str, timed: u64) {
    assert_kernels_and_unknown(report, name, timed, 0);
}

/// Only the events engine loses a launch whose stream the attribute cannot tell.
#[track_caller]
pub fn assert_kernels_and_unknown(report: &Report, name: &str, timed: u64, unknown: u64) {
    let expected = if is_cupti(report) { (timed + unknown, 0) } else { (timed, unknown) };
    let found = (count(report, name, OpKind::Kernel), row(report, name).lost);
    assert_eq!(found, expected, "timed and lost in {name}\n{report}");
}

/// What happened, in order.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<&'static str>>>);

impl Log {
    pub fn of(work: impl FnOnce(&Self)) -> Vec<&'static str> {
        let log = Self::default();
        work(&log);
        log.0.lock().unwrap().clone()
    }

    pub fn note(&self, what: &'static str) {
        self.0.lock().unwrap().push(what);
    }

    /// A value that notes its name when it is dropped.
    pub fn noisy(&self, name: &'static str) -> Noisy {
        Noisy(self.clone(), name)
    }
}

pub struct Noisy(pub Log, pub &'static str);

impl Drop for Noisy {
    fn drop(&mut self) {
        self.0.note(self.1);
    }
}

/// Defines the items twice: in `plain` as they are, and in `timed` under the attribute.
macro_rules! twins {
    ($($item:tt)*) => {
        mod plain {
            use super::*;
            $($item)*
        }

        #[gputime::gpu_timed]
        mod timed {
            use super::*;
            $($item)*
        }
    };
}
pub(crate) use twins;

/// Checks that `$work` logs the same with `$twin` as either module, with a subscriber and without.
macro_rules! assert_twins_agree {
    (|$twin:ident, $log:ident| $work:expr) => {{
        let plain = Log::of(|$log| {
            use plain as $twin;
            $work;
        });
        let timed = || {
            Log::of(|$log| {
                use timed as $twin;
                $work;
            })
        };
        assert!(!plain.is_empty());
        assert_eq!(timed(), plain);
        $crate::common::report_of(|| assert_eq!(timed(), plain));
    }};
}
pub(crate) use assert_twins_agree;
