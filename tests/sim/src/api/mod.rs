//! The exported C functions, and the path that every call takes.
//!
//! Only C calls them. Their safety contract is the one in `cuda.h`.

#![allow(non_snake_case, reason = "the names are the driver's")]

mod conditional;
mod context;
mod control;
mod device;
mod event;
mod graph;
mod kernel;
mod memory;
mod stream;

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use crate::clock::Nanos;
use crate::controls::Controls;
use crate::model::{Deferred, Sim};
use crate::status::{Result, Status, require};
use crate::table::Handle;
use crate::{clock, cupti, process, thread};

/// A pointer to where the caller wants a result.
#[repr(transparent)]
struct Out<'a, T>(Option<&'a mut MaybeUninit<T>>);

impl<T> Out<'_, T> {
    fn address(&mut self) -> Handle {
        Handle(self.0.as_mut().map_or(0, |place| place.as_mut_ptr().expose_provenance() as u64))
    }

    fn set(self, value: T) -> Result {
        self.0.ok_or(Status::INVALID_VALUE)?.write(value);
        Ok(())
    }
}

/// A C string that the caller passed in.
#[repr(transparent)]
struct Text(*const c_char);

impl Text {
    fn get(&self) -> Result<&CStr> {
        require(!self.0.is_null(), Status::INVALID_VALUE)?;
        // SAFETY: a `Text` only ever arrives as an argument that the API says is a C string.
        Ok(unsafe { CStr::from_ptr(self.0) })
    }
}

fn flag(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| value == "1")
}

pub(crate) fn lock() -> MutexGuard<'static, Sim> {
    static SIM: LazyLock<Mutex<Sim>> = LazyLock::new(Mutex::default);
    SIM.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A driver function's fixed facts.
struct Function {
    name: &'static str,
    needs_init: bool,
    /// Its place among the call counts, kept so that a call costs no search by name.
    index: OnceLock<usize>,
    callback_id: OnceLock<Option<u32>>,
}

impl Function {
    /// `shown` is what CUPTI's callbacks see of its first two parameters.
    fn call<T: Into<Deferred>>(
        &self,
        shown: [Handle; 2],
        body: impl FnOnce(&mut Sim) -> Result<T>,
    ) -> Status {
        let enqueue = || {
            self.stall();
            let mut sim = self.enter()?;
            let (result, room_at) = (body(&mut sim), std::mem::take(&mut sim.room_at));
            drop(sim);
            clock::wait_until(room_at);
            result
        };
        let id = *self.callback_id.get_or_init(|| cupti::callback_id(self.name));
        let result = cupti::around(self.name, id, shown, enqueue, |rest| finish(rest.into()));
        result.err().unwrap_or(Status::SUCCESS)
    }

    /// Holds up the call if a test asked for that, while other threads can use the driver.
    fn stall(&self) {
        let take: fn(&mut Controls) -> Option<Nanos> = match self.name {
            "cuEventRecord" => |controls| controls.stall_before_record.take(),
            "cuEventQuery" => |controls| controls.stall_before_query.take(),
            name if name.starts_with("cuLaunch") || name == "cuGraphLaunch" => {
                |controls| controls.stall_before_launch.take()
            }
            _ => return,
        };
        if process::admit(self.name).is_ok() {
            let stall = take(&mut lock().controls);
            clock::pause(stall.unwrap_or(0));
        }
    }

    fn enter(&self) -> Result<MutexGuard<'static, Sim>> {
        static STUB: LazyLock<bool> = LazyLock::new(|| flag("GPUTIME_SIM_STUB"));
        process::admit(self.name)?;
        thread::FUNCTION.set(self.name);
        let mut sim = lock();
        let index = *self.index.get_or_init(|| sim.controls.index_of(self.name));
        sim.controls.count(index)?;
        require(!*STUB, Status::STUB_LIBRARY)?;
        require(sim.initialised || !self.needs_init, Status::NOT_INITIALIZED)?;
        Ok(sim)
    }
}

/// The slow part of a call, during which other threads can use the driver.
fn finish(rest: Deferred) -> Result {
    for transfer in &rest.transfers {
        // SAFETY: the model checked the device ranges. That the host range is valid, and that no
        // range is freed or used while a copy is in flight, is the caller's duty under `cuda.h`.
        unsafe { transfer.run() };
    }
    clock::pause(rest.stall);
    let Some(wait) = rest.wait else { return Ok(()) };
    clock::wait_until(wait.until);
    lock().check_health(wait.context)
}

/// Runs the body of the named driver function, unless something makes the call fail first.
macro_rules! call {
    ($name:ident, $body:expr) => {
        call!($name, true, Default::default(), $body)
    };
    ($name:ident, needs_init = $needs_init:literal, $body:expr) => {
        call!($name, $needs_init, Default::default(), $body)
    };
    ($name:ident, shows = $shown:expr, $body:expr) => {
        call!($name, true, $shown, $body)
    };
    ($name:ident, $needs_init:literal, $shown:expr, $body:expr) => {{
        static FUNCTION: $crate::api::Function = $crate::api::Function {
            name: stringify!($name),
            needs_init: $needs_init,
            index: std::sync::OnceLock::new(),
            callback_id: std::sync::OnceLock::new(),
        };
        FUNCTION.call($shown, $body)
    }};
}
use call;
