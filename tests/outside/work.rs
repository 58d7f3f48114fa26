//! Three timed calls, each of which launches a kernel of 2 ms.

use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaFunction, CudaStream, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;
use gputime::gpu_timed;

struct Model {
    stream: Arc<CudaStream>,
    kernel: CudaFunction,
}

impl Model {
    #[gpu_timed]
    fn step(&self, ns: u64) {
        let mut launch = self.stream.launch_builder(&self.kernel);
        launch.arg(&ns);
        unsafe { launch.launch(LaunchConfig::for_num_elems(1)) }.unwrap();
        self.stream.synchronize().unwrap();
    }
}

pub fn run() {
    let context = CudaContext::new(0).unwrap();
    let module = context.load_module(Ptx::from_src(include_str!("timing.ptx"))).unwrap();
    let kernel = module.load_function("spin").unwrap();
    let model = Model { stream: context.default_stream(), kernel };
    (0..3).for_each(|_| model.step(2_000_000));
}
