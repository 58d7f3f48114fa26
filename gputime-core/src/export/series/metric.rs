//! The names of the series.

/// What a series does with each number that it is given.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::export) enum Sort {
    Count,
    /// Nanoseconds, which add up.
    Time,
    /// Bytes, which add up.
    Bytes,
    /// The nanoseconds of one call.
    Histogram,
    /// A change in bytes, which wraps round if it is a fall.
    Level,
    /// A new value.
    Gauge,
}

macro_rules! metrics {
    ($($variant:ident: $sort:ident $name:literal $help:literal,)*) => {
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub(in crate::export) enum Metric { $($variant),* }

        impl Metric {
            pub(in crate::export) const ALL: &[Self] = &[$(Self::$variant),*];

            /// With its name, which lacks the prefix and the unit, and its help.
            pub(in crate::export) fn describe(self) -> (Sort, &'static str, &'static str) {
                match self { $(Self::$variant => (Sort::$sort, $name, $help)),* }
            }
        }
    };
}

metrics! {
    Calls: Count "calls" "Timed calls",
    Lost: Count "lost" "Operations and calls with no figure",
    Bounds: Count "bound_calls" "Calls whose GPU-only time went into the histogram as an upper bound",
    Skipped: Count "skipped_calls" "Outermost calls that the sample left out",
    Sample: Gauge "sample" "One in how many outermost calls is timed. Above 1, the counters are estimates",
    Cost: Time "cost" "The host time that timing has added",
    Gpu: Time "gpu" "GPU-only time, with that of callees",
    GpuSelf: Time "gpu_self" "GPU-only time without callees, which adds up",
    Doubt: Time "doubt" "The part of the GPU-only time that may not be GPU work",
    Host: Time "host" "Time from entry to return",
    SkippedHost: Time "skipped_host" "The host time of the calls that were left out",
    Wait: Time "wait" "Host time spent blocked on the GPU",
    CallGpu: Histogram "call_gpu" "The GPU-only time of each call",
    CallLatency: Histogram "call_latency" "The host-inclusive time of each call",
    DeviceInfo: Gauge "device_info" "The card that this process knows by each ordinal",
    Allocated: Bytes "memory_allocated" "Device memory allocated, without that of callees",
    Live: Level "memory_live" "The part of it that has not been freed",
    Peak: Level "memory_peak" "The part of it that was live at the device's peak",
    Failures: Count "memory_failures" "Allocations that failed for want of memory",
    Missed: Count "memory_missed" "Allocations that the other figures lack",
}
