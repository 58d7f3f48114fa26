//! Files on Windows.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

const FILE_FLAG_DELETE_ON_CLOSE: u32 = 0x0400_0000;
const ERROR_SHARING_VIOLATION: i32 = 32;
const PATIENCE: Duration = Duration::from_secs(2);

/// A pipe with no reader cannot be opened at all.
pub(crate) fn open_at_once(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
    options.open(path)
}

/// No exit handler runs while the program is in the middle of a line, and a console needs std's conversion.
pub(crate) fn unlocked_stderr() -> io::Result<impl Write> {
    Ok(io::stderr())
}

/// A file that is open cannot always be replaced, so the lock is a second file, which goes with the process.
#[derive(Default)]
pub(crate) struct FileLock(Option<File>);

impl FileLock {
    /// Locks `path`. False if another process has it.
    pub(crate) fn keep(&mut self, path: &Path) -> bool {
        if self.0.is_some() {
            return true;
        }
        let mut name = path.as_os_str().to_owned();
        name.push(".gputime-lock");
        let mut options = File::options();
        options.write(true).create(true).share_mode(0).custom_flags(FILE_FLAG_DELETE_ON_CLOSE);
        let opened = options.open(name).map(|file| self.0 = Some(file));
        !opened.is_err_and(|error| error.raw_os_error() == Some(ERROR_SHARING_VIOLATION))
    }

    /// Keeps the lock while `rename` puts `file` in the place of the locked one.
    pub(crate) fn pass_to(
        &mut self,
        file: File,
        rename: impl Fn() -> io::Result<()>,
    ) -> io::Result<()> {
        drop(file);
        // It is refused for as long as a reader has the file open.
        let began = Instant::now();
        loop {
            match rename() {
                Err(_) if began.elapsed() < PATIENCE => {
                    std::thread::sleep(Duration::from_millis(1))
                }
                done => return done,
            }
        }
    }
}
