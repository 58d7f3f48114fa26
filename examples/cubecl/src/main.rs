//! Two functions of different cost, whose kernels CubeCL launches from a thread of its own.
//!
//! That thread launches in batches, after the caller has moved on, so nothing in a launch says who
//! asked for it. [`for_this_call`] has the thread work for the caller.

use std::thread;

use cubecl::cuda::{CudaDevice, CudaRuntime};
use cubecl::prelude::*;
use cubecl::server::Handle;
use gputime::report::OpKind;
use gputime::{CallHandle, Engine, gpu_timed};

type Client = ComputeClient<CudaRuntime>;

const LENGTH: usize = 1 << 20;
const BLOCK: u32 = 256;
const CALLS: u64 = 50;

/// Runs `work` on CubeCL's thread, as a part of the innermost timed call. It blocks until the work
/// has been launched, and does not wait for the GPU.
fn for_this_call(client: &Client, work: impl FnOnce() + Send) {
    let call = CallHandle::current();
    client.exclusive(|| call.in_scope(work)).expect("CubeCL's thread is running");
}

#[cube]
fn stir(values: &mut Array<f32>, rounds: u32) {
    let mut value = values[ABSOLUTE_POS];
    for _ in 0..rounds {
        value = value.sin() + 1.0;
    }
    values[ABSOLUTE_POS] = value;
}

#[cube(launch)]
fn light_kernel(values: &mut Array<f32>) {
    stir(values, 200);
}

#[cube(launch)]
fn heavy_kernel(values: &mut Array<f32>) {
    stir(values, 800);
}

fn blocks() -> CubeCount {
    CubeCount::Static(LENGTH as u32 / BLOCK, 1, 1)
}

fn array(values: &Handle) -> ArrayArg<CudaRuntime> {
    // SAFETY: every buffer here has that length.
    unsafe { ArrayArg::from_raw_parts(values.clone(), LENGTH) }
}

#[gpu_timed]
fn light(client: &Client, values: &Handle) {
    for_this_call(client, || {
        light_kernel::launch(client, blocks(), CubeDim::new_1d(BLOCK), array(values));
    });
}

#[gpu_timed]
fn heavy(client: &Client, values: &Handle) {
    for_this_call(client, || {
        heavy_kernel::launch(client, blocks(), CubeDim::new_1d(BLOCK), array(values));
    });
}

fn take_turns(functions: &[fn(&Client, &Handle)]) {
    let client = CudaRuntime::client(&CudaDevice::default());
    let values = client.create_from_slice(f32::as_bytes(&vec![0.0; LENGTH]));
    for _ in 0..CALLS {
        functions.iter().for_each(|function| function(&client, &values));
    }
    client.read_one(values).expect("the kernels ran");
}

fn main() {
    let timing = gputime::builder().engine(Engine::Cupti).init();
    if std::env::args().any(|argument| argument == "--two-threads") {
        thread::scope(|scope| {
            scope.spawn(|| take_turns(&[light]));
            scope.spawn(|| take_turns(&[heavy]));
        });
    } else {
        take_turns(&[light, heavy]);
    }

    let report = timing.handle().expect("there is no other subscriber").report();
    for function in ["light", "heavy"] {
        let operations = report.operations.iter().flatten();
        let kernels: Vec<_> = operations
            .filter(|op| op.kind == OpKind::Kernel && op.function.ends_with(function))
            .map(|op| (op.name.starts_with(function), op.count))
            .collect();
        assert_eq!(
            kernels,
            [(true, CALLS)],
            "`{function}` should have its own kernels, and no others"
        );
    }
}
