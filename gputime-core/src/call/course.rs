//! How a call begins, pauses and ends.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tracing::{Dispatch, Metadata, span};

use super::draw::{Draw, Untimed};
use super::frame::{Arguments, Frame, State};
use super::local::Local;
use crate::base::Nanos;
use crate::model::schema::Loss;
use crate::model::site::{Path, Site, Trail};
use crate::model::span_fields::SpanFields;
use crate::queue::{CallRecord, Doors, HeldSpan, Host, Owner, Skipped};
use crate::runtime::Runtime;
use crate::sys;

impl Local {
    /// Begins a call, and returns the id of its frame.
    pub(super) fn begin(&self, mut frame: Box<Frame>) -> Option<NonZeroU64> {
        self.stack.with(|_| self.runtime.start().then_some(()))?;
        self.tell(&frame, Dispatch::enter);
        let id = self.lane.new_id();
        frame.id = id;
        frame.state = State::Skipped(Nanos::MAX, None);
        self.stack.with(|frames| {
            let mut callers = frame.arguments.lineage.callers(frames);
            if let Some(caller) = callers.last_mut() {
                self.give_up_if_long(caller);
                if self.runtime.is_given_up(caller) {
                    callers = &mut [];
                }
            }
            match callers.last().map(|caller| &caller.state) {
                Some(State::Skipped(since, _)) => frame.state = State::Skipped(*since, None),
                _ if self.is_untimed.get() => {}
                _ => _ = frame.admit(callers, self),
            }
            self.put_on(frames, frame);
            NonZeroU64::new(id)
        })
    }

    /// Makes a suspended frame the innermost call again.
    pub(super) fn push(&self, frame: Box<Frame>) {
        self.tell(&frame, Dispatch::enter);
        self.stack.with(|frames| {
            self.put_on(frames, frame);
            Some(())
        });
    }

    /// Pushes a frame that is no call of its own, and returns its id.
    pub(super) fn push_new(&self, mut frame: Box<Frame>, state: State) -> u64 {
        self.settle_job();
        let id = self.lane.new_id();
        (frame.id, frame.state) = (id, state);
        self.push(frame);
        id
    }

    /// Suspends the frame with this id.
    pub(super) fn remove(&self, id: u64) -> Option<Box<Frame>> {
        self.take(self.stack.depth_of(id)?)
    }

    pub(super) fn end(&self, id: u64) {
        if let Some(frame) = self.remove(id) {
            frame.end(self);
        }
    }

    /// Suspends the frame at this depth, if there is one.
    pub(super) fn take(&self, depth: usize) -> Option<Box<Frame>> {
        let frame = self.stack.with(|frames| {
            frames.get_mut(depth)?.suspend(self);
            let frame = frames.remove(depth);
            self.show_innermost(frames);
            Some(frame)
        })?;
        self.tell(&frame, Dispatch::exit);
        Some(frame)
    }

    /// What a visit to a call begins as. The call will wait for it to end.
    pub(super) fn visit_to(&self, host: Host<'_>, active: usize) -> State {
        match host {
            Host::Timed(owner, tally) if !self.lane.has_room_for_call(active) => {
                tally.losses.add(Loss::Backlog, 1);
                State::Dropped(owner.path)
            }
            Host::Timed(owner, tally) => {
                self.lane.pay_for_call();
                tally.children += 1;
                let visitor = Owner { node: self.lane.new_id(), ..owner.clone() };
                State::Timed(CallRecord::new(visitor, Some(owner)))
            }
            Host::Dropped(path) => State::Dropped(path),
            Host::Skipped(since) => State::Skipped(since, None),
        }
    }

    #[allow(clippy::vec_box, reason = "frames come and go in their boxes")]
    fn put_on(&self, frames: &mut Vec<Box<Frame>>, mut frame: Box<Frame>) {
        if frame.door.1.is_none() {
            frame.open_door(self);
        }
        frame.resume(self);
        frames.push(frame);
        self.show_innermost(frames);
    }

    fn doors(&self) -> &Arc<Doors> {
        self.doors.get_or_init(|| self.runtime.hall.add_thread())
    }

    fn show_innermost(&self, frames: &[Box<Frame>]) {
        if self.runtime.adopts.load(Relaxed) {
            self.doors().set_innermost(frames.last().and_then(|top| top.door.1));
        }
    }

    /// Enters or leaves a frame's span, unless it is the program that does.
    fn tell(&self, frame: &Frame, how: fn(&Dispatch, &span::Id)) {
        if frame.entered.is_none() {
            frame.span.with_subscriber(|(id, dispatch)| {
                let outer = self.own_span.replace(id.into_u64());
                how(dispatch, id);
                self.own_span.set(outer);
            });
        }
    }
}

