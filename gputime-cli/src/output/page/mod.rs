//! One HTML file that needs nothing else.
//!
//! Every figure becomes text here, with its marks. The script only sorts, filters and draws.

mod calls;
mod document;
mod flame;
mod histogram;
mod list;
mod memory;
mod operations;
mod report;
mod slowest;
mod summary;

pub use self::document::{Document, blocks};
pub use self::histogram::{Histogram, Scale};
pub use self::list::{Column, Field, Line, List, Shift};
pub(super) use self::report::of_report;
