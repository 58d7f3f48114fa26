//! CUPTI's functions, and what it gives a callback.

use std::ffi::{c_char, c_void};

use crate::cuda::symbols::symbols;

pub(super) const DRIVER_API: u32 = 1;
pub(super) const RESOURCE: u32 = 3;
pub(super) const CONTEXT_DESTROYING: u32 = 2;
pub(super) const MODULE_UNLOADING: u32 = 7;
pub(super) const STATE: u32 = 6;
pub(super) const FATAL_ERROR: u32 = 1;

pub(super) type Pointer = *mut c_void;
pub(super) type Callback = unsafe extern "C" fn(Pointer, u32, u32, *const CallbackData);
type Lend = extern "C" fn(&mut *mut u8, &mut usize, &mut usize);
type TakeBack = unsafe extern "C" fn(Pointer, u32, *mut u8, usize, usize);

/// The function that failed, and its `CUptiResult`.
pub(super) type Error = (&'static str, u32);

symbols! {
    Error = |function, status| (function, status);
    cuptiSubscribe(subscriber: &mut Pointer, callback: Callback, data: Pointer);
    cuptiUnsubscribe(subscriber: Pointer);
    cuptiFinalize();
    cuptiGetCallbackName(domain: u32, id: u32, name: &mut *const c_char);
    cuptiEnableCallback(enable: u32, subscriber: Pointer, domain: u32, id: u32);
    cuptiGetTimestamp(time: &mut u64);
    cuptiGetDeviceId(context: Pointer, device: &mut u32);
    cuptiGetStreamIdEx(context: Pointer, stream: Pointer, per_thread: u8, id: &mut u32);
    cuptiGetGraphNodeId(node: Pointer, id: &mut u64);
    cuptiActivityRegisterCallbacks(lend: Lend, take_back: TakeBack);
    cuptiActivityEnable(kind: u32);
    cuptiActivityDisable(kind: u32);
    cuptiActivityFlushAll(forced: u32);
    cuptiActivityGetNextRecord(buffer: *mut u8, used: usize, record: &mut *mut u8);
    cuptiActivityGetNumDroppedRecords(context: Pointer, stream: u32, dropped: &mut usize);
}

/// `CUpti_CallbackData`.
#[repr(C)]
pub(super) struct CallbackData {
    pub(super) is_exit: u32,
    _function: *const c_char,
    pub(super) parameters: *const *mut c_void,
    pub(super) result: *const u32,
    pub(super) symbol: *const c_char,
    pub(super) context: *mut c_void,
    _context_id: u32,
    _scratch: *mut u64,
    pub(super) correlation: u32,
}
