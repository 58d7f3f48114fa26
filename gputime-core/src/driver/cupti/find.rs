//! Looks for the CUPTI library.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::{env, fs};

use libloading::Library;

use super::api::Symbols;
use crate::base::settings;
use crate::driver::load;
use crate::schema::DriverStatus;

const NAMES: [&str; 2] = ["libcupti.so.13", "libcupti.so.12"];
/// CUDA 12.0 to 13.5: the releases whose record layouts we know.
const KNOWN_VERSIONS: RangeInclusive<u32> = 18..=130_599;

pub(super) struct Found {
    pub(super) symbols: Symbols,
    pub(super) path: PathBuf,
    pub(super) version: u32,
}

/// Where the CUPTI engine would find its library, and the library's API version.
///
/// # Errors
///
/// Says why there is none to use.
pub fn find_cupti() -> Result<(String, u32), String> {
    first_usable(|found| Ok((found.path.display().to_string(), found.version)))
}

/// Offers `accept` each library of a known version. If it takes none, gives the first reason.
pub(super) fn first_usable<T>(
    mut accept: impl FnMut(Found) -> Result<T, String>,
) -> Result<T, String> {
    let given = settings::cupti_path();
    let mut first_reason = None;
    for path in given.map_or_else(usual_places, |path| in_or_at(path)) {
        // SAFETY: it is NVIDIA's library, or the one that the user named.
        let outcome = match unsafe { Library::new(&path) } {
            // CUPTI cannot be unloaded safely.
            Ok(library) => check_version(Box::leak(Box::new(library)), path).and_then(&mut accept),
            Err(error) if path.is_absolute() && path.is_file() => {
                let cause = std::error::Error::source(&error).unwrap_or(&error);
                Err(format!("cannot load {path:?}: {cause}"))
            }
            Err(_) => continue,
        };
        match outcome {
            Ok(accepted) => return Ok(accepted),
            Err(reason) => _ = first_reason.get_or_insert(reason),
        }
    }
    Err(first_reason.unwrap_or_else(|| match given {
        Some(path) => format!("there is no CUPTI library at {path:?}"),
        None => "libcupti.so.13 or .12 was not found (install the CUDA toolkit or pip's \
                 nvidia-cuda-cupti, or give its path in GPUTIME_CUPTI)"
            .to_owned(),
    }))
}

fn check_version(library: &'static Library, path: PathBuf) -> Result<Found, String> {
    // SAFETY: the type is that of cupti_version.h.
    let get = unsafe { library.get::<unsafe extern "C" fn(&mut u32) -> u32>("cuptiGetVersion") };
    let get = get.map_err(|_| format!("{path:?} is not CUPTI"))?;
    // With no driver to load, CUPTI 13.2 crashes in any call, and later ones fail.
    match load::load_installed() {
        DriverStatus::Missing => return Err(format!("{path:?} needs a driver, and there is none")),
        DriverStatus::Stub => return Err(format!("{path:?} needs a driver, and this is a stub")),
        _ => {}
    }
    let mut version = 0;
    // SAFETY: it writes one integer.
    match unsafe { get(&mut version) } {
        0 if KNOWN_VERSIONS.contains(&version) => match Symbols::find(library) {
            Ok(symbols) => Ok(Found { symbols, path, version }),
            Err(function) => Err(format!("{path:?} has no {function}")),
        },
        0 => Err(format!(
            "{path:?} has API version {version}, and gputime knows those of CUDA 12.0 to 13.5"
        )),
        code => Err(format!("cuptiGetVersion in {path:?} failed with CUPTI error {code}")),
    }
}

fn in_or_at(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() { NAMES.map(|name| path.join(name)).into() } else { vec![path.to_owned()] }
}

fn usual_places() -> Vec<PathBuf> {
    let variables = ["CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(env::var_os);
    let user = env::var_os("HOME").map(|home| Path::new(&home).join(".local"));
    let system = ["/usr/local/cuda", "/opt/cuda", "/usr/local"].map(PathBuf::from);
    let roots = variables.map(PathBuf::from).chain(user).chain(system);
    let files = roots
        .flat_map(|root| folders_under(&root))
        .flat_map(|folder| NAMES.map(|name| folder.join(name)));
    // A bare name is looked up on the loader's path.
    NAMES.map(PathBuf::from).into_iter().chain(files.filter(|file| file.is_file())).collect()
}

/// Where a toolkit, a conda prefix or a Python environment keeps the library.
fn folders_under(root: &Path) -> Vec<PathBuf> {
    let children = |folder| fs::read_dir(root.join(folder)).into_iter().flatten().flatten();
    let mut folders: Vec<_> =
        ["extras/CUPTI/lib64", "lib64", "lib"].map(|folder| root.join(folder)).into();
    folders.extend(children("targets").map(|target| target.path().join("lib")));
    for python in
        children("lib").filter(|entry| entry.file_name().to_string_lossy().starts_with("python3"))
    {
        for packages in ["site-packages", "dist-packages"] {
            let nvidia = python.path().join(packages).join("nvidia");
            folders.extend(["cu13/lib", "cuda_cupti/lib"].map(|folder| nvidia.join(folder)));
        }
    }
    folders
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_folders_of_pip_and_of_a_toolkit_are_searched() {
        let root = env::temp_dir().join(format!("gputime-find-{}", std::process::id()));
        let places = ["lib/python3.12/site-packages/nvidia/cu13/lib", "targets/x86_64-linux/lib"]
            .map(|p| root.join(p));
        places.iter().for_each(|place| fs::create_dir_all(place).unwrap());
        let folders = folders_under(&root);
        fs::remove_dir_all(root).unwrap();
        assert!(places.iter().all(|place| folders.contains(place)), "{folders:?}");
    }
}
