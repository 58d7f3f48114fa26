//! `process::exit` runs no destructor, so a handler does what the guard and the handles would have.

use std::sync::Mutex;
use std::time::Duration;

use super::report_file::Occasion;
use super::saver::{self, Saver};
use super::status::{catch_up, print, read};
use crate::base::lock;
use crate::export::Timeline;
use crate::layer::Totals;
use crate::sys;

/// The sums whose table the guard is still to print.
static UNPRINTED: Mutex<Option<Totals>> = Mutex::new(None);

pub(super) fn watch() {
    // The exiting thread may hold any lock, and has lost its thread-locals.
    sys::before_exit(|| sys::apart(saver::PATIENCE + Duration::from_secs(2), finish));
}

pub(super) fn owe_table(totals: Totals) {
    *lock(&UNPRINTED) = Some(totals);
    watch();
}

pub(super) fn forget_table() {
    if !sys::is_forked_child() {
        *lock(&UNPRINTED) = None;
    }
}

fn finish() {
    let (savers, unprinted) = (Saver::unfinished(), lock(&UNPRINTED).take());
    if !savers.is_empty() || unprinted.is_some() || Timeline::is_any_open() {
        catch_up();
    }
    savers.iter().for_each(|saver| _ = saver.save(Occasion::Exit));
    // A program that stops at its arguments has nothing to show.
    let report = unprinted.map(|totals| read(&totals, Totals::since_start));
    if let Some(report) = report.filter(|it| !it.functions.is_empty() || it.pending > 0) {
        let _ = sys::unlocked_stderr().map(|stderr| print(&report, stderr));
    }
}
