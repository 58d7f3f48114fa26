//! What the attribute knows as a call begins.

use tracing::Span;

use super::region::Regions;
use crate::base::{settings, unsigned};
use crate::collector::SUPPRESSED;
use crate::driver::Streams;
use crate::site::Site;

/// Whether to ask the subscriber for a span at all.
#[inline]
pub fn wanted() -> bool {
    settings::is_enabled() && !SUPPRESSED.get() && super::admission::may_make_span()
}

/// A call that some subscriber wants, about to begin.
pub struct Entry {
    pub(super) span: Span,
    pub(super) regions: Regions,
    pub(super) arguments: Arguments,
}

pub(super) struct Arguments {
    pub(super) site: &'static Site,
    pub(super) group: Option<&'static str>,
    pub(super) cpu: bool,
    pub(super) bytes: Option<u64>,
    pub(super) flops: Option<u64>,
}

impl Entry {
    /// `None` if no subscriber wants the span.
    #[inline]
    pub fn new(site: &'static Site, span: Span) -> Option<Self> {
        (!span.is_disabled()).then(|| Self {
            span,
            regions: Regions::default(),
            arguments: Arguments { site, group: None, cpu: false, bytes: None, flops: None },
        })
    }

    /// What [`field`](super::field) caught.
    pub fn group(mut self, group: Option<&'static str>) -> Self {
        self.arguments.group = group;
        self
    }

    /// The `cpu` argument.
    pub fn cpu(mut self) -> Self {
        self.arguments.cpu = true;
        self
    }

    /// The `bytes` argument.
    pub fn bytes(mut self, bytes: impl Amount) -> Self {
        self.arguments.bytes = Some(bytes.amount());
        self
    }

    /// The `flops` argument.
    pub fn flops(mut self, flops: impl Amount) -> Self {
        self.arguments.flops = Some(flops.amount());
        self
    }

    /// The `stream` argument. `lasts` is the attribute's word that what it borrows outlives the call.
    pub fn streams(mut self, streams: &(impl Streams + ?Sized), lasts: bool) -> Self {
        streams.each(&mut |stream| self.regions.add(stream, lasts));
        self
    }
}

/// A number of bytes or of floating-point operations.
#[diagnostic::on_unimplemented(message = "`bytes` and `flops` take a number, not `{Self}`")]
pub trait Amount {
    /// The number, brought within zero and the most that an event can hold.
    fn amount(self) -> u64;
}

macro_rules! amounts {
    ($($number:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Amount for $number {
            fn amount(self) -> u64 {
                unsigned(self as f64 as i64)
            }
        }
    )*};
}
amounts!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, f32, f64);
