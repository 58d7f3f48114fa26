//! The driver calls that CUPTI tells of.

use std::ffi::{CStr, c_char};
use std::marker::PhantomData;

use super::buffers::SerialRange;
use super::deal::Deal;
use super::graphs::{Change, Replay, Tracing};
use super::kinds::Peers;
use crate::base::Nanos;
use crate::cuda::CudaError;

/// The two trivial functions. The first needs no context. Programs seldom call the second, so its callback
/// can be switched off again: a thread that is in a function just then loses the work of its later launches.
pub(super) const ANYWHERE: &str = "cuCtxGetCurrent";
pub(super) const SELDOM: &str = "cuCtxGetCacheConfig";

/// What a driver call does, as far as timing goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Effect {
    Launch,
    Replay,
    Transfer,
    Sync,
    /// It matters only because it may be how the program learns of a fault.
    Query,
}

/// A driver function that has a callback.
#[derive(Clone, Copy)]
pub(super) struct Function {
    pub(super) name: &'static str,
    pub(super) role: Role,
    /// It launches one kernel, and does nothing else.
    pub(super) is_single: bool,
    pub(super) brings_peers: bool,
    pub(super) deal: Option<Deal>,
}

impl Function {
    pub(super) fn named(name: &'static str, graphs: Tracing) -> Option<Self> {
        let brings_peers = Peers::come_with(name);
        let deal = Deal::of(name);
        let role = Role::of(name, graphs).or(deal.map(|_| Role::Deals));
        let role = role.or(brings_peers.then_some(Role::Shares))?;
        let is_launch = matches!(role, Role::Timed(Effect::Launch));
        Some(Self {
            name,
            role,
            is_single: is_launch && !name.ends_with("MultiDevice"),
            brings_peers,
            deal,
        })
    }
}

/// Why a driver function has its callback on.
#[derive(Clone, Copy)]
pub(super) enum Role {
    Timed(Effect),
    Graph(Change),
    /// It makes a graph, or readies one to run.
    MakesGraph,
    /// It makes a context, or maps memory from outside the process.
    Shares,
    /// It only allocates or frees.
    Deals,
    /// We call it ourselves to have a callback, which is on only for that.
    Trivial,
}

impl Role {
    /// The runtime API is built on these calls, so they cover its work too.
    fn of(function: &str, graphs: Tracing) -> Option<Self> {
        let is = |prefix| function.starts_with(prefix);
        Some(Self::Timed(if is("cuLaunch") && !is("cuLaunchHostFunc") {
            Effect::Launch
        } else if is("cuGraphLaunch") {
            Effect::Replay
        } else if is("cuMemcpy") || is("cuMemset") {
            Effect::Transfer
        } else if function.contains("Synchronize") || is("cuMemFree_v2") || is("cuMemFreeHost") {
            Effect::Sync
        } else if is("cuStreamQuery") || is("cuEventQuery") {
            Effect::Query
        } else if [ANYWHERE, SELDOM].contains(&function) {
            return Some(Self::Trivial);
        } else {
            let makes = ["cuGraphCreate", "cuStreamBeginCapture", "cuGraphUpload"];
            let matters = |change: &Change| {
                graphs != Tracing::Whole
                    || matches!(change, Change::Instantiates | Change::Destroys)
            };
            let change = Change::of(function).filter(matters).map(Self::Graph);
            return change.or(makes.into_iter().any(is).then_some(Self::MakesGraph));
        }))
    }
}

/// A driver call that has just returned.
pub(crate) struct ApiCall<'a> {
    pub(crate) function: &'static str,
    pub(crate) effect: Effect,
    /// It launches one kernel, and does nothing else.
    pub(crate) is_single: bool,
    pub(crate) correlation: u32,
    pub(crate) began: Nanos,
    pub(crate) took: Nanos,
    /// The listener wanted its work, and records were on throughout.
    pub(crate) is_wanted: bool,
    pub(crate) result: Result<(), CudaError>,
    /// The node of a graph that it made instead of running: its id, or 0 if ids are not being kept.
    pub(crate) node: Option<u64>,
    pub(crate) buffers: SerialRange,
    /// The kernel that it launched. The name in a record may be that of an unloaded kernel.
    pub(crate) kernel: Option<Symbol<'a>>,
    pub(crate) replay: Option<Replay>,
}

/// A kernel's name, which is long, and so is not read unless it is new.
#[derive(Clone, Copy)]
pub(crate) struct Symbol<'a> {
    pub(super) first: *const c_char,
    pub(super) lifetime: PhantomData<&'a CStr>,
    /// Changes whenever a name may have gone, and left its address to another.
    pub(crate) era: u64,
}

impl<'a> Symbol<'a> {
    pub(crate) fn address(self) -> usize {
        self.first.addr()
    }

    pub(crate) fn text(self) -> &'a CStr {
        // SAFETY: it is made only of the start of a C string that lasts that long.
        unsafe { CStr::from_ptr(self.first) }
    }
}
