//! No subscriber of the program's own.

mod work;

fn main() {
    let _report = gputime::init();
    work::run();
}
