//! Writes to what may be a pipe, whose reader may never come or may stop reading.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::sys;

const PATIENCE: Duration = Duration::from_secs(2);

/// Opens or makes a file, and leaves what it holds.
pub(crate) fn open_or_give_up(path: &Path) -> io::Result<File> {
    patiently(|| sys::open_at_once(File::options().write(true).create(true), path))
}

/// For a file from [`open_or_give_up`].
pub(crate) fn write_or_give_up(mut file: &File, mut text: &[u8]) -> io::Result<()> {
    while !text.is_empty() {
        match patiently(|| file.write(text))? {
            0 => return Err(ErrorKind::WriteZero.into()),
            written => text = &text[written..],
        }
    }
    Ok(())
}

fn patiently<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let began = Instant::now();
    loop {
        match attempt() {
            Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
            Err(_) if began.elapsed() < PATIENCE => std::thread::sleep(Duration::from_micros(200)),
            Err(_) => return Err(io::Error::other(format!("nothing read it for {PATIENCE:?}"))),
            done => return done,
        }
    }
}
