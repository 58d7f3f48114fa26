//! What other streams were doing while an operation ran, as far as it was timed.

use std::collections::VecDeque;

use super::sharing::StreamId;
use crate::base::{MICROSECOND, Nanos};

/// The most that is remembered of one stream. Older stretches are joined.
const STRETCHES: usize = 1024;
/// With more tracks than this, those of idle streams are joined.
const TRACKS: usize = 64;
/// Work that begins this soon after an operation could may still get in front of it.
const HEAD_START: Nanos = 10 * MICROSECOND;
/// Work that overlaps by less than this is only placed a little wrongly.
const GRAZE: Nanos = MICROSECOND;

/// What an operation takes up of a device.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Load {
    /// A kernel that starts as soon as one of its blocks has room.
    Blocks(u32),
    /// The link from the host.
    Upload,
    /// The link to the host.
    Download,
    /// Perhaps all of it, and nothing less may do.
    Any,
}

impl Load {
    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Blocks(this), Self::Blocks(other)) => Self::Blocks(this.max(other)),
            _ if self == other => self,
            _ => Self::Any,
        }
    }

    /// How many multiprocessors it may keep from `other`; `u32::MAX` for all that `other` needs.
    fn keeps_from(self, other: Self) -> u32 {
        match (self, other) {
            (Self::Blocks(blocks), Self::Blocks(_)) => blocks,
            (Self::Any, _) | (_, Self::Any) => u32::MAX,
            _ if self == other => u32::MAX,
            _ => 0,
        }
    }
}

/// The life of one operation, or of several in a row.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stretch {
    pub(super) enqueued: Nanos,
    /// `Nanos::MAX` if it has not begun.
    pub(super) start: Nanos,
    /// `Nanos::MAX` if it has not ended.
    pub(super) end: Nanos,
    pub(super) load: Load,
}

impl Stretch {
    fn and(self, other: Self) -> Self {
        Self {
            enqueued: self.enqueued.min(other.enqueued),
            start: self.start.min(other.start),
            end: self.end.max(other.end),
            load: match (self.start, other.start) {
                (Nanos::MAX, _) => other.load,
                (_, Nanos::MAX) => self.load,
                _ => self.load.or(other.load),
            },
        }
    }
}

/// The recent work of one stream.
pub(super) struct Track {
    stream: StreamId,
    device: u32,
    /// In order, and apart.
    ended: VecDeque<Stretch>,
    pending: Option<Stretch>,
}

impl Track {
    pub(super) fn add(&mut self, mut stretch: Stretch) {
        if stretch.end == Nanos::MAX {
            self.pending = Some(self.pending.map_or(stretch, |pending| pending.and(stretch)));
            return;
        }
        while let Some(&last) = self.ended.back().filter(|last| last.end > stretch.start) {
            stretch = stretch.and(last);
            self.ended.pop_back();
        }
        self.ended.push_back(stretch);
    }

    fn ending_after(&self, time: Nanos) -> impl Iterator<Item = &Stretch> {
        let first = self.ended.partition_point(|stretch| stretch.end <= time);
        self.ended.range(first..).chain(&self.pending)
    }
}

/// What one operation had round it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Company {
    /// The other streams of its context that had work outstanding as it was enqueued.
    pub(super) outstanding: usize,
    /// The other streams whose work ran beside it.
    pub(super) beside: usize,
    /// How long it may have waited for room on the device.
    pub(super) wait: Nanos,
}

#[derive(Default)]
pub(super) struct Neighbours(Vec<Track>);

impl Neighbours {
    pub(super) fn track(&mut self, stream: StreamId, device: u32) -> &mut Track {
        let index = self.0.iter().position(|track| track.stream == stream).unwrap_or_else(|| {
            self.0.push(Track { stream, device, ended: VecDeque::new(), pending: None });
            self.0.len() - 1
        });
        &mut self.0[index]
    }

    /// `closed` is when the enqueue of `work` was over.
    pub(super) fn company(
        &self,
        (stream, device): (StreamId, u32),
        work: Stretch,
        closed: Nanos,
        multiprocessors: u32,
    ) -> Company {
        let mut company = Company::default();
        let (mut taken, mut until) = (0u32, work.start);
        let ready = work.start.max(closed) + HEAD_START;
        for track in self.0.iter().filter(|track| track.device == device && track.stream != stream)
        {
            let is_sibling = track.stream.context == stream.context;
            let next = track.ending_after(work.enqueued).next();
            company.outstanding +=
                usize::from(is_sibling && next.is_some_and(|next| next.enqueued < closed));

            let (mut ran, mut takes) = (false, 0);
            let others = track.ending_after(work.start + GRAZE);
            for other in others.take_while(|other| other.start < work.end - GRAZE) {
                // Contexts take turns at the whole device, and interrupt each other for it.
                let keeps = if is_sibling { other.load.keeps_from(work.load) } else { u32::MAX };
                ran = true;
                if keeps > 0 {
                    until = until.max(other.end);
                }
                if other.start < ready || !is_sibling {
                    takes = takes.max(keeps);
                }
            }
            company.beside += usize::from(ran);
            taken = taken.saturating_add(takes);
        }
        // One block can fill a multiprocessor.
        if taken >= multiprocessors {
            company.wait = until.min(work.end) - work.start;
        }
        company
    }

