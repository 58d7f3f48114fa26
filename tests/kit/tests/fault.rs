//! A faulting kernel. It can spoil the whole process on a GPU, so it has a binary to itself.

mod common;

use common::{mark, query, spin};
use cudarc::driver::sys::CUresult;
use gputime_testkit::{Gpu, ONE_THREAD};

#[test]
fn a_fault_is_sticky_and_spoils_earlier_events() {
    let gpu = Gpu::new().unwrap();
    let earlier = mark(&gpu.stream);
    earlier.synchronize().unwrap();
    spin(&gpu, &gpu.stream, 300);
    assert_eq!(query(&earlier), CUresult::CUDA_SUCCESS);
    // SAFETY: `fault` takes no arguments, and its stray write is caught by the device.
    unsafe { gpu.stream.launch_builder(&gpu.fault).launch(ONE_THREAD) }.unwrap();
    let illegal = CUresult::CUDA_ERROR_ILLEGAL_ADDRESS;
    assert_eq!(gpu.stream.synchronize().unwrap_err().0, illegal);
    assert_eq!(query(&earlier), illegal);
    assert_eq!(gpu.context.synchronize().unwrap_err().0, illegal);
}
