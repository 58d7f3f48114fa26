//! The programs. Each launches timed spins of a given length, and returns how many.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT;
use cudarc::driver::{CudaStream, LaunchConfig, PushKernelArg};
use gputime::gpu_timed;
use gputime_testkit::Gpu;

use super::score::Aim::{self, Close, Exact, Honest, NoWorseThanRaw};
use crate::support::{bare_spin, timed_spin};

pub struct Condition {
    pub name: &'static str,
    pub aim: Aim,
    pub run: fn(&Rig, u64) -> usize,
}

const fn condition(name: &'static str, aim: Aim, run: fn(&Rig, u64) -> usize) -> Condition {
    Condition { name, aim, run }
}

pub const CONDITIONS: &[Condition] = &[
    condition("1 thread, idle", Exact, |rig, ns| rig.plain.threads(1, ns, Program::one_by_one)),
    condition("1 thread, busy", Exact, |rig, ns| rig.plain.threads(1, ns, Program::queued)),
    condition("2 threads", Honest, |rig, ns| rig.plain.threads(2, ns, Program::one_by_one)),
    condition("4 threads", Honest, |rig, ns| rig.plain.threads(4, ns, Program::one_by_one)),
    condition("8 threads", Close, |rig, ns| rig.plain.threads(8, ns, Program::one_by_one)),
    condition("8 threads, busy", Honest, |rig, ns| rig.plain.threads(8, ns, Program::queued)),
    condition("1 tracked, idle", Exact, |rig, ns| rig.tracked.threads(1, ns, Program::one_by_one)),
    condition("1 tracked, busy", Exact, |rig, ns| rig.tracked.threads(1, ns, Program::queued)),
    condition("2 tracked", Honest, |rig, ns| rig.tracked.threads(2, ns, Program::one_by_one)),
    condition("4 tracked", Honest, |rig, ns| rig.tracked.threads(4, ns, Program::one_by_one)),
    condition("8 tracked", NoWorseThanRaw, |rig, ns| {
        rig.tracked.threads(8, ns, Program::one_by_one)
    }),
    condition("beside 1 untimed thread", Honest, |rig, ns| rig.plain.beside_untimed(1, ns)),
    condition("beside 7 untimed threads", Honest, |rig, ns| rig.plain.beside_untimed(7, ns)),
    condition("after a 2 ms sleep", Honest, |rig, ns| rig.plain.after_sleeps(2, ns)),
    condition("after a 20 ms sleep", Honest, |rig, ns| rig.plain.after_sleeps(20, ns)),
    condition("one crowded core", Honest, |rig, ns| rig.plain.on_one_core(ns)),
    condition("under SIGSTOP", Honest, |rig, ns| rig.plain.stopped_often(ns)),
    condition("a full device", Honest, |rig, ns| rig.plain.on_a_full_device(ns)),
];

pub struct Rig {
    plain: Program,
    /// cudarc tracks its buffers across streams.
    tracked: Program,
}

impl Rig {
    pub fn new() -> Self {
        let rig = Self { plain: Program::new(false), tracked: Program::new(true) };
        gputime::calibrate(&rig.plain.streams[0]).unwrap();
        rig
    }
}

/// How many launches are queued at once on a busy stream.
const BATCH: usize = 200;

/// Makes so many launches of a given length, and returns how many.
type Work = fn(&Program, usize, &CudaStream, u64) -> usize;

struct Program {
    gpu: Gpu,
    streams: Vec<Arc<CudaStream>>,
}

/// Enough for a steady 99.9th percentile, among all the threads.
fn launches(ns: u64) -> usize {
    (1_000_000_000 / ns as usize).clamp(1000, 20_000)
}

/// Runs `work` while each of `count` other threads repeats `other` with its own index.
fn beside<T>(count: usize, other: impl Fn(usize) + Sync, work: impl FnOnce() -> T) -> T {
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        for index in 0..count {
            let (other, is_over) = (&other, &is_over);
            scope.spawn(move || {
                while !is_over.load(Relaxed) {
                    other(index);
                }
            });
        }
        let result = work();
        is_over.store(true, Relaxed);
        result
    })
}

