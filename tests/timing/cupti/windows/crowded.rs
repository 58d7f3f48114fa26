//! One window after another, while four threads launch.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use cudarc::driver::CudaStream;
use gputime::gpu_timed;
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
use gputime_testkit::resident_bytes as bytes_in_use;
use gputime_testkit::{Executable, Graph};

use super::OFF;
use crate::common::*;
use crate::cupti::{SIMULATED, SPLIT};

#[gpu_timed]
fn burst(gpu: &Gpu, stream: &CudaStream, graph: Option<&Executable>) {
    match graph {
        Some(graph) => graph.launch(stream),
        None => (0..5).for_each(|_| spin_untimed(gpu, stream, 100 * US)),
    }
    stream.synchronize().unwrap();
}

/// What is resident moves by 10 MB either way, as glibc takes and trims the threads' arenas.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn bytes_in_use() -> u64 {
    let heap = unsafe { libc::mallinfo() };
    (heap.uordblks + heap.hblkhd) as u64
}

/// Four threads launch throughout. From window `graphs_from` on, two of them replay graphs.
fn many_windows(windows: u64, graphs_from: u64) -> [u64; 2] {
    let (gpu, (layer, handle)) = (gpu(), gputime::layer());
    tracing::subscriber::set_global_default(tracing_subscriber::layer::SubscriberExt::with(
        tracing_subscriber::registry(),
        layer,
    ))
    .unwrap();
    let (gpu, ready) = (&*gpu, Barrier::new(5));
    let [is_done, has_graphs] = [false; 2].map(AtomicBool::new);
    let launch = |replays: bool| {
        let (stream, mut graph) = (gpu.context.new_stream().unwrap(), None);
        ready.wait();
        while !is_done.load(Relaxed) {
            if replays && graph.is_none() && has_graphs.load(Relaxed) {
                let kernels = || (0..5).for_each(|_| spin_untimed(gpu, &stream, 100 * US));
                graph = Some(Graph::capture(&stream, kernels).instantiate());
            }
            burst(gpu, &stream, graph.as_ref());
        }
    };
    let mut used = Vec::new();
    std::thread::scope(|scope| {
        (0..4).for_each(|thread| _ = scope.spawn(move || launch(thread < 2)));
        ready.wait();
        for window in 0..windows {
            has_graphs.store(window >= graphs_from, Relaxed);
            gputime::window(Duration::from_millis(10));
            while handle.snapshot().windows.is_none_or(|ended| ended.count <= window) {
                sleep(2 * MS);
            }
            used.push(bytes_in_use());
        }
        is_done.store(true, Relaxed);
    });
    // Buffers come and go, and a leak raises the least.
    let least = |end: usize| used[end - 10..end].iter().copied().min().unwrap();
    let (report, used) = (handle.report(), [used.len() / 2, used.len()].map(least));
    println!(
        "{report}KiB in use after half the windows, and after all: {:?}",
        used.map(|it| it >> 10)
    );
    let (row, kernels) = (row(&report, "burst"), report.operations.iter().flatten());
    let (timed, untimed): (Vec<_>, Vec<_>) = kernels.partition(|op| op.function == row.id);
    assert_eq!((report.lost, timed.iter().map(|op| op.count).sum::<u64>()), (0, 5 * row.calls));
    for kernels in timed.iter().chain(&untimed) {
        let (least, most) = (kernels.duration.min_ns, kernels.duration.max_ns);
        assert!(least >= 99 * US && most < 110 * US, "from {least} to {most} ns");
    }
    used
}

#[test]
fn windows_come_and_go_while_threads_launch() {
    own_process(OFF, || _ = many_windows(20, u64::MAX));
}

#[test]
fn cupti_stays_once_there_are_graphs_and_says_what_that_costs() {
    let child = own_process(&[OFF, &[SPLIT]].concat(), || {
        many_windows(20, 10);
        sleep(700 * MS);
    });
    assert!(
        child.is_none_or(|child| child.stderr.matches("this program uses graphs").count() == 1)
    );
}

/// For the later hundred windows.
fn assert_grows_by([half, all]: [u64; 2], each: u64) {
    assert!(all < half + 100 * each + (1 << 20), "{half} bytes grew to {all}");
}

#[test]
#[cfg_attr(not(all(target_os = "linux", target_env = "gnu")), ignore = "needs glibc's counts")]
fn gputime_itself_keeps_nothing_of_a_window() {
    own_process(&[SIMULATED, OFF].concat(), || assert_grows_by(many_windows(200, u64::MAX), 0));
}

#[test]
#[ignore = "needs a GPU"]
fn two_hundred_windows_leave_only_what_the_driver_keeps_of_each() {
    let child = own_process(OFF, || assert_grows_by(many_windows(200, u64::MAX), 90 << 10));
    child.inspect(|child| println!("{}", child.stdout));
}

/// The records that are on their way move the heap by over 1 MiB either way, so a leak needs longer to show.
#[test]
#[ignore = "needs a GPU"]
fn two_thousand_windows_with_graphs_leave_memory_flat() {
    let child = own_process(&[OFF, &[SPLIT]].concat(), || {
        let [half, all] = many_windows(2000, 20);
        assert!(all < half + (3 << 20), "{half} bytes grew to {all}");
    });
    child.inspect(|child| println!("{}", child.stdout));
}
