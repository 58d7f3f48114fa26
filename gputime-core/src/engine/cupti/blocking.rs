//! Divides the time for which a copy blocked its thread into waiting and copying.
//!
//! A record covers only the transfer. The driver stages pageable memory on the host before or after that,
//! which on an H100 takes twice as long again.

use crate::base::{MICROSECOND, Nanos};
use crate::model::reading::Blocking;

/// Beyond this, and a nanosecond for each byte, the call was waiting for another stream.
const SET_UP: Nanos = 20 * MICROSECOND;

/// The `call` and the `transfer` each have a start and an end. The stream's earlier work had ended by `free`.
pub(super) fn divide(call: [Nanos; 2], transfer: [Nanos; 2], free: Nanos, bytes: u64) -> Blocking {
    let ([began, returned], [start, end]) = (call, transfer);
    let running = (end.min(returned) - start).max(0);
    let besides = (returned - began.max(free.min(start)) - running).max(0);
    let staging = besides.min(SET_UP.saturating_add_unsigned(bytes));
    Blocking { copying: running + staging, staging }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_time_after_earlier_work_is_copying() {
        let divided = |call, transfer, free| {
            let Blocking { copying, staging } = divide(call, transfer, free, 1000);
            [copying, staging]
        };
        // An upload that returns once it is staged, and a download behind a kernel.
        assert_eq!(divided([0, 60], [50, 70], -5), [60, 50]);
        assert_eq!(divided([0, 1000], [900, 960], 895), [105, 45]);
        // One that waits for another stream.
        assert_eq!(divided([0, 9_000_000], [8_999_900, 9_000_000], 0), [21_100, 21_000]);
    }
}
