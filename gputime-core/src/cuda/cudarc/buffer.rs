//! Stand-ins for the buffers of a copy, which tell a watcher when cudarc is about to use them.

use std::ops::Deref;
use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut, DeviceSlice, HostSlice, SyncOnDrop};

use crate::cuda::{AsStream, BufferWatcher, Memory};

/// `B` is a reference to the user's buffer.
pub struct Buffer<'a, B> {
    pub(crate) buffer: B,
    pub(crate) watcher: &'a dyn BufferWatcher,
}

impl<T, B: Deref<Target: DeviceSlice<T>>> DeviceSlice<T> for Buffer<'_, B> {
    fn len(&self) -> usize {
        self.buffer.len()
    }

    fn num_bytes(&self) -> usize {
        self.buffer.num_bytes()
    }

    fn stream(&self) -> &Arc<CudaStream> {
        self.buffer.stream()
    }
}

impl<T, B: DevicePtr<T>> DevicePtr<T> for Buffer<'_, &B> {
    fn device_ptr<'a>(&'a self, stream: &'a CudaStream) -> (CUdeviceptr, SyncOnDrop<'a>) {
        let pointer = self.buffer.device_ptr(stream);
        self.watcher.buffer_ready(
            stream.as_stream(),
            Memory::Device,
            Some(self.buffer.num_bytes()),
        );
        pointer
    }
}

impl<T, B: DevicePtrMut<T>> DevicePtrMut<T> for Buffer<'_, &mut B> {
    fn device_ptr_mut<'a>(&'a mut self, stream: &'a CudaStream) -> (CUdeviceptr, SyncOnDrop<'a>) {
        let bytes = self.buffer.num_bytes();
        let pointer = self.buffer.device_ptr_mut(stream);
        self.watcher.buffer_ready(stream.as_stream(), Memory::Device, Some(bytes));
        pointer
    }
}

/// Tells `watcher` of a host buffer, and hands on what its `HostSlice` method returned.
fn host_ready<'a, T, S: Deref<Target = [T]>>(
    watcher: &dyn BufferWatcher,
    stream: &CudaStream,
    (slice, sync): (S, SyncOnDrop<'a>),
) -> (S, SyncOnDrop<'a>) {
    // cudarc follows pinned memory with an event, since a copy of it does not block.
    let memory =
        if matches!(sync, SyncOnDrop::Record(_)) { Memory::Pinned } else { Memory::Pageable };
    watcher.buffer_ready(stream.as_stream(), memory, Some(size_of_val(&*slice)));
    (slice, sync)
}

impl<T, B: HostSlice<T> + ?Sized> HostSlice<T> for Buffer<'_, &B> {
    fn len(&self) -> usize {
        self.buffer.len()
    }

    unsafe fn stream_synced_slice<'a>(
        &'a self,
        stream: &'a CudaStream,
    ) -> (&'a [T], SyncOnDrop<'a>) {
        // SAFETY: our caller makes the promises that the buffer's own method asks for.
        host_ready(self.watcher, stream, unsafe { self.buffer.stream_synced_slice(stream) })
    }

    /// Out of reach: a source is handed to cudarc by shared reference.
    unsafe fn stream_synced_mut_slice<'a>(
        &'a mut self,
        _: &'a CudaStream,
    ) -> (&'a mut [T], SyncOnDrop<'a>) {
        (&mut [], SyncOnDrop::Sync(None))
    }
}

impl<T, B: HostSlice<T> + ?Sized> HostSlice<T> for Buffer<'_, &mut B> {
    fn len(&self) -> usize {
        self.buffer.len()
    }

    unsafe fn stream_synced_slice<'a>(
        &'a self,
        stream: &'a CudaStream,
    ) -> (&'a [T], SyncOnDrop<'a>) {
        // SAFETY: our caller makes the promises that the buffer's own method asks for.
        unsafe { self.buffer.stream_synced_slice(stream) }
    }

    unsafe fn stream_synced_mut_slice<'a>(
        &'a mut self,
        stream: &'a CudaStream,
    ) -> (&'a mut [T], SyncOnDrop<'a>) {
        // SAFETY: our caller makes the promises that the buffer's own method asks for.
        host_ready(self.watcher, stream, unsafe { self.buffer.stream_synced_mut_slice(stream) })
    }
}
