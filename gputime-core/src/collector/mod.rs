//! The one thread that reads finished work, adds it up by call and emits the events.

mod emit;
mod pass;
mod replay;
mod spans;
mod sums;
#[cfg(test)]
mod tests;
mod thread;
mod tree;

pub(crate) use self::thread::run;
