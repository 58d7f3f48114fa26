//! Writes to what may be a pipe, whose reader may never come or may stop reading.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::sys;

const PATIENCE: Duration = Duration::from_secs(2);
const REST: Duration = Duration::from_micros(200);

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

fn patiently<T>(attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let is_unread = |error: &io::Error| error.kind() == ErrorKind::WouldBlock;
    match sys::retry_while(is_unread, REST, Instant::now() + PATIENCE, attempt) {
        Err(error) if is_unread(&error) => {
            Err(io::Error::other(format!("nothing read it for {PATIENCE:?}")))
        }
        done => done,
    }
}
