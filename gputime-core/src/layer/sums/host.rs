//! What a row's host time went on. A figure that only some of its terms have would pass for that of all, so
//! it is left out.

use crate::layer::sample::Scales;
use crate::layer::tally::{By, Tally, Weight};
use crate::model::report::{HostParts, Row};
use crate::model::schema::{CallEvent, OpKind};

#[derive(Clone, Default)]
pub(super) struct HostSums {
    own_time: Tally,
    launches: Tally,
    /// Launching, allocating, copying, waiting, and the host time that they are parts of.
    parts: [Tally; 5],
    allocations: Tally,
    lacks_pools: bool,
    lacks_own_time: bool,
    lacks_launches: bool,
    lacks_parts: bool,
}

impl HostSums {
    pub(super) fn add_call(&mut self, call: &CallEvent, weight: Weight) {
        self.lacks_own_time |= call.host_self_ns.is_none();
        self.own_time.add(weight, call.host_self_ns);
        if call.recursive {
            return;
        }
        self.lacks_launches |= call.host_self_ns.is_none() || call.region_ns.is_some();
        self.launches.add(weight, call.launches);
        let parts = call.launching_ns.map(|launching_ns| {
            let [allocating_ns, copying_ns, waiting_ns, allocations] =
                [call.allocating_ns, call.copying_ns, call.waiting_ns, call.allocations]
                    .map(Option::unwrap_or_default);
            let lacks_pools = call.lacks_pools;
            HostParts {
                launching_ns,
                allocating_ns,
                copying_ns,
                waiting_ns,
                own_ns: 0,
                allocations,
                lacks_pools,
            }
        });
        self.add_parts(parts, call.host_ns, weight);
    }

    pub(super) fn add_row(&mut self, row: &Row) {
        let is_older = row.calls > 0 && row.host_self_ns.is_none();
        self.lacks_own_time |= is_older;
        self.lacks_launches |= is_older || row.kinds_ns.contains_key(&OpKind::Region);
        self.own_time.add(Weight::ONE, row.host_self_ns);
        self.launches.add(Weight::ONE, row.launches);
        self.add_parts(row.host_parts, row.host_ns, Weight::ONE);
    }

    fn add_parts(&mut self, parts: Option<HostParts>, host_ns: u64, weight: Weight) {
        let Some(parts) = parts else {
            return self.lacks_parts |= host_ns > 0;
        };
        let times =
            [parts.launching_ns, parts.allocating_ns, parts.copying_ns, parts.waiting_ns, host_ns];
        self.parts.iter_mut().zip(times).for_each(|(sum, time)| sum.add(weight, time));
        self.allocations.add(weight, parts.allocations);
        self.lacks_pools |= parts.lacks_pools;
    }

    /// `row`, with these figures.
    pub(super) fn fill(&self, row: Row, scales: &Scales) -> Row {
        let parts = self.allocations.scaled(scales, By::Count).map(|allocations| {
            let [launching_ns, allocating_ns, copying_ns, waiting_ns, host_ns] =
                self.parts.each_ref().map(|sum| sum.sum(scales, By::Host));
            let rest_ns = [launching_ns, copying_ns, waiting_ns]
                .into_iter()
                .fold(host_ns, u64::saturating_sub);
            let allocating_ns = allocating_ns.min(rest_ns);
            let (own_ns, lacks_pools) = (rest_ns - allocating_ns, self.lacks_pools);
            HostParts {
                launching_ns,
                allocating_ns,
                copying_ns,
                waiting_ns,
                own_ns,
                allocations,
                lacks_pools,
            }
        });
        Row {
            host_self_ns: self.own_time.scaled(scales, By::Host).filter(|_| !self.lacks_own_time),
            launches: self.launches.scaled(scales, By::Count).filter(|_| !self.lacks_launches),
            host_parts: parts.filter(|_| !self.lacks_parts),
            ..row
        }
    }
}
