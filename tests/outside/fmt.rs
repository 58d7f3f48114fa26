//! `fmt` alone.

mod work;

fn main() {
    tracing_subscriber::fmt::init();
    work::run();
    assert!(gputime::flush(std::time::Duration::from_secs(30)).complete);
}
