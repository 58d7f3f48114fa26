//! The ranges, as a tool sees them: this binary plugs itself into NVTX the way that Nsight does.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_int, c_uint};

use gputime::{gpu_timed, region};
use tracing_subscriber::prelude::*;

use crate::common::*;
use crate::support::*;

thread_local! {
    static SEEN: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// The start of `NvtxExportTableCallbacks`.
#[repr(C)]
struct Callbacks {
    size: usize,
    table_of: unsafe extern "C" fn(c_int, *mut *const *mut *const (), *mut c_uint) -> c_int,
}

type ExportTable = unsafe extern "C" fn(u32) -> *const Callbacks;

/// NVTX calls this on first use, unless a tool is named in the environment.
#[unsafe(no_mangle)]
#[used]
static InitializeInjectionNvtx2_fnptr: unsafe extern "C" fn(ExportTable) -> c_int = attach;

unsafe extern "C" fn attach(export_table: ExportTable) -> c_int {
    const CALLBACKS: u32 = 1;
    const CORE: c_int = 1;
    const PUSH: usize = 9;
    const POP: usize = 11;
    let (mut slots, mut count) = (std::ptr::null(), 0);
    // SAFETY: the numbers and the signatures are those of nvtxTypes.h.
    unsafe {
        ((*export_table(CALLBACKS)).table_of)(CORE, &mut slots, &mut count);
        **slots.add(PUSH) = push as *const ();
        **slots.add(POP) = pop as *const ();
    }
    1
}

unsafe extern "C" fn push(name: *const c_char) -> c_int {
    // SAFETY: NVTX passes on its caller's C string.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned();
    SEEN.with_borrow_mut(|seen| seen.push(name));
    0
}

extern "C" fn pop() -> c_int {
    SEEN.with_borrow_mut(|seen| seen.push("pop".to_owned()));
    0
}

fn ranges_of(work: impl FnOnce(&Gpu)) -> Vec<String> {
    let gpu = gpu();
    let sibling = Events::default();
    under(tracing_subscriber::registry().with(gputime::nvtx_layer()).with(sibling), || work(&gpu));
    SEEN.take()
}

#[test]
fn timed_calls_nest_and_other_spans_have_no_range() {
    #[gpu_timed]
    fn outer(gpu: &Gpu) {
        tracing::info_span!("foreign").in_scope(|| spin(gpu, &gpu.stream, US));
    }
    assert_eq!(ranges_of(outer), ["outer", "spin", "pop", "pop"]);
}

#[test]
fn a_guard_dropped_out_of_order_ends_its_own_range() {
    let ranges = ranges_of(|gpu| {
        let first = region!("first", gpu.stream);
        let _second = region!("second", gpu.stream);
        drop(first);
    });
    assert_eq!(ranges, ["first", "second", "pop", "pop", "second", "pop"]);
}

#[test]
fn a_future_has_a_range_for_each_poll() {
    #[gpu_timed]
    async fn task() {
        tokio::task::yield_now().await;
    }
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    assert_eq!(ranges_of(|_| runtime.block_on(task())), ["task", "pop", "task", "pop"]);
}

#[test]
fn an_awkward_name_stays_text() {
    let ranges = ranges_of(awkward);
    assert!(ranges[0].starts_with("say \"hi\"") && !ranges[0].contains(char::is_control));
}

#[test]
fn a_span_that_is_chosen_for_timing_has_one() {
    own_process(SPANS, || assert_eq!(ranges_of(layers), ["block", "attn", "pop", "pop"]));
}
