//! All that generated code calls. None of it is public API.

#[cfg(feature = "cudarc")]
mod cudarc;
mod receiver;
mod transfer;

pub use core::any::type_name_of_val;
pub use core::module_path;
pub use core::option::Option::{self, None, Some};

pub use tracing;

pub use self::receiver::{Borrow, Finish, Receiver, finish, never, second};
pub use self::transfer::Transfer;
pub use crate::__site as site;
pub use crate::call::{Entry, Op, OpSite, Timed, enter, field, wanted, within};
pub use crate::schema::OpKind;
pub use crate::site::{Extent, Site};

/// `str`, which the user's code may have shadowed.
pub type Str = str;

/// Erases a field's type, so that one that cannot be recorded gives a single error.
#[inline]
pub fn value(value: &impl tracing::Value) -> &dyn tracing::Value {
    value
}

/// Lets `call` go on in `future`, which comes first because making it may `return` with the call.
#[inline]
pub fn resume<F: Future>(future: F, call: crate::CallGuard) -> Timed<F> {
    Timed::resume(call, future)
}
