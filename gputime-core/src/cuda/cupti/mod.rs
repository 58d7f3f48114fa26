//! Bindings to CUPTI, which is loaded at run time.

mod api;
mod attach;
mod buffers;
mod callback;
mod calls;
mod find;
mod graphs;
mod leak;
mod lending;
mod nodes;
mod records;
mod session;

pub(crate) use self::buffers::{Delivery, SerialRange};
pub(crate) use self::calls::{ApiCall, Effect};
pub(crate) use self::find::find;
pub(crate) use self::graphs::{Content, Replay, Tracing};
pub use self::leak::cupti_flaw;
pub(crate) use self::nodes::Nodes;
pub(crate) use self::records::Activity;
pub(crate) use self::session::{Cupti, Listener};
