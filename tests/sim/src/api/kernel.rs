//! Modules and kernel launches.

use std::ffi::{c_char, c_void};

use super::{Out, Text, call};
use crate::model::Shape;
use crate::status::{Result, Status, require};
use crate::table::Handle;

/// A launch's array of pointers to its arguments.
#[repr(transparent)]
pub(super) struct Arguments(*const *const u64);

impl Arguments {
    pub(super) fn first_u64(&self) -> Result<u64> {
        // An empty `Vec` of arguments arrives as a dangling pointer, equal to its alignment.
        require(self.0.addr() > align_of::<usize>(), Status::INVALID_VALUE)?;
        // SAFETY: the model asks only when the kernel's first parameter is a `u64`, and the caller
        // must pass a pointer to each parameter.
        Ok(unsafe { self.0.read().read_unaligned() })
    }
}

/// A binary image has a zero byte soon after its magic number, which is all that is read of it.
#[unsafe(no_mangle)]
extern "C" fn cuModuleLoadData(module: Out<Handle>, image: Text) -> Status {
    call!(cuModuleLoadData, |sim| module.set(sim.load_module(image.get()?.to_bytes())?))
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleLoad(module: Out<Handle>, path: Text) -> Status {
    call!(cuModuleLoad, |sim| {
        let image = std::fs::read(&*path.get()?.to_string_lossy());
        module.set(sim.load_module(&image.map_err(|_| Status::FILE_NOT_FOUND)?)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleUnload(module: Handle) -> Status {
    call!(cuModuleUnload, |sim| sim.unload_module(module))
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleGetFunction(function: Out<Handle>, module: Handle, name: Text) -> Status {
    call!(cuModuleGetFunction, |sim| function.set(sim.function(module, name.get()?)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuFuncGetName(name: Out<*const c_char>, function: Handle) -> Status {
    call!(cuFuncGetName, |sim| {
        sim.controls.require_version(12_030)?;
        name.set(sim.function_name(function)?.as_ptr())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuLaunchKernel(
    function: Handle,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    _shared_bytes: u32,
    stream: Handle,
    arguments: Arguments,
    _extra: *const c_void,
) -> Status {
    let shape = Shape { grid: [grid_x, grid_y, grid_z], block: [block_x, block_y, block_z] };
    call!(cuLaunchKernel, shows = [function, Handle::NULL], |sim| sim.launch(
        function,
        &shape,
        stream,
        || arguments.first_u64()
    ))
}

#[unsafe(no_mangle)]
extern "C" fn cuLaunchCooperativeKernel(
    function: Handle,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    _shared_bytes: u32,
    stream: Handle,
    arguments: Arguments,
) -> Status {
    let shape = Shape { grid: [grid_x, grid_y, grid_z], block: [block_x, block_y, block_z] };
    call!(cuLaunchCooperativeKernel, shows = [function, Handle::NULL], |sim| sim.launch(
        function,
        &shape,
        stream,
        || arguments.first_u64()
    ))
}

/// `CUlaunchConfig`. An attribute is its id and then its value, in 72 bytes.
#[repr(C)]
struct Launch {
    shape: Shape,
    _shared_bytes: u32,
    stream: Handle,
    attributes: *const [u32; 18],
    count: u32,
}

/// Of the attributes, only that of a programmatic dependent launch has any effect.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchKernelEx(
    launch: &Launch,
    function: Handle,
    arguments: Arguments,
    _extra: *const c_void,
) -> Status {
    const PROGRAMMATIC_STREAM_SERIALIZATION: u32 = 6;
    // SAFETY: the caller gives `count` attributes.
    let attribute = |index| unsafe { launch.attributes.add(index).read() };
    let is_dependent = (0..launch.count as usize)
        .map(attribute)
        .any(|[id, _, value, ..]| id == PROGRAMMATIC_STREAM_SERIALIZATION && value != 0);
    call!(cuLaunchKernelEx, shows = [Handle::NULL, function], |sim| {
        let deferred =
            sim.launch(function, &launch.shape, launch.stream, || arguments.first_u64())?;
        if is_dependent {
            sim.tracer.start_with_the_kernel_before();
        }
        Ok(deferred)
    })
}
