//! Should I use the CPU clock or the wall clock, and does start-up belong in a speed-up?
//!
//! `cpu` adds the thread's CPU time, which leaves out the 100 ms that the first call sleeps as if
//! it were loading a model. That call is kept apart from the steady state, and the totals still
//! include it: quote whichever your users will meet.

use std::error::Error;
use std::sync::Once;
use std::time::Duration;

use cudarc::driver::{DriverError, PushKernelArg};
use gputime::gpu_timed;
use gputime_testkit::{Gpu, ONE_THREAD};

#[gpu_timed(cpu)]
fn infer(gpu: &Gpu) -> Result<(), DriverError> {
    static LOAD: Once = Once::new();
    LOAD.call_once(|| std::thread::sleep(Duration::from_millis(100)));
    // SAFETY: `spin` takes one `u64`, and touches no memory.
    unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&1_000_000u64).launch(ONE_THREAD) }?;
    gpu.stream.synchronize()
}

fn main() -> Result<(), Box<dyn Error>> {
    let gpu = Gpu::new()?;
    println!("{}", gpu.banner());
    let guard = gputime::init();

    for _ in 0..20 {
        infer(&gpu)?;
    }

    let report = guard.handle().ok_or("another subscriber is set")?.report();
    if let Some(row) = report.function("infer")
        && let (Some(cpu_ns), Some(first), Some(later)) = (row.cpu_ns, row.first, &row.latency)
    {
        let time = Duration::from_nanos;
        println!("Wall clock {:.1?}, CPU clock {:.1?}.", time(row.host_ns), time(cpu_ns));
        println!("First call {:.1?}, later ones {:.1?}.", time(first.total_ns), time(later.p50_ns));
    }
    Ok(())
}
