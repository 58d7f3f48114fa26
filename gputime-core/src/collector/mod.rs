//! The one thread that reads finished work, adds it up by call and emits the events.

mod audience;
mod bill;
mod emit;
mod events;
mod pace;
mod pass;
mod rate;
mod replay;
mod spans;
mod statement;
mod sums;
#[cfg(test)]
mod tests;
mod thread;
mod timetable;
mod tree;

pub(crate) use self::thread::run;
