//! The CUPTI engine. The whole suite also runs under `GPUTIME_ENGINE=cupti`.

mod adoption;
mod attaching;
mod budget;
mod buffers;
mod captors;
mod failures;
mod graphs;
mod host_time;
mod kernels;
mod long_calls;
mod memory;
mod peers;
mod refusals;
mod resting;
mod spans;
mod windows;

use gputime::Engine;

const CUPTI: (&str, &str) = ("GPUTIME_ENGINE", "cupti");
const SPLIT: (&str, &str) = ("GPUTIME_SPLIT_GRAPHS", "on");
/// For a test that calls [`attach`] when it sees fit.
const LATE: &[(&str, &str)] = &[("GPUTIME_ENGINE", "")];
/// For a test that needs the simulator's controls, even where there is a GPU.
const SIMULATED: &[(&str, &str)] = &[CUPTI, ("GPUTIME_TEST_DRIVER", "sim"), ("GPUTIME_CUPTI", "")];

fn attach() {
    gputime::builder().engine(Engine::Cupti).apply();
}
