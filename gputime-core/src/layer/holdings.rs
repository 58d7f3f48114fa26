//! Gives rows the device memory that they and their callees have allocated.

use std::collections::{BTreeMap, BTreeSet};

use super::rows::Rows;
use crate::base::capped::OTHER;
use crate::base::sum::{add, add_some, total};
use crate::model::report::{Memory, Report, Row};
use crate::model::schema::{Blind, HeldEvent};

/// As many as a process tells of on 16 devices.
const MOST_HOLDERS: usize = 65_536;
const MOST_DEVICES: usize = 1024;

#[derive(Clone, Default)]
struct Holding {
    latest: HeldEvent,
    /// The index of its path.
    row: usize,
    /// The bytes and the failures that went to earlier intervals.
    before: [u64; 2],
}

/// By device and path. An event takes the place of the last of its holder.
#[derive(Clone, Default)]
pub(super) struct Holdings(BTreeMap<(u64, String), Holding>);

impl Holdings {
    /// For the events that come after those of `self`. What is live stays so.
    pub(super) fn next(&self, rows: &mut Rows) -> Self {
        let mut next = self.clone();
        for Holding { latest, row, before } in next.0.values_mut() {
            *row = rows.path_or_untimed(&latest.path);
            *before = [latest.allocated_bytes, latest.failures.unwrap_or(0)];
        }
        next
    }

    pub(super) fn add(&mut self, held: &HeldEvent, rows: &mut Rows) {
        let key = (held.device, held.path.to_string());
        if self.0.len() < MOST_HOLDERS || self.0.contains_key(&key) {
            let holding = self.0.entry(key).or_default();
            (holding.row, holding.latest) = (rows.path_or_untimed(&held.path), held.clone());
        } else if self.0.len() < MOST_HOLDERS + MOST_DEVICES {
            let (path, missed) = (OTHER.into(), format!("{}:1", Blind::Overflow).into());
            let latest = HeldEvent { device: held.device, path, missed, ..HeldEvent::default() };
            let mark = Holding { latest, row: rows.path(OTHER), before: [0; 2] };
            self.0.entry((held.device, OTHER.to_owned())).or_insert(mark);
        }
    }

    pub(super) fn fill(&self, report: &mut Report, rows: &Rows) {
        let mut devices = BTreeMap::<u64, Memory>::new();
        let mut paths = BTreeMap::<&[String], Vec<&Holding>>::new();
        let mut functions = BTreeMap::<&str, Vec<&Holding>>::new();
        for ((device, _), holding) in &self.0 {
            holding.add_to_device(devices.entry(*device).or_default());
            let ids = rows.ids(holding.row);
            for depth in 1..=ids.len() {
                paths.entry(&ids[..depth]).or_default().push(holding);
            }
            for id in BTreeSet::from_iter(ids) {
                functions.entry(id).or_default().push(holding);
            }
        }
        report.memory = devices.into_values().collect();
        for row in &mut report.paths {
            let holdings = paths.get(&*row.path).cloned().unwrap_or_default();
            holdings.iter().for_each(|holding| holding.add_to_row(row));
        }
        for row in &mut report.functions {
            let holdings = functions.remove(&*row.id).unwrap_or_default();
            holdings.iter().for_each(|holding| holding.add_to_row(row));
        }
    }
}

impl Holding {
    fn allocated_bytes(&self) -> u64 {
        self.latest.allocated_bytes.saturating_sub(self.before[0])
    }

    fn add_to_device(&self, memory: &mut Memory) {
        let held = &self.latest;
        memory.device = held.device;
        add(&mut memory.allocated_bytes, self.allocated_bytes());
        add(&mut memory.live_bytes, held.live_bytes);
        add(&mut memory.peak_bytes, held.peak_bytes);
        add(&mut memory.pooled_peak_bytes, held.pooled_peak_bytes);
        add(&mut memory.failures, held.failures.unwrap_or(0).saturating_sub(self.before[1]));
        held.missed().for_each(|(why, count)| add(memory.missed.entry(why).or_default(), count));
    }

    fn add_to_row(&self, row: &mut Row) {
        let missed = total(self.latest.missed().map(|(_, count)| count));
        add_some(&mut row.allocated_bytes, Some(self.allocated_bytes()));
        add_some(&mut row.live_bytes, Some(self.latest.live_bytes));
        add_some(&mut row.peak_bytes, Some(self.latest.peak_bytes));
        add_some(&mut row.missed_allocations, Some(missed).filter(|count| *count > 0));
    }
}
