//! Trying a file again while another program is in the way.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

/// Sleeps for `rest` after each error that may pass. After `deadline` it gives `WouldBlock`.
pub(crate) fn retry_while<T>(
    may_pass: impl Fn(&io::Error) -> bool,
    rest: Duration,
    deadline: Instant,
    mut attempt: impl FnMut() -> io::Result<T>,
) -> io::Result<T> {
    loop {
        match attempt() {
            Err(error) if !may_pass(&error) => return Err(error),
            Err(_) if Instant::now() < deadline => std::thread::sleep(rest),
            Err(error) => return Err(io::Error::new(ErrorKind::WouldBlock, error)),
            done => return done,
        }
    }
}
