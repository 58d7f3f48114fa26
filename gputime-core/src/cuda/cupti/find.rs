//! Looks for the CUPTI library.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::{env, fs};

use libloading::Library;

use super::api::Symbols;
use crate::cuda::load;
use crate::model::schema::DriverStatus;
use crate::sys;

/// CUDA 12.0 to 13.5: the releases whose record layouts we know.
const KNOWN_VERSIONS: RangeInclusive<u32> = 18..=130_599;

pub(super) struct Found {
    pub(super) symbols: Symbols,
    pub(super) path: PathBuf,
    pub(super) version: u32,
}

/// Where the library is, and its API version; or why there is none to use.
pub(crate) fn find(given: Option<&Path>) -> Result<(String, u32), String> {
    first_usable(given, |found| Ok((found.path.display().to_string(), found.version)))
}

/// Offers `accept` each library of a known version. If it takes none, gives the first reason.
pub(super) fn first_usable<T>(
    given: Option<&Path>,
    mut accept: impl FnMut(Found) -> Result<T, String>,
) -> Result<T, String> {
    let mut first_reason = None;
    for path in given.map_or_else(usual_places, in_or_at) {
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
        None => "the CUPTI library was not found (install the CUDA toolkit or pip's \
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
            (symbols, None) => Ok(Found { symbols, path, version }),
            (_, Some(function)) => Err(format!("{path:?} has no {function}")),
        },
        0 => Err(format!(
            "{path:?} has API version {version}, and gputime knows those of CUDA 12.0 to 13.5"
        )),
        code => Err(format!("cuptiGetVersion in {path:?} failed with CUPTI error {code}")),
    }
}

fn in_or_at(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() { in_folder(path) } else { vec![path.to_owned()] }
}

/// Newest first.
fn in_folder(folder: &Path) -> Vec<PathBuf> {
    let is_cupti = |entry: &fs::DirEntry| entry.file_name().to_str().is_some_and(sys::is_cupti);
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries.filter(is_cupti).map(|entry| entry.path()).collect();
    files.sort_by(|a, b| b.cmp(a));
    files
}

fn usual_places() -> Vec<PathBuf> {
    let variables = ["CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"];
    let folders = sys::cupti_folders(variables.into_iter().filter_map(env::var_os).map(Into::into));
    // A bare name is looked up on the loader's path.
    let bare = sys::CUPTI_NAMES.iter().map(PathBuf::from);
    bare.chain(folders.iter().flat_map(|folder| in_folder(folder))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_folders_of_pip_and_of_a_toolkit_are_searched() {
        let root = env::temp_dir().join(format!("gputime-find-{}", std::process::id()));
        let files = match cfg!(windows) {
            true => [
                "extras/CUPTI/lib64/cupti64_2025.1.1.dll",
                "Lib/site-packages/nvidia/cu13/bin/x86_64/cupti64_2025.3.1.dll",
            ],
            false => [
                "targets/x86_64-linux/lib/libcupti.so.12",
                "lib/python3.12/site-packages/nvidia/cu13/lib/libcupti.so.13",
            ],
        }
        .map(|file| root.join(file));
        for file in &files {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        let folders = sys::cupti_folders([root.clone()].into_iter());
        let found: Vec<_> = folders.iter().flat_map(|folder| in_folder(folder)).collect();
        fs::remove_dir_all(root).unwrap();
        assert!(files.iter().all(|file| found.contains(file)), "{found:?}");
    }
}
