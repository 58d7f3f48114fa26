//! What did each request to my server cost the GPU?
//!
//! Requests are tasks that share threads and streams. There is no gputime layer here, only `fmt`:
//! each request logs one line when its work has finished, with its own GPU time and span fields.
//! Each token takes 1 ms of GPU time.

use std::error::Error;
use std::io::{IsTerminal, stdout};
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::{CudaStream, DriverError, PushKernelArg};
use gputime::gpu_timed;
use gputime_testkit::{Gpu, ONE_THREAD};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tracing::{Instrument, info_span};

const TOKEN_NS: u64 = 1_000_000;

#[gpu_timed(fields(tokens = tokens))]
async fn generate(
    gpu: &Gpu,
    stream: &Mutex<Arc<CudaStream>>,
    tokens: u64,
) -> Result<(), DriverError> {
    for _ in 0..tokens {
        {
            // Without the lock, another thread's launch could fall between this one's events.
            let turn = stream.lock().await;
            // The attribute knows a stream by its type, and does not see through this guard.
            let stream: &CudaStream = &turn;
            // SAFETY: `spin` takes one `u64`, and touches no memory.
            unsafe { stream.launch_builder(&gpu.spin).arg(&TOKEN_NS).launch(ONE_THREAD) }?;
        }
        // Other requests run meanwhile, and this one may resume on another thread.
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    Ok(())
}

#[tokio::main(worker_threads = 2)]
async fn main() -> Result<(), Box<dyn Error>> {
    let gpu = Arc::new(Gpu::new()?);
    println!("{}", gpu.banner());
    tracing_subscriber::fmt().with_ansi(stdout().is_terminal()).init();

    let streams = (0..3).map(|_| gpu.context.new_stream().map(Mutex::new).map(Arc::new));
    let streams = streams.collect::<Result<Vec<_>, _>>()?;
    let users = ["ada", "grace", "edsger", "barbara", "donald", "frances"];
    let mut requests = JoinSet::new();
    for ((number, user), stream) in (1..).zip(users).zip(streams.iter().cycle()) {
        let (gpu, stream) = (Arc::clone(&gpu), Arc::clone(stream));
        let request = async move { generate(&gpu, &stream, 2 * number).await };
        requests.spawn(request.instrument(info_span!("request", number, user)));
    }
    for outcome in requests.join_all().await {
        outcome?;
    }

    // The last requests have returned, but their work is still on the GPU.
    if !gputime::flush(Duration::from_secs(5)).complete {
        return Err("some requests were not logged in time".into());
    }
    Ok(())
}
