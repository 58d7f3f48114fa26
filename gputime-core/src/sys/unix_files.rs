//! Files on Linux and macOS.

use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::Instant;

/// Neither this nor a write waits for a pipe's reader: each gives `WouldBlock`.
pub(crate) fn open_at_once(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
    options.custom_flags(libc::O_NONBLOCK).open(path).map_err(|error| {
        let is_pipe = path.metadata().is_ok_and(|found| found.file_type().is_fifo());
        let lacks_reader = is_pipe && error.raw_os_error() == Some(libc::ENXIO);
        if lacks_reader { ErrorKind::WouldBlock.into() } else { error }
    })
}

/// No reader shuts a writer out here.
pub(crate) fn past_readers(
    _deadline: Instant,
    open: impl Fn() -> io::Result<File>,
) -> io::Result<File> {
    open()
}

/// Without the lock on it, which a thread that is exiting may hold.
pub(crate) fn unlocked_stderr() -> io::Result<impl Write> {
    io::stderr().as_fd().try_clone_to_owned().map(File::from)
}

/// A lock on the file itself, so that a killed process leaves nothing beside it.
#[derive(Default)]
pub(crate) struct FileLock(Option<File>);

impl FileLock {
    /// Locks the file that is at `path` now, if there is one. False if another process has it.
    pub(crate) fn keep(&mut self, path: &Path) -> bool {
        let identity = |found: io::Result<Metadata>| {
            found.ok().filter(Metadata::is_file).map(|found| (found.dev(), found.ino()))
        };
        let is_at_path = |file: &File| identity(file.metadata()) == identity(path.metadata());
        if identity(path.metadata()).is_none() || self.0.as_ref().is_some_and(is_at_path) {
            return true;
        }
        // NFS locks only a file that is open for writing.
        let Ok(file) = open_at_once(File::options().write(true), path) else {
            return true;
        };
        // Its owner may have replaced it, and let go of this one, since it was opened.
        self.0 = Some(file).filter(|file| try_lock(file) && is_at_path(file));
        self.0.is_some()
    }

    /// Moves the lock to `file`, which `rename` puts in the place of the locked one. No reader
    /// can hold that up.
    pub(crate) fn pass_to(
        &mut self,
        file: File,
        _deadline: Instant,
        rename: impl Fn() -> io::Result<()>,
    ) -> io::Result<()> {
        try_lock(&file);
        rename().map(|()| self.0 = Some(file))
    }
}

/// True also on a file system that has no locks.
fn try_lock(file: &File) -> bool {
    // SAFETY: it takes only numbers.
    let status = unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) };
    status == 0 || io::Error::last_os_error().kind() != ErrorKind::WouldBlock
}
