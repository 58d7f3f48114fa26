//! The driver functions that have callbacks. A function's id is its place here, not CUPTI's own.

use std::ffi::CStr;

/// CUPTI knows this one, but the driver is older, so its callback cannot be turned on.
pub(super) const TOO_NEW: &CStr = c"cuMemcpyWithAttributesAsync";

const FUNCTIONS: &[&CStr] = &[
    TOO_NEW,
    c"cuCtxCreate_v2",
    c"cuCtxDestroy_v2",
    c"cuCtxGetCacheConfig",
    c"cuCtxGetCurrent",
    c"cuCtxSynchronize",
    c"cuCtxSynchronize_v2",
    c"cuDevicePrimaryCtxRelease_v2",
    c"cuDevicePrimaryCtxReset_v2",
    c"cuEventQuery",
    c"cuEventRecord",
    c"cuEventSynchronize",
    c"cuGraphConditionalHandleCreate",
    c"cuGraphCreate",
    c"cuGraphDestroy",
    c"cuGraphExecDestroy",
    c"cuGraphExecUpdate_v2",
    c"cuGraphInstantiateWithFlags",
    c"cuGraphLaunch",
    c"cuGraphUpload",
    c"cuLaunchCooperativeKernel",
    c"cuLaunchHostFunc",
    c"cuLaunchKernel",
    c"cuLaunchKernelEx",
    c"cuMemAlloc_v2",
    c"cuMemAllocAsync",
    c"cuMemAllocHost_v2",
    c"cuMemAllocManaged",
    c"cuMemFree_v2",
    c"cuMemFreeAsync",
    c"cuMemFreeHost",
    c"cuMemHostAlloc",
    c"cuMemPrefetchAsync",
    c"cuMemPrefetchAsync_v2",
    c"cuMemcpy",
    c"cuMemcpyAsync",
    c"cuMemcpyDtoD_v2",
    c"cuMemcpyDtoDAsync_v2",
    c"cuMemcpyDtoH_v2",
    c"cuMemcpyDtoHAsync_v2",
    c"cuMemcpyHtoD_v2",
    c"cuMemcpyHtoDAsync_v2",
    c"cuMemcpyPeerAsync",
    c"cuMemsetD8_v2",
    c"cuMemsetD8Async",
    c"cuModuleUnload",
    c"cuStreamBeginCapture_v2",
    c"cuStreamQuery",
    c"cuStreamSynchronize",
    c"cuStreamWaitEvent",
];

pub(crate) fn callback_id(function: &str) -> Option<u32> {
    (1..).zip(FUNCTIONS).find(|(_, name)| name.to_bytes() == function.as_bytes()).map(|(id, _)| id)
}

pub(super) fn name(id: u32) -> Option<&'static CStr> {
    FUNCTIONS.get(id.checked_sub(1)? as usize).copied()
}
