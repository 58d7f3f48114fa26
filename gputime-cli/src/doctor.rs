//! `gputime doctor`: what a timed program would find on this machine.
//!
//! The library only uses a driver that its program has loaded. Here there is no such program, so
//! this loads one.

use std::error::Error;
use std::ffi::{CStr, c_char, c_int, c_uint};
use std::fs;

use gputime_core::internal::{cupti_flaw, find_cupti, printable};
use libloading::Library;

/// In the order that cudarc tries them, so that a stub which shadows the driver shows here too.
const NAMES: &[&str] =
    if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so", "libcuda.so.1"] };

const NOT_SUPPORTED: u32 = 801;
const STUB_LIBRARY: u32 = 34;
const NO_DEVICE: u32 = 100;
const COMPUTE_CAPABILITY: [c_int; 2] = [75, 76];
const HOST_ONLY: &str = "Programs are timed on the host only.";

type Findings = Vec<(String, String)>;

pub fn findings() -> String {
    let mut found = vec![("gputime".to_owned(), env!("CARGO_PKG_VERSION").to_owned())];
    match Driver::load() {
        Ok(driver) => driver.examine(&mut found),
        Err(why) => found.push((
            "driver".to_owned(),
            format!(
                "not found ({why}). {HOST_ONLY} Install NVIDIA's driver, or give the container a GPU."
            ),
        )),
    }
    let cupti = match find_cupti() {
        Ok((place, version)) => {
            let flaw = cupti_flaw(version).map(|flaw| format!(". {flaw}.")).unwrap_or_default();
            format!("API version {version}, from {place}{flaw}")
        }
        Err(why) => format!("{why}. Only GPUTIME_ENGINE=cupti needs it."),
    };
    found.push(("CUPTI".to_owned(), cupti));
    let mut settings: Vec<_> = std::env::vars_os()
        .map(|(name, value)| format!("{}={}", name.display(), value.display()))
        .filter(|set| set.starts_with("GPUTIME") || set.starts_with("CUDA_VISIBLE_DEVICES="))
        .collect();
    settings.sort();
    found.extend(settings.into_iter().map(|setting| ("setting".to_owned(), setting)));
    found.iter().map(|(topic, text)| format!("{topic:9}{}\n", printable(text))).collect()
}

struct Driver {
    /// Never closed: `cuInit` starts threads that run its code.
    library: &'static Library,
    name: &'static str,
}

/// Calls a driver function, which gives `NOT_SUPPORTED` if it is missing.
macro_rules! call {
    ($driver:expr, $name:ident($($value:expr => $type:ty),*)) => {
        match $driver.library.get::<unsafe extern "system" fn($($type),*) -> u32>(stringify!($name)) {
            Ok(function) => match function($($value),*) {
                0 => Ok(()),
                code => Err(code),
            },
            Err(_) => Err(NOT_SUPPORTED),
        }
    };
}

impl Driver {
    fn load() -> Result<Self, String> {
        let mut why = String::new();
        for name in NAMES {
            // SAFETY: this is the library that any CUDA program on this machine would load.
            match unsafe { Library::new(*name) } {
                Ok(library) => return Ok(Self { library: Box::leak(Box::new(library)), name }),
                Err(error) => why = error.source().unwrap_or(&error).to_string(),
            }
        }
        Err(why)
    }

    fn examine(&self, found: &mut Findings) {
        let place = self.file().unwrap_or_else(|| self.name.to_owned());
        let (version, count) = (self.version(), self.count_devices());
        let driver = match version {
            _ if version == Err(STUB_LIBRARY) || count == Err(STUB_LIBRARY) => {
                let text = format!(
                    "{place} is the toolkit's stub, which is for linking only. {HOST_ONLY} Take \
                     its folder off LD_LIBRARY_PATH."
                );
                return found.push(("driver".to_owned(), text));
            }
            Ok(version) => {
                let age = match version {
                    ..12_000 => {
                        ". Before 12.0, kernels are named by source text, and a device \
                                 reset cannot be detected."
                    }
                    _ => "",
                };
                format!("CUDA {}.{}, from {place}{age}", version / 1000, version % 1000 / 10)
            }
            Err(code) => format!("{place} gives no version: {}", self.error(code)),
        };
        found.push(("driver".to_owned(), driver));
        match count {
            Ok(0) | Err(NO_DEVICE) => found.push((
                "devices".to_owned(),
                format!("none. {HOST_ONLY} Check CUDA_VISIBLE_DEVICES, and `nvidia-smi`."),
            )),
            Ok(count) => found.extend((0..count).map(|ordinal| {
                let device = self.device(ordinal).unwrap_or_else(|code| self.error(code));
                (format!("GPU {ordinal}"), device)
            })),
            Err(code) => found.push((
                "devices".to_owned(),
                format!("the driver did not start: {}. Check `nvidia-smi`.", self.error(code)),
            )),
        }
    }

    /// The file behind the name. For NVIDIA's driver, it ends in the release's number.
    fn file(&self) -> Option<String> {
        let maps = fs::read_to_string("/proc/self/maps").ok()?;
        let mut files = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
        files.find(|file| file.contains("/libcuda.so")).map(str::to_owned)
    }

    fn version(&self) -> Result<c_int, u32> {
        let mut version = 0;
        // SAFETY: the signature is that of cuda.h. It may be called before `cuInit`.
        unsafe { call!(self, cuDriverGetVersion(&mut version => *mut c_int)) }.map(|()| version)
    }

    fn count_devices(&self) -> Result<c_int, u32> {
        let mut count = 0;
        // SAFETY: the signatures are those of cuda.h, and `count` outlives the call.
        unsafe {
            call!(self, cuInit(0 => c_uint))?;
            call!(self, cuDeviceGetCount(&mut count => *mut c_int))?;
        }
        Ok(count)
    }

    fn device(&self, ordinal: c_int) -> Result<String, u32> {
        let (mut device, mut name, mut bytes, mut capability) = (0, [0u8; 256], 0, [0; 2]);
        // SAFETY: the signatures are those of cuda.h, and `name` is longer than the length given.
        unsafe {
            call!(self, cuDeviceGet(&mut device => *mut c_int, ordinal => c_int))?;
            call!(self, cuDeviceGetName(name.as_mut_ptr() => *mut u8, 255 => c_int, device => c_int))?;
            call!(self, cuDeviceTotalMem_v2(&mut bytes => *mut usize, device => c_int))?;
            for (part, key) in capability.iter_mut().zip(COMPUTE_CAPABILITY) {
                call!(self, cuDeviceGetAttribute(part => *mut c_int, key => c_int, device => c_int))?;
            }
        }
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();
        let ([major, minor], gib) = (capability, bytes as f64 / f64::from(1 << 30));
        Ok(format!("{name}, {gib:.1} GiB, compute capability {major}.{minor}"))
    }

    fn error(&self, code: u32) -> String {
        let mut text = std::ptr::null();
        // SAFETY: the signature is that of cuda.h, and the text, if there is any, is static.
        unsafe {
            match call!(self, cuGetErrorString(code => u32, &mut text => *mut *const c_char)) {
                Ok(()) if !text.is_null() => {
                    format!("{} (error {code})", CStr::from_ptr(text).to_string_lossy())
                }
                _ => format!("error {code}"),
            }
        }
    }
}
