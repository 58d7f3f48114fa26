//! The slowest outermost calls, and where their time went.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::rows::Rows;
use crate::base::sum::{add, total};
use crate::model::report::{CallPart, SlowCall};
use crate::model::schema::CallEvent;

const MOST_OPEN_CALLS: usize = 131_072;
/// A call with more functions than this under it gets no parts.
const MOST_FUNCTIONS: usize = 256;
const PARTS_KEPT: usize = 8;

#[derive(Clone, Copy)]
struct Part {
    function: usize,
    calls: u64,
    gpu: u64,
    host: u64,
}

/// What a call's callees have told of so far.
#[derive(Default)]
struct Below {
    parts: SmallVec<[Part; 4]>,
    wait: u64,
}

impl Below {
    fn add(&mut self, new: Part) {
        match self.parts.iter().position(|part| part.function == new.function) {
            Some(known) => {
                let Part { calls, gpu, host, .. } = &mut self.parts[known];
                add(calls, new.calls);
                add(gpu, new.gpu);
                add(host, new.host);
            }
            None if self.parts.len() < MOST_FUNCTIONS => self.parts.push(new),
            None => {}
        }
    }
}

#[derive(Default)]
pub(super) struct Slowest {
    below: FxHashMap<u64, Below>,
    pub(super) calls: Vec<SlowCall>,
}

impl Slowest {
    /// For the events that follow, which number their functions as `new` does.
    pub(super) fn next(&self, old: &Rows, new: &mut Rows) -> Self {
        let mut carry = |(id, below): (&u64, &Below)| {
            let mut parts = below.parts.clone();
            for part in &mut parts {
                part.function = new.function(old.function_id(part.function));
            }
            (*id, Below { parts, wait: below.wait })
        };
        Self { below: self.below.iter().map(&mut carry).collect(), calls: Vec::new() }
    }

    pub(super) fn add_call(&mut self, call: &CallEvent, function: usize, rows: &Rows) {
        let mut below = self.below.remove(&call.id).unwrap_or_default();
        let own_wait = call.wait_ns.saturating_sub(below.wait);
        let host = call.host_self_ns.filter(|_| !call.replayed).unwrap_or(0);
        let gpu = call.gpu_self_ns.unwrap_or(0);
        below.add(Part { function, calls: 1, gpu, host: host.saturating_sub(own_wait) });
        if let Some(parent) = call.parent_id {
            // Entries pile up only if a filter hides call events.
            if self.below.len() >= MOST_OPEN_CALLS {
                self.below.clear();
            }
            let caller = self.below.entry(parent).or_default();
            add(&mut caller.wait, call.wait_ns);
            below.parts.into_iter().for_each(|part| caller.add(part));
        } else if SlowCall::would_stay(&self.calls, call.total_ns) {
            SlowCall::keep(&mut self.calls, slow_call(call, function, below, rows));
        }
    }
}

fn slow_call(call: &CallEvent, function: usize, mut below: Below, rows: &Rows) -> SlowCall {
    let is_whole = total(below.parts.iter().map(|part| part.gpu)) == call.gpu_ns.unwrap_or(0)
        && below.parts.len() < MOST_FUNCTIONS
        && call.host_self_ns.is_some();
    below.parts.sort_by_key(|part| Reverse(part.gpu.max(part.host)));
    let part = |part: &Part| CallPart {
        function: rows.function_id(part.function).to_owned(),
        calls: part.calls,
        gpu_ns: part.gpu,
        host_ns: part.host,
    };
    SlowCall {
        function: rows.function_id(function).to_owned(),
        fields: call.fields(),
        start_ns: call.start_ns,
        total_ns: call.total_ns,
        host_ns: call.host_ns,
        wait_ns: call.wait_ns,
        gpu_ns: call.gpu_ns,
        doubt_ns: call.doubt_ns.unwrap_or(0),
        queue_ns: call.queue_ns,
        lost: call.lost,
        parts: below.parts.iter().take(if is_whole { PARTS_KEPT } else { 0 }).map(part).collect(),
    }
}
