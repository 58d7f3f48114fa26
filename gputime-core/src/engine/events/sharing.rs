//! Who else used a stream between two of our events: other threads, and regions round this one.

use std::cell::{Cell, RefCell};
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

const SLOTS: u64 = 1024;
const BEGUN: u64 = 1 << 32;

/// A stream's identity, which its handle is not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct StreamId {
    pub(super) context: u64,
    pub(super) stream: u64,
}

/// A count for each stream. Its low half is the turns under way, and its high half those ever begun.
/// Streams that share a slot can only make each other's figures bounds.
pub(super) struct Traffic(Box<[CachePadded<AtomicU64>]>);

impl Default for Traffic {
    fn default() -> Self {
        Self((0..SLOTS).map(|_| CachePadded::default()).collect())
    }
}

/// Unique among the regions of one thread.
pub(super) type RegionId = NonZeroU64;

struct OpenRegion {
    id: RegionId,
    stream: StreamId,
    /// Turns that this thread has begun on the stream since.
    inside: u32,
    /// One of two regions ended before the other, which began inside it: they overlap without nesting.
    crossed: bool,
}

/// One thread's, oldest first.
#[derive(Default)]
pub(in crate::engine) struct OpenRegions {
    open: RefCell<Vec<OpenRegion>>,
    begun: Cell<u64>,
}

impl OpenRegions {
    pub(in crate::engine) fn any(&self) -> bool {
        !self.open.borrow().is_empty()
    }

    fn open(&self, stream: StreamId) -> RegionId {
        self.begun.set(self.begun.get() + 1);
        let id = RegionId::MIN.saturating_add(self.begun.get());
        self.open.borrow_mut().push(OpenRegion { id, stream, inside: 0, crossed: false });
        id
    }

    fn close(&self, id: RegionId) -> Option<OpenRegion> {
        let open = &mut *self.open.borrow_mut();
        let position = open.iter().rposition(|open| open.id == id)?;
        let mut this = open.remove(position);
        for later in open[position..].iter_mut().filter(|later| later.stream == this.stream) {
            (this.crossed, later.crossed) = (true, true);
        }
        Some(this)
    }
}

/// One thread's use of a stream, from before the start event until after the end event.
pub(super) struct Turn {
    traffic: &'static AtomicU64,
    /// This turn's own id, if it is a region. Such a turn must be ended, and not only dropped.
    pub(super) region: Option<RegionId>,
    /// The innermost region of this thread round it, on the same stream.
    pub(super) within: Option<RegionId>,
    /// How many turns had begun on the stream before this one.
    begun_before: u32,
    /// Another thread's turn was under way when this one began.
    joined: bool,
}

fn begun(traffic: u64) -> u32 {
    (traffic / BEGUN) as u32
}

impl Turn {
    pub(super) fn begin(
        all: &'static Traffic,
        regions: &OpenRegions,
        stream: StreamId,
        is_region: bool,
    ) -> Self {
        let traffic = &all.0[(stream.stream.wrapping_add(stream.context << 7) % SLOTS) as usize];
        let before = traffic.fetch_add(BEGUN + 1, Relaxed);
        let (mut within, mut own) = (None, 0);
        for open in regions.open.borrow_mut().iter_mut().filter(|open| open.stream == stream) {
            open.inside = open.inside.wrapping_add(1);
            (within, own) = (Some(open.id), own + 1);
        }
        let region = is_region.then(|| regions.open(stream));
        Self { traffic, region, within, begun_before: begun(before), joined: before % BEGUN > own }
    }

    /// Returns whether this turn may hold work that is also in another's figure.
    pub(super) fn end(&self, regions: &OpenRegions) -> bool {
        let region = self.region.and_then(|id| regions.close(id));
        let (inside, crossed) = region.map_or((0, false), |region| (region.inside, region.crossed));
        let since = begun(self.traffic.load(Relaxed)).wrapping_sub(self.begun_before);
        self.joined || crossed || since != inside.wrapping_add(1)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.traffic.fetch_sub(1, Relaxed);
    }
}
