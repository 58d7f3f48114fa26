//! Who else used a stream between two of our events: other threads, and regions round this one.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Low half: turns under way. High half: turns ever begun.
#[repr(align(64))]
struct Traffic(AtomicU64);

const BEGUN: u64 = 1 << 32;

/// Streams that share a slot can only make each other's figures bounds.
static TRAFFIC: [Traffic; 1024] = [const { Traffic(AtomicU64::new(0)) }; 1024];

/// A stream's identity, which its handle is not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct StreamId {
    pub(super) context: u64,
    pub(super) stream: u64,
}

impl StreamId {
    fn traffic(self) -> &'static AtomicU64 {
        &TRAFFIC[(self.stream.wrapping_add(self.context << 7) % 1024) as usize].0
    }
}

/// Unique among the regions of one thread.
pub(super) type RegionId = u64;

struct OpenRegion {
    id: RegionId,
    stream: StreamId,
    /// Turns that this thread has begun on the stream since.
    inside: u32,
    crossed: bool,
}

#[derive(Default)]
struct Regions {
    open: Vec<OpenRegion>,
    last_id: RegionId,
}

thread_local! {
    static REGIONS: RefCell<Regions> = RefCell::default();
}

/// Whether this thread has a region open, which takes in work that we cannot time by itself.
pub(crate) fn in_region() -> bool {
    REGIONS.try_with(|regions| !regions.borrow().open.is_empty()).unwrap_or(false)
}

/// This thread's use of a stream, from before the start event until it is dropped.
pub(super) struct Turn {
    pub(super) stream: StreamId,
    /// This turn's own id, if it is a region.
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
    #[inline]
    pub(super) fn begin(stream: StreamId, is_region: bool) -> Self {
        let before = stream.traffic().fetch_add(BEGUN + 1, Relaxed);
        let (mut region, mut within, mut own_open) = (None, None, 0);
        let _ = REGIONS.try_with(|regions| {
            let regions = &mut *regions.borrow_mut();
            for open in regions.open.iter_mut().filter(|open| open.stream == stream) {
                open.inside = open.inside.wrapping_add(1);
                within = Some(open.id);
                own_open += 1;
            }
            if is_region {
                regions.last_id += 1;
                region = Some(regions.last_id);
                regions.open.push(OpenRegion {
                    id: regions.last_id,
                    stream,
                    inside: 0,
                    crossed: false,
                });
            }
        });
        Self {
            stream,
            region,
            within,
            begun_before: begun(before),
            joined: before % BEGUN > own_open,
        }
    }

    /// Whether this turn may hold work that is also in another's figure.
    #[inline]
    pub(super) fn was_shared(&self) -> bool {
        let (inside, crossed) =
            self.region.and_then(|id| self.close_region(id)).unwrap_or_default();
        let since = begun(self.stream.traffic().load(Relaxed)).wrapping_sub(self.begun_before);
        self.joined || crossed || since != inside.wrapping_add(1)
    }

    /// A region that ends before one that began inside it overlaps that one instead of holding it.
    fn close_region(&self, id: RegionId) -> Option<(u32, bool)> {
        let close = |regions: &RefCell<Regions>| {
            let mut regions = regions.borrow_mut();
            let on_stream = regions.open.iter_mut().filter(|open| open.stream == self.stream);
            let mut this_and_later = on_stream.skip_while(|open| open.id != id);
            let this = this_and_later.next()?;
            for later in this_and_later {
                (this.crossed, later.crossed) = (true, true);
            }
            Some((this.inside, this.crossed))
        };
        REGIONS.try_with(close).ok()?
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.stream.traffic().fetch_sub(1, Relaxed);
        if let Some(id) = self.region {
            let _ =
                REGIONS.try_with(|regions| regions.borrow_mut().open.retain(|open| open.id != id));
        }
    }
}
