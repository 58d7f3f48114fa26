//! Device memory, by the function that allocated it.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Registry, Unit};
use rustc_hash::FxHashMap;

use crate::base::sum::total;
use crate::model::schema::HeldEvent;

type Labels = Vec<(&'static str, String)>;

pub(super) struct MemoryMetrics {
    allocated: Family<Labels, Counter>,
    live: Family<Labels, Gauge>,
    peak: Family<Labels, Gauge>,
    failures: Family<Labels, Counter>,
    missed: Family<Labels, Counter>,
}

/// Several paths may share a series, so each moves it by its own change. These are the last figures of each
/// device and path, in the order of the metrics. The process caps their number.
pub(super) type Holders = FxHashMap<(u64, String), [u64; 5]>;

impl MemoryMetrics {
    pub(super) fn register(registry: &mut Registry) -> Self {
        let ([allocated, failures, missed], [live, peak]): ([Family<_, _>; 3], [Family<_, _>; 2]) =
            Default::default();
        let registry = registry.sub_registry_with_prefix("memory");
        let help = "Device memory allocated, without that of callees";
        registry.register_with_unit("allocated", help, Unit::Bytes, allocated.clone());
        let help = "The part of it that has not been freed";
        registry.register_with_unit("live", help, Unit::Bytes, live.clone());
        let help = "The part of it that was live at the device's peak";
        registry.register_with_unit("peak", help, Unit::Bytes, peak.clone());
        registry.register(
            "failures",
            "Allocations that failed for want of memory",
            failures.clone(),
        );
        registry.register("missed", "Allocations that the other figures lack", missed.clone());
        Self { allocated, live, peak, failures, missed }
    }

    pub(super) fn add(&self, labels: &Labels, held: &HeldEvent, holders: &mut Holders) {
        let missed = total(held.missed().map(|(_, count)| count));
        let now = [
            held.allocated_bytes,
            held.live_bytes,
            held.peak_bytes,
            held.failures.unwrap_or(0),
            missed,
        ];
        let last = holders.insert((held.device, held.path.to_string()), now).unwrap_or_default();
        for (place, counter) in [(0, &self.allocated), (3, &self.failures), (4, &self.missed)] {
            counter.get_or_create(labels).inc_by(now[place].saturating_sub(last[place]));
        }
        for (place, gauge) in [(1, &self.live), (2, &self.peak)] {
            gauge.get_or_create(labels).inc_by(now[place].wrapping_sub(last[place]).cast_signed());
        }
    }
}
