//! A library's function that is timed only for users who ask, as the manual shows.

#[cfg_attr(feature = "gputime", gputime::gpu_timed)]
fn forward() {}

fn main() {
    #[cfg(feature = "gputime")]
    let _report = gputime::init();
    forward();
}
