//! The work of calls that have no event yet.
//!
//! A call's event comes last, and holds all that was told of before it: its operations, and its
//! callees. So these sums are laid over a report as it is made, and forgotten when the event comes.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use crate::base::sum::{add, add_some, total};
use crate::model::schema::{CallEvent, OpEvent, OpKind, PATH_SEPARATOR};

/// Further calls count only once they end.
const MOST_CALLS: usize = 16_384;
/// How many calls with hidden callees there are between two sweeps.
const SWEEP_STRIDE: usize = 1024;

type Path = Cow<'static, str>;

/// What has finished under some open calls.
#[derive(Clone, Copy, Default)]
pub(crate) struct Work {
    pub(crate) gpu: Option<u64>,
    /// Without callees.
    pub(crate) own: Option<u64>,
    pub(crate) doubt: u64,
    pub(super) lost: u64,
    pub(super) kinds: [u64; OpKind::ALL.len()],
    /// From the first of it to the last.
    pub(super) span: Option<(u64, u64)>,
}

impl Work {
    /// Adds all of `other` but its `own`.
    pub(crate) fn include(&mut self, other: &Self) {
        add_some(&mut self.gpu, other.gpu);
        add(&mut self.doubt, other.doubt);
        add(&mut self.lost, other.lost);
        self.kinds.iter_mut().zip(other.kinds).for_each(|(sum, ns)| add(sum, ns));
        let spans = self.span.into_iter().chain(other.span);
        self.span = spans.reduce(|one, other| (one.0.min(other.0), one.1.max(other.1)));
    }

    fn in_callees(&self) -> u64 {
        self.gpu.unwrap_or(0).saturating_sub(self.own.unwrap_or(0))
    }
}

/// A call with no event yet. It lacks the work of its callees that have none either.
#[derive(Clone)]
pub(crate) struct OpenCall {
    pub(crate) path: Path,
    pub(crate) work: Work,
    /// That of its latest work.
    pub(crate) device: Option<u64>,
}

#[derive(Clone, Default)]
pub(crate) struct OpenCalls {
    calls: FxHashMap<u64, OpenCall>,
    /// A filter may hide a call's event, and show its work and its caller's event. By path, this is
    /// when the last such caller ended.
    hiders: FxHashMap<Path, u64>,
    unswept: usize,
}

impl OpenCalls {
    pub(crate) fn add_op(&mut self, op: &OpEvent) {
        let id = op.call_id.filter(|_| !op.path.is_empty());
        let Some(open) = id.and_then(|id| self.open(id, || op.path.clone())) else {
            return;
        };
        // A callee cannot tell that its caller's path ends in a recursive call.
        if open.work.own.is_none() {
            open.path.clone_from(&op.path);
        }
        open.work.include(&Work {
            gpu: Some(op.gpu_ns),
            doubt: op.doubt_ns.unwrap_or(0),
            kinds: OpKind::ALL.map(|kind| if op.kind == Some(kind) { op.gpu_ns } else { 0 }),
            span: Some((op.start_ns, op.end_ns.max(op.start_ns))),
            ..Work::default()
        });
        add_some(&mut open.work.own, Some(op.gpu_ns));
        open.device = Some(op.device);
    }

    pub(crate) fn add_call(&mut self, call: &CallEvent) {
        let work = Work {
            gpu: call.gpu_ns,
            own: call.gpu_self_ns,
            doubt: call.doubt_ns.unwrap_or(0),
            lost: call.lost,
            kinds: call.by_kind().map(|ns| ns.unwrap_or(0)),
            span: Some((call.start_ns, call.start_ns.saturating_add(call.total_ns))),
        };
        let seen = self.calls.remove(&call.id).map(|open| open.work).unwrap_or_default();
        let own_lost = total(call.own_losses().map(|(_, count)| count.into()));
        if work.in_callees() > seen.in_callees() || work.lost > seen.lost.saturating_add(own_lost) {
            self.note_hider(call);
        }
        let parent = call.parent_id.filter(|_| work.gpu.is_some() || work.lost > 0);
        if let Some(open) = parent.and_then(|id| self.open(id, || path_of_caller(call))) {
            open.work.include(&work);
            open.device = call.device.or(open.device);
        }
    }

    /// With their ids.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (u64, &OpenCall)> {
        self.calls.iter().filter(|(_, open)| !is_over(open, &self.hiders)).map(|(id, it)| (*id, it))
    }

    fn open(&mut self, id: u64, path: impl FnOnce() -> Path) -> Option<&mut OpenCall> {
        if self.calls.len() >= MOST_CALLS {
            return self.calls.get_mut(&id);
        }
        let new = || OpenCall { path: path(), work: Work::default(), device: None };
        Some(self.calls.entry(id).or_insert_with(new))
    }

    #[cold]
    fn note_hider(&mut self, call: &CallEvent) {
        let end = self.hiders.entry(call.path.clone()).or_default();
        *end = call.start_ns.saturating_add(call.total_ns).max(*end);
        self.unswept = (self.unswept + 1) % SWEEP_STRIDE;
        if self.unswept == 0 {
            self.calls.retain(|_, open| !is_over(open, &self.hiders));
            self.hiders.clear();
        }
    }
}

/// Whether a caller's event has counted its work.
fn is_over(open: &OpenCall, hiders: &FxHashMap<Path, u64>) -> bool {
    let last = open.work.span.map_or(0, |(_, last)| last);
    let mut callers = open.path.match_indices(PATH_SEPARATOR).map(|(at, _)| &open.path[..at]);
    callers.any(|caller| hiders.get(caller).is_some_and(|end| last <= *end))
}

/// Recursion adds no depth, so the caller of `a;b` may be `a;b` too.
fn path_of_caller(call: &CallEvent) -> Path {
    let is_new = |(callers, function): &(&str, &str)| {
        !call.recursive || callers.split(PATH_SEPARATOR).any(|caller| caller == *function)
    };
    let split = call.path.rsplit_once(PATH_SEPARATOR).filter(is_new);
    let length = split.map_or(call.path.len(), |(callers, _)| callers.len());
    match &call.path {
        Cow::Borrowed(path) => Cow::Borrowed(&path[..length]),
        Cow::Owned(path) => Cow::Owned(path[..length].to_owned()),
    }
}
