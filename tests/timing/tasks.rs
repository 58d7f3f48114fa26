//! Work follows its task or its handle, not the thread that happens to run it.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use cudarc::driver::PushKernelArg;
use gputime::{CallHandle, gpu_timed};

use crate::common::*;

async fn pause() {
    let mut paused = false;
    std::future::poll_fn(|_| {
        if std::mem::replace(&mut paused, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

#[gpu_timed]
async fn task(gpu: &Gpu, ns: u64) {
    for _ in 0..3 {
        unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&ns).launch(ONE_THREAD) }.unwrap();
        pause().await;
    }
}

fn poll(future: Pin<&mut impl Future<Output = ()>>) -> bool {
    future.poll(&mut Context::from_waker(Waker::noop())).is_ready()
}

#[test]
fn tasks_that_interleave_hop_and_are_cancelled_keep_their_own_work() {
    let turn = gpu();
    let gpu: &Gpu = &turn;
    undisturbed(|| {
        let timing = Timing::new();
        let (mut whole, mut cancelled) = (Box::pin(task(gpu, MS)), Box::pin(task(gpu, 5 * MS)));
        let mut step =
            || timing.run(|| assert!(!poll(whole.as_mut()) && !poll(cancelled.as_mut())));
        step();
        timing.run(|| spin(gpu, &gpu.stream, 2 * MS));
        std::thread::scope(|threads| _ = threads.spawn(step));
        timing.run(|| {
            drop(cancelled);
            while !poll(whole.as_mut()) {}
        });
        let report = timing.report();
        let mut times: Vec<_> =
            timing.events.calls("task").iter().map(|call| call.number("gpu_ns")).collect();
        times.sort_unstable();
        assert_eq!(times.len(), 2);
        assert_near(times[0], 3 * MS);
        assert_near(times[1], 10 * MS);
        assert!(report.paths.iter().all(|row| row.path.len() == 1), "{report}");
    });
}

#[test]
fn a_futures_region_leaves_out_what_runs_between_its_polls() {
    #[gpu_timed(stream = gpu.stream)]
    async fn hidden(gpu: &Gpu) {
        spin_untimed(gpu, &gpu.stream, 5 * MS);
        pause().await;
        spin_untimed(gpu, &gpu.stream, 5 * MS);
    }
    let gpu = gpu();
    undisturbed(|| {
        let report = report_of(|| {
            let mut future = Box::pin(hidden(&gpu));
            while !poll(future.as_mut()) {
                spin_untimed(&gpu, &gpu.stream, 20 * MS);
            }
        });
        assert_near(row(&report, "hidden").gpu_ns, 10 * MS);
    });
}

#[test]
fn a_handle_carries_a_call_to_other_threads() {
    #[gpu_timed]
    fn fan_out(gpu: &Gpu, timing: &Timing) {
        let call = CallHandle::current();
        let work = || {
            unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&MS).launch(ONE_THREAD) }.unwrap();
            spin(gpu, &gpu.stream, 2 * MS);
        };
        for _ in 0..2 {
            std::thread::scope(|threads| _ = threads.spawn(|| timing.run(|| call.in_scope(work))));
        }
    }
    let gpu = gpu();
    undisturbed(|| {
        let timing = Timing::new();
        timing.run(|| fan_out(&gpu, &timing));
        let report = timing.report();
        let fan_out = row(&report, "fan_out");
        assert_eq!(fan_out.calls, 1);
        assert_cold(fan_out.gpu_ns, 6 * MS);
        assert_cold(fan_out.gpu_self_ns, 2 * MS);
        assert_eq!(
            timing.events.calls("spin")[0].number("parent_id"),
            timing.events.calls("fan_out")[0].number("id")
        );
    });
}

#[test]
fn a_call_waits_for_its_handle() {
    #[gpu_timed]
    fn hands_over() -> CallHandle {
        CallHandle::current()
    }
    let gpu = gpu();
    let timing = Timing::new();
    let call = timing.run(hands_over);
    assert_eq!(timing.report().pending, 1);
    timing.run(|| call.in_scope(|| spin(&gpu, &gpu.stream, MS)));
    drop(call);
    let report = timing.report();
    assert_eq!(
        (report.pending, row(&report, "hands_over").gpu_ns),
        (0, row(&report, "spin").gpu_ns)
    );
}
