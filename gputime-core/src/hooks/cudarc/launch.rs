//! Times the launches of a builder whose stream is known.

use cudarc::driver::LaunchArgs;
use cudarc::driver::sys::CUevent_flags;

use crate::call::{Op, OpSite};
use crate::cuda::cudarc::{Builder, LaunchWatcher, Launched, Origin, has_waits};
use crate::cuda::{AsStream, FunctionHandle};
use crate::engine::{Load, Shape};
use crate::hooks::Finish;
use crate::model::schema::{Loss, OpKind};

#[derive(Clone, Copy)]
pub struct Kernel(pub(super) FunctionHandle);

/// What is known of a builder.
pub struct Follow {
    origin: Option<Origin>,
    kernel: Option<Kernel>,
    site: OpSite,
    /// Code that the attribute cannot see may launch the builder, and read the result.
    escapes: bool,
    events_for: EventsFor,
    waits: Waits,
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

impl<'a> Finish<LaunchArgs<'a>> for Follow {
    type Output = Builder<'a, Self>;

    fn finish(self, args: LaunchArgs<'a>) -> Self::Output {
        Builder { args, watcher: self }
    }
}

impl Follow {
    pub(super) fn new(
        origin: Option<Origin>,
        kernel: Option<Kernel>,
        site: OpSite,
        escapes: bool,
    ) -> Self {
        Self {
            origin,
            kernel,
            site,
            escapes,
            events_for: EventsFor::Nobody,
            waits: Waits::IfTracked,
        }
    }

    /// Where cudarc tracks buffers, `launch` first makes the stream wait for their other users, and
    /// only its own start event comes after that wait.
    fn shape(&self, args: &LaunchArgs<'_>) -> Shape {
        let may_wait = |origin: &Origin| match self.waits {
            _ if origin.inserts_waits() => true,
            Waits::IfTracked => false,
            Waits::Always => true,
            Waits::Unknown => origin.has_siblings() && has_waits(args),
        };
        match self.origin.as_ref().is_some_and(may_wait) {
            false => Shape::Launch,
            true if self.escapes || self.events_for == EventsFor::User => Shape::Loose,
            true => Shape::Tracked,
        }
    }
}

impl LaunchWatcher for Follow {
    fn user_records(&mut self) {
        self.events_for = EventsFor::User;
    }

    fn takes_unified(&mut self) {
        self.waits = Waits::Always;
    }

    fn is_lent(&mut self) {
        if self.waits == Waits::IfTracked {
            self.waits = Waits::Unknown;
        }
    }

    fn launch<'a>(
        &mut self,
        args: &mut LaunchArgs<'a>,
        blocks: Option<u32>,
        launch: impl FnOnce(&mut LaunchArgs<'a>) -> Launched,
    ) -> Launched {
        let shape = self.shape(args);
        let (mut op, load) = (Op::default(), blocks.map_or(Load::Any, Load::Blocks));
        let kernel = self.kernel.map(|kernel| kernel.0);
        match &self.origin {
            Some(origin) => {
                op.start(self.site, origin.as_stream(), OpKind::Kernel, shape, load, kernel)
            }
            None => self.site.unknown_stream(),
        }
        if shape == Shape::Tracked && op.is_timed() {
            args.record_kernel_launch(CUevent_flags::CU_EVENT_DEFAULT);
            self.events_for = EventsFor::Us;
        }
        let events = launch(args)?;
        let (ours, users) =
            if self.events_for == EventsFor::Us { (events, None) } else { (None, events) };
        match ours {
            _ if shape != Shape::Tracked => op.stop(None),
            Some((start, end)) if op.is_timed() => op.stop_with([start.into(), end.into()]),
            _ => op.lose(Loss::DriverError),
        }
        Ok(users)
    }
}
