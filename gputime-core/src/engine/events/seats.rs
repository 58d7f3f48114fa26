//! Keeps our events from making streams wait for each other.
//!
//! A context's streams share a few hardware queues, and an end event holds its queue until the work
//! before it is over. With no more streams than queues, that holds up nobody. With more, only the
//! streams that have one of a few seats are timed, so that some queues always stay open.

use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::base::{MILLISECOND, Nanos, lock, warn_once};
use crate::cuda::{Driver, EventHandle, Progress, RawStream, StreamHandle};
use crate::model::reading::Miss;
use crate::model::schema::Loss;
use crate::sys;

const DEFAULT_QUEUES: usize = 8;
const MOST_QUEUES: usize = 32;
/// How long a stream that was at work is taken to stay so.
const LINGER: Nanos = 1000 * MILLISECOND;

#[derive(Default)]
pub(super) struct Seats {
    pub(super) queues: usize,
    /// Ids count up, so a higher one means that the program has made streams.
    newest_stream: AtomicU64,
    /// The library that owns the streams has more of them than there are queues.
    has_too_many: AtomicBool,
    /// When more streams than queues were last seen at work, or 0.
    shared_at: AtomicI64,
    /// When work last went untimed for want of a seat, or 0.
    refused_at: AtomicI64,
    room: Mutex<Room>,
}

#[derive(Default)]
struct Room {
    /// Each stream's id, and an event that follows its last end event, which is not ours to keep.
    seated: Vec<(u64, Arc<EventHandle>)>,
    /// The streams that have lately asked for a seat, and when.
    visitors: Vec<(u64, Nanos)>,
}

/// A stream's use of its seat, for as long as one operation is being enqueued.
pub(super) struct Seated(Arc<EventHandle>);

fn is_recent(moment: &AtomicI64, time: impl FnOnce() -> Nanos) -> bool {
    let moment = moment.load(Relaxed);
    moment != 0 && moment + LINGER > time()
}

impl Seats {
    pub(super) fn new() -> Self {
        let asked = std::env::var("CUDA_DEVICE_MAX_CONNECTIONS").ok();
        let asked = asked.and_then(|count| count.trim().parse::<usize>().ok());
        let queues = asked.map_or(DEFAULT_QUEUES, |count| count.clamp(1, MOST_QUEUES));
        Self { queues, ..Self::default() }
    }

    /// `None` if the stream needs no seat to be timed. The context must be current.
    pub(super) fn take(
        &self,
        driver: &Driver,
        stream: RawStream<'_>,
        id: u64,
    ) -> Result<Option<Seated>, Miss> {
        if id > self.newest_stream.load(Relaxed) {
            self.newest_stream.fetch_max(id, Relaxed);
            self.count_streams(stream);
        }
        if self.are_needed() { self.find(driver, stream, id) } else { Ok(None) }
    }

    /// Whether a pair that was begun then may hold another stream's work, or a wait for it.
    pub(super) fn cast_doubt_on(&self, began: Nanos) -> bool {
        is_recent(&self.shared_at, || began) || is_recent(&self.refused_at, || began)
    }

    pub(super) fn note_sharing(&self) {
        self.shared_at.store(sys::now(), Relaxed);
        self.warn();
    }

    pub(super) fn destroy(&self, driver: &Driver) {
        let seated = std::mem::take(&mut lock(&self.room).seated);
        let events = seated.into_iter().filter_map(|(_, event)| Arc::into_inner(event));
        events.for_each(|event| driver.destroy_event(event));
    }

    fn are_needed(&self) -> bool {
        self.has_too_many.load(Relaxed) || is_recent(&self.shared_at, sys::now)
    }

    fn count_streams(&self, stream: RawStream<'_>) {
        self.has_too_many.store(stream.siblings() > Some(self.queues), Relaxed);
    }

    fn count(&self) -> usize {
        self.queues.div_ceil(2)
    }

    #[cold]
    fn find(
        &self,
        driver: &Driver,
        stream: RawStream<'_>,
        id: u64,
    ) -> Result<Option<Seated>, Miss> {
        let (mut room, now) = (lock(&self.room), sys::now());
        let Room { seated, visitors } = &mut *room;
        visitors.retain(|&(visitor, time)| visitor != id && time + LINGER > now);
        visitors.push((id, now));
        let is_crowded = visitors.len() > self.queues;
        visitors.drain(..usize::from(is_crowded));

        let mut index = seated.iter().position(|(sitter, _)| *sitter == id);
        if index.is_none() && seated.len() < self.count() {
            index = Some(seated.len());
            seated.push((id, Arc::new(driver.create_event()?)));
        } else if index.is_none() {
            let relaxed = driver.relax_capture_mode()?;
            index = seated.iter().position(|(_, event)| {
                Arc::strong_count(event) == 1
                    && driver.query(event, &relaxed) != Ok(Progress::Pending)
            });
        }
        if let Some((sitter, event)) = index.map(|index| &mut seated[index]) {
            *sitter = id;
            return Ok(Some(Seated(Arc::clone(event))));
        }
        drop(room);

        // The program may have destroyed streams since they were counted.
        self.count_streams(stream);
        if !self.are_needed() {
            return Ok(None);
        }
        self.refused_at.store(now, Relaxed);
        if is_crowded {
            self.shared_at.store(now, Relaxed);
        }
        self.warn();
        Err(Miss::Lost(Loss::SharedQueue))
    }

    fn warn(&self) {
        let remedy = match self.queues {
            MOST_QUEUES => "Use fewer streams",
            _ => "Set CUDA_DEVICE_MAX_CONNECTIONS=32",
        };
        warn_once!(
            "the program has more streams than CUDA's {} hardware queues, where timing events make \
             streams wait for each other, so only {} are timed at once. {remedy}, or set \
             GPUTIME_ENGINE=cupti",
            self.queues,
            self.count(),
        );
    }
}

impl Seated {
    /// Keeps the seat until what `stream` holds now is over.
    #[cold]
    pub(super) fn keep(self, stream: StreamHandle) {
        if let Some(driver) = crate::cuda::driver() {
            let _ = driver.record(&self.0, stream);
        }
    }
}
