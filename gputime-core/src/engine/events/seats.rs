//! Keeps our events from making streams wait for each other.
//!
//! A context's streams share a few hardware queues, and an end event holds its queue until the work
//! before it is over. With no more streams than queues, that holds up nobody. With more, only the
//! streams that have one of a few seats are timed, so that some queues always stay open.

use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::context::Context;
use crate::base::{MILLISECOND, Nanos, lock, warn_once};
use crate::driver::{self, Driver, EventHandle, Progress, RawStream, StreamHandle, os};
use crate::engine::Miss;
use crate::schema::Loss;

const DEFAULT_QUEUES: usize = 8;
const MOST_QUEUES: usize = 32;
/// How long a stream that shared a queue is taken to stay in it.
const LINGER: Nanos = 1000 * MILLISECOND;

pub(super) struct Seats {
    pub(super) queues: usize,
    /// Ids count up, so a higher one means that the program has made streams.
    newest_stream: AtomicU64,
    /// The library that owns the streams has more of them than there are queues.
    has_too_many: AtomicBool,
    /// When streams were last seen to share a queue, or 0.
    shared_at: AtomicI64,
    seats: Mutex<Vec<Seat>>,
}

struct Seat {
    stream: u64,
    /// How many operations are being enqueued.
    users: usize,
    /// Follows the stream's last end event, which is not ours to keep.
    vacates: EventHandle,
}

/// A stream's use of its seat, for as long as one operation is being enqueued.
pub(super) struct Seated {
    context: Arc<Context>,
    index: usize,
}

impl Seats {
    pub(super) fn new() -> Self {
        let asked = std::env::var("CUDA_DEVICE_MAX_CONNECTIONS").ok();
        let asked = asked.and_then(|count| count.trim().parse::<usize>().ok());
        Self {
            queues: asked.map_or(DEFAULT_QUEUES, |count| count.clamp(1, MOST_QUEUES)),
            newest_stream: AtomicU64::new(0),
            has_too_many: AtomicBool::new(false),
            shared_at: AtomicI64::new(0),
            seats: Mutex::default(),
        }
    }

    /// Whether a stream needs a seat to be timed.
    #[inline]
    pub(super) fn are_needed(&self, stream: RawStream<'_>, id: u64) -> bool {
        if id > self.newest_stream.load(Relaxed) {
            self.newest_stream.fetch_max(id, Relaxed);
            self.has_too_many.store(stream.siblings() > self.queues, Relaxed);
        }
        self.has_too_many.load(Relaxed) || self.were_shared_since(os::now)
    }

    /// Whether a pair that was begun then may hold the work of another stream in its queue.
    #[inline]
    pub(super) fn were_shared_since(&self, time: impl FnOnce() -> Nanos) -> bool {
        let shared_at = self.shared_at.load(Relaxed);
        shared_at != 0 && shared_at + LINGER > time()
    }

    pub(super) fn note_sharing(&self) {
        self.shared_at.store(os::now(), Relaxed);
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

    pub(super) fn destroy(&self, driver: &Driver) {
        lock(&self.seats).drain(..).for_each(|seat| driver.destroy_event(seat.vacates));
    }

    fn count(&self) -> usize {
        self.queues.div_ceil(2)
    }
}

impl Seated {
    /// The context must be current.
    #[cold]
    pub(super) fn take(driver: &Driver, context: &Arc<Context>, stream: u64) -> Result<Self, Miss> {
        let mut seats = lock(&context.seats.seats);
        let mut index = seats.iter().position(|seat| seat.stream == stream);
        if index.is_none() && seats.len() < context.seats.count() {
            index = Some(seats.len());
            seats.push(Seat { stream, users: 0, vacates: driver.create_event()? });
        } else if index.is_none() {
            let relaxed = driver.relax_capture_mode()?;
            index = seats.iter().position(|seat| {
                seat.users == 0 && driver.query(&seat.vacates, &relaxed) != Ok(Progress::Pending)
            });
        }
        let Some(index) = index else {
            drop(seats);
            context.seats.note_sharing();
            return Err(Miss::Lost(Loss::SharedQueue));
        };
        seats[index].stream = stream;
        seats[index].users += 1;
        Ok(Self { context: Arc::clone(context), index })
    }

    /// Keeps the seat until what `stream` holds now is over.
    #[cold]
    pub(super) fn keep(self, stream: StreamHandle) {
        if let Some(driver) = driver::driver()
            && let Some(seat) = lock(&self.context.seats.seats).get(self.index)
        {
            let _ = driver.record(&seat.vacates, stream);
        }
    }
}

impl Drop for Seated {
    fn drop(&mut self) {
        if let Some(seat) = lock(&self.context.seats.seats).get_mut(self.index) {
            seat.users -= 1;
        }
    }
}
