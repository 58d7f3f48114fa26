//! Puts a record, whose times are on CUPTI's clock, on the host's monotonic clock.

use crate::base::{MILLISECOND, Nanos};
use crate::cuda::cupti::Activity;
use crate::model::schema::Loss;

/// CUPTI maps the GPU's clock to the host's better than this, unless its own clock steps.
const TOLERANCE: Nanos = MILLISECOND;

/// The start and end of work that was enqueued at `began` and had ended by `now`.
pub(super) fn place(
    activity: &Activity,
    lead: Nanos,
    began: Nanos,
    now: Nanos,
) -> Result<(Nanos, Nanos), Loss> {
    if activity.start == 0 || activity.end == 0 {
        return Err(Loss::NoRecord);
    }
    let duration = activity.end.checked_sub(activity.start).and_then(|ns| Nanos::try_from(ns).ok());
    let duration = duration.filter(|ns| *ns <= now - began + TOLERANCE).ok_or(Loss::BadReading)?;
    // After a step the duration is still good, and the work still lay between those two moments.
    let start = (activity.start as Nanos).saturating_sub(lead).min(now - duration).max(began);
    Ok((start, start + duration))
}
