//! The files that gputime writes: where they go, whose they are, and how they stay whole.
//!
//! Only threads from `sys::spawn` may write. On any other, a closed pipe or a limit on a file's size
//! would raise a signal that ends the program.

mod claim;
mod place;
mod stream;
mod whole;

pub(crate) use self::claim::{Claim, Files};
pub(crate) use self::place::Place;
pub(crate) use self::stream::{open_or_give_up, write_or_give_up};
pub(crate) use self::whole::{WholeFile, is_held, is_refusal};
