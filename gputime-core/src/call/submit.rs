//! Gives operations to their calls.

use crate::collector::{CallRecord, Lane, OPS, OpRecord};
use crate::driver::RawStream;
use crate::engine::Miss;
use crate::engine::events::{Load, Shape, Stopped, Stopwatch};
use crate::schema::{Loss, OpKind};

/// Gives an operation to `call`, or counts why it has no pair.
#[inline(always)]
pub(super) fn submit(
    call: &mut CallRecord,
    name: &'static str,
    kind: OpKind,
    bytes: Option<u64>,
    stopped: Result<Stopped<'_>, Miss>,
) {
    match stopped {
        Ok(stopped) => {
            let lane = Lane::current();
            lane.send_op(
                #[inline(always)]
                || {
                    let pair = stopped.into_pair()?;
                    call.tally.children += 1;
                    let owner = call.owner.clone();
                    Some((OpRecord { owner, thread: lane.thread, name, kind, bytes }, pair))
                },
            );
        }
        Err(miss) => count_miss(call, miss),
    }
}

pub(super) fn count_miss(call: &mut CallRecord, miss: Miss) {
    match miss {
        Miss::Captured => call.tally.captured += 1,
        Miss::Lost(loss) => call.tally.losses.add(loss, 1),
    }
}

/// Starts to time an operation, if there is room for it.
#[inline(always)]
pub(super) fn start_stopwatch(
    stream: RawStream<'_>,
    shape: Shape,
    load: Load,
) -> Result<Stopwatch, Miss> {
    if OPS.has_room() {
        Stopwatch::start(stream, shape, load)
    } else {
        Err(Miss::Lost(Loss::Backlog))
    }
}
