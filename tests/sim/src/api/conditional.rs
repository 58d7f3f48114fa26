//! Building a graph node by node. Dependencies are not read: each node follows the one before.

use std::ffi::c_void;

use super::kernel::Arguments;
use super::{Out, call};
use crate::model::Shape;
use crate::status::{Status, require};
use crate::table::Handle;

const CONDITIONAL_NODE: u32 = 13;
const WHILE: u32 = 1;

/// The start of a `CUDA_KERNEL_NODE_PARAMS`.
#[repr(C)]
struct KernelNode {
    function: Handle,
    shape: Shape,
    _shared_bytes: u32,
    arguments: Arguments,
}

/// The start of a `CUgraphNodeParams` for a conditional node.
#[repr(C)]
struct ConditionalNode {
    node_type: [u32; 4],
    _condition: u64,
    condition_type: u32,
    _size: u32,
    bodies: *const Handle,
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphCreate(graph: Out<Handle>, _flags: u32) -> Status {
    call!(cuGraphCreate, |sim| graph.set(sim.create_graph()?))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphConditionalHandleCreate(
    mut condition: Out<u64>,
    graph: Handle,
    _context: Handle,
    _default: u32,
    _flags: u32,
) -> Status {
    call!(cuGraphConditionalHandleCreate, shows = [condition.address(), graph], |sim| condition
        .set(sim.create_condition(graph)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphAddKernelNode_v2(
    node: Out<Handle>,
    graph: Handle,
    _dependencies: *const Handle,
    _count: usize,
    kernel: &KernelNode,
) -> Status {
    let KernelNode { function, shape, arguments, .. } = kernel;
    call!(cuGraphAddKernelNode_v2, |sim| node.set(sim.add_kernel_node(
        graph,
        *function,
        shape,
        || arguments.first_u64()
    )?))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphAddChildGraphNode(
    node: Out<Handle>,
    graph: Handle,
    _dependencies: *const Handle,
    _count: usize,
    child: Handle,
) -> Status {
    call!(cuGraphAddChildGraphNode, |sim| node.set(sim.add_child_node(graph, child)?))
}

/// Only for a while node.
#[unsafe(no_mangle)]
extern "C" fn cuGraphAddNode_v2(
    node: Out<Handle>,
    graph: Handle,
    _dependencies: *const Handle,
    _edges: *const c_void,
    _count: usize,
    parameters: &mut ConditionalNode,
) -> Status {
    call!(cuGraphAddNode_v2, |sim| {
        let is_while =
            parameters.node_type[0] == CONDITIONAL_NODE && parameters.condition_type == WHILE;
        require(is_while, Status::NOT_SUPPORTED)?;
        let (added, body) = sim.add_while_node(graph)?;
        // The array is the driver's own.
        parameters.bodies = Box::leak(Box::new(body));
        node.set(added)
    })
}
