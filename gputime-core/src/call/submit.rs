//! Gives operations to their calls.

use crate::collector::{CallRecord, Lane, OPS, OpRecord};
use crate::driver::RawStream;
use crate::engine::Miss;
use crate::engine::events::{Pair, Shape, Stopwatch};
use crate::schema::{Loss, OpKind};

/// Gives an operation to `call`, or counts why it has no pair.
#[inline]
pub(super) fn submit(
    call: &mut CallRecord,
    name: &'static str,
    kind: OpKind,
    bytes: Option<u64>,
    pair: Result<Pair, Miss>,
) {
    match pair {
        Ok(pair) => Lane::with(|lane| {
            call.tally.children += 1;
            lane.send_op(
                OpRecord { owner: call.owner.clone(), thread: lane.thread, name, kind, bytes },
                pair,
            );
        }),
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
#[inline]
pub(super) fn start_stopwatch(stream: RawStream<'_>, shape: Shape) -> Result<Stopwatch, Miss> {
    if OPS.has_room() { Stopwatch::start(stream, shape) } else { Err(Miss::Lost(Loss::Backlog)) }
}
