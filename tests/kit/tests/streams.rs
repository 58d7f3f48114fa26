//! Streams, events, contexts and copies. These hold on a GPU too.

mod common;

use std::time::Instant;

use common::{MS, mark, query, spin, stream_id, take_turn};
use cudarc::driver::sys::{self, CUresult};
use cudarc::driver::{LaunchConfig, PushKernelArg, result};
use gputime_testkit::{Gpu, ONE_THREAD};

#[test]
fn a_launch_returns_at_once_and_events_bracket_it() {
    let (_turn, gpu) = (take_turn(), Gpu::new().unwrap());
    spin(&gpu, &gpu.stream, 200);
    let start = mark(&gpu.stream);
    spin(&gpu, &gpu.stream, 10);
    let end = mark(&gpu.stream);
    assert_eq!(query(&end), CUresult::CUDA_ERROR_NOT_READY);
    let ms = start.elapsed_ms(&end).unwrap();
    assert!((9.99..10.5).contains(&ms), "{ms}");
}

#[test]
fn streams_overlap_unless_one_waits_for_the_other() {
    let (_turn, gpu) = (take_turn(), Gpu::new().unwrap());
    let [slow, free, waiting] = [(); 3].map(|()| gpu.context.new_stream().unwrap());
    spin(&gpu, &slow, 200);
    let slow_end = mark(&slow);
    waiting.wait(&slow_end).unwrap();
    spin(&gpu, &waiting, 5);
    spin(&gpu, &free, 5);
    let (free_end, waiting_end) = (mark(&free), mark(&waiting));
    assert!(free_end.elapsed_ms(&slow_end).unwrap() > 0.0);
    assert!(slow_end.elapsed_ms(&waiting_end).unwrap() > 4.9);
}

#[test]
fn the_legacy_stream_waits_for_blocking_streams() {
    let (_turn, gpu) = (take_turn(), Gpu::new().unwrap());
    let start = mark(&gpu.stream);
    spin(&gpu, &gpu.context.per_thread_stream(), 20);
    assert!(start.elapsed_ms(&mark(&gpu.stream)).unwrap() > 19.9);
}

#[test]
fn ids_tell_apart_streams_that_share_a_handle() {
    let (_turn, gpu) = (take_turn(), Gpu::new().unwrap());
    let created = || stream_id(&gpu.context.new_stream().unwrap()).unwrap();
    assert_ne!(created(), created());
    let per_thread = || {
        gpu.context.bind_to_thread().unwrap();
        stream_id(&gpu.context.per_thread_stream()).unwrap()
    };
    let elsewhere = std::thread::scope(|scope| scope.spawn(per_thread).join().unwrap());
    assert_ne!(per_thread(), elsewhere);
}

#[test]
fn a_special_handle_needs_a_current_context() {
    let (_turn, gpu) = (take_turn(), Gpu::new().unwrap());
    let id = std::thread::scope(|scope| scope.spawn(|| stream_id(&gpu.stream)).join().unwrap());
    assert_eq!(id, Err(CUresult::CUDA_ERROR_INVALID_CONTEXT));
}

#[test]
fn an_event_must_share_its_streams_context() {
    let (_turn, gpu) = (take_turn(), Gpu::new().unwrap());
    let event = gpu.context.new_event(None).unwrap();
    let second = Gpu::second_context().unwrap();
    // SAFETY: both are alive.
    let status = unsafe { sys::cuEventRecord(event.cu_event(), second.stream.cu_stream()) };
    assert_eq!(status, CUresult::CUDA_ERROR_INVALID_HANDLE);
}

#[test]
fn only_timed_and_recorded_events_can_be_read() {
    let (_turn, gpu) = (take_turn(), Gpu::new().unwrap());
    let good = mark(&gpu.stream);
    let untimed = gpu.stream.record_event(None).unwrap();
    let unrecorded = gpu.context.new_event(Some(sys::CUevent_flags::CU_EVENT_DEFAULT)).unwrap();
    assert_eq!(query(&unrecorded), CUresult::CUDA_SUCCESS);
    for bad in [untimed, unrecorded] {
        assert_eq!(good.elapsed_ms(&bad).unwrap_err().0, CUresult::CUDA_ERROR_INVALID_HANDLE);
    }
}

#[test]
fn copies_move_bytes_and_a_pageable_read_blocks() {
    let (_turn, gpu) = (take_turn(), Gpu::new().unwrap());
    let data: Vec<u32> = (0..100_000).collect();
    let mut original = gpu.stream.clone_htod(&data).unwrap();
    let copy = gpu.stream.clone_dtod(&original).unwrap();
    gpu.stream.memset_zeros(&mut original).unwrap();
    let began = Instant::now();
    spin(&gpu, &gpu.stream, 20);
    assert_eq!(gpu.stream.clone_dtoh(&copy).unwrap(), data);
    assert!(began.elapsed() > 19 * MS);
    assert_eq!(gpu.stream.clone_dtoh(&original).unwrap(), vec![0; data.len()]);
}

#[test]
fn a_read_into_pinned_memory_does_not_block() {
    let (_turn, gpu) = (take_turn(), Gpu::new().unwrap());
    let buffer = gpu.stream.clone_htod(&[7u8; 64]).unwrap();
    // SAFETY: the copy fills the memory before it is read.
    let mut pinned = unsafe { gpu.context.alloc_pinned::<u8>(64) }.unwrap();
    spin(&gpu, &gpu.stream, 200);
    gpu.stream.memcpy_dtoh(&buffer, &mut pinned).unwrap();
    assert_eq!(query(&mark(&gpu.stream)), CUresult::CUDA_ERROR_NOT_READY);
    gpu.stream.synchronize().unwrap();
    assert_eq!(pinned.as_slice().unwrap(), [7; 64]);
}

#[test]
fn a_launch_of_a_bad_shape_is_refused() {
    let (_turn, gpu) = (take_turn(), Gpu::new().unwrap());
    for block_dim in [(0, 1, 1), (2048, 1, 1), (64, 64, 1)] {
        let config = LaunchConfig { block_dim, ..ONE_THREAD };
        // SAFETY: `spin` takes one `u64`.
        let launched = unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&0u64).launch(config) };
        assert_eq!(launched.unwrap_err().0, CUresult::CUDA_ERROR_INVALID_VALUE);
    }
}

#[test]
fn a_released_primary_context_returns_with_a_new_id() {
    let _turn = take_turn();
    let id_of = |context| {
        let mut id = 0;
        // SAFETY: a primary context's handle may be asked for its id at any time.
        unsafe { sys::cuCtxGetId(context, &mut id) }.result().map(|()| id)
    };
    let first = Gpu::new().unwrap();
    let handle = first.context.cu_ctx();
    let first_id = id_of(handle).unwrap();
    drop(first);
    assert!(id_of(handle).is_err());
    let _second = Gpu::new().unwrap();
    assert_eq!(result::ctx::get_current().unwrap(), Some(handle));
    assert_ne!(id_of(handle).unwrap(), first_id);
}