impl Program {
    fn new(is_tracked: bool) -> Self {
        let gpu = Gpu::new().unwrap();
        if !is_tracked {
            unsafe { gpu.context.disable_event_tracking() };
        }
        let streams: Vec<_> = (0..8).map(|_| gpu.context.new_stream().unwrap()).collect();
        Self { gpu, streams }
    }

    /// Each thread has a stream of its own.
    fn threads(&self, threads: usize, ns: u64, work: Work) -> usize {
        let each = (launches(ns) / threads).next_multiple_of(BATCH);
        thread::scope(|scope| {
            let spawn = |stream| scope.spawn(move || work(self, each, stream, ns));
            let all: Vec<_> = self.streams[..threads].iter().map(|s| spawn(s)).collect();
            all.into_iter().map(|thread| thread.join().unwrap()).sum()
        })
    }

    fn one_by_one(&self, count: usize, stream: &CudaStream, ns: u64) -> usize {
        self.each_after(count, stream, ns, || ())
    }

    fn alone(&self, ns: u64) -> usize {
        self.one_by_one(launches(ns), &self.streams[0], ns)
    }

    fn each_after(&self, count: usize, stream: &CudaStream, ns: u64, before: impl Fn()) -> usize {
        for _ in 0..count {
            before();
            timed_spin(&self.gpu, stream, ns);
            stream.synchronize().unwrap();
        }
        count
    }

    fn queued(&self, count: usize, stream: &CudaStream, ns: u64) -> usize {
        for _ in 0..count / BATCH {
            bare_spin(&self.gpu, stream, 2_000_000);
            (0..BATCH).for_each(|_| timed_spin(&self.gpu, stream, ns));
            stream.synchronize().unwrap();
        }
        count
    }

    fn beside_untimed(&self, count: usize, ns: u64) -> usize {
        let untimed = |index: usize| {
            bare_spin(&self.gpu, &self.streams[index + 1], ns);
            self.streams[index + 1].synchronize().unwrap();
        };
        beside(count, untimed, || self.alone(ns))
    }

    fn after_sleeps(&self, ms: u64, ns: u64) -> usize {
        let sleep = || thread::sleep(Duration::from_millis(ms));
        self.each_after(1200 / ms as usize, &self.streams[0], ns, sleep)
    }

    /// One thread launches, and two others compete for its core.
    fn on_one_core(&self, ns: u64) -> usize {
        let crowd = || {
            // Threads inherit this.
            #[cfg(target_os = "linux")]
            unsafe {
                let mut cores = std::mem::zeroed();
                libc::CPU_SET(libc::sched_getcpu() as usize, &mut cores);
                assert_eq!(libc::sched_setaffinity(0, size_of_val(&cores), &cores), 0);
            }
            beside(2, |_| (), || self.alone(ns))
        };
        thread::scope(|scope| scope.spawn(crowd).join().unwrap())
    }

    fn stopped_often(&self, ns: u64) -> usize {
        // It ends, with this process running, when its input is closed.
        let script = "until read -t 0.002; [ $? -le 128 ]; do \
                      kill -STOP $PPID; read -t 0.001; kill -CONT $PPID; done";
        let mut shell = Command::new("bash");
        let mut shell = shell.args(["-c", script]).stdin(Stdio::piped()).spawn().unwrap();
        let launched = self.alone(ns);
        assert!(shell.wait().unwrap().success());
        launched
    }

    /// Every other launch follows a kernel on another stream that fills the device.
    fn on_a_full_device(&self, ns: u64) -> usize {
        let cores = self.gpu.context.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT).unwrap();
        let fills = AtomicBool::new(false);
        self.each_after(launches(ns) / 2, &self.streams[0], ns, || {
            self.streams[1].synchronize().unwrap();
            if fills.fetch_not(Relaxed) {
                fill(&self.gpu, &self.streams[1], 8 * cores as u32);
            }
        })
    }
}

#[gpu_timed]
fn fill(gpu: &Gpu, stream: &CudaStream, blocks: u32) {
    let config =
        LaunchConfig { grid_dim: (blocks, 1, 1), block_dim: (1024, 1, 1), shared_mem_bytes: 0 };
    unsafe { stream.launch_builder(&gpu.spin).arg(&100_000u64).launch(config) }.unwrap();
}
