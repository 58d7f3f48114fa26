//! Bindings to CUPTI, which is loaded at run time.

mod api;
mod buffers;
mod find;
mod leak;
mod records;

pub(crate) use self::api::{ApiCall, Cupti, Effect, Listener};
pub(crate) use self::buffers::{Delivery, SerialRange};
pub use self::find::find_cupti;
pub use self::leak::cupti_flaw;
pub(crate) use self::records::Activity;
