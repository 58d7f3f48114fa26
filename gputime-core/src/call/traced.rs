//! Under the CUPTI engine: gives each driver call to the timed call that made it.

use tracing::Dispatch;

use super::frame::{State, WAITED};
use super::stack;
use super::submit::count_miss;
use crate::base::{MICROSECOND, Nanos, settings};
use crate::collector::{self, CallRecord, Lane, OPS, SUPPRESSED, Source};
use crate::driver::cupti::{ApiCall, Effect};
use crate::driver::os;
use crate::engine::Miss;
use crate::engine::cupti::{self, Ticket};
use crate::schema::Loss;

/// A copy that takes this long to return has blocked. Its arguments do not say whether it will.
const BLOCKING_COPY: Nanos = 20 * MICROSECOND;

/// Settles which engine is used. To attach to CUPTI waits for the device, so earlier is better.
#[inline]
pub(crate) fn choose_engine() {
    cupti::attach_if_chosen(returned, wake);
}

/// Once CUPTI has stopped, there is no telling what work a call had.
#[inline]
pub(super) fn count_if_unseen(call: &mut CallRecord) {
    if cupti::has_stopped() {
        count_miss(call, Miss::Lost(Loss::EngineFailed));
    }
}

fn wake() {
    if collector::start() {
        collector::wake();
    }
}

fn returned(call: &ApiCall<'_>) {
    if matches!(call.effect, Effect::Sync | Effect::Transfer) {
        let took = os::now() - call.began;
        if call.effect == Effect::Sync || took > BLOCKING_COPY {
            WAITED.set(WAITED.get() + took);
        }
    }
    if call.result.is_err_and(|error| error.is_fault()) {
        cupti::note_fault();
    }
    let has_no_work = matches!(call.effect, Effect::Sync | Effect::Query) || call.result.is_err();
    if has_no_work || cupti::claims(call) {
        return;
    }
    let in_call = stack::with_top(|frame| match &mut frame.state {
        State::Timed(record) if call.captured => count_miss(record, Miss::Captured),
        State::Timed(record) if OPS.has_room() => {
            record.tally.children += 1;
            Lane::current().send_ticket(Source::Call(record.owner.clone()), Ticket::new(call));
        }
        State::Timed(record) => count_miss(record, Miss::Lost(Loss::Backlog)),
        State::Dropped(_) | State::Skipped(_) => {}
    });
    let wanted = settings::is_enabled() && !SUPPRESSED.get();
    if in_call.is_none() && !call.captured && wanted && collector::start() {
        let dispatch = tracing::dispatcher::get_default(Dispatch::clone);
        let lane = Lane::current();
        match OPS.has_room() {
            true => lane.send_ticket(Source::Untimed(dispatch), Ticket::new(call)),
            false => lane.send_dropped(None, false, &dispatch),
        }
    }
}
