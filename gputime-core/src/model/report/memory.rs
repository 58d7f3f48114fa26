//! The memory that the process has on one device.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::schema::Blind;

/// The bytes are those that were asked for. Rounding, and what a pool keeps in reserve, come on top.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Memory {
    /// The device's ordinal.
    pub device: u64,
    /// All that has been allocated.
    pub allocated_bytes: u64,
    /// How much of that has not been freed.
    pub live_bytes: u64,
    /// The most that has been live at once.
    pub peak_bytes: u64,
    /// The part of `peak_bytes` that came from pools.
    pub pooled_peak_bytes: u64,
    /// How many allocations have failed for want of memory.
    pub failures: u64,
    /// How many allocations the figures lack, by reason. With any, the figures are lower bounds.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub missed: BTreeMap<Blind, u64>,
}
