//! `GPUTIME_MEMORY`: who has allocated what, to the byte.

use cudarc::driver::sys::CUresult;
use cudarc::driver::{CudaSlice, result};
use gputime::report::Blind;
use gputime::{Report, gpu_timed};
use gputime_testkit::Graph;

use crate::common::*;

const MEMORY: (&str, &str) = ("GPUTIME_MEMORY", "on");
/// The setting chooses the engine.
const ALONE: &[(&str, &str)] = &[MEMORY, ("GPUTIME_ENGINE", "")];
const MIB: u64 = 1 << 20;

/// Sets gputime up before CUDA is used.
fn early() -> (Timing, Turn) {
    (Timing::new(), gpu())
}

fn take(gpu: &Gpu, bytes: u64) -> CudaSlice<u8> {
    // SAFETY: it is never read.
    unsafe { gpu.stream.alloc(bytes as usize) }.unwrap()
}

#[gpu_timed]
fn load(gpu: &Gpu) -> [CudaSlice<u8>; 2] {
    [take(gpu, 40 * MIB), take(gpu, 24 * MIB + 1)]
}

#[gpu_timed]
fn attend(gpu: &Gpu, bytes: u64) -> CudaSlice<u8> {
    let _scores = take(gpu, bytes);
    take(gpu, MIB)
}

#[gpu_timed]
fn step(gpu: &Gpu, bytes: u64) -> CudaSlice<u8> {
    let _input = take(gpu, 1000);
    attend(gpu, bytes)
}

/// Allocated, live and at the peak.
#[track_caller]
fn bytes(report: &Report, name: &str) -> [u64; 3] {
    let row = row(report, name);
    [row.allocated_bytes, row.live_bytes, row.peak_bytes].map(Option::unwrap)
}

#[test]
fn a_known_pattern_reads_exactly() {
    own_process(ALONE, || {
        let (timing, gpu) = early();
        let outside = take(&gpu, 7);
        let weights = timing.run(|| load(&gpu));
        let cache = timing.run(|| [8, 32, 16].map(|mib| step(&gpu, mib * MIB)));
        drop(outside);
        let report = timing.report();
        let (loaded, attended) = (64 * MIB + 1, 59 * MIB);
        assert_eq!(bytes(&report, "load"), [loaded; 3]);
        assert_eq!(bytes(&report, "attend"), [attended, 3 * MIB, 34 * MIB]);
        assert_eq!(bytes(&report, "step"), [attended + 3000, 3 * MIB, 34 * MIB + 1000]);
        assert_eq!(bytes(&report, "(untimed)"), [7, 0, 7]);
        let [device] = &report.memory[..] else { panic!("{report}") };
        assert_eq!(
            [device.live_bytes, device.peak_bytes],
            [loaded + 3 * MIB, loaded + 34 * MIB + 1007]
        );
        assert_eq!(device.pooled_peak_bytes, device.peak_bytes);
        assert_eq!(row(&report, "step").host_parts.unwrap().allocations, 9);
        let table = report.to_string();
        assert!(device.missed.is_empty() && !table.contains('≥'), "{table}");
        let first_holder = table.split_once("\nmemory of").unwrap().1.lines().nth(1).unwrap();
        assert!(first_holder.starts_with("load") && first_holder.ends_with("65%"), "{table}");

        // An interval has what was allocated in it, and all that is live.
        timing.handle.interval();
        drop((weights, timing.run(|| attend(&gpu, 5))));
        timing.report();
        let interval = timing.handle.interval();
        assert_eq!(bytes(&interval, "load"), [0, 0, loaded]);
        assert_eq!(bytes(&interval, "attend"), [MIB + 5, 3 * MIB, 34 * MIB]);
        drop(cache);
    });
}

