//! What the host spent its time on.

use serde::{Deserialize, Serialize};

/// The five parts of a row's `host_ns`. Like that, they include callees, and not other threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct HostParts {
    /// In the driver, launching kernels and graphs.
    pub launching_ns: u64,
    /// In the driver, allocating and freeing.
    pub allocating_ns: u64,
    /// In copies and fills, but for the time that they waited for earlier work.
    pub copying_ns: u64,
    /// Blocked on the GPU: `wait_ns`, less what blocking copies took for themselves.
    pub waiting_ns: u64,
    /// The rest: the program's own code, and other driver calls.
    pub own_ns: u64,
    /// How many allocations it made.
    pub allocations: u64,
    /// Calls to memory pools were not seen. They are in `own_ns`, and not in `allocating_ns` or `allocations`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lacks_pools: bool,
}
