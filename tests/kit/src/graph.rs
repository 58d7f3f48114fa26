//! What can be done with a graph besides capturing and replaying it, which is all that cudarc wraps.

use std::ptr::null_mut;

use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUstreamCaptureMode;

use crate::driver::{Handle, call};
use crate::sim;

const INVALID_VALUE: u32 = 1;

/// A graph, before it is instantiated.
pub struct Graph(pub(crate) Handle);

/// A graph that can be replayed.
pub struct Executable(Handle);

// SAFETY: the driver lets any thread use it, one at a time.
unsafe impl Send for Executable {}

impl Graph {
    /// What `work` enqueues on `stream`. Other threads may go on with their own work.
    pub fn capture(stream: &CudaStream, work: impl FnOnce()) -> Self {
        let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        stream.begin_capture(mode).expect("the stream can be captured");
        work();
        let (mut graph, stream) = (null_mut(), stream.cu_stream().cast());
        call!(cuStreamEndCapture(stream => Handle, &mut graph => &mut Handle));
        Self(graph)
    }

    /// A graph that runs these as its children, one after another.
    pub fn parent_of(children: &[&Self]) -> Self {
        let (mut graph, mut last) = (null_mut(), None);
        call!(cuGraphCreate(&mut graph => &mut Handle, 0 => u32));
        for child in children {
            let mut node = null_mut();
            call!(cuGraphAddChildGraphNode(
                &mut node => &mut Handle,
                graph => Handle,
                last.as_ref() => Option<&Handle>,
                last.iter().len() => usize,
                child.0 => Handle
            ));
            last = Some(node);
        }
        Self(graph)
    }

    /// The result outlives the graph.
    pub fn instantiate(&self) -> Executable {
        let mut executable = null_mut();
        call!(cuGraphInstantiateWithFlags(&mut executable => &mut Handle, self.0 => Handle, 0 => u64));
        Executable(executable)
    }

    /// Tries to destroy it, and has the simulator refuse.
    pub fn fail_to_destroy(&self) {
        sim::fail_on_this_thread("cuGraphDestroy", INVALID_VALUE, 0, 1);
        call!(cuGraphDestroy(self.0 => Handle) returns INVALID_VALUE);
    }
}

impl Clone for Graph {
    fn clone(&self) -> Self {
        let mut clone = null_mut();
        call!(cuGraphClone(&mut clone => &mut Handle, self.0 => Handle));
        Self(clone)
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        call!(cuGraphDestroy(self.0 => Handle));
    }
}

impl Executable {
    /// Queues a replay.
    pub fn launch(&self, stream: &CudaStream) {
        let (graph, stream) = (self.0, stream.cu_stream().cast());
        call!(cuGraphLaunch(graph => Handle, stream => Handle));
    }

    /// Tries to queue a replay, and has the simulator refuse.
    pub fn fail_to_launch(&self, stream: &CudaStream) {
        sim::fail_on_this_thread("cuGraphLaunch", INVALID_VALUE, 0, 1);
        let (graph, stream) = (self.0, stream.cu_stream().cast());
        call!(cuGraphLaunch(graph => Handle, stream => Handle) returns INVALID_VALUE);
    }

    /// As [`Graph::fail_to_destroy`].
    pub fn fail_to_destroy(&self) {
        sim::fail_on_this_thread("cuGraphExecDestroy", INVALID_VALUE, 0, 1);
        call!(cuGraphExecDestroy(self.0 => Handle) returns INVALID_VALUE);
    }

    /// Later replays do the work of `graph`, which has the same shape.
    pub fn update(&mut self, graph: &Graph) {
        call!(cuGraphExecUpdate_v2(self.0 => Handle, graph.0 => Handle, &mut [0; 3] => &mut [u64; 3]));
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        call!(cuGraphExecDestroy(self.0 => Handle));
    }
}
