//! Windows.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::thread::{Builder, JoinHandle};
use std::time::Instant;
use std::{env, io};

use libloading::Library;
use windows_sys::Win32::Foundation::{FILETIME, LocalFree};
use windows_sys::Win32::System::Threading::{
    GetCurrentThread, GetThreadDescription, GetThreadTimes,
};

use crate::base::Nanos;

pub(crate) const DRIVER_NAMES: &[&str] = &["nvcuda.dll"];
/// Each release has a name of its own, such as `cupti64_2025.3.1.dll`, so none can be asked for.
pub(crate) const CUPTI_NAMES: &[&str] = &[];

/// The host's monotonic clock. It is never zero.
pub(crate) fn now() -> Nanos {
    /// As on other systems, it starts well before the program does.
    const HOUR: Nanos = 3_600_000_000_000;
    static FIRST: LazyLock<Instant> = LazyLock::new(Instant::now);
    HOUR + FIRST.elapsed().as_nanos() as Nanos
}

/// The CPU time that this thread has used, in whole ticks of the scheduler.
pub(crate) fn thread_cpu_time() -> Nanos {
    let [mut made, mut ended, mut kernel, mut user] = [FILETIME::default(); 4];
    // SAFETY: it writes four times.
    unsafe { GetThreadTimes(GetCurrentThread(), &mut made, &mut ended, &mut kernel, &mut user) };
    let ticks =
        |time: FILETIME| Nanos::from(time.dwHighDateTime) << 32 | time.dwLowDateTime as Nanos;
    100 * (ticks(kernel) + ticks(user))
}

/// As the system knows it, so a thread of a C++ library has one too.
pub(crate) fn thread_name() -> Option<String> {
    let mut name = std::ptr::null_mut();
    // SAFETY: if it succeeds, it gives a string that ends in a zero and is ours to free.
    unsafe {
        (GetThreadDescription(GetCurrentThread(), &mut name) >= 0).then_some(())?;
        let length = (0..).find(|index| name.add(*index).read() == 0)?;
        let text = String::from_utf16_lossy(std::slice::from_raw_parts(name, length));
        LocalFree(name.cast());
        Some(text)
    }
}

pub(crate) fn host_name() -> String {
    env::var("COMPUTERNAME").unwrap_or_default()
}

/// All threads share one heap, which gives large blocks back by itself.
pub(super) fn discard<T>(_: &mut [MaybeUninit<T>]) {}

/// The library of that name, if the process has loaded it already.
pub(crate) fn loaded_library(name: &str) -> Option<Library> {
    libloading::os::windows::Library::open_already_loaded(name).ok().map(Library::from)
}

/// The driver is always in the system's folder, so its file tells nothing.
pub(crate) fn file_of(_: *const c_void) -> Option<PathBuf> {
    None
}

pub(crate) fn is_cupti(file: &str) -> bool {
    file.starts_with("cupti64_") && file.ends_with(".dll")
}

/// Where CUPTI may be: on `PATH`, and then under the given toolkits and Python environments.
pub(crate) fn cupti_folders(given: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    const PLACES: [&str; 5] = [
        r"extras\CUPTI\lib64",
        r"Library\bin",
        r"Library\bin\x64",
        r"Lib\site-packages\nvidia\cu13\bin\x86_64",
        r"Lib\site-packages\nvidia\cuda_cupti\bin",
    ];
    let path = env::var_os("PATH").unwrap_or_default();
    let under = given.flat_map(|root| PLACES.map(|place| root.join(place)));
    env::split_paths(&path).filter(|folder| folder.is_absolute()).chain(under).collect()
}

/// Windows has no fork.
pub(crate) fn on_fork(_: extern "C" fn()) {}

/// A new thread takes after the process, not after its maker.
pub(crate) fn spawn(
    builder: Builder,
    run: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    builder.spawn(run)
}

/// Whether the system has ended the other threads, as it has when a DLL's exit handlers run.
pub(super) fn is_last_thread() -> bool {
    #[link(name = "ntdll")]
    unsafe extern "system" {
        safe fn RtlDllShutdownInProgress() -> u8;
    }
    RtlDllShutdownInProgress() != 0
}
