//! What the attribute knows as a call begins.

use tracing::Span;

use super::frame::{Frame, Lineage, Region};
use super::noted::Noted;
use crate::base::unsigned;
use crate::cuda::Streams;
use crate::model::site::Site;
use crate::queue::HeldSpan;
use crate::runtime::Runtime;

/// A call that some subscriber wants, about to begin.
pub struct Entry(pub(super) Box<Frame>);

impl Entry {
    pub(crate) fn new(runtime: &'static Runtime, site: &'static Site, span: Span) -> Self {
        Self(Frame::new(runtime, Some(site), HeldSpan::Made(span)))
    }

    /// The `fields` argument.
    pub fn fields(mut self, noted: Noted) -> Self {
        (self.0.arguments.group, self.0.fields) = (noted.group.get(), noted.fields.into_inner());
        self
    }

    /// The same as was asked of `wanted_as`.
    pub fn lineage(mut self, lineage: Lineage) -> Self {
        self.0.arguments.lineage = lineage;
        self
    }

    /// The `cpu` argument.
    pub fn cpu(mut self) -> Self {
        self.0.arguments.cpu = true;
        self
    }

    /// The `bytes` argument.
    pub fn bytes(mut self, bytes: impl Amount) -> Self {
        self.0.arguments.bytes = Some(bytes.amount());
        self
    }

    /// The `flops` argument.
    pub fn flops(mut self, flops: impl Amount) -> Self {
        self.0.arguments.flops = Some(flops.amount());
        self
    }

    /// The `stream` argument. `lasts` is the attribute's word that what it borrows outlives the call.
    pub fn streams(mut self, streams: &(impl Streams + ?Sized), lasts: bool) -> Self {
        streams.each(&mut |stream| self.0.regions.push(Region::new(stream, lasts)));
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
