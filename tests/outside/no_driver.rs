//! A program that never loads a driver.

#[gputime::gpu_timed]
fn nap() {
    std::thread::sleep(std::time::Duration::from_millis(2));
}

fn main() {
    let _report = gputime::init();
    nap();
}
