//! Stream capture and graphs.

use super::{Out, call};
use crate::status::{Status, require};
use crate::table::Handle;
use crate::thread::{CAPTURE_MODE, CaptureMode};

#[unsafe(no_mangle)]
extern "C" fn cuThreadExchangeStreamCaptureMode(mode: Option<&mut u32>) -> Status {
    call!(cuThreadExchangeStreamCaptureMode, |_| {
        let mode = mode.ok_or(Status::INVALID_VALUE)?;
        *mode = CAPTURE_MODE.replace(CaptureMode::from_raw(*mode)?) as u32;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamBeginCapture_v2(stream: Handle, mode: u32) -> Status {
    call!(cuStreamBeginCapture_v2, |sim| sim.begin_capture(stream, CaptureMode::from_raw(mode)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamEndCapture(stream: Handle, graph: Out<Handle>) -> Status {
    call!(cuStreamEndCapture, |sim| {
        let result = sim.end_capture(stream);
        graph.set(result.unwrap_or(Handle::NULL))?;
        result.map(drop)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamIsCapturing(stream: Handle, status: Out<u32>) -> Status {
    call!(cuStreamIsCapturing, |sim| status.set(sim.capture_status(stream)? as u32))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphInstantiateWithFlags(
    mut executable: Out<Handle>,
    graph: Handle,
    _flags: u64,
) -> Status {
    call!(cuGraphInstantiateWithFlags, shows = [executable.address(), graph], |sim| executable
        .set(sim.instantiate_graph(graph)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphClone(clone: Out<Handle>, graph: Handle) -> Status {
    call!(cuGraphClone, |sim| clone.set(sim.clone_graph(graph)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphExecUpdate_v2(executable: Handle, graph: Handle, _why: Handle) -> Status {
    call!(cuGraphExecUpdate_v2, shows = [executable, graph], |sim| sim
        .update_graph(executable, graph))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphUpload(executable: Handle, stream: Handle) -> Status {
    call!(cuGraphUpload, |sim| sim.upload_graph(executable, stream))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphLaunch(executable: Handle, stream: Handle) -> Status {
    call!(cuGraphLaunch, shows = [executable, stream], |sim| sim.launch_graph(executable, stream))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphExecDestroy(executable: Handle) -> Status {
    call!(cuGraphExecDestroy, shows = [executable, Handle::NULL], |sim| sim
        .destroy_graph(executable))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphDestroy(graph: Handle) -> Status {
    call!(cuGraphDestroy, shows = [graph, Handle::NULL], |sim| sim.destroy_graph(graph))
}

/// The node handles are good only for counting.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuGraphGetNodes(
    graph: Handle,
    nodes: *mut Handle,
    count: *mut usize,
) -> Status {
    call!(cuGraphGetNodes, |sim| {
        let total = sim.node_count(graph)?;
        require(!count.is_null(), Status::INVALID_VALUE)?;
        // SAFETY: `count` is writable. When `nodes` is given, `count` holds its capacity.
        unsafe {
            let capacity = if nodes.is_null() { 0 } else { count.read() };
            for index in 0..capacity {
                let node = if index < total { index as u64 + 1 } else { 0 };
                nodes.add(index).write(Handle(node));
            }
            count.write(if nodes.is_null() { total } else { total.min(capacity) });
        }
        Ok(())
    })
}
