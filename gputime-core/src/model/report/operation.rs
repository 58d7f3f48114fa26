//! The rows of kernels, copies and the other operations.

use serde::{Deserialize, Serialize};

use super::Distribution;
use crate::model::schema::{OpKind, Quality};

/// The operations of one name and kind that one function owns: in all, on one call path, or in one group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Operation {
    /// The id of the function.
    pub function: String,
    /// In [`Report::path_operations`](super::Report::path_operations), the function's call path.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<String>,
    /// In [`Report::group_operations`](super::Report::group_operations), the value of the field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// The kernel's whole name, or else source text.
    pub name: String,
    /// What they did.
    pub kind: OpKind,
    /// How many, scaled up if they were sampled.
    pub count: u64,
    /// Their summed duration.
    pub gpu_ns: u64,
    /// Under sampling, the least and the most that `gpu_ns` can be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu_range_ns: Option<[u64; 2]>,
    /// How much of `gpu_ns` is in doubt.
    pub doubt_ns: u64,
    /// How far `gpu_ns` can be trusted.
    pub quality: Quality,
    /// Whether the fixed bias of an event pair was taken off any of them.
    pub calibrated: bool,
    /// What copies and fills moved.
    pub bytes: Option<u64>,
    /// The grid of the first launch, as `XxYxZ`. Only the CUPTI engine knows it.
    pub grid: Option<String>,
    /// The block of the first launch.
    pub block: Option<String>,
    /// Every shape that it was launched in, most GPU time first. Only the CUPTI engine knows them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shapes: Vec<Shape>,
    /// The part of `gpu_ns` in launches with blocks for at most half of the device's multiprocessors.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub underfilled_ns: Option<u64>,
    /// The time of those that copied to or from pageable memory, with the host's in staging them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pageable_ns: Option<u64>,
    /// The duration of each.
    pub duration: Distribution,
}

impl Operation {
    /// None of them yet.
    #[doc(hidden)]
    pub fn new(function: &str, name: &str, kind: OpKind) -> Self {
        Self {
            function: function.to_owned(),
            path: Vec::new(),
            group: None,
            name: name.to_owned(),
            kind,
            count: 0,
            gpu_ns: 0,
            gpu_range_ns: None,
            doubt_ns: 0,
            quality: Quality::Measured,
            calibrated: false,
            bytes: None,
            grid: None,
            block: None,
            shapes: Vec::new(),
            underfilled_ns: None,
            pageable_ns: None,
            duration: Default::default(),
        }
    }
}

/// The launches of a kernel that had one grid and block.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Shape {
    /// As `XxYxZ`, or `(other)` for all the shapes that came after the first 32.
    pub grid: String,
    /// As `XxYxZ`. Empty for `(other)`.
    pub block: String,
    /// How many, scaled up if they were sampled.
    pub count: u64,
    /// Their summed duration.
    pub gpu_ns: u64,
}
