//! How does GPU time get into my logs? A line for each call, and the table too.
//!
//! `cargo run --example logging`, with `-- --json` for JSON lines. `RUST_LOG=info,gputime::op=trace`
//! adds a line for each operation.

use std::error::Error;

use cudarc::driver::{DriverError, PushKernelArg};
use gputime::gpu_timed;
use gputime_testkit::{Gpu, ONE_THREAD};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

#[gpu_timed(fields(tokens = tokens))]
fn decode(gpu: &Gpu, tokens: u64) -> Result<(), DriverError> {
    let ns = tokens * 100_000;
    // SAFETY: the kernel takes one `u64`.
    unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&ns).launch(ONE_THREAD) }?;
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let gpu = Gpu::new()?;
    println!("{}", gpu.banner());

    let is_json = std::env::args().any(|argument| argument == "--json");
    let log = if is_json { fmt::layer().json().boxed() } else { fmt::layer().boxed() };
    // The filter goes on the log alone, so that gputime's layer still sees every operation.
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info"));
    let (timing, handle) = gputime::layer();
    tracing_subscriber::registry().with(timing).with(log.with_filter(filter)).init();

    for (id, tokens) in [(1, 10), (2, 40), (3, 20)] {
        tracing::info_span!("request", id).in_scope(|| decode(&gpu, tokens))?;
    }
    eprint!("{}", handle.report());
    Ok(())
}
