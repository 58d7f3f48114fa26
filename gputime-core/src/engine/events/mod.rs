//! The events engine: a pair of CUDA events round each operation.

mod calibrate;
mod clock;
mod context;
mod contexts;
mod correct;
mod crowd;
mod history;
mod lease;
mod neighbours;
mod pair;
mod pool;
mod reader;
mod seats;
mod sharing;
mod stopwatch;
mod toll;
mod underway;

use std::collections::BTreeMap;
use std::sync::Mutex;

pub(super) use self::calibrate::calibrate;
pub(crate) use self::neighbours::Load;
pub(super) use self::pair::Pair;
pub(crate) use self::pair::{Shape, Work};
pub(super) use self::reader::Reader;
pub(crate) use self::stopwatch::{Stopped, Stopwatch};

#[derive(Default)]
pub(super) struct Shared {
    pub(super) contexts: contexts::Contexts,
    /// By device.
    pub(super) biases: Mutex<BTreeMap<u32, correct::Biases>>,
    traffic: sharing::Traffic,
    underway: underway::Regions,
}

#[derive(Default)]
pub(super) struct Local {
    /// Made when the thread first needs events.
    shares: std::cell::OnceCell<contexts::Shares>,
    pub(super) regions: sharing::OpenRegions,
}
