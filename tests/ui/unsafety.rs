use cudarc::driver::{CudaFunction, CudaStream, LaunchConfig};
use gputime::gpu_timed;

#[gpu_timed]
fn launches(stream: &CudaStream, kernel: &CudaFunction, config: LaunchConfig) {
    stream.launch_builder(kernel).launch(config).unwrap();
}

fn main() {}
