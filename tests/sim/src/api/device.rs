//! Start-up, error text, and what the devices say of themselves.

use std::ffi::c_char;

use super::{Out, call, flag};
use crate::model::{DEVICE_MEMORY, DEVICES, check_device};
use crate::process;
use crate::status::{Result, Status, require};

/// The value of a `CUdevice_attribute`. Those not listed read as an absent feature.
fn attribute(attribute: u32, device: i32) -> i32 {
    match attribute {
        1..=3 => 1024,           // threads in a block, and along its x and y
        4 => 64,                 // along its z
        5 => i32::MAX,           // blocks along a grid's x
        6 | 7 => 65_535,         // along its y and z
        8 => 48 << 10,           // shared memory of a block
        10 => 32,                // warp size
        13 => 1_500_000,         // clock, in kHz
        16 => 64,                // multiprocessors
        31 | 41 | 95 | 115 => 1, // concurrent kernels, unified addresses, cooperative launch, pools
        33 => device + 1,        // PCI bus
        36 => 2_000_000,         // memory clock, in kHz
        37 => 2048,              // memory bus width: with that clock, 1 TB/s
        38 => 4 << 20,           // L2 size
        39 => 2048,              // threads on a multiprocessor
        83 | 89 => 1,            // managed memory, which the host may use during a kernel
        75 => 9,                 // compute capability, major
        _ => 0,
    }
}

/// # Safety
/// `buffer` must be null, or have room for `capacity` bytes.
unsafe fn write_text(text: &str, buffer: *mut u8, capacity: i32) -> Result {
    require(!buffer.is_null() && capacity > 0, Status::INVALID_VALUE)?;
    let len = text.len().min(capacity as usize - 1);
    // SAFETY: `len + 1` is at most `capacity`.
    unsafe {
        buffer.copy_from(text.as_ptr(), len);
        buffer.add(len).write(0);
    }
    Ok(())
}

fn uuid(device: i32) -> Result<[u8; 16]> {
    let mut uuid = *b"gputime-sim-gpu0";
    uuid[15] += check_device(device)? as u8;
    Ok(uuid)
}

#[unsafe(no_mangle)]
extern "C" fn cuInit(flags: u32) -> Status {
    call!(cuInit, needs_init = false, |sim| {
        require(flags == 0, Status::INVALID_VALUE)?;
        if !sim.initialised {
            process::watch();
            sim.launches_block = flag("CUDA_LAUNCH_BLOCKING");
            sim.initialised = true;
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: Out<i32>) -> Status {
    call!(cuDriverGetVersion, needs_init = false, |sim| version.set(sim.controls.version()))
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(status: Status, name: Out<*const c_char>) -> Status {
    call!(cuGetErrorName, needs_init = false, |_| name
        .set(status.describe().ok_or(Status::INVALID_VALUE)?.0.as_ptr()))
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(status: Status, text: Out<*const c_char>) -> Status {
    call!(cuGetErrorString, needs_init = false, |_| text
        .set(status.describe().ok_or(Status::INVALID_VALUE)?.1.as_ptr()))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetCount(count: Out<i32>) -> Status {
    call!(cuDeviceGetCount, |sim| count.set(if sim.controls.shows_one_device {
        1
    } else {
        DEVICES as i32
    }))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGet(device: Out<i32>, ordinal: i32) -> Status {
    call!(cuDeviceGet, |_| device.set(check_device(ordinal)? as i32))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetName(name: *mut u8, capacity: i32, device: i32) -> Status {
    call!(cuDeviceGetName, |_| {
        check_device(device)?;
        // SAFETY: the caller gives the buffer's capacity.
        unsafe { write_text("Simulated GPU", name, capacity) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetPCIBusId(id: *mut u8, capacity: i32, device: i32) -> Status {
    call!(cuDeviceGetPCIBusId, |_| {
        let text = format!("0000:{:02X}:00.0", check_device(device)? + 1);
        // SAFETY: the caller gives the buffer's capacity.
        unsafe { write_text(&text, id, capacity) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(value: Out<i32>, which: u32, device: i32) -> Status {
    call!(cuDeviceGetAttribute, |_| {
        check_device(device)?;
        value.set(attribute(which, device))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceTotalMem_v2(bytes: Out<usize>, device: i32) -> Status {
    call!(cuDeviceTotalMem_v2, |_| {
        check_device(device)?;
        bytes.set(DEVICE_MEMORY)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetUuid(id: Out<[u8; 16]>, device: i32) -> Status {
    call!(cuDeviceGetUuid, |_| id.set(uuid(device)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetUuid_v2(id: Out<[u8; 16]>, device: i32) -> Status {
    call!(cuDeviceGetUuid_v2, |_| id.set(uuid(device)?))
}
