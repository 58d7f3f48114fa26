//! The lists of kernels and copies. Each figure has the marks that the table gives it.

use gputime_core::internal::{Labels, Marks};
use gputime_core::{Operation, Report, Row};

use super::calls::range;
use super::histogram::Histogram;
use super::list::{Column, Field, Line, List};

pub(super) fn list(
    title: &'static str,
    all: &[Operation],
    report: &Report,
    labels: &Labels,
) -> List {
    List::new(title, all.iter().map(|op| line(op, report, labels)))
}

fn line(op: &Operation, report: &Report, labels: &Labels) -> Line {
    let marks = Marks::of_operation(op, report);
    // An operation that was lost is in no figure of a single one.
    let each = Marks { partial: false, ..marks };
    let part = |ns: Option<u64>| {
        // It may hold all the doubt.
        let mut row = Row::default();
        row.doubt_ns = op.doubt_ns;
        let bound = marks.bound || Marks::of_part(ns, &row, report).bound;
        Field::time(ns.filter(|ns| *ns > 0), Marks { bound, ..marks })
    };
    let share = Field::share(Some(op.gpu_ns), report.gpu_ns, marks.on_share(op.doubt_ns, report));
    let bandwidth = op.bytes.and_then(|bytes| {
        Some(Field::figure(
            Marks::bandwidth_of(op, report)?,
            bytes as f64 / op.gpu_ns.max(1) as f64,
        ))
    });
    // Earlier releases kept only the first launch's shape.
    let first = op.grid.as_ref().zip(op.block.as_ref()).filter(|_| op.shapes.is_empty());
    let first = first.and_then(|(grid, block)| Field::name(&format!("{grid} / {block}")));
    let [least, most] = range(op.gpu_range_ns, marks);
    let (column, more) = (Column::new, Column::of(Column::MORE));
    let entries = [
        (column("group", ""), op.group.as_deref().and_then(Field::name)),
        (column("operation", ""), Field::name(&labels.of_operation(op))),
        (column("in", ""), Field::name(&labels.of_owner(op))),
        (column("kind", ""), Field::name(&op.kind.to_string()).map(|it| it.styled("word"))),
        (column("count", ""), Field::count(op.count, marks.on_host())),
        (column("gpu", "Their summed duration"), Field::time(op.gpu_ns, marks)),
        (column("share", "Of all the GPU time"), share),
        (column("p50", "The median duration"), Field::time(op.duration.p50_ns, each)),
        (column("max", ""), Field::time(op.duration.max_ns, each.on_longest())),
        (column("bandwidth", "In brackets, its share of the peak"), bandwidth),
        (column("flags", "What holds for at least half of its time"), flag(op)),
        (more("at least", "The least that the estimate can be"), least),
        (more("at most", "The most that the estimate can be"), most),
        (
            more("underfilled", "With blocks for at most half the multiprocessors"),
            part(op.underfilled_ns),
        ),
        (more("pageable", "In copies to or from pageable memory"), part(op.pageable_ns)),
        (more("moved", ""), Field::bytes(op.bytes, Marks { bound: false, ..marks })),
        (more("first grid / block", ""), first),
    ];
    let shapes = op.shapes.iter().map(|shape| {
        let entries = [
            (column("grid", ""), Field::name(&shape.grid)),
            (column("block", ""), Field::name(&shape.block)),
            (column("count", ""), Field::count(shape.count, marks.on_host())),
            (column("gpu", ""), part(Some(shape.gpu_ns))),
        ];
        Line::new("", entries)
    });
    let mut line = Line::new(&op.name, entries);
    line.shapes = (!op.shapes.is_empty()).then(|| List::new("Shapes", shapes));
    line.histograms.push(Histogram::alone("Duration", &op.duration, each));
    line
}

fn flag(op: &Operation) -> Option<Field> {
    let flags = [("underfilled", op.underfilled_ns), ("pageable", op.pageable_ns)];
    let holds = |ns: u64| ns > 0 && ns >= op.gpu_ns / 2;
    let (word, _) = flags.into_iter().find(|(_, ns)| ns.is_some_and(holds))?;
    Some(Field::name(word)?.styled("flag"))
}
