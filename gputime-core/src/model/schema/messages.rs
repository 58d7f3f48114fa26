//! Each event as the line that a log shows.

use std::fmt;

use super::events::{
    CallEvent, CostEvent, DroppedEvent, HeldEvent, MemoryEvent, OpEvent, SkippedEvent, WindowEvent,
};
use super::{Quality, function_of};
use crate::base::text::printable;
use crate::base::units::{Bytes, Time, counted};

fn write_gpu(f: &mut fmt::Formatter<'_>, gpu_ns: u64, doubt_ns: Option<u64>) -> fmt::Result {
    let bound = Quality::is_bound(gpu_ns, doubt_ns.unwrap_or(0));
    write!(f, "gpu {}{}", if bound { "≤" } else { "" }, Time(gpu_ns))
}

impl fmt::Display for CallEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.gpu_ns {
            Some(gpu_ns) => write_gpu(f, gpu_ns, self.doubt_ns)?,
            None => f.write_str("gpu -")?,
        }
        write!(f, ", total {}, host {}", Time(self.total_ns), Time(self.host_ns))?;
        if self.wait_ns > 0 {
            write!(f, ", wait {}", Time(self.wait_ns))?;
        }
        if self.lost > 0 {
            write!(f, ", {} lost", self.lost)?;
        }
        match self.captured {
            Some(captured) => write!(f, ", {captured} captured"),
            None => Ok(()),
        }
    }
}

impl fmt::Display for OpEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", printable(&self.name))?;
        write_gpu(f, self.gpu_ns, self.doubt_ns)
    }
}

impl fmt::Display for DroppedEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (calls, name) = (counted(self.calls, "call"), printable(&self.name));
        let why = if self.loss.is_empty() { "too many were pending" } else { &self.loss };
        write!(f, "{calls} of {name} not timed: {}", printable(why))
    }
}

impl fmt::Display for SkippedEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (calls, name) = (counted(self.calls, "call"), printable(&self.name));
        write!(f, "{calls} of {name} left out of the sample, host {}", Time(self.host_ns))
    }
}

impl fmt::Display for CostEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host_ns = self.host_ns.saturating_add(self.off_ns);
        write!(f, "timing cost {} on the host, {} on the GPU", Time(host_ns), Time(self.device_ns))
    }
}

impl fmt::Display for WindowEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (length, [before, after]) = (
            Time(self.end_ns.saturating_sub(self.start_ns)),
            [self.attach_ns, self.detach_ns].map(Time),
        );
        write!(f, "a window of {length}, with pauses of {before} before and {after} after")
    }
}

impl fmt::Display for HeldEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [live, peak] = [self.live_bytes, self.peak_bytes].map(Bytes);
        let who = if self.path.is_empty() { "untimed code" } else { function_of(&self.path) };
        write!(
            f,
            "{} holds {live} of GPU {}, and held {peak} at the peak",
            printable(who),
            self.device
        )
    }
}

impl fmt::Display for MemoryEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} live on GPU {}", Bytes(self.live_bytes), self.device)
    }
}
