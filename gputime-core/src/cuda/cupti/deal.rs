//! The driver's functions that allocate and free.

use crate::model::schema::Blind;

/// What a function does to memory, and so what its parameters begin with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Deal {
    /// Where the address goes, and the size.
    Allocates { from_pool: bool },
    /// Where the address and the pitch go, the width and the height.
    AllocatesRows,
    /// The address.
    Frees { to_pool: bool },
    /// Where the address or handle goes, and the size, which need not be what the device holds.
    Reserves,
    /// It makes memory of a size that it does not give.
    Makes(Blind),
    /// It pins memory of the host.
    Pins,
    /// It only takes time.
    Rearranges,
}

impl Deal {
    pub(super) fn of(function: &str) -> Option<Self> {
        Some(match function.trim_end_matches("_ptsz") {
            "cuMemAlloc_v2" => Self::Allocates { from_pool: false },
            "cuMemAllocAsync" | "cuMemAllocFromPoolAsync" => Self::Allocates { from_pool: true },
            "cuMemAllocPitch_v2" => Self::AllocatesRows,
            "cuMemFree_v2" => Self::Frees { to_pool: false },
            "cuMemFreeAsync" => Self::Frees { to_pool: true },
            "cuMemAllocManaged" | "cuMemCreate" => Self::Reserves,
            "cuArrayCreate_v2" | "cuArray3DCreate_v2" | "cuMipmappedArrayCreate" => {
                Self::Makes(Blind::Indirect)
            }
            "cuGraphAddMemAllocNode" => Self::Makes(Blind::Graph),
            "cuMemHostAlloc" | "cuMemAllocHost_v2" | "cuMemHostRegister_v2" => Self::Pins,
            "cuMemHostUnregister"
            | "cuMemMap"
            | "cuMemUnmap"
            | "cuMemSetAccess"
            | "cuMemRelease"
            | "cuMemPoolTrimTo" => Self::Rearranges,
            _ => return None,
        })
    }

    /// Such calls are quick, and a model may make more of them than launches.
    pub(super) fn is_with_pool(self) -> bool {
        matches!(self, Self::Allocates { from_pool: true } | Self::Frees { to_pool: true })
    }
}
