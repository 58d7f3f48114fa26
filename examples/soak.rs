//! Can I leave timing on for good?
//!
//! Eight threads, each with its own stream, make ten million timed launches, or as many as the
//! argument says. This fails unless memory is flat after warm-up, every launch is counted once, and
//! the kernels' known time lies between the total and the total less its doubt.
//!
//! Where the threads outrun the collector, as on a machine with few cores, gputime would drop the
//! newest calls and count them as lost. So they pause while it is behind, and say how often.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use cudarc::driver::{CudaStream, DriverError, PushKernelArg};
use gputime::gpu_timed;
use gputime_testkit::{Gpu, ONE_THREAD, resident_bytes};

const THREADS: u64 = 8;
const STAGES: u64 = 10;
const WARM_UP_STAGES: u64 = 3;
/// A leak of 3 bytes a launch exceeds this in a full run.
const ALLOWED_GROWTH_MIB: f64 = 16.0;
const BURST: u64 = 250;
const KERNEL_NS: u64 = 20_000;
/// How far a measured reading may be from the truth.
const ALLOWED_ERROR_NS: u64 = 5_000;
/// Far under the default cap, so that even a short run reaches its peak memory during warm-up.
const PAUSE_AT_PENDING: u64 = 4_000;

#[gpu_timed]
fn launch(gpu: &Gpu, stream: &Arc<CudaStream>) -> Result<(), DriverError> {
    // SAFETY: `spin` takes one `u64`, and touches no memory.
    unsafe { stream.launch_builder(&gpu.spin).arg(&KERNEL_NS).launch(ONE_THREAD) }.map(drop)
}

/// One of `parts` shares, which add up to `total` exactly.
fn share(total: u64, parts: u64, index: u64) -> u64 {
    total / parts + u64::from(index < total % parts)
}

fn main() -> Result<(), Box<dyn Error>> {
    let launches = match std::env::args().nth(1).map(|count| count.parse()) {
        None => 10_000_000,
        Some(Ok(count @ 1..)) => count,
        Some(_) => return Err("usage: soak [LAUNCHES], a whole number above zero".into()),
    };
    let gpu = Gpu::new()?;
    println!("{}", gpu.banner());
    let guard = gputime::init();
    let handle = guard.handle().ok_or("another subscriber is set")?;
    gputime::calibrate(&gpu.stream)?;

    let streams = (0..THREADS).map(|_| gpu.context.new_stream()).collect::<Result<Vec<_>, _>>()?;
    let (start, done) = (Instant::now(), AtomicU64::new(0));
    let (mut warm_mib, mut peak_mib) = (0f64, 0f64);
    let pauses: u64 = thread::scope(|scope| {
        let (gpu, done) = (&gpu, &done);
        let spawn = |(index, stream)| {
            scope.spawn(move || work(gpu, stream, share(launches, THREADS, index), done))
        };
        let workers: Vec<_> = (0..).zip(&streams).map(spawn).collect();
        for stage in 1..=STAGES {
            while done.load(Relaxed) < launches / STAGES * stage
                && !workers.iter().all(|worker| worker.is_finished())
            {
                thread::sleep(Duration::from_millis(10));
            }
            let (count, mib) = (done.load(Relaxed), resident_bytes() as f64 / f64::from(1 << 20));
            println!("{count:>10} launches {:>7.1?} {mib:>7.1} MiB resident", start.elapsed());
            peak_mib = peak_mib.max(mib);
            if stage == WARM_UP_STAGES {
                warm_mib = peak_mib;
            }
        }
        workers
            .into_iter()
            .map(|worker| worker.join().expect("no worker panics"))
            .sum::<Result<_, _>>()
    })?;

    gputime::flush(Duration::from_secs(30));
    let report = handle.report();
    let row = report.function("launch").ok_or("no launch was reported")?;
    let (calls, most) = (row.calls, row.gpu_ns.ok_or("no launch has a time")? / launches);
    let least = most.saturating_sub(row.doubt_ns / launches);
    let operations: u64 = report.operations.iter().flatten().map(|op| op.count).sum();
    let (lost, pending, growth) = (report.lost, report.pending, peak_mib - warm_mib);
    println!("{calls} calls, {operations} operations, {lost} lost, {pending} pending.");
    println!("A kernel of {KERNEL_NS} ns took between {least} and {most} ns, on average.");
    println!("The threads paused {pauses} times for the collector.");
    println!("Memory grew by {growth:.1} MiB after warm-up.");
    if (calls, operations, lost, pending) != (launches, launches, 0, 0) {
        return Err(format!("not all {launches} launches were counted exactly once").into());
    }
    if most + ALLOWED_ERROR_NS < KERNEL_NS || least > KERNEL_NS + ALLOWED_ERROR_NS {
        return Err("the kernels' time is wrong".into());
    }
    if growth > ALLOWED_GROWTH_MIB {
        return Err(format!("memory grew by more than {ALLOWED_GROWTH_MIB} MiB").into());
    }
    Ok(())
}

/// Returns how often it paused.
fn work(
    gpu: &Gpu,
    stream: &Arc<CudaStream>,
    launches: u64,
    done: &AtomicU64,
) -> Result<u64, DriverError> {
    let mut pauses = 0;
    for count in 1..=launches {
        launch(gpu, stream)?;
        done.fetch_add(1, Relaxed);
        while count % BURST == 0 && gputime::flush(Duration::ZERO).pending > PAUSE_AT_PENDING {
            pauses += 1;
            thread::sleep(Duration::from_millis(10));
        }
    }
    stream.synchronize().map(|()| pauses)
}
