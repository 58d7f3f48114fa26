//! The figures of one call, as its operations and callees report to it.

use crate::base::intervals::IntervalSet;
use crate::base::sum::add_some;
use crate::base::unsigned;
use crate::model::reading::{Finished, Outcome};
use crate::model::schema::{Losses, OpKind};

/// What has been reported to one call so far.
#[derive(Default)]
pub(super) struct Sums {
    pub(super) reports: u64,
    pub(super) gpu: Option<u64>,
    pub(super) by_kind: [Option<u64>; OpKind::ALL.len()],
    pub(super) doubt: u64,
    pub(super) captured: u64,
    pub(super) lost: u64,
    /// When its work ran.
    pub(super) running: IntervalSet,
    /// When it had work enqueued, whether running or not.
    pub(super) outstanding: IntervalSet,
    /// The lowest and highest ordinal.
    pub(super) devices: Option<(u32, u32)>,
    pub(super) launches: u64,
    /// The part of its wait that went on its own copies.
    pub(super) blocking: u64,
    /// When its direct callees were under way, but for those of its visitors.
    pub(super) callees: IntervalSet,
    pub(super) own_time: u64,
    pub(super) own_ops: u64,
    pub(super) own_losses: Losses,
}

impl Sums {
    pub(super) fn add_work(&mut self, outcome: &Outcome) {
        match outcome {
            Ok(ops) => {
                let is_launch = |op: &Finished| matches!(op.kind, OpKind::Kernel | OpKind::Graph);
                self.launches += u64::from(ops.iter().any(is_launch));
                ops.iter().for_each(|op| self.add_op(op));
            }
            Err(loss) => {
                self.own_losses.add(*loss, 1);
                self.lost += 1;
            }
        }
    }

    pub(super) fn add_op(&mut self, &Finished { kind, blocking, ref reading, .. }: &Finished) {
        let (time, end) = (unsigned(reading.duration), unsigned(reading.end));
        add_some(&mut self.gpu, Some(time));
        if let Some(sum) = kind.among(&mut self.by_kind) {
            add_some(sum, Some(time));
        }
        self.doubt += unsigned(reading.doubt);
        self.running.insert(unsigned(reading.start), end);
        self.outstanding.insert(unsigned(reading.enqueued.min(reading.start)), end);
        self.add_devices((reading.device, reading.device));
        self.blocking += unsigned(blocking.copying);
        self.own_time += time;
        self.own_ops += 1;
    }

    pub(super) fn add_callee(&mut self, callee: &Self) {
        add_some(&mut self.gpu, callee.gpu);
        for (sum, time) in self.by_kind.iter_mut().zip(&callee.by_kind) {
            add_some(sum, *time);
        }
        self.doubt += callee.doubt;
        self.captured += callee.captured;
        self.lost += callee.lost;
        self.launches += callee.launches;
        self.blocking += callee.blocking;
        self.running.extend(&callee.running);
        self.outstanding.extend(&callee.outstanding);
        if let Some(devices) = callee.devices {
            self.add_devices(devices);
        }
    }

    /// The work done through a handle is the call's own, as are the nodes of a replay that have no captor.
    pub(super) fn add_part(&mut self, part: &Self) {
        self.add_callee(part);
        // A visitor's waits are not the call's.
        self.blocking -= part.blocking;
        self.own_time += part.own_time;
        self.own_ops += part.own_ops;
        self.own_losses.extend(&part.own_losses);
    }

    fn add_devices(&mut self, (low, high): (u32, u32)) {
        let (lowest, highest) = self.devices.unwrap_or((low, high));
        self.devices = Some((lowest.min(low), highest.max(high)));
    }
}
