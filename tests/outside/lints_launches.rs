//! Launches that are clean under pedantic clippy without the attribute, and must be with it.

#![allow(dead_code)]

use cudarc::driver::{
    CudaFunction, CudaGraph, CudaStream, DriverError, LaunchArgs, LaunchConfig, PushKernelArg,
};
use gputime::gpu_timed;

fn push(launch: &mut LaunchArgs<'_>) {
    launch.arg(&1);
}

#[gpu_timed]
fn launches(stream: &CudaStream, kernel: &CudaFunction) -> Result<(), DriverError> {
    let config = LaunchConfig::for_num_elems(1);
    unsafe { stream.launch_builder(kernel).arg(&1).launch(config) }?;

    let mut launch = stream.launch_builder(kernel);
    launch.arg(&1);
    push(&mut launch);
    push(launch.arg(&2));
    unsafe { launch.launch_cooperative(config) }?;

    (0..2).try_for_each(|_| unsafe { stream.launch_builder(kernel).launch(config) }.map(drop))
}

#[gpu_timed]
async fn replay(graph: &CudaGraph, launch: &mut LaunchArgs<'_>) -> Result<(), DriverError> {
    std::future::ready(()).await;
    unsafe { launch.launch(LaunchConfig::for_num_elems(1)) }?;
    graph.launch()
}

#[gpu_timed]
fn on_element(streams: &[&CudaStream], kernel: &CudaFunction) -> Result<(), DriverError> {
    unsafe { streams[0].launch_builder(kernel).launch(LaunchConfig::for_num_elems(1)) }.map(drop)
}

fn main() {}
