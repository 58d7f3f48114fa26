//! Contexts: their lifetimes, and the sticky error.

use std::collections::BTreeMap;

use super::hardware::Queue;
use super::{Sim, Wait};
use crate::clock::{Nanos, now};
use crate::status::{Result, Status, require};
use crate::table::{Handle, Kind, stale};
use crate::thread;

pub(crate) const DEVICES: usize = 2;

pub(crate) fn check_device(device: i32) -> Result<usize> {
    let index = usize::try_from(device).ok();
    index.filter(|&index| index < DEVICES).ok_or(Status::INVALID_DEVICE)
}

#[derive(Default)]
pub(super) struct Primary {
    /// Null until the first retain, and the same ever after.
    handle: Handle,
    retains: u64,
}

#[derive(Default)]
pub(super) struct Context {
    /// `None` for a primary context that has been reset or released.
    pub(super) id: Option<u64>,
    pub(super) device: usize,
    /// The streams that the special handles stand for, by thread. The legacy stream is under 0.
    pub(super) implicit_streams: BTreeMap<u64, Handle>,
    pub(super) legacy_free_at: Nanos,
    pub(super) blocking_free_at: Nanos,
    pub(super) free_at: Nanos,
    pub(super) queues: Vec<Queue>,
    fault_at: Option<Nanos>,
    pub(super) fault_reported: bool,
}

impl Kind for Context {
    const NAME: &str = "context";
}

impl Context {
    pub(super) fn schedule_fault(&mut self, time: Nanos) {
        self.fault_at = Some(self.fault_at.map_or(time, |earlier| earlier.min(time)));
    }

    /// Whether the device gets as far as `time` without a fault.
    pub(super) fn reaches(&self, time: Nanos) -> bool {
        self.fault_at.is_none_or(|fault| time < fault)
    }
}

impl Sim {
    pub(crate) fn retain_primary(&mut self, device: i32) -> Result<Handle> {
        let device = check_device(device)?;
        let id = self.next_id();
        let primary = &mut self.primaries[device];
        if primary.handle == Handle::NULL {
            primary.handle = self.contexts.insert(Context { device, ..Context::default() });
        }
        primary.retains += 1;
        self.contexts[primary.handle].id.get_or_insert(id);
        Ok(primary.handle)
    }

    pub(crate) fn release_primary(&mut self, device: i32) -> Result {
        let primary = &mut self.primaries[check_device(device)?];
        primary.retains = primary.retains.checked_sub(1).ok_or(Status::INVALID_CONTEXT)?;
        if primary.retains == 0 { self.reset_primary(device) } else { Ok(()) }
    }

    /// A reset releases nothing: those who retained the context still have to.
    pub(crate) fn reset_primary(&mut self, device: i32) -> Result {
        let device = check_device(device)?;
        let handle = self.primaries[device].handle;
        if handle != Handle::NULL {
            self.destroy_contents(handle);
            self.contexts[handle] = Context { device, ..Context::default() };
        }
        Ok(())
    }

    pub(crate) fn primary_is_active(&self, device: i32) -> Result<bool> {
        Ok(self.is_active(self.primaries[check_device(device)?].handle))
    }

    pub(crate) fn create_context(&mut self, device: i32) -> Result<Handle> {
        let device = check_device(device)?;
        let id = Some(self.next_id());
        let handle = self.contexts.insert(Context { id, device, ..Context::default() });
        thread::push_context(handle)?;
        Ok(handle)
    }

    pub(crate) fn destroy_context(&mut self, handle: Handle) -> Result {
        self.check_context(handle)?;
        let primary = self.primaries.iter().any(|primary| primary.handle == handle);
        require(!primary, Status::INVALID_CONTEXT)?;
        self.destroy_contents(handle);
        self.contexts.remove(handle);
        if thread::current_context() == Some(handle) {
            thread::pop_context();
        }
        Ok(())
    }

    /// Vets a context that the program named.
    pub(crate) fn check_context(&self, handle: Handle) -> Result {
        require(handle != Handle::NULL, Status::INVALID_CONTEXT)?;
        if self.is_active(handle) { Ok(()) } else { stale::<Context>(handle) }
    }

    /// A context that dies while current to a thread stays current, and gives a defined error.
    pub(crate) fn current_context(&self) -> Result<Handle> {
        let handle = thread::current_context().ok_or(Status::INVALID_CONTEXT)?;
        require(self.is_active(handle), Status::CONTEXT_IS_DESTROYED)?;
        Ok(handle)
    }

    /// The current context, if it can still do work.
    pub(crate) fn healthy_context(&mut self) -> Result<Handle> {
        let context = self.current_context()?;
        self.check_health(context)?;
        Ok(context)
    }

    pub(crate) fn context_id(&self, handle: Handle) -> Result<u64> {
        let handle = self.named_or_current(handle)?;
        self.contexts[handle].id.ok_or(Status::CONTEXT_IS_DESTROYED)
    }

    pub(crate) fn context_device(&self, handle: Handle) -> Result<i32> {
        let handle = self.named_or_current(handle)?;
        self.check_context(handle)?;
        Ok(self.contexts[handle].device as i32)
    }

    pub(crate) fn synchronize_context(&mut self, handle: Handle) -> Result<Wait> {
        let context = self.named_or_current(handle)?;
        self.check_context(context)?;
        self.check_health(context)?;
        self.forbid_captures_in(context)?;
        self.forbid_during_capture()?;
        Ok(self.wait(context, self.contexts[context].free_at))
    }

    /// Gives the sticky error, once the kernel that causes it has run.
    pub(crate) fn check_health(&mut self, handle: Handle) -> Result {
        let context = self.contexts.get_mut(handle).ok_or(Status::CONTEXT_IS_DESTROYED)?;
        require(context.id.is_some(), Status::CONTEXT_IS_DESTROYED)?;
        context.fault_reported = context.fault_at.is_some_and(|fault| fault <= now());
        require(!context.fault_reported, Status::ILLEGAL_ADDRESS)
    }

    /// A fault ends every wait, because the work behind it never runs.
    pub(super) fn wait(&self, context: Handle, until: Nanos) -> Wait {
        let until = until.min(self.contexts[context].fault_at.unwrap_or(Nanos::MAX));
        Wait { context, until }
    }

    fn named_or_current(&self, handle: Handle) -> Result<Handle> {
        if handle == Handle::NULL { self.current_context() } else { Ok(handle) }
    }

    fn is_active(&self, handle: Handle) -> bool {
        self.contexts.get(handle).is_some_and(|context| context.id.is_some())
    }

    fn destroy_contents(&mut self, context: Handle) {
        self.streams.remove_where(|stream| stream.context == context);
        self.events.remove_where(|event| event.context == context);
        self.captures.remove_where(|capture| capture.graph.context == context);
        self.graphs.remove_where(|graph| graph.context == context);
        self.modules.remove_where(|module| module.context == context);
        self.functions.remove_where(|function| function.context == context);
        self.memory.free_all(context);
    }
}
