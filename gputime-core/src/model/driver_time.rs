//! What a thread does in the driver, besides waiting.

use std::ops::{Add, Sub};

use crate::base::Nanos;

/// A thread keeps its sum, and a call takes the difference between two readings of that.
#[derive(Clone, Copy, Default)]
pub(crate) struct DriverTime {
    pub(crate) launching: Nanos,
    /// In the copies and fills that did not block.
    pub(crate) copying: Nanos,
    pub(crate) allocating: Nanos,
    pub(crate) allocations: i64,
}

impl DriverTime {
    #[inline]
    fn zip(self, other: Self, join: impl Fn(i64, i64) -> i64) -> Self {
        Self {
            launching: join(self.launching, other.launching),
            copying: join(self.copying, other.copying),
            allocating: join(self.allocating, other.allocating),
            allocations: join(self.allocations, other.allocations),
        }
    }
}

impl Add for DriverTime {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        self.zip(other, i64::wrapping_add)
    }
}

impl Sub for DriverTime {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        self.zip(other, i64::wrapping_sub)
    }
}
