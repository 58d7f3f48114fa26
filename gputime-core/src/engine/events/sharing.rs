//! Who else used a stream between two of our events: other threads, and regions round this one.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Low half: operations being enqueued now. High half: operations ever begun.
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
    /// Operations that this thread has begun on the stream since.
    inside: u32,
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
    before: u64,
}

impl Turn {
    #[inline]
    pub(super) fn begin(stream: StreamId, is_region: bool) -> Self {
        let traffic = stream.traffic();
        let before =
            if is_region { traffic.load(Relaxed) } else { traffic.fetch_add(BEGUN + 1, Relaxed) };
        let (mut region, mut within) = (is_region.then_some(0), None);
        let _ = REGIONS.try_with(|regions| {
            let regions = &mut *regions.borrow_mut();
            for open in regions.open.iter_mut().filter(|open| open.stream == stream) {
                open.inside = open.inside.wrapping_add(u32::from(!is_region));
                within = Some(open.id);
            }
            if is_region {
                regions.last_id += 1;
                region = Some(regions.last_id);
                regions.open.push(OpenRegion { id: regions.last_id, stream, inside: 0 });
            }
        });
        Self { stream, region, within, before }
    }

    /// Whether another thread has enqueued timed work on the stream during this turn.
    #[inline]
    pub(super) fn was_shared(&self) -> bool {
        let own = self.region.map_or(1, |id| {
            let inside = |regions: &RefCell<Regions>| {
                regions.borrow().open.iter().rfind(|open| open.id == id).map(|open| open.inside)
            };
            REGIONS.try_with(inside).ok().flatten().unwrap_or(0)
        });
        let begun = |traffic: u64| (traffic / BEGUN) as u32;
        let now = self.stream.traffic().load(Relaxed);
        !self.before.is_multiple_of(BEGUN) || begun(now).wrapping_sub(begun(self.before)) != own
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        match self.region {
            None => _ = self.stream.traffic().fetch_sub(1, Relaxed),
            Some(id) => {
                _ = REGIONS
                    .try_with(|regions| regions.borrow_mut().open.retain(|open| open.id != id))
            }
        }
    }
}
