//! The command, through its binary. One test program, so that it is linked once.

mod common;
mod live;

mod breakdown;
mod diff;
mod doctor;
mod formats;
mod input;
mod marks;
mod merge;
mod page;
mod rebuild;
mod top;
mod unfinished;
mod verdict;
mod words;