impl Frame {
    pub(super) fn new(
        runtime: &'static Runtime,
        site: Option<&'static Site>,
        span: HeldSpan,
    ) -> Box<Self> {
        let mut frame = Local::with(|local| local.spares.take()).flatten().unwrap_or_else(|| {
            let (span, entered, door, arguments, regions, jobs, hold, inner) = Default::default();
            Box::new(Self {
                runtime,
                id: 0,
                span,
                entered,
                door,
                arguments,
                fields: SpanFields::default(),
                regions,
                jobs,
                state: State::New,
                hold,
                inner,
            })
        });
        (frame.span, frame.arguments) = (span, Arguments { site, ..Arguments::default() });
        frame
    }

    /// A call with the attribute is found by its span. Other frames need a door only to adopt work.
    fn open_door(&mut self, local: &Local) -> Option<()> {
        let has_attribute = self.entered.is_none() && self.arguments.site.is_some();
        (has_attribute || local.runtime.adopts.load(Relaxed)).then_some(())?;
        let span = self.span.with_subscriber(|(id, dispatch)| (id.clone(), dispatch.clone()));
        let doors = local.doors();
        self.door.1 = Some(doors.open(self.id, span.filter(|_| has_attribute), self.host()?));
        if self.door.0.as_ref().is_none_or(|last| !Arc::ptr_eq(last, doors)) {
            self.door.0 = Some(Arc::clone(doors));
        }
        Some(())
    }

    /// The call starts to run on this thread: at entry, and at each poll.
    fn resume(&mut self, local: &Local) {
        if let State::Timed(record) = &mut self.state {
            if record.start == 0 {
                record.start = sys::now();
            }
            record.wait -= local.waited.get();
            record.in_driver = record.in_driver - local.in_driver.get();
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
            record.in_driver = record.in_driver + local.in_driver.get();
            if let Some(cpu) = &mut record.cpu {
                *cpu += sys::thread_cpu_time();
            }
            record.end = sys::now();
        }
    }

    /// Hands a suspended call to the collector.
    pub(super) fn end(mut self: Box<Self>, local: &Local) {
        self.close_door();
        local.runtime.note_length(&self);
        match &mut self.state {
            State::Timed(record) => {
                local.runtime.note_gaps(record);
                local.lane.send_call(record, &self.fields, &mut self.span);
            }
            State::Skipped(_, Some(call)) => {
                let call = call.returned(sys::now());
                self.span.with_subscriber(|(_, dispatch)| local.lane.send_skipped(&call, dispatch));
            }
            _ => {}
        }
        self.recycle(local);
    }

    /// Its door must be closed.
    pub(super) fn recycle(mut self: Box<Self>, local: &Local) {
        (self.span, self.entered, self.hold) = Default::default();
        self.state = State::New;
        self.fields.clear();
        self.regions.clear();
        self.jobs.clear();
        local.spares.keep(self);
    }

    /// Decides what becomes of a call that begins on top of the `active` ones. It stays skipped
    /// unless this says otherwise.
    fn admit(&mut self, active: &mut [Box<Self>], local: &Local) -> Option<()> {
        let (Local { runtime, lane, .. }, Arguments { site, group, cpu, bytes, flops, .. }) =
            (local, self.arguments);
        let (site, metadata) = (site?, self.span.metadata()?);
        let drawn = match active.last_mut().map(|caller| caller.record()) {
            Some(caller) => Ok(caller.map(|caller| local.draw_below(&caller.owner))),
            None => runtime.draw(site).map(Some),
        };
        let drawn = drawn.map_err(|why| self.go_untimed(why, site, metadata, local)).ok()?;
        let caller = active.last().and_then(|parent| parent.path());
        let (path, recursive) = runtime.paths.step(&local.steps, caller, site, metadata);
        // There is no draw below a call that was dropped.
        let Some(Draw { weight, one_in, sight, window, hold }) =
            drawn.filter(|_| lane.has_room_for_call(active.len()))
        else {
            self.drop_call(path, active, local);
            return None;
        };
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
        let trail = runtime.engines.follows_captures().then(|| {
            let caller = parent.and_then(|parent| parent.trail.clone());
            Trail { caller, path, group, bytes, flops }.shared()
        });
        let owner = Owner {
            node: self.id,
            call: self.id,
            path,
            weight,
            one_in,
            window,
            sight,
            group: group.or_else(|| parent?.group),
            dispatch,
            span: (!runtime.detach.load(Relaxed) && lane.has_room_for_span()).then_some(span),
            trail,
        };
        let record = CallRecord::new(owner, parent);
        self.hold = hold;
        let (thread, cpu) = (lane.thread, cpu.then_some(0));
        self.state = State::Timed(CallRecord { thread, cpu, bytes, flops, recursive, ..record });
        Some(())
    }

    fn go_untimed(
        &mut self,
        why: Untimed,
        site: &'static Site,
        span: &'static Metadata<'static>,
        local: &Local,
    ) {
        let now = sys::now();
        self.state = match why {
            Untimed::LeftOut(one_in) => {
                State::Skipped(now, Some(Skipped::begin(site, span, one_in, now)))
            }
            Untimed::Off | Untimed::Long => State::Passed(now),
        };
        if why == Untimed::Long {
            local.count_as_long(self);
        }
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
            local.lane.send_dropped(Some(path), recursive, false, dispatch)
        });
        self.state = State::Dropped(path);
    }
}
