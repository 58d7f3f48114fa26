//! Modules and launches. A kernel's name decides what it does.

use std::ffi::{CStr, CString};

use super::graph::{Effect, Work};
use super::hardware::RESIDENT_THREADS;
use super::{Deferred, Sim};
use crate::clock::Nanos;
use crate::status::{Result, Status, require};
use crate::table::{Handle, Kind};

const NOMINAL_BASE: Nanos = 2_000;
const NOMINAL_THREADS_PER_NS: u64 = 100;

pub(super) struct Module {
    pub(super) context: Handle,
    /// The kernels that the PTX declares. A binary image is not read, and has any kernel asked for.
    kernels: Option<Vec<String>>,
}

impl Kind for Module {
    const NAME: &str = "module";
}

pub(super) struct Function {
    pub(super) context: Handle,
    module: Handle,
    name: CString,
    record_name: usize,
}

impl Kind for Function {
    const NAME: &str = "function";
}

/// A launch, as a stream or a graph keeps it.
#[derive(Clone, Copy)]
pub(super) struct Kernel {
    /// The address of its name in [`RecordNames`].
    pub(super) name: usize,
    pub(super) shape: Shape,
    pub(super) faults: bool,
    /// In the body of a while node, which lap this is.
    pub(super) lap: Option<u32>,
}

/// The names that CUPTI's records and callbacks point to. The memory of each is used again for the next function
/// once its module is unloaded, so a name that is read late is another kernel's.
#[derive(Default)]
pub(super) struct RecordNames(Vec<(Handle, Box<[u8; 1024]>)>);

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Shape {
    pub(crate) grid: [u32; 3],
    pub(crate) block: [u32; 3],
}

impl Shape {
    /// How many times over it fills the device.
    pub(super) fn waves(&self) -> u64 {
        self.threads().map_or(0, |threads| threads / RESIDENT_THREADS)
    }

    fn threads(&self) -> Result<u64> {
        let (blocks, per_block) = match (self.grid.map(u64::from), self.block.map(u64::from)) {
            (
                [gx @ 1..0x8000_0000, gy @ 1..=65_535, gz @ 1..=65_535],
                [bx @ 1..=1024, by @ 1..=1024, bz @ 1..=64],
            ) => (gx * gy * gz, bx * by * bz),
            _ => return Err(Status::INVALID_VALUE),
        };
        require(per_block <= 1024, Status::INVALID_VALUE)?;
        Ok(blocks.saturating_mul(per_block))
    }
}

fn declared_kernels(image: &[u8]) -> Result<Option<Vec<String>>> {
    const CUBIN: &[u8] = b"\x7fELF";
    const FATBIN: &[u8] = b"\x50\xed\x55\xba";
    if image.starts_with(CUBIN) || image.starts_with(FATBIN) {
        return Ok(None);
    }
    let ptx = String::from_utf8_lossy(image);
    require(ptx.contains(".version"), Status::INVALID_PTX)?;
    let names = ptx.split(".entry").skip(1).filter_map(|rest| {
        rest.trim_start().split(|c: char| c.is_whitespace() || c == '(' || c == '{').next()
    });
    Ok(Some(names.map(str::to_owned).collect()))
}

impl Sim {
    pub(crate) fn load_module(&mut self, image: &[u8]) -> Result<Handle> {
        let context = self.healthy_context()?;
        Ok(self.modules.insert(Module { context, kernels: declared_kernels(image)? }))
    }

    pub(crate) fn unload_module(&mut self, module: Handle) -> Result {
        let context = self.modules.find(module)?.context;
        self.modules.remove(module);
        self.functions.remove_where(|function| function.module == module);
        self.check_health(context)
    }

    pub(crate) fn function(&mut self, module: Handle, name: &CStr) -> Result<Handle> {
        let Module { context, kernels } = self.modules.find(module)?;
        let is_named = |kernel: &String| kernel.as_bytes() == name.to_bytes();
        require(kernels.as_ref().is_none_or(|all| all.iter().any(is_named)), Status::NOT_FOUND)?;
        let known = self.functions.iter().find(|(_, it)| it.module == module && *it.name == *name);
        Ok(match known.map(|(handle, _)| handle) {
            Some(handle) => handle,
            None => {
                let function =
                    Function { context: *context, module, name: name.into(), record_name: 0 };
                let handle = self.functions.insert(function);
                self.functions[handle].record_name = self.keep_record_name(handle, name);
                handle
            }
        })
    }

    /// The address of the name that CUPTI gives.
    pub(crate) fn record_name(&self, function: Handle) -> Option<usize> {
        Some(self.functions.get(function)?.record_name)
    }

    fn keep_record_name(&mut self, function: Handle, name: &CStr) -> usize {
        let names = &mut self.record_names.0;
        let freed = names.iter().position(|(owner, _)| self.functions.get(*owner).is_none());
        let place = freed.unwrap_or_else(|| {
            names.push((function, Box::new([0; 1024])));
            names.len() - 1
        });
        let (owner, text) = &mut names[place];
        let len = name.count_bytes().min(text.len() - 1);
        text[..len].copy_from_slice(&name.to_bytes()[..len]);
        (text[len], *owner) = (0, function);
        text.as_ptr().expose_provenance()
    }

    /// The name dies with its module.
    pub(crate) fn function_name(&self, function: Handle) -> Result<&CStr> {
        Ok(&self.functions.find(function)?.name)
    }

    /// `first_argument` is called only for a kernel that is known to take a `u64` there.
    pub(crate) fn launch(
        &mut self,
        function: Handle,
        shape: &Shape,
        stream: Handle,
        first_argument: impl FnOnce() -> Result<u64>,
    ) -> Result<Deferred> {
        let stream = self.usable_stream(stream)?;
        let context = self.functions.find(function)?.context;
        require(context == self.streams[stream].context, Status::INVALID_HANDLE)?;
        let work = self.kernel_work(function, shape, first_argument)?;
        let end = self.submit(stream, work)?;
        Ok(self.after_launch(stream, end))
    }

    pub(super) fn kernel_work(
        &self,
        function: Handle,
        shape: &Shape,
        first_argument: impl FnOnce() -> Result<u64>,
    ) -> Result<Work> {
        let function = self.functions.find(function)?;
        let threads = shape.threads()?;
        let duration = match function.name.to_bytes() {
            [b's', b'p', b'i', b'n', ..] => first_argument()?.saturating_mul(shape.waves().max(1)),
            b"gputime_empty" | b"fault" => 0,
            _ => NOMINAL_BASE + threads / NOMINAL_THREADS_PER_NS,
        };
        let faults = *function.name == *c"fault";
        let kernel = Kernel { name: function.record_name, shape: *shape, faults, lap: None };
        Ok(Work::new(duration, Effect::Kernel(kernel)))
    }

    /// What keeps a launch from returning at once. `end` is `None` for one that was captured.
    pub(super) fn after_launch(&mut self, stream: Handle, end: Option<Nanos>) -> Deferred {
        let blocks_until = end.filter(|_| self.launches_block);
        Deferred {
            transfers: Vec::new(),
            stall: self.controls.stall_after_launch.take().unwrap_or(0),
            wait: blocks_until.map(|end| self.wait(self.streams[stream].context, end)),
        }
    }
}
