//! A file that is replaced in one step, so that neither a reader nor a kill finds half of it.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::{Claim, open_or_give_up, write_or_give_up};
use crate::sys;

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

pub(crate) struct WholeFile {
    claim: Claim,
    /// It is a pipe, a device or one of the program's own descriptors, and so cannot be replaced.
    pub(crate) is_stream: bool,
}

impl WholeFile {
    /// A link stays a link: it is its target that is replaced.
    pub(crate) fn new(path: PathBuf) -> Self {
        let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
        let links = std::iter::successors(Some(path.clone()), follow).take(MOST_LINKS);
        let is_descriptor =
            |path: PathBuf| path.starts_with("/proc") || path.starts_with("/dev/fd");
        let is_stream = links.clone().any(is_descriptor)
            || path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
        let target = links.last().filter(|_| !is_stream).unwrap_or(path);
        Self { claim: Claim::new(target), is_stream }
    }

    pub(crate) fn path(&self) -> &Path {
        self.claim.path()
    }

    /// If it fails, the file is as it was. `patience` is for a reader that is in the way.
    pub(crate) fn replace(&mut self, text: &[u8], patience: Duration) -> io::Result<()> {
        let deadline = Instant::now() + patience;
        let open =
            |path: &Path| sys::past_readers(deadline, || File::options().write(true).open(path));
        // A file that may not be written is not to be replaced either.
        let old = self.claim.hold(|path| match open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            opened => Ok(Some(opened?.metadata()?.permissions())),
        })?;
        let path = self.path().to_owned();
        let name = format!(".gputime-{}-{:08x}.tmp", std::process::id(), fastrand::u32(..));
        let draft = path.with_file_name(name);
        let mut file = File::create_new(&draft)?;
        // Some file systems have none to set.
        let _ = old.map(|permissions| file.set_permissions(permissions));
        file.write_all(text)
            .and_then(|()| self.claim.lock.pass_to(file, deadline, || fs::rename(&draft, &path)))
            .inspect_err(|_| _ = fs::remove_file(&draft))
    }

    /// For a file that cannot be replaced.
    pub(crate) fn overwrite(&mut self, text: &[u8]) -> io::Result<()> {
        let file = match self.is_stream {
            true => open_or_give_up(self.path())?,
            false => self.claim.hold(open_or_give_up)?,
        };
        if file.metadata()?.is_file() {
            file.set_len(0)?;
        }
        write_or_give_up(&file, text)
    }
}

/// Whether a file that could not be replaced may yet be written: its folder is closed, or it is
/// mounted into a container by itself.
pub(crate) fn is_refusal(error: &io::Error) -> bool {
    use ErrorKind::{PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | ResourceBusy)
}

/// Whether a file could not be replaced because a reader on Windows has it open.
pub(crate) fn is_held(error: &io::Error) -> bool {
    error.kind() == ErrorKind::WouldBlock
}
