//! The slowest outermost calls, each with its parts.

use gputime_core::internal::{Labels, Marks};
use gputime_core::{Report, SlowCall};

use super::list::{Column, Field, Line, List};

pub(super) fn list(calls: &[SlowCall], report: &Report, labels: &Labels) -> List {
    let mut lines = Vec::new();
    for call in calls {
        let (marks, plain, place) =
            (Marks::of_call(call.gpu_ns, call), Marks::default(), lines.len());
        let fields = Some(call.fields_text()).filter(|text| !text.is_empty());
        let whole = format!("{} {}", call.function, fields.as_deref().unwrap_or_default());
        lines.push(line(
            &whole,
            [
                Field::name(&labels.of_call(call, report)),
                fields.as_deref().and_then(Field::name),
                None,
                Field::time(call.total_ns, marks.on_latency()),
                Field::time(call.gpu_ns, marks),
                Field::time(call.host_ns.saturating_sub(call.wait_ns), plain),
                Field::time_if_any(call.wait_ns, plain),
                Field::time(call.queue_ns, plain.over(marks)),
            ],
        ));
        for part in call.parts.iter().filter(|_| call.parts.len() > 1) {
            let mut line = line(
                &whole,
                [
                    Field::name(&labels.of(&part.function)),
                    None,
                    Field::count(part.calls, plain),
                    None,
                    Field::time_if_any(part.gpu_ns, Marks::of_call(Some(part.gpu_ns), call)),
                    Field::time_if_any(part.host_ns, plain),
                    None,
                    None,
                ],
            );
            line.parent = Some(place);
            lines.push(line);
        }
    }
    List::new("Slowest", lines)
}

fn line(whole: &str, fields: [Option<Field>; 8]) -> Line {
    let columns = [
        ("function", "Under each call are its largest parts, without their callees"),
        ("fields", ""),
        ("calls", ""),
        ("total", "From entry to the end of the last work"),
        ("gpu", "GPU-only time"),
        ("host work", "Host time, without the waits for the GPU"),
        ("wait", "The host blocked on the GPU"),
        ("queued", "Work was enqueued, and none of it ran"),
    ];
    Line::new(whole, columns.map(|(name, hint)| Column::new(name, hint)).into_iter().zip(fields))
}
