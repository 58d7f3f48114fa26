//! Calls that block on the GPU.

use cudarc::driver::sys::CUevent_flags;
use cudarc::driver::{CudaSlice, DriverError, PinnedHostSlice, PushKernelArg, UnifiedSlice};
use gputime::gpu_timed;

use crate::common::*;
use crate::support::*;

/// Checks that `work` calls `blocks`, which waits for most of the 10 ms that it queues.
#[track_caller]
fn assert_waits(way: u8, mut work: impl FnMut()) {
    undisturbed(|| {
        let report = report_of(&mut work);
        let row = row(&report, "blocks");
        assert!((1..=row.host_ns).contains(&row.wait_ns), "{way}: {row:?}");
        tolerance(row.wait_ns >= 5 * MS, format_args!("{way}: {row:?}"));
    });
}

#[test]
fn syncs_and_blocking_copies_are_wait() {
    #[gpu_timed]
    fn blocks(gpu: &Gpu, device: CudaSlice<u8>, way: u8) -> Result<(), DriverError> {
        let event = || gpu.stream.record_event(Some(CUevent_flags::CU_EVENT_DEFAULT));
        let start = event()?;
        spin_untimed(gpu, &gpu.stream, 10 * MS);
        match way {
            0 => gpu.stream.synchronize(),
            1 => gpu.context.synchronize(),
            2 => event()?.synchronize(),
            3 => start.elapsed_ms(&event()?).map(drop),
            4 => Vec::try_from(device).map(drop),
            _ => gpu.stream.clone_dtoh(&device).map(drop),
        }
    }
    let gpu = gpu();
    for way in 0..6 {
        assert_waits(way, || blocks(&gpu, gpu.stream.alloc_zeros(4).unwrap(), way).unwrap());
    }
}

#[test]
fn reaching_pinned_memory_is_wait() {
    #[gpu_timed]
    fn blocks(pinned: &mut PinnedHostSlice<u8>, way: u8) -> Result<(), DriverError> {
        match way {
            0 => _ = pinned.as_slice()?,
            1 => pinned.as_mut_slice().unwrap().fill(1),
            2 => pinned.as_ptr().map(drop)?,
            _ => _ = pinned.as_mut_ptr().expect("a pointer"),
        }
        Ok(())
    }
    let gpu = gpu();
    // cudarc follows pinned memory only once there is a second stream.
    let stream = gpu.context.new_stream().unwrap();
    let device = stream.alloc_zeros::<u8>(4).unwrap();
    let mut pinned = unsafe { gpu.context.alloc_pinned(4) }.unwrap();
    for way in 0..4 {
        assert_waits(way, || {
            spin_untimed(&gpu, &stream, 10 * MS);
            stream.memcpy_dtoh(&device, &mut pinned).unwrap();
            blocks(&mut pinned, way).unwrap();
        });
    }
}

#[test]
fn reaching_unified_memory_is_wait() {
    #[gpu_timed]
    fn blocks(unified: &mut UnifiedSlice<f32>, way: u8) -> Result<usize, DriverError> {
        Ok(if way == 0 { unified.as_slice()?.len() } else { unified.as_mut_slice()?.len() })
    }
    let gpu = gpu();
    let mut unified = unsafe { gpu.context.alloc_unified(4, true) }.unwrap();
    for way in 0..2 {
        assert_waits(way, || {
            let mut launch = gpu.stream.launch_builder(&gpu.spin_on);
            unsafe { launch.arg(&(10 * MS)).arg(&mut unified).launch(ONE_THREAD) }.unwrap();
            assert_eq!(blocks(&mut unified, way), Ok(4));
        });
    }
}

#[test]
fn the_way_to_the_receiver_is_not_wait() {
    fn slowly<T>(value: T) -> T {
        sleep(10 * MS);
        value
    }
    #[gpu_timed]
    async fn dawdles(gpu: &Gpu) -> Result<(), DriverError> {
        let event = gpu.stream.record_event(Some(CUevent_flags::CU_EVENT_DEFAULT))?;
        slowly(gpu).stream.synchronize()?;
        [&gpu.stream][slowly(0)].synchronize()?;
        async { slowly(gpu) }.await.stream.synchronize()?;
        event.elapsed_ms(slowly(&event)).map(drop)
    }
    let gpu = gpu();
    let report = report_of(|| block_on(sendable(dawdles(&gpu))).unwrap());
    let row = row(&report, "dawdles");
    assert!(row.wait_ns > 0 && row.wait_ns + 39 * MS <= row.host_ns, "{row:?}");
}
