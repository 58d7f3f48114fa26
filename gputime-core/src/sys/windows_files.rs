//! Files on Windows.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use super::retry_while;

const FILE_FLAG_DELETE_ON_CLOSE: u32 = 0x0400_0000;
const ERROR_SHARING_VIOLATION: i32 = 32;
const REST: Duration = Duration::from_millis(1);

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
        !opened.is_err_and(|error| is_not_shared(&error))
    }

    /// Keeps the lock while `rename` puts `file` in the place of the locked one. It waits for
    /// readers as [`past_readers`] does.
    pub(crate) fn pass_to(
        &mut self,
        file: File,
        deadline: Instant,
        rename: impl Fn() -> io::Result<()>,
    ) -> io::Result<()> {
        drop(file);
        // An open file gives the same error as one that may not be deleted.
        let is_open =
            |error: &io::Error| error.kind() == ErrorKind::PermissionDenied || is_not_shared(error);
        retry_while(is_open, REST, deadline, rename)
    }
}

/// Opens a file that a reader may have shut writers out of. After `deadline` it gives `WouldBlock`.
pub(crate) fn past_readers(
    deadline: Instant,
    open: impl Fn() -> io::Result<File>,
) -> io::Result<File> {
    retry_while(is_not_shared, REST, deadline, open)
}

fn is_not_shared(error: &io::Error) -> bool {
    error.raw_os_error() == Some(ERROR_SHARING_VIOLATION)
}
