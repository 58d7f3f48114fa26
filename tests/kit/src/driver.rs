//! Chooses the driver that cudarc will find.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::UNIX_EPOCH;
use std::{fs, io};

use libloading::Library;

/// What cudarc asks the loader for first, and the simulator's soname.
const LINK_NAME: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so" };
/// The real driver's soname.
const SONAME: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
const SIMULATOR: &str = if cfg!(windows) { "gputime_sim.dll" } else { "libgputime_sim.so" };

/// Which driver this process runs on.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Driver {
    /// NVIDIA's, with at least one device.
    Real,
    /// `gputime-sim`.
    Simulated,
}

static LOADED: LazyLock<(Driver, Library)> = LazyLock::new(choose);

/// Loads the real driver if it works and has a device, and the simulator otherwise. Later calls
/// give the same answer.
///
/// # Panics
/// If `GPUTIME_TEST_DRIVER=real` and the driver is not, or if the simulator is needed and missing.
/// `GPUTIME_TEST_DRIVER=sim` takes the simulator even where there is a GPU.
pub fn load_driver() -> Driver {
    LOADED.0
}

// gputime reads its variables once, and may do so before any driver is loaded.
#[used]
#[cfg_attr(unix, unsafe(link_section = ".init_array"))]
#[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
static BEFORE_MAIN: extern "C" fn() = offer_simulated_cupti;

/// Sets `GPUTIME_CUPTI` if the driver will be the simulator, unless it names something already.
/// The real driver is not started: CUPTI may have to attach before that.
extern "C" fn offer_simulated_cupti() {
    let variable = |name| std::env::var_os(name).unwrap_or_default();
    if !variable("GPUTIME_CUPTI").is_empty() {
        return;
    }
    let path = match variable("GPUTIME_TEST_DRIVER").to_str() {
        Some("sim") => find_simulator(),
        Some("") => match open(SONAME) {
            Ok(library) => is_simulator(&library).then(|| SONAME.into()),
            Err(_) => find_simulator(),
        },
        _ => None,
    };
    if let Some(path) = path {
        // SAFETY: before `main` there is no other thread.
        unsafe { std::env::set_var("GPUTIME_CUPTI", path) };
    }
}

fn choose() -> (Driver, Library) {
    let simulated = || (Driver::Simulated, open_simulator());
    let wanted = std::env::var("GPUTIME_TEST_DRIVER").unwrap_or_default();
    match wanted.as_str() {
        "" => open_installed().unwrap_or_else(|_| simulated()),
        "sim" => simulated(),
        "real" => match open_installed() {
            Ok((Driver::Real, library)) => (Driver::Real, library),
            Ok(_) => panic!("GPUTIME_TEST_DRIVER=real, but {SONAME} is the simulator"),
            Err(reason) => panic!("GPUTIME_TEST_DRIVER=real, but {reason}"),
        },
        other => panic!("GPUTIME_TEST_DRIVER must be `real` or `sim`, not `{other}`"),
    }
}

fn open(name: impl AsRef<OsStr>) -> Result<Library, libloading::Error> {
    // SAFETY: the library is the CUDA driver or the simulator, which are both safe to initialise.
    unsafe { Library::new(name.as_ref()) }
}

fn exports(library: &Library, name: &str) -> bool {
    // SAFETY: the address is not used.
    unsafe { library.get::<*const ()>(name) }.is_ok()
}

fn is_simulator(library: &Library) -> bool {
    exports(library, "gputime_sim_calls")
}

/// Asks by soname: a useless driver opened as `libcuda.so` might keep that name from the simulator.
fn open_installed() -> Result<(Driver, Library), String> {
    let library = open(SONAME).map_err(|error| format!("{SONAME} did not load: {error:?}"))?;
    if is_simulator(&library) {
        return Ok((Driver::Simulated, library));
    }
    match count_devices(&library) {
        Some(1..) => Ok((Driver::Real, library)),
        _ => {
            // A failed `cuInit` may have left threads or handlers that point into the library.
            std::mem::forget(library);
            Err("the driver did not start, or has no device".to_owned())
        }
    }
}

fn count_devices(library: &Library) -> Option<i32> {
    let mut count = 0;
    // SAFETY: the signatures are those in `cuda.h`, and `count` outlives the call.
    unsafe {
        let init = library.get::<unsafe extern "C" fn(u32) -> u32>("cuInit");
        let get_count = library.get::<unsafe extern "C" fn(*mut i32) -> u32>("cuDeviceGetCount");
        (init.ok()?(0) == 0 && get_count.ok()?(&mut count) == 0).then_some(count)
    }
}

fn open_simulator() -> Library {
    let path = simulator_path();
    let simulator = open(&path).unwrap_or_else(|error| panic!("{}: {error:?}", path.display()));
    std::mem::forget(simulator);
    // The controls must reach the very copy that cudarc gets, so ask for it as cudarc does.
    let found = open(LINK_NAME).ok().filter(is_simulator);
    found.expect("another driver was loaded first: call load_driver before using cudarc")
}

pub(crate) fn simulator_path() -> PathBuf {
    find_simulator()
        .unwrap_or_else(|| panic!("{SIMULATOR} is not beside the executable or in deps"))
}

fn find_simulator() -> Option<PathBuf> {
    let executable = std::env::current_exe().ok()?;
    let folder = executable.parent()?;
    // `deps` comes first because cargo refreshes the copy above it only when asked for by name.
    let candidates = ["deps", ".", "../deps"].map(|place| folder.join(place).join(SIMULATOR));
    let built = candidates.iter().find_map(|path| path.canonicalize().ok())?;
    if cfg!(windows) { under_the_drivers_name(&built).ok() } else { Some(built) }
}

/// Windows knows a library only by the name of its file. Each build gets a folder of its own,
/// because a file that is loaded cannot be replaced.
fn under_the_drivers_name(built: &Path) -> io::Result<PathBuf> {
    let age = built.metadata()?.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
    let folder = built.with_extension(age.as_nanos().to_string());
    let (renamed, partial) = (folder.join(LINK_NAME), folder.join(std::process::id().to_string()));
    if !renamed.exists() {
        fs::create_dir_all(&folder)?;
        fs::copy(built, &partial)?;
        // Another process may have been quicker.
        let _ = fs::rename(&partial, &renamed);
    }
    Ok(renamed)
}

pub(crate) fn has_symbol(name: &str) -> bool {
    exports(&LOADED.1, name)
}

/// # Safety
/// `F` must be the function's type.
pub(crate) unsafe fn symbol<F: Copy>(name: &str) -> F {
    // SAFETY: the caller vouches for the type, and the library is never unloaded.
    let symbol = unsafe { LOADED.1.get::<F>(name) };
    *symbol.unwrap_or_else(|_| panic!("the driver has no {name}"))
}

pub(crate) type Handle = *mut std::ffi::c_void;

/// Calls a driver function, whose signature is spelt out at each use, and panics if it fails.
macro_rules! call {
    ($name:ident $arguments:tt) => {
        $crate::driver::call!($name $arguments returns 0)
    };
    ($name:ident($($argument:expr => $type:ty),*) returns $expected:expr) => {{
        // SAFETY: each use gives the signature in cuda.h, with handles and pointers that are alive.
        let status = unsafe {
            $crate::driver::symbol::<unsafe extern "C" fn($($type),*) -> u32>(stringify!($name))($($argument),*)
        };
        assert_eq!(status, $expected, stringify!($name));
    }};
}
pub(crate) use call;
