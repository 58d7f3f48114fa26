//! A stand-in for `LaunchArgs` that knows its stream, and times its launches.

use std::fmt;
use std::ops::{Deref, DerefMut};

use cudarc::driver::sys::CUevent_flags;
use cudarc::driver::{CudaEvent, DriverError, LaunchArgs, LaunchConfig, PushKernelArg};

use crate::call::{Op, OpSite};
use crate::driver::cudarc::{Origin, adopt_event, has_waits};
use crate::driver::{AsStream, FunctionHandle};
use crate::engine::events::{Load, Shape};
use crate::hooks::Finish;
use crate::schema::{Loss, OpKind};

type Launched = Result<Option<(CudaEvent, CudaEvent)>, DriverError>;

#[derive(Clone, Copy)]
pub struct Kernel(pub(super) FunctionHandle);

/// What is known at `launch_builder`.
pub struct Follow {
    pub(super) origin: Option<Origin>,
    pub(super) kernel: Option<Kernel>,
    pub(super) site: OpSite,
    /// Code that the attribute cannot see may launch the builder, and read the result.
    pub(super) escapes: bool,
}

impl<'a> Finish<LaunchArgs<'a>> for Follow {
    type Output = Builder<'a>;

    #[inline]
    fn finish(self, args: LaunchArgs<'a>) -> Builder<'a> {
        Builder { args, follow: self, events_for: EventsFor::Nobody, waits: Waits::IfTracked }
    }
}

/// Who called `record_kernel_launch`, which cannot be undone.
#[derive(Clone, Copy, PartialEq)]
enum EventsFor {
    Nobody,
    Us,
    User,
}

/// Whether cudarc makes the stream wait for others that use the arguments.
#[derive(Clone, Copy, PartialEq)]
enum Waits {
    IfTracked,
    /// It tracks unified memory whatever it is told.
    Always,
    /// Code that we cannot see has added arguments.
    Unknown,
}

pub struct Builder<'a> {
    args: LaunchArgs<'a>,
    follow: Follow,
    events_for: EventsFor,
    waits: Waits,
}

impl<'a> Builder<'a> {
    /// See `LaunchArgs::record_kernel_launch`.
    pub fn record_kernel_launch(&mut self, flags: CUevent_flags) -> &mut Self {
        self.args.record_kernel_launch(flags);
        self.events_for = EventsFor::User;
        self
    }

    /// # Safety
    ///
    /// See `LaunchArgs::launch`.
    pub unsafe fn launch(&mut self, config: LaunchConfig) -> Launched {
        let (x, y, z) = config.grid_dim;
        let load = Load::Blocks(x.saturating_mul(y).saturating_mul(z));
        // SAFETY: this is the user's own launch.
        self.timed(load, |args| unsafe { args.launch(config) })
    }

    /// # Safety
    ///
    /// See `LaunchArgs::launch_cooperative`.
    pub unsafe fn launch_cooperative(&mut self, config: LaunchConfig) -> Launched {
        // SAFETY: this is the user's own launch.
        self.timed(Load::Any, |args| unsafe { args.launch_cooperative(config) })
    }

    #[inline]
    fn timed(
        &mut self,
        load: Load,
        launch: impl FnOnce(&mut LaunchArgs<'a>) -> Launched,
    ) -> Launched {
        let shape = self.shape();
        let mut op = self.start(shape, load);
        if shape == Shape::Tracked && op.as_ref().is_some_and(Op::is_timed) {
            self.args.record_kernel_launch(CUevent_flags::CU_EVENT_DEFAULT);
            self.events_for = EventsFor::Us;
        }
        let events = launch(&mut self.args)?;
        let (ours, users) =
            if self.events_for == EventsFor::Us { (events, None) } else { (None, events) };
        match (&mut op, ours) {
            (None, _) => {}
            (Some(op), _) if shape != Shape::Tracked => op.stop(None),
            (Some(op), Some((start, end))) if op.is_timed() => {
                op.stop_with([adopt_event(start), adopt_event(end)]);
            }
            (Some(op), _) => op.lose(Loss::DriverError),
        }
        Ok(users)
    }

    /// Where cudarc tracks buffers, `launch` first makes the stream wait for their other users, and
    /// only its own start event comes after that wait.
    #[inline(always)]
    fn shape(&self) -> Shape {
        let may_wait = |origin: &Origin| match self.waits {
            _ if origin.inserts_waits() => true,
            Waits::IfTracked => false,
            Waits::Always => true,
            Waits::Unknown => origin.has_siblings() && has_waits(&self.args),
        };
        match self.follow.origin.as_ref().is_some_and(may_wait) {
            false => Shape::Launch,
            true if self.follow.escapes || self.events_for == EventsFor::User => Shape::Loose,
            true => Shape::Tracked,
        }
    }

    #[inline(always)]
    fn start(&self, shape: Shape, load: Load) -> Option<Op> {
        let Follow { origin, kernel, site, .. } = &self.follow;
        let Some(stream) = origin.as_ref().map(Origin::as_stream) else {
            site.unknown_stream();
            return None;
        };
        Op::start(*site, stream, OpKind::Kernel, shape, load, kernel.map(|kernel| kernel.0))
    }
}

// SAFETY: every argument goes to cudarc's own implementation.
unsafe impl<'a, T> PushKernelArg<T> for Builder<'a>
where
    LaunchArgs<'a>: PushKernelArg<T>,
{
    #[inline(always)]
    fn arg(&mut self, arg: T) -> &mut Self {
        // Its type is all that can be asked of it.
        let name = std::any::type_name::<T>();
        let name = name.strip_prefix("&mut ").or(name.strip_prefix('&')).unwrap_or(name);
        if name.starts_with("cudarc::driver::safe::unified_memory::") {
            self.waits = Waits::Always;
        }
        self.args.arg(arg);
        self
    }
}

impl<'a> Deref for Builder<'a> {
    type Target = LaunchArgs<'a>;

    fn deref(&self) -> &LaunchArgs<'a> {
        &self.args
    }
}

impl DerefMut for Builder<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        if self.waits == Waits::IfTracked {
            self.waits = Waits::Unknown;
        }
        &mut self.args
    }
}

impl fmt::Debug for Builder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.args.fmt(f)
    }
}
