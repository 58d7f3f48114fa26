//! Bindings to CUPTI, which is loaded at run time.

mod api;
mod buffers;
mod calls;
mod find;
mod graphs;
mod leak;
mod records;

pub(crate) use self::api::{Cupti, Listener};
pub(crate) use self::buffers::{Delivery, SerialRange};
pub(crate) use self::calls::{ApiCall, Effect};
pub(crate) use self::find::find;
pub(crate) use self::graphs::{Content, Replay, Tracing};
pub use self::leak::cupti_flaw;
pub(crate) use self::records::Activity;
