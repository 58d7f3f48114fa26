//! Gives each file one writer.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use super::Place;
use crate::base::{lock, warn};
use crate::sys::FileLock;

/// Processes in containers may all have one id.
const MOST_NAMES: u32 = 4096;

/// A process's hold on a path. The system ends it with the process, however that ends.
pub(crate) struct Claim {
    wanted: PathBuf,
    path: PathBuf,
    names: u32,
    pub(super) lock: FileLock,
}

impl Claim {
    /// It holds nothing yet.
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { wanted: path.clone(), path, names: 0, lock: FileLock::default() }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Takes hold of the file that `open` makes or finds. If another live process has it, this one
    /// says so and moves to a name of its own.
    pub(crate) fn hold<T>(&mut self, open: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
        let (first, mut opened) = (self.names, open(&self.path)?);
        while !self.lock.keep(&self.path) {
            self.names += 1;
            if self.names > MOST_NAMES {
                return Err(io::Error::other("other processes have all the names beside it"));
            }
            self.path = beside(&self.wanted, self.names);
            opened = open(&self.path)?;
        }
        if self.names > first {
            warn(format_args!(
                "another process is writing {:?}, so this one writes {:?}. Put %p or %q{{RANK}} in \
                 the path to give each its own",
                self.wanted, self.path
            ));
        }
        Ok(opened)
    }
}

/// For `run.json`, first `run.PID.json` and then `run.PID-2.json`.
fn beside(path: &Path, number: u32) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!(".{}", std::process::id()));
    if number > 1 {
        name.push(format!("-{number}"));
    }
    if let Some(extension) = path.extension() {
        name.push(".");
        name.push(extension);
    }
    path.with_file_name(name)
}

/// The writers within this process. A variable gives every layer the same path, so they share one.
pub(crate) struct Files<T>(Mutex<Vec<(PathBuf, Weak<Mutex<T>>)>>);

impl<T> Files<T> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub(crate) fn writer(&self, place: Place, new: impl FnOnce(Place) -> T) -> Arc<Mutex<T>> {
        let (path, mut writers) = (place.path(), lock(&self.0));
        writers.retain(|(_, writer)| writer.strong_count() > 0);
        let known = writers.iter().find(|(known, _)| *known == path);
        known.and_then(|(_, writer)| writer.upgrade()).unwrap_or_else(|| {
            let writer = Arc::new(Mutex::new(new(place)));
            writers.push((path, Arc::downgrade(&writer)));
            writer
        })
    }

    pub(crate) fn has_any(&self) -> bool {
        lock(&self.0).iter().any(|(_, writer)| writer.strong_count() > 0)
    }
}
