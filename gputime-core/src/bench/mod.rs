//! Repeats a closure until its GPU time is known well enough.

mod blocker;
mod breakdown;
mod builder;
mod conditions;
mod error;
mod progress;
mod result;
mod rig;
mod run;
mod save;
mod speed_up;
mod stats;
mod summary;

pub use self::builder::{Builder, Cache, named};
pub use self::conditions::Conditions;
pub use self::error::{Error, Outcome};
pub use self::result::{Benchmark, Stop};
pub use self::run::bench;
pub use self::save::save;
pub use self::speed_up::SpeedUps;