    /// Forgets what is pending, which must be told afresh, and what ended before `time`.
    pub(super) fn forget_before(&mut self, time: Nanos) {
        self.0.retain_mut(|Track { ended, pending, .. }| {
            *pending = None;
            ended.drain(..ended.partition_point(|stretch| stretch.end < time));
            let excess = ended.len().saturating_sub(STRETCHES);
            if let Some(joined) = ended.drain(..excess).reduce(Stretch::and) {
                ended[0] = ended[0].and(joined);
            }
            !ended.is_empty()
        });
    }

    /// Keeps one track in each context for all the streams that have had no work since `time`.
    pub(super) fn join_idle(&mut self, time: Nanos) {
        if self.0.len() <= TRACKS {
            return;
        }
        let is_idle = |track: &mut Track| track.ended.back().is_some_and(|last| last.end < time);
        let idle: Vec<_> = self.0.extract_if(.., is_idle).collect();
        for Track { stream, device, ended, .. } in idle {
            let all = self.track(StreamId { stream: u64::MAX, ..stream }, device);
            let joined = all.ended.drain(..).chain(ended).reduce(Stretch::and);
            all.ended.extend(joined.map(|joined| Stretch { load: Load::Any, ..joined }));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const US: Nanos = MICROSECOND;
    const OURS: StreamId = StreamId { context: 1, stream: 1 };

    fn stretch(start: Nanos, end: Nanos, load: Load) -> Stretch {
        Stretch { enqueued: 0, start: start * US, end: end.saturating_mul(US), load }
    }

    /// The wait in µs of work from 100 to 1,000 µs on a device of 8 multiprocessors. Each of the
    /// others is on a stream of its own.
    fn wait(load: Load, context: u64, others: &[Stretch]) -> Nanos {
        let mut neighbours = Neighbours::default();
        for (stream, other) in (2..).zip(others) {
            neighbours.track(StreamId { context, stream }, 0).add(*other);
        }
        neighbours.company((OURS, 0), stretch(100, 1000, load), 0, 8).wait / US
    }

    #[test]
    fn a_kernel_may_wait_only_where_others_together_could_fill_the_device() {
        let (one, half) = (Load::Blocks(1), stretch(0, 600, Load::Blocks(4)));
        assert_eq!(wait(one, 1, &[half]), 0);
        assert_eq!(wait(one, 1, &[half, half]), 500);
        assert_eq!(wait(one, 1, &[stretch(0, Nanos::MAX, Load::Any)]), 900);
        assert_eq!(wait(Load::Any, 1, &[stretch(0, 600, one)]), 500);
    }

    #[test]
    fn work_that_ended_before_or_began_later_holds_nothing_up() {
        let others = [stretch(0, 100, Load::Any), stretch(200, 900, Load::Any)];
        assert_eq!(wait(Load::Blocks(1), 1, &others), 0);
    }

    #[test]
    fn another_context_interrupts_at_any_time() {
        assert_eq!(wait(Load::Blocks(1), 2, &[stretch(200, 900, Load::Blocks(1))]), 800);
    }

    #[test]
    fn a_copy_waits_for_one_in_the_same_direction() {
        let other = |load| [stretch(0, 600, load)];
        assert_eq!(wait(Load::Upload, 1, &other(Load::Upload)), 500);
        assert_eq!(wait(Load::Upload, 1, &other(Load::Download)), 0);
        assert_eq!(wait(Load::Upload, 1, &other(Load::Blocks(1000))), 0);
        assert_eq!(wait(Load::Blocks(1), 1, &other(Load::Upload)), 0);
    }

    #[test]
    fn the_tracks_of_many_idle_streams_are_joined() {
        let mut neighbours = Neighbours::default();
        for stream in 2..1000 {
            let track = neighbours.track(StreamId { context: 1, stream }, 0);
            track.add(stretch(0, 600, Load::Blocks(1)));
            neighbours.join_idle(700 * US);
            assert!(neighbours.0.len() <= TRACKS);
        }
        let work = stretch(100, 1000, Load::Blocks(1));
        assert_eq!(neighbours.company((OURS, 0), work, 0, 100).wait, 500 * US);
    }

    #[test]
    fn a_long_history_is_joined_and_not_forgotten() {
        let mut neighbours = Neighbours::default();
        let track = neighbours.track(StreamId { context: 1, stream: 2 }, 0);
        track.add(stretch(0, 600, Load::Any));
        (1000..9000).for_each(|start| track.add(stretch(start, start + 1, Load::Blocks(1))));
        neighbours.forget_before(0);
        assert_eq!(neighbours.0[0].ended.len(), STRETCHES);
        let work = stretch(100, 1000, Load::Blocks(1));
        assert!(neighbours.company((OURS, 0), work, 0, 8).wait >= 500 * US);
    }
}
