//! Lets the type of a method call's receiver decide what the hooks round the call do.
//!
//! `Receiver<R>` has its own hooks where `R` is one of cudarc's types. For any other `R` those do
//! not apply, and method lookup goes on through `Deref` to [`Foreign`], whose hooks do nothing.

use std::marker::PhantomData;
use std::ops::Deref;

use super::{OpSite, Transfer};

/// Stands for the type of a receiver.
pub struct Receiver<R: ?Sized>(PhantomData<fn(&R)>);

impl<R: ?Sized> Clone for Receiver<R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R: ?Sized> Copy for Receiver<R> {}

impl<R: ?Sized> Receiver<R> {
    /// `R` is left for [`Self::is`] or [`Self::pass`] to settle.
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        Self(PhantomData)
    }

    /// Settles `R` from a place.
    pub fn is(_: Self, _: &R) {}

    /// Settles `R` from a value.
    pub fn pass(_: Self, value: R) -> R
    where
        R: Sized,
    {
        value
    }
}

impl<R: Copy> Receiver<R> {
    /// For the proof that a stream outlives its call.
    pub fn is_copy(&self) -> bool {
        true
    }
}

impl<R: ?Sized> Deref for Receiver<R> {
    type Target = Foreign;

    fn deref(&self) -> &Foreign {
        &Foreign
    }
}

/// Borrows a place as a method call would.
pub trait Borrow {
    /// Returns `self`.
    fn __gputime_borrow(&self) -> &Self {
        self
    }
}

impl<T: ?Sized> Borrow for T {}

/// Ends a branch that is never taken.
pub fn never() -> ! {
    unreachable!("gputime: this branch is never taken")
}

/// Lets the first argument leave early, without a scope that would drop the second's temporaries.
pub fn second<T>((): (), value: T) -> T {
    value
}

/// The gate to code that is for another type than the receiver's.
pub struct Shut;

impl Shut {
    /// Whether [`Self::pass`] may be called.
    pub fn is_open(&self) -> bool {
        false
    }

    /// Tells the compiler that the code behind the gate never runs.
    pub fn pass(&self) -> ! {
        never()
    }
}

/// What happens to the result of a hooked call.
pub trait Finish<R> {
    /// What the user's code gets.
    type Output;

    /// Called right after the user's call.
    fn finish(self, result: R) -> Self::Output;
}

/// Takes the result first, so that the user's call is evaluated, and its types known, before `hook`.
pub fn finish<R, H: Finish<R>>(result: R, hook: H) -> H::Output {
    hook.finish(result)
}

/// The hooks for a receiver that is not cudarc's.
pub struct Foreign;

impl<R> Finish<R> for Foreign {
    type Output = R;

    fn finish(self, result: R) -> R {
        result
    }
}

#[allow(missing_docs, reason = "each is the idle twin of a hook for cudarc")]
impl Foreign {
    pub fn is_copy(&self) -> bool {
        false
    }

    pub fn if_stream(&self) -> Shut {
        Shut
    }

    pub fn origin<R: ?Sized>(&self, _: &R, _: &mut Option<()>) {}

    pub fn kernel<A>(&self, argument: A, _: &mut Option<()>) -> A {
        argument
    }

    pub fn builder(&self, _: Option<()>, _: Option<()>, _: OpSite, _: bool) -> Self {
        Self
    }

    pub fn lends<A>(&self, argument: A) -> A {
        argument
    }

    pub fn waits<A>(&self, last: A, _: &mut Option<()>) -> A {
        last
    }

    pub fn launches(&self, _: OpSite) {}

    pub fn copies(&self, _: OpSite) {}

    pub fn zeroes<A>(&self, argument: A, _: Option<()>, _: &Transfer) -> A {
        argument
    }

    pub fn reads<A>(&self, argument: A, _: &Transfer, _: &mut Option<()>) -> A {
        argument
    }

    pub fn writes<A>(&self, argument: A, _: &Transfer, _: &mut Option<()>) -> A {
        argument
    }

    pub fn outcome(&self, _: &Transfer) -> Self {
        Self
    }

    pub fn if_slice(&self) -> Shut {
        Shut
    }

    pub fn copies_all<R: ?Sized>(&self, _: &R, _: &Transfer) {}

    pub fn copies_unseen(&self, _: OpSite) {}

    pub fn copied_all(&self, _: &Transfer) -> Self {
        Self
    }
}
