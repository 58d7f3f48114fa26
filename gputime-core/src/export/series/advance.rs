//! Counts the work of open calls ahead of their events, and takes it off those when they come.

use rustc_hash::FxHashMap;

use super::Metric;
use crate::base::sum::add;
use crate::layer::OpenCalls;
use crate::model::schema::{PATH_SEPARATOR, function_of};

/// The counters that open calls add to.
const METRICS: [Metric; 3] = [Metric::Gpu, Metric::GpuSelf, Metric::Doubt];

#[derive(Default)]
pub(super) struct Advance {
    pub(super) open: OpenCalls,
    /// By function and not by series, since a call's `device` label is known only at its end.
    counted: FxHashMap<String, [u64; 3]>,
}

impl Advance {
    /// Gives `count` what is new, with its function and device.
    pub(super) fn settle(&mut self, mut count: impl FnMut(Metric, &str, Option<u64>, u64)) {
        let mut by_function = FxHashMap::<&str, ([u64; 3], Option<u64>)>::default();
        for (_, call) in self.open.iter() {
            let mut functions = Vec::from_iter(call.path.split(PATH_SEPARATOR));
            functions.sort_unstable();
            functions.dedup();
            for function in functions {
                let ([gpu, own, doubt], device) = by_function.entry(function).or_default();
                add(gpu, call.work.gpu.unwrap_or(0));
                add(
                    own,
                    call.work.own.filter(|_| function == function_of(&call.path)).unwrap_or(0),
                );
                add(doubt, call.work.doubt);
                *device = call.device.or(*device);
            }
        }
        self.counted.retain(|_, counted| *counted != [0; 3]);
        for (function, (sums, device)) in by_function {
            let counted = self.counted.entry(function.to_owned()).or_default();
            for ((metric, sum), counted) in METRICS.into_iter().zip(sums).zip(counted) {
                if sum > *counted {
                    count(metric, function, device, sum - std::mem::replace(counted, sum));
                }
            }
        }
    }

    /// The part of a call's figure that has not been counted yet.
    pub(super) fn rest(&mut self, metric: Metric, function: &str, ns: u64) -> u64 {
        let place = METRICS.iter().position(|each| *each == metric);
        let Some(counted) = place.and_then(|at| Some(&mut self.counted.get_mut(function)?[at]))
        else {
            return ns;
        };
        let known = ns.min(*counted);
        *counted -= known;
        ns - known
    }
}
