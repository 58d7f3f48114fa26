//! The sets of words that events and reports use. A later release may add to any of them.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::unknown::UnknownWords;
use crate::base::text::printable;

macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($body:tt)* }) => {
        words!($(#[$doc])* $name { $($body)* } _0 _1 _2 _3 _4 _5 _6 _7 _8 _9 _10 _11 _12 _13 _14 _15);
    };
    (
        $(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)* }
        $($spare:ident)+
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
            $(#[doc(hidden)] $spare,)+
        }

        impl $name {
            /// Those that this release knows.
            pub(crate) const ALL: [Self; [$($word),*].len()] = [$(Self::$variant),*];

            fn unknown_words() -> &'static UnknownWords {
                static WORDS: UnknownWords = UnknownWords::new();
                &WORDS
            }

            /// The word for it in events and saved reports, which may be that of a later release.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                    _ => Self::unknown_words().text(self as usize - Self::ALL.len()),
                }
            }

            pub(crate) fn parse(word: &str) -> Self {
                let known = Self::ALL.into_iter().find(|known| known.as_str() == word);
                known.unwrap_or_else(|| [$(Self::$spare),+][Self::unknown_words().index(word)])
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&printable(self.as_str()))
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer).map(|word| Self::parse(&word))
            }
        }
    };
}

words! {
    /// What kind of CUDA driver the program has loaded.
    DriverStatus {
        /// CUDA 12.0 or later.
        Ready = "ready",
        /// Older than CUDA 12.0: it has no ids for streams and contexts, and no kernel names.
        Old = "old",
        /// The toolkit's stub, which is for linking only.
        Stub = "stub",
        /// None, so only the host is timed.
        Missing = "missing",
    }
}

words! {
    /// What an operation on the GPU does.
    OpKind {
        /// A kernel launch.
        Kernel = "kernel",
        /// A copy from the host to the device.
        H2d = "h2d",
        /// A copy from the device to the host.
        D2h = "d2h",
        /// A copy within a device, or between two.
        D2d = "d2d",
        /// A fill of device memory.
        Memset = "memset",
        /// The replay of a graph, as a whole.
        Graph = "graph",
        /// What a `stream =` region holds besides the operations seen inside it.
        Region = "region",
    }
}

impl OpKind {
    pub(crate) fn is_copy(self) -> bool {
        matches!(self, Self::H2d | Self::D2h | Self::D2d)
    }

    /// Its entry in an array that is in the order of [`Self::ALL`].
    pub(crate) fn among<T>(self, entries: &mut [T; Self::ALL.len()]) -> Option<&mut T> {
        entries.get_mut(self as usize)
    }
}

words! {
    /// How far a GPU figure can be trusted. Where several apply, the last of them is given.
    Quality {
        /// At most 1% of the figure is in doubt. Once calibrated, 99.9% of such kernels are within
        /// 5 µs or 2%. Under the events engine a few conditions, such as untimed threads that
        /// launch alongside, exceed that.
        Measured = "measured",
        /// An upper bound: it may hold host gaps, waits for other streams or other threads' work.
        Bound = "bound",
        /// Scaled up from a sample.
        Estimate = "estimate",
        /// Some work was lost, and is not in the figure.
        Partial = "partial",
    }
}

impl Quality {
    /// `None` where there was no GPU work to speak of.
    pub(crate) fn of(gpu_ns: Option<u64>, doubt_ns: u64, sampled: bool, lost: u64) -> Option<Self> {
        if lost > 0 {
            return Some(Self::Partial);
        }
        Some(match gpu_ns? {
            _ if sampled => Self::Estimate,
            gpu_ns if Self::is_bound(gpu_ns, doubt_ns) => Self::Bound,
            _ => Self::Measured,
        })
    }

    pub(crate) fn is_unknown(&self) -> bool {
        !Self::ALL.contains(self)
    }

    pub(crate) fn is_bound(gpu_ns: u64, doubt_ns: u64) -> bool {
        doubt_ns > gpu_ns / 100
    }
}

words! {
    /// Why work has no figure.
    Loss {
        /// The attribute saw a launch or a copy, but not which stream it went to.
        UnknownStream = "unknown_stream",
        /// No usable CUDA driver is loaded.
        NoDriver = "no_driver",
        /// A driver call that timing needs failed.
        DriverError = "driver_error",
        /// A kernel faulted, and the context is unusable.
        DeviceFault = "device_fault",
        /// The driver gave a time that cannot be right.
        BadReading = "bad_reading",
        /// A graph capture began or ended inside a region.
        CaptureBoundary = "capture_boundary",
        /// The context was reset while the work was pending.
        ContextReset = "context_reset",
        /// CUPTI delivered no record of the work.
        NoRecord = "no_record",
        /// An operation found the limit on pending operations reached.
        Backlog = "backlog",
        /// A whole call found the limit on pending calls reached.
        DroppedCall = "dropped_call",
        /// A region was given a borrowed stream that might have been destroyed before it ended.
        BorrowedStream = "borrowed_stream",
        /// CUPTI met a fatal error, and stopped recording.
        EngineFailed = "engine_failed",
        /// Timing the stream would have made others wait in a shared hardware queue.
        SharedQueue = "shared_queue",
        /// A call outlasted the window that it began in, or what a budget can spend on one call.
        Outlasted = "outlasted",
        /// A budget timed no call of this outermost function, so nothing stands for its calls.
        NeverDrawn = "never_drawn",
    }
}

words! {
    /// Why device memory is in no figure.
    Blind {
        /// It may have been allocated before gputime was set up. This counts once.
        Earlier = "earlier",
        /// It belongs to a graph, and exists only as the graph runs.
        Graph = "graph",
        /// It is managed, an array or mapped by hand, so its call does not say what the device holds.
        Indirect = "indirect",
        /// Too many allocations were live to keep its address. It counts only as allocated.
        Overflow = "overflow",
        /// CUPTI has stopped, and nothing since is known. This counts once.
        Stopped = "stopped",
    }
}

/// Reads text such as `graph:2,overflow:1`, in which a later release may have put other words.
pub(super) fn counts<W, N: std::str::FromStr>(
    text: &str,
    word: fn(&str) -> W,
) -> impl Iterator<Item = (W, N)> {
    let items = text.split(',').filter_map(|item| item.split_once(':'));
    items.filter_map(move |(name, count)| Some((word(name), count.parse().ok()?)))
}

/// A count for each [`Loss`] that this release knows. As text, `unknown_stream:2,backlog:1`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Losses([u32; Loss::ALL.len()]);

impl Losses {
    pub(crate) fn add(&mut self, loss: Loss, count: u32) {
        if let Some(sum) = self.0.get_mut(loss as usize) {
            *sum = sum.saturating_add(count);
        }
    }

    pub(crate) fn extend(&mut self, other: &Self) {
        self.0 = std::array::from_fn(|loss| self.0[loss].saturating_add(other.0[loss]));
    }

    /// The reasons that occurred, with their counts.
    pub fn iter(&self) -> impl Iterator<Item = (Loss, u32)> + use<> {
        Loss::ALL.into_iter().zip(self.0).filter(|(_, count)| *count > 0)
    }

    pub(crate) fn total(&self) -> u64 {
        self.0.iter().copied().map(u64::from).sum()
    }
}

impl fmt::Display for Losses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, (loss, count)) in self.iter().enumerate() {
            write!(f, "{}{loss}:{count}", if position > 0 { "," } else { "" })?;
        }
        Ok(())
    }
}