#[test]
fn memory_that_threads_pass_round_stays_with_its_maker() {
    #[gpu_timed]
    fn make(gpu: &Gpu, sender: &std::sync::mpsc::SyncSender<CudaSlice<u8>>) {
        (0..2000).for_each(|_| sender.send(take(gpu, 4096)).unwrap());
    }
    own_process(ALONE, || {
        let ((timing, turn), (sender, buffers)) = (early(), std::sync::mpsc::sync_channel(4));
        let (gpu, timing) = (&*turn, &timing);
        std::thread::scope(|scope| {
            for sender in vec![sender; 4] {
                scope.spawn(move || timing.run(|| make(gpu, &sender)));
            }
            buffers.into_iter().for_each(drop);
        });
        let [allocated, live, peak] = bytes(&timing.report(), "make");
        assert_eq!([allocated, live], [8000 * 4096, 0]);
        assert!((4096..=9 * 4096).contains(&peak), "{peak}");
    });
}

#[test]
fn a_program_that_runs_out_is_told_who_holds_what_before_it_dies() {
    let finished = own_process(ALONE, || {
        #[gpu_timed(name = "greedy\u{1b}[31m")]
        fn greedy(gpu: &Gpu) {
            // SAFETY: there is no such memory to read.
            let error = unsafe { gpu.stream.alloc::<u8>(1 << 40) }.unwrap_err();
            assert_eq!(error.0, CUresult::CUDA_ERROR_OUT_OF_MEMORY);
        }
        let (timing, gpu) = early();
        let _held = timing.run(|| (load(&gpu), step(&gpu, 1)));
        timing.run(|| greedy(&gpu));
        eprintln!("the program's own message");
        timing.run(|| (0..9).for_each(|_| greedy(&gpu)));
        assert_eq!(timing.report().memory[0].failures, 10);
    });
    if let Some(Finished { stderr, .. }) = finished {
        let lines = Vec::from_iter(stderr.lines().map(str::trim));
        assert!(
            lines[0].contains("out of memory: greedy\\u{1b}[31m asked for 1.000 TiB"),
            "{stderr}"
        );
        assert_eq!(lines[1..3], ["64.00 MiB   98%  load", "1.000 MiB  1.5%  step > attend"]);
        assert_eq!(
            (lines[4], stderr.matches("out of memory").count()),
            ("the program's own message", 3)
        );
    }
}

#[test]
fn memory_that_cannot_be_followed_is_marked() {
    #[gpu_timed]
    fn capture(gpu: &Gpu, stream: &std::sync::Arc<cudarc::driver::CudaStream>) -> Graph {
        Graph::capture(stream, || {
            // SAFETY: it is never read.
            let _scratch = unsafe { stream.alloc::<u8>(MIB as usize) }.unwrap();
            spin_untimed(gpu, stream, 0);
        })
    }
    #[gpu_timed]
    fn manage(gpu: &Gpu) {
        // SAFETY: it is never read.
        unsafe { gpu.context.alloc_unified::<u8>(4096, true) }.unwrap();
    }
    own_process(ALONE, || {
        let (timing, gpu) = early();
        // SAFETY: no buffer passes between streams.
        unsafe { gpu.context.disable_event_tracking() };
        let stream = gpu.context.new_stream().unwrap();
        let _weights = timing.run(|| {
            capture(&gpu, &stream).instantiate().launch(&stream);
            stream.synchronize().unwrap();
            manage(&gpu);
            load(&gpu)
        });
        let report = timing.report();
        assert_eq!(report.memory[0].missed, [(Blind::Graph, 1), (Blind::Indirect, 1)].into());
        let missed =
            ["capture", "manage", "load"].map(|name| row(&report, name).missed_allocations);
        assert_eq!((missed, bytes(&report, "capture")), ([Some(1), Some(1), None], [0; 3]));
        let table = report.to_string();
        assert!(
            table.contains("held ≥64.00 MiB") && table.contains("1 allocation in graphs"),
            "{table}"
        );
    });
}

