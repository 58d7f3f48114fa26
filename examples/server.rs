//! What did each request to my server cost the GPU, and which were the slow ones?
//!
//! Requests are tasks that move between threads. With no argument there is no gputime layer, only
//! `fmt`, and each of a few requests logs one line when its work has finished.
//!
//! With a number, it serves that many and prints the table. Each takes about 1 ms of GPU time, but for
//! five whose prompts take 100 ms. This keeps those five in a timeline, and the report for `gputime top`:
//!
//! ```sh
//! GPUTIME_SLOW=50ms GPUTIME_TRACE=slow.json GPUTIME_JSON=run.json cargo run --release --example server 10000
//! ```

use std::error::Error;
use std::io::{IsTerminal, stdout};
use std::sync::Arc;
use std::time::{Duration, Instant};

use cudarc::driver::{CudaStream, DriverError, PushKernelArg};
use gputime::gpu_timed;
use gputime_testkit::{Gpu, ONE_THREAD};
use tokio::task::{JoinSet, block_in_place, yield_now};

const STREAMS: u64 = 3;
const PROMPT_TOKEN_NS: u64 = 1_000;
const STEP_NS: u64 = 100_000;

#[gpu_timed(level = "debug")]
fn prefill(gpu: &Gpu, stream: &CudaStream, prompt: u64) -> Result<(), DriverError> {
    let ns = prompt * PROMPT_TOKEN_NS;
    // SAFETY: `spin` takes one `u64`, and touches no memory.
    unsafe { stream.launch_builder(&gpu.spin).arg(&ns).launch(ONE_THREAD) }.map(drop)
}

#[gpu_timed(level = "debug")]
fn decode(gpu: &Gpu, stream: &CudaStream) -> Result<(), DriverError> {
    // SAFETY: as above.
    unsafe { stream.launch_builder(&gpu.spin).arg(&STEP_NS).launch(ONE_THREAD) }.map(drop)
}

#[gpu_timed(fields(id = id, prompt = prompt))]
async fn request(gpu: &Gpu, stream: &CudaStream, id: u64, prompt: u64) -> Result<(), DriverError> {
    prefill(gpu, stream, prompt)?;
    for _ in 0..8 {
        decode(gpu, stream)?;
        // Other requests run meanwhile, and this one may resume on another thread.
        yield_now().await;
    }
    block_in_place(|| stream.synchronize())
}

#[tokio::main(worker_threads = 2)]
async fn main() -> Result<(), Box<dyn Error>> {
    let count = std::env::args().nth(1).map(|count| count.parse::<u64>()).transpose()?;
    let _report = count.map(|_| gputime::init());
    if count.is_none() {
        tracing_subscriber::fmt().with_ansi(stdout().is_terminal()).init();
    }
    let gpu = Arc::new(Gpu::new()?);
    println!("{}", gpu.banner());

    let is_long = move |id| count.is_some_and(|count| (1..=5).any(|n| id == count * n / 6));
    let (count, began, mut workers) = (count.unwrap_or(6), Instant::now(), JoinSet::new());
    for first in 0..STREAMS {
        let (stream, gpu) = (gpu.context.new_stream()?, Arc::clone(&gpu));
        workers.spawn(async move {
            for id in (first..count).step_by(STREAMS as usize) {
                let prompt = if is_long(id) { 100_000 } else { 100 + id * 37 % 200 };
                request(&gpu, &stream, id, prompt).await?;
            }
            Ok::<_, DriverError>(())
        });
    }
    for outcome in workers.join_all().await {
        outcome?;
    }
    println!("{count} requests in {:.4} s", began.elapsed().as_secs_f64());

    // The last requests have returned, but may not have been logged.
    if !gputime::flush(Duration::from_secs(5)).complete {
        return Err("some requests were not logged in time".into());
    }
    Ok(())
}
