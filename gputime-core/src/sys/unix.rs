//! Linux and macOS.

use std::ffi::{CStr, OsStr, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::thread::{Builder, JoinHandle};
use std::{env, fs, io};

use libloading::Library;

use crate::base::Nanos;

/// In the order that cudarc tries them. The last is the one that every installation has.
pub(crate) const DRIVER_NAMES: &[&str] = &["libcuda.so", "libcuda.so.1"];
/// The names by which the loader may know CUPTI, newest first.
pub(crate) const CUPTI_NAMES: &[&str] = &["libcupti.so.13", "libcupti.so.12"];

/// On macOS, `CLOCK_MONOTONIC` has whole microseconds only.
#[cfg(target_vendor = "apple")]
const MONOTONIC: libc::clockid_t = libc::CLOCK_UPTIME_RAW;
#[cfg(not(target_vendor = "apple"))]
const MONOTONIC: libc::clockid_t = libc::CLOCK_MONOTONIC;

fn read(clock: libc::clockid_t) -> Nanos {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes one `timespec`.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as Nanos * 1_000_000_000 + time.tv_nsec as Nanos
}

/// The host's monotonic clock. It is never zero.
pub(crate) fn now() -> Nanos {
    read(MONOTONIC)
}

/// The CPU time that this thread has used.
pub(crate) fn thread_cpu_time() -> Nanos {
    read(libc::CLOCK_THREAD_CPUTIME_ID)
}

/// As the system knows it, so a thread of a C++ library has one too.
pub(crate) fn thread_name() -> Option<String> {
    let mut name = [0u8; 64];
    // SAFETY: it writes no more than the length that it is given.
    unsafe { libc::pthread_getname_np(libc::pthread_self(), name.as_mut_ptr().cast(), name.len()) };
    Some(CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy().into_owned())
}

pub(crate) fn host_name() -> String {
    let mut name = [0u8; 256];
    // SAFETY: it writes no more than the length that it is given, which leaves a zero at the end.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
}

/// Gives the whole pages within some spare memory back to the system.
pub(super) fn discard<T>(spare: &mut [MaybeUninit<T>]) {
    /// A multiple of any size of page.
    const PAGES: usize = 64 << 10;
    let (start, bytes) = (spare.as_mut_ptr().cast::<u8>(), size_of_val(spare));
    let skipped = start.align_offset(PAGES);
    let whole = bytes.saturating_sub(skipped) / PAGES * PAGES;
    if whole > 0 {
        // SAFETY: the pages lie within the slice, whose contents do not matter.
        unsafe { libc::madvise(start.add(skipped).cast(), whole, libc::MADV_DONTNEED) };
    }
}

/// The library of that name, if the process has loaded it already.
pub(crate) fn loaded_library(name: &str) -> Option<Library> {
    let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD;
    // SAFETY: with `RTLD_NOLOAD` no initialiser runs.
    unsafe { libloading::os::unix::Library::open(Some(name), flags) }.ok().map(Library::from)
}

/// The file of the library that holds `symbol`, which is never closed.
pub(crate) fn file_of(symbol: *const c_void) -> Option<PathBuf> {
    let mut found = MaybeUninit::zeroed();
    // SAFETY: it only compares the address. If it succeeds, the name is a C string.
    let name = unsafe {
        (libc::dladdr(symbol, found.as_mut_ptr()) != 0)
            .then(|| CStr::from_ptr(found.assume_init().dli_fname))?
    };
    fs::canonicalize(OsStr::from_bytes(name.to_bytes())).ok()
}

pub(crate) fn is_cupti(file: &str) -> bool {
    CUPTI_NAMES.contains(&file)
}

/// Where CUPTI may be: under the given toolkits and Python environments, and then the usual ones.
pub(crate) fn cupti_folders(given: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let user = env::var_os("HOME").map(|home| Path::new(&home).join(".local"));
    let system = ["/usr/local/cuda", "/opt/cuda", "/usr/local"].map(PathBuf::from);
    let mut folders = Vec::new();
    for root in given.chain(user).chain(system) {
        let children = |folder| fs::read_dir(root.join(folder)).into_iter().flatten().flatten();
        folders.extend(["extras/CUPTI/lib64", "lib64", "lib"].map(|folder| root.join(folder)));
        folders.extend(children("targets").map(|target| target.path().join("lib")));
        let is_python = |entry: &fs::DirEntry| entry.file_name().as_bytes().starts_with(b"python3");
        for python in children("lib").filter(is_python) {
            for packages in ["site-packages", "dist-packages"] {
                let nvidia = python.path().join(packages).join("nvidia");
                folders.extend(["cu13/lib", "cuda_cupti/lib"].map(|folder| nvidia.join(folder)));
            }
        }
    }
    folders
}

/// `in_child` may only use atomics.
pub(crate) fn on_fork(in_child: extern "C" fn()) {
    // SAFETY: the handler is a plain function, and atomics are allowed after a fork.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

/// Starts a thread that takes none of the program's signals. A new thread starts with the mask of
/// its maker, so there is no moment at which it is open to them.
pub(crate) fn spawn(
    builder: Builder,
    run: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    // SAFETY: all zeroes are a valid `sigset_t`, and each call reads or writes whole ones.
    let before = unsafe {
        let (mut blocked, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut blocked);
        // A thread raises these against itself. Blocked, they would kill without the handler.
        for fault in [SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP] {
            libc::sigdelset(&mut blocked, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
        before
    };
    #[cfg(target_os = "linux")]
    let thread = super::linux::spawn(builder, run);
    #[cfg(not(target_os = "linux"))]
    let thread = builder.spawn(run);
    // SAFETY: it reads one `sigset_t`.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut()) };
    thread
}

/// Other threads go on while exit handlers run.
pub(super) fn is_last_thread() -> bool {
    false
}
