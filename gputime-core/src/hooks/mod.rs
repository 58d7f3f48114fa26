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
use crate::call;
pub use crate::call::{
    Entry, JobGuard, Lineage, Noted, Op, OpSite, Overheard, Timed, enter, job, offer_jobs,
};
pub use crate::model::schema::OpKind;
pub use crate::model::site::{Extent, Site};
use crate::process::runtime;
pub use crate::{__site as site, __unless_off as unless_off};

/// `str`, which the user's code may have shadowed.
pub type Str = str;

/// Whether to ask the subscriber for a span at all.
#[inline]
pub fn wanted() -> bool {
    wanted_as(Lineage::Nested)
}

/// As [`wanted`], for a future or a root.
#[inline]
pub fn wanted_as(lineage: Lineage) -> bool {
    let is_wanted = call::wanted_as(runtime(), lineage);
    // A future's call begins at its first poll, which may be much later.
    if is_wanted && lineage != Lineage::Future {
        call::begin_lap();
    }
    is_wanted
}

/// As [`wanted`], for a call that would only own the work of a closure.
pub fn wants_stand_in() -> bool {
    call::wants_stand_in(runtime())
}

/// `None` if no subscriber wants the span.
#[inline]
pub fn entry(site: &'static Site, span: tracing::Span) -> Option<Entry> {
    (!span.is_disabled()).then(|| Entry::new(runtime(), site, span))
}

/// Passes a span's field through, and notes its value.
#[inline]
pub fn field<'a, V: tracing::Value>(name: &str, value: &'a V, noted: &Noted) -> &'a V {
    noted.add_plain(runtime(), name, value);
    formatted_field(name, value, noted)
}

/// The same for one that is [`overheard`].
#[inline]
pub fn formatted_field<'a, V: tracing::Value>(name: &str, value: &'a V, noted: &Noted) -> &'a V {
    noted.add_group(runtime(), name, value);
    value
}

/// For a field that has `%` or `?`.
#[inline]
pub fn overheard<'a>(
    name: &'static str,
    value: &'a dyn core::fmt::Debug,
    noted: &'a Noted,
) -> Overheard<'a> {
    Overheard::new(runtime(), name, value, noted)
}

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

/// The `&'static Site` of the function that this is written in.
#[doc(hidden)]
#[macro_export]
macro_rules! __site {
    ($extent:ident, $name:expr) => {{
        fn __gputime_marker() -> &'static $crate::hooks::Str {
            $crate::hooks::type_name_of_val(&__gputime_marker)
        }
        static __GPUTIME_SITE: $crate::hooks::Site = $crate::hooks::Site::new(
            $crate::hooks::Extent::$extent,
            $name,
            $crate::hooks::module_path!(),
            __gputime_marker,
        );
        &__GPUTIME_SITE
    }};
}

/// Gives the first tokens, or under the feature `off`, the second.
#[cfg(any(not(feature = "off"), feature = "tested"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __unless_off { ({ $($on:tt)* } else { $($off:tt)* }) => { $($on)* }; }

#[cfg(all(feature = "off", not(feature = "tested")))]
#[doc(hidden)]
#[macro_export]
macro_rules! __unless_off { ({ $($on:tt)* } else { $($off:tt)* }) => { $($off)* }; }
