//! Work that steers other work: a loop in a graph, and a programmatic dependent launch.
//!
//! These need CUDA 12.4 and compute capability 9.0. The driver is called by name, because cudarc's
//! bindings for them differ from one CUDA version to the next.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaStream};

use crate::driver::{Handle, call};
use crate::graph::Graph;

const PTX: &str = concat!(include_str!("../../../kernels/control.ptx"), "\0");
/// A grid and a block of one thread, and no shared memory.
const SHAPE: [u32; 7] = [1, 1, 1, 1, 1, 1, 0];

/// `CUDA_KERNEL_NODE_PARAMS`.
#[repr(C)]
struct KernelNode {
    function: Handle,
    shape: [u32; 7],
    arguments: *const *const u64,
    unused: [usize; 3],
}

/// `CUgraphNodeParams`, of a conditional node.
#[repr(C)]
struct ConditionalNode {
    node_type: [u32; 4],
    condition: u64,
    condition_type: u32,
    size: u32,
    bodies: *const Handle,
    context: Handle,
    unused: [u64; 26],
}

/// `CUlaunchConfig`. An attribute is its id and then its value, in 72 bytes.
#[repr(C)]
struct Launch<'a> {
    shape: [u32; 7],
    stream: Handle,
    attributes: &'a [u64; 9],
    count: u32,
}

/// The kernels of `control.cu`, which stay loaded.
pub struct Control {
    context: Arc<CudaContext>,
    module: Handle,
}

impl Control {
    /// Loads the kernels into a context, and makes that current.
    pub fn new(context: &Arc<CudaContext>) -> Self {
        context.bind_to_thread().expect("the context is usable");
        let mut module = null_mut();
        call!(cuModuleLoadData(&mut module => &mut Handle, PTX.as_ptr() => *const u8));
        Self { context: Arc::clone(context), module }
    }

    /// A graph that spins for `lead_ns`, if that is given, and then for ten laps of `lap_ns`.
    pub fn ten_laps(&self, lead_ns: Option<u64>, lap_ns: u64) -> Graph {
        const CONDITIONAL: u32 = 13;
        const WHILE: u32 = 1;
        let context: Handle = self.context.cu_ctx().cast();
        let (mut graph, mut condition, mut node) = (null_mut(), 0, null_mut());
        call!(cuGraphCreate(&mut graph => &mut Handle, 0 => u32));
        // The condition is set to 1 at the start of each replay.
        call!(cuGraphConditionalHandleCreate(
            &mut condition => &mut u64, graph => Handle, context => Handle, 1 => u32, 1 => u32
        ));
        let lead = lead_ns.map(|ns| self.add_kernel(graph, c"spin_producer", &[&ns]));
        let lead = lead.as_slice();
        let mut parameters = ConditionalNode {
            node_type: [CONDITIONAL, 0, 0, 0],
            condition,
            condition_type: WHILE,
            size: 1,
            bodies: null(),
            context,
            unused: [0; 26],
        };
        call!(cuGraphAddNode_v2(
            &mut node => &mut Handle,
            graph => Handle,
            lead.first() => Option<&Handle>,
            null() => *const c_void,
            lead.len() => usize,
            &mut parameters => &mut ConditionalNode
        ));
        // SAFETY: the driver has pointed it to an array of one graph.
        self.add_kernel(unsafe { *parameters.bodies }, c"spin_lap", &[&lap_ns, &condition]);
        Graph(graph)
    }

    /// Queues a kernel that lets a dependent start at once, and runs for `ns`.
    pub fn produce(&self, stream: &CudaStream, ns: u64) {
        self.launch(c"spin_producer", stream, ns, false);
    }

    /// Queues a programmatic dependent, which waits for the kernel before it and then runs for `ns`.
    pub fn consume(&self, stream: &CudaStream, ns: u64) {
        self.launch(c"spin_consumer", stream, ns, true);
    }

    fn launch(&self, kernel: &CStr, stream: &CudaStream, ns: u64, is_dependent: bool) {
        const PROGRAMMATIC_STREAM_SERIALIZATION: u64 = 6;
        let launch = Launch {
            shape: SHAPE,
            stream: stream.cu_stream().cast(),
            attributes: &[PROGRAMMATIC_STREAM_SERIALIZATION, 1, 0, 0, 0, 0, 0, 0, 0],
            count: is_dependent.into(),
        };
        let function = self.function(kernel);
        call!(cuLaunchKernelEx(
            &launch => &Launch<'_>, function => Handle, &[&ns] => &[&u64; 1], null_mut() => Handle
        ));
    }

    fn add_kernel(&self, graph: Handle, kernel: &CStr, arguments: &[&u64]) -> Handle {
        let (function, arguments) = (self.function(kernel), arguments.as_ptr().cast());
        let parameters = KernelNode { function, shape: SHAPE, arguments, unused: [0; 3] };
        let mut node = null_mut();
        call!(cuGraphAddKernelNode_v2(
            &mut node => &mut Handle,
            graph => Handle,
            None => Option<&Handle>,
            0 => usize,
            &parameters => &KernelNode
        ));
        node
    }

    fn function(&self, name: &CStr) -> Handle {
        let (mut function, module) = (null_mut(), self.module);
        call!(cuModuleGetFunction(
            &mut function => &mut Handle, module => Handle, name.as_ptr() => *const c_char
        ));
        function
    }
}