#[test]
fn a_late_start_is_marked_and_the_earlier_memory_is_nobodys() {
    own_process(&[("GPUTIME_ENGINE", "")], || {
        let gpu = gpu();
        let earlier = take(&gpu, MIB);
        gputime::builder().memory(true).apply();
        let report = report_of(|| drop((load(&gpu), earlier)));
        assert_eq!(bytes(&report, "load"), [64 * MIB + 1, 0, 64 * MIB + 1]);
        assert_eq!(
            (report.memory[0].live_bytes, &report.memory[0].missed),
            (0, &[(Blind::Earlier, 1)].into())
        );
    });
}

#[test]
fn memory_goes_with_its_context() {
    #[gpu_timed]
    fn leak() {
        // SAFETY: it is never used.
        unsafe { result::malloc_sync(4096) }.unwrap();
    }
    own_process(ALONE, || {
        let ((timing, _gpu), second) = (early(), Gpu::second_context().unwrap());
        timing.run(leak);
        assert_eq!(bytes(&timing.report(), "leak"), [4096; 3]);
        assert_eq!(timing.report().memory[0].pooled_peak_bytes, 0);
        drop(second);
        assert_eq!(bytes(&timing.report(), "leak"), [4096, 0, 4096]);
    });
}

#[test]
fn under_sampling_the_outermost_function_is_exact_and_its_callees_are_marked() {
    own_process(&[MEMORY, ("GPUTIME_ENGINE", ""), ("GPUTIME_SAMPLE", "8")], || {
        let (timing, gpu) = early();
        timing.run(|| (0..64).for_each(|_| drop(step(&gpu, 24))));
        let report = timing.report();
        assert_eq!(bytes(&report, "step"), [64 * (MIB + 1024), 0, MIB + 1024]);
        let table = report.to_string();
        let lines = table.split_once("\nmemory of").unwrap().1.lines().skip(1).take(2);
        lines.for_each(|line| {
            assert_eq!(
                [line.contains('≥'), line.contains('≤')],
                [line.starts_with("attend"), line.starts_with("step")],
                "{table}"
            )
        });
    });
}

#[test]
fn once_cupti_has_stopped_no_figure_passes_for_exact() {
    own_process(&[super::SIMULATED, &[MEMORY]].concat(), || {
        let (timing, gpu) = early();
        let weights = timing.run(|| load(&gpu));
        sim::fail_cupti();
        drop(weights);
        let table = timing.report().to_string();
        let line = table.lines().rfind(|line| line.starts_with("load")).unwrap();
        assert!(line.matches('≈').count() == 5 && table.contains("holds ≈64.00 MiB"), "{table}");
    });
}

#[test]
fn a_subscriber_that_comes_later_is_told_all_that_is_held() {
    own_process(ALONE, || {
        let (timing, gpu) = early();
        let _weights = timing.run(|| load(&gpu));
        timing.report();
        assert_eq!(bytes(&report_of(|| drop(attend(&gpu, 1))), "load"), [64 * MIB + 1; 3]);
    });
}

fn assert_ignored(setting: (&str, &str), why: &str) {
    let finished = own_process(&[MEMORY, ("GPUTIME_ENGINE", ""), setting], || {
        let (timing, gpu) = early();
        timing.run(|| drop(load(&gpu)));
        let report = timing.report();
        assert!(report.memory.is_empty() && row(&report, "load").peak_bytes.is_none(), "{report}");
    });
    finished.inspect(|it| {
        assert!(it.stderr.contains(&format!("ignoring GPUTIME_MEMORY: {why}")), "{it:?}")
    });
}

#[test]
fn it_says_that_it_does_not_go_with_events() {
    assert_ignored(("GPUTIME_ENGINE", "events"), "only the CUPTI engine");
}

#[test]
fn it_says_that_it_does_not_go_with_a_budget() {
    assert_ignored(("GPUTIME_BUDGET", "1%"), "a budget detaches");
}
