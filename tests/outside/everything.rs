//! Uses all that the feature `off` replaces, except what makes a report. It is built both ways.

mod work;

use std::hint::black_box;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use cudarc::driver::{CudaContext, CudaStream};
use gputime::{CallHandle, Engine, gpu_timed, region};
use tracing_subscriber::prelude::*;

const TARGET: &str = "model";

#[repr(C, packed)]
struct Packed(u8, u32);

struct Model {
    only_for_timing: Arc<CudaStream>,
}

#[gpu_timed(target = TARGET, stream = self.only_for_timing)]
impl Model {
    #[gpu_timed(fields(batch, ?shape), bytes = 4 * length, cpu)]
    fn forward(&self, shape: [u32; 2], length: usize) -> u32 {
        let call = CallHandle::current();
        drop(call.enter());
        std::thread::spawn(move || call.in_scope(|| black_box(2))).join().unwrap()
    }

    #[gpu_timed(fields(all = debug(&list)), bytes = list.into_iter().sum::<u8>(), flops = packed.1)]
    fn awkward(&self, list: Vec<u8>, packed: Packed) -> u8 {
        packed.0
    }

    #[gpu_timed(bytes = length, parent = None)]
    async fn later(&self, length: usize) {}
}

fn main() {
    let settings = gputime::builder().enabled(true).engine(Engine::Events).split_graphs(false);
    let settings = settings.sample(1).detach(false).max_pending(100).group_by("batch");
    drop(settings.clone().cupti_path("a").json("b").trace("c").spans("d").adopt(true));
    drop(settings.clone().budget(1.0).slow(Duration::ZERO));
    settings.clone().apply();
    let report = settings.init();
    assert!(report.handle().is_some());
    let (layer, _handle) = gputime::layer();
    drop(tracing_subscriber::registry().with(layer));
    gputime::set_enabled(true);
    gputime::window(Duration::ZERO);

    let stream = CudaContext::new(0).unwrap().default_stream();
    let _ = gputime::calibrate(&stream);
    let model = Model { only_for_timing: stream.clone() };
    let guard = region!("whole", stream);
    let sum = region!("part", stream, || model.forward([1, 2], 3) + model.awkward(vec![], Packed(1, 0)) as u32);
    assert!(pin!(model.later(1)).poll(&mut Context::from_waker(Waker::noop())).is_ready());
    drop(guard);
    work::run();
    let complete = gputime::flush(Duration::from_secs(30)).complete;
    println!("sum {sum}, complete {complete}, enabled {}", gputime::is_enabled());
}
