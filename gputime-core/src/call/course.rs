//! How a call begins, pauses and ends.

use std::num::NonZeroU64;
use std::sync::atomic::Ordering::Relaxed;

use tracing::Span;

use super::frame::{Arguments, Frame, State};
use super::local::Local;
use crate::model::schema::Loss;
use crate::model::site::{Path, Site};
use crate::queue::{CallRecord, Owner, Skipped};
use crate::runtime::Runtime;
use crate::sys;

impl Local {
    /// Begins a call, and returns the id of its frame.
    pub(super) fn begin(&self, mut frame: Box<Frame>) -> Option<NonZeroU64> {
        self.runtime.engines.settle(self.runtime);
        self.stack.with(|_| self.runtime.start().then_some(()))?;
        frame.span.with_subscriber(|(id, dispatch)| dispatch.enter(id));
        let (id, is_muted) = (self.lane.new_id(), self.is_muted());
        frame.id = id;
        frame.state = State::Skipped(None);
        self.stack.with(|frames| {
            if !is_muted {
                frame.admit(frames, self);
            }
            frame.resume(self);
            frames.push(frame);
            NonZeroU64::new(id)
        })
    }

    /// Makes a suspended frame the innermost call again.
    pub(super) fn push(&self, mut frame: Box<Frame>) {
        frame.span.with_subscriber(|(id, dispatch)| dispatch.enter(id));
        frame.resume(self);
        self.stack.with(|frames| {
            frames.push(frame);
            Some(())
        });
    }

    /// Suspends the frame with this id.
    pub(super) fn remove(&self, id: u64) -> Option<Box<Frame>> {
        self.take(self.stack.depth_of(id)?)
    }

    /// Suspends the frame at this depth, if there is one.
    pub(super) fn take(&self, depth: usize) -> Option<Box<Frame>> {
        let frame = self.stack.with(|frames| {
            frames.get_mut(depth)?.suspend(self);
            Some(frames.remove(depth))
        })?;
        frame.span.with_subscriber(|(id, dispatch)| dispatch.exit(id));
        Some(frame)
    }
}

impl Frame {
    pub(super) fn new(
        runtime: &'static Runtime,
        site: Option<&'static Site>,
        span: Span,
    ) -> Box<Self> {
        let mut frame = Local::with(|local| local.spares.take()).flatten().unwrap_or_else(|| {
            let (arguments, regions, inner) = Default::default();
            Box::new(Self {
                runtime,
                id: 0,
                span: Span::none(),
                arguments,
                regions,
                state: State::New,
                inner,
            })
        });
        (frame.span, frame.arguments) = (span, Arguments { site, ..Arguments::default() });
        frame
    }

    /// The call starts to run on this thread: at entry, and at each poll.
    fn resume(&mut self, local: &Local) {
        if let State::Timed(record) = &mut self.state {
            if record.start == 0 {
                record.start = sys::now();
            }
            record.wait -= local.waited.get();
            if let Some(cpu) = &mut record.cpu {
                *cpu -= sys::thread_cpu_time();
            }
            self.regions.iter_mut().for_each(|region| region.open(record, local));
        }
    }

    fn suspend(&mut self, local: &Local) {
        if let State::Timed(record) = &mut self.state {
            self.regions.iter_mut().rev().for_each(|region| region.close(record, local));
            record.wait += local.waited.get();
            if let Some(cpu) = &mut record.cpu {
                *cpu += sys::thread_cpu_time();
            }
            record.end = sys::now();
        }
    }

    /// Hands a suspended call to the collector.
    pub(super) fn end(mut self: Box<Self>, local: &Local) {
        match &mut self.state {
            State::Timed(record) => {
                // There is no telling what work it had.
                if local.runtime.engines.has_stopped() {
                    record.tally.losses.add(Loss::EngineFailed, 1);
                }
                local.lane.send_call(record, &mut self.span);
            }
            State::Skipped(Some(call)) => {
                let call = call.returned(sys::now());
                self.span.with_subscriber(|(_, dispatch)| local.lane.send_skipped(&call, dispatch));
            }
            State::New | State::Skipped(None) | State::Dropped(_) => {}
        }
        self.recycle(local);
    }

    pub(super) fn recycle(mut self: Box<Self>, local: &Local) {
        self.span = Span::none();
        self.state = State::New;
        self.regions.clear();
        local.spares.keep(self);
    }

    /// Decides what becomes of a call that begins on top of the `active` ones. It stays skipped
    /// unless this says otherwise.
    fn admit(&mut self, active: &mut [Box<Self>], local: &Local) -> Option<()> {
        let (Local { runtime, lane, .. }, Arguments { site, group, cpu, bytes, flops }) =
            (local, self.arguments);
        let (site, metadata) = (site?, self.span.metadata()?);
        let weight = match (active.last_mut(), runtime.sample.load(Relaxed)) {
            (Some(parent), _) => parent.record().map_or(1, |parent| parent.owner.weight),
            (None, 1) => 1,
            (None, one_in) => site.sample(one_in).or_else(|| {
                self.state =
                    State::Skipped(Some(Skipped::begin(site, metadata, one_in, sys::now())));
                None
            })?,
        };
        let caller = active.last().and_then(|parent| parent.path());
        let (path, recursive) = runtime.paths.step(&local.steps, caller, site, metadata);
        let in_dropped_call =
            active.last().is_some_and(|parent| matches!(parent.state, State::Dropped(_)));
        if in_dropped_call || !lane.has_room_for_call(active.len()) {
            self.drop_call(path, active, local);
            return None;
        }
        let (span, dispatch) =
            self.span.with_subscriber(|(id, dispatch)| (id.clone(), dispatch.clone()))?;

        let recursive = recursive.unwrap_or_else(|| {
            active
                .iter()
                .filter_map(|caller| caller.path())
                .any(|caller| std::ptr::eq(caller.site, site))
        });
        let parent = active.last_mut().and_then(|parent| parent.record()).map(|parent| {
            parent.tally.children += 1;
            &parent.owner
        });
        let owner = Owner {
            node: self.id,
            call: self.id,
            path,
            weight,
            group: group.or_else(|| parent?.group),
            dispatch,
            span: (!runtime.detach.load(Relaxed) && lane.has_room_for_span()).then_some(span),
        };
        let record = CallRecord::new(owner, parent, runtime.engines.sight());
        let (thread, cpu) = (lane.thread, cpu.then_some(0));
        self.state = State::Timed(CallRecord { thread, cpu, bytes, flops, recursive, ..record });
        Some(())
    }

    #[cold]
    fn drop_call(&mut self, path: &'static Path, active: &mut [Box<Self>], local: &Local) {
        let mut recursive = false;
        for (position, caller) in
            active.iter_mut().rev().filter_map(|frame| frame.record()).enumerate()
        {
            caller.tally.dropped_callees += u64::from(position == 0);
            recursive |= std::ptr::eq(caller.owner.path.site, path.site);
        }
        self.span.with_subscriber(|(_, dispatch)| {
            local.lane.send_dropped(Some(path), recursive, dispatch)
        });
        self.state = State::Dropped(path);
    }
}
