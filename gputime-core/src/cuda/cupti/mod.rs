//! Bindings to CUPTI, which is loaded at run time.

mod allocator;
mod api;
mod attach;
mod buffers;
mod callback;
mod calls;
mod deal;
mod detach;
mod find;
mod gate;
mod graphs;
mod kinds;
mod leak;
mod lending;
mod nodes;
mod passage;
mod recording;
mod records;
mod replays;
mod session;
mod tariff;
mod trial;

pub(crate) use self::buffers::{Delivery, Serial, SerialRange};
pub(crate) use self::calls::{ApiCall, Effect, Symbol};
pub(crate) use self::detach::Detaching;
pub(crate) use self::find::find;
pub(crate) use self::graphs::{Content, Replay, Tracing};
pub use self::leak::cupti_flaw;
pub(crate) use self::nodes::Nodes;
pub(crate) use self::records::Activity;
pub(crate) use self::session::{Cupti, Listener};
