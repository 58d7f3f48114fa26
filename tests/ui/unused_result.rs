#![deny(unused_must_use)]

use std::sync::Arc;

use cudarc::driver::CudaStream;
use gputime::gpu_timed;

#[gpu_timed]
fn ignores_results(stream: &Arc<CudaStream>) {
    stream.synchronize();
    stream.clone_htod(&[1]);
}

fn main() {}
