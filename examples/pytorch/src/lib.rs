//! A training loop in Rust, round the passes that `train.py` gives it.
//!
//! libtorch launches a backward pass from autograd's own thread while the caller blocks.
//! `GPUTIME_ADOPT=on` gives that work to `backward`.

use gputime::gpu_timed;

type Pass = extern "C" fn();

#[gpu_timed]
fn forward(pass: Pass) {
    pass();
}

#[gpu_timed]
fn backward(pass: Pass) {
    pass();
}

/// Trains for so many steps, and prints the table.
#[unsafe(no_mangle)]
pub extern "C" fn train(forward_pass: Pass, backward_pass: Pass, steps: u32) {
    let _report = gputime::init();
    for _ in 0..steps {
        forward(forward_pass);
        backward(backward_pass);
    }
}
