//! Who else used a stream between two of our events: other threads, and regions round this one.

use std::cell::{Cell, RefCell};
use std::num::NonZeroU64;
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
pub(super) type RegionId = NonZeroU64;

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
    begun: u64,
}

thread_local! {
    static REGIONS: RefCell<Regions> = RefCell::default();
    /// How many are open, which is quicker to ask.
    static OPEN: Cell<usize> = const { Cell::new(0) };
}

/// Whether this thread has a region open, which takes in work that we cannot time by itself.
pub(crate) fn in_region() -> bool {
    OPEN.get() > 0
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

/// Counts a turn in this thread's regions on `stream`. Returns the turn's own id if it is a region,
/// the innermost region round it, and how many there are.
fn enter_regions(stream: StreamId, is_region: bool) -> (Option<RegionId>, Option<RegionId>, u64) {
    let enter = |regions: &RefCell<Regions>| {
        let regions = &mut *regions.borrow_mut();
        let (mut within, mut count) = (None, 0);
        for open in regions.open.iter_mut().filter(|open| open.stream == stream) {
            open.inside = open.inside.wrapping_add(1);
            (within, count) = (Some(open.id), count + 1);
        }
        let region = is_region.then(|| {
            regions.begun += 1;
            let id = RegionId::MIN.saturating_add(regions.begun);
            regions.open.push(OpenRegion { id, stream, inside: 0, crossed: false });
            OPEN.set(regions.open.len());
            id
        });
        (region, within, count)
    };
    REGIONS.try_with(enter).unwrap_or_default()
}

/// Returns how many turns began inside a region, and whether it crossed another: a region that ends
/// before one that began inside it overlaps that one instead of holding it.
fn close_region(stream: StreamId, id: RegionId) -> Option<(u32, bool)> {
    let close = |regions: &RefCell<Regions>| {
        let mut regions = regions.borrow_mut();
        let on_stream = regions.open.iter_mut().filter(|open| open.stream == stream);
        let mut this_and_later = on_stream.skip_while(|open| open.id != id);
        let this = this_and_later.next()?;
        for later in this_and_later {
            (this.crossed, later.crossed) = (true, true);
        }
        Some((this.inside, this.crossed))
    };
    REGIONS.try_with(close).ok()?
}

fn forget_region(id: RegionId) {
    let _ = REGIONS.try_with(|regions| {
        let open = &mut regions.borrow_mut().open;
        open.retain(|open| open.id != id);
        OPEN.set(open.len());
    });
}

impl Turn {
    #[inline(always)]
    pub(super) fn begin(stream: StreamId, is_region: bool) -> Self {
        let before = stream.traffic().fetch_add(BEGUN + 1, Relaxed);
        let (region, within, own_open) = if is_region || in_region() {
            enter_regions(stream, is_region)
        } else {
            (None, None, 0)
        };
        let joined = before % BEGUN > own_open;
        Self { stream, region, within, begun_before: begun(before), joined }
    }

    /// Whether this turn may hold work that is also in another's figure.
    #[inline(always)]
    pub(super) fn was_shared(&self) -> bool {
        let (inside, crossed) =
            self.region.and_then(|id| close_region(self.stream, id)).unwrap_or_default();
        let since = begun(self.stream.traffic().load(Relaxed)).wrapping_sub(self.begun_before);
        self.joined || crossed || since != inside.wrapping_add(1)
    }
}

impl Drop for Turn {
    #[inline(always)]
    fn drop(&mut self) {
        self.stream.traffic().fetch_sub(1, Relaxed);
        self.region.into_iter().for_each(forget_region);
    }
}
