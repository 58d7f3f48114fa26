//! The figures of some operations.

use std::cmp::Reverse;

use crate::base::capped::OTHER;
use crate::layer::sample::Scales;
use crate::layer::tally::{By, RangeSum, Tally, Weight};
use crate::model::report::{Operation, Recorder, Shape};
use crate::model::schema::{OpEvent, Quality};

const MOST_SHAPES: usize = 32;

struct ShapeSums {
    grid: String,
    block: String,
    count: Tally,
    gpu: Tally,
}

/// Those of the operations of one name and kind in one function.
pub struct OpSums {
    /// Its names, and the figures that are never scaled.
    operation: Operation,
    count: Tally,
    gpu: Tally,
    doubt: Tally,
    bytes: Tally,
    underfilled: Tally,
    pageable: Tally,
    shapes: Vec<ShapeSums>,
    /// One of the merged rows has a shape, and does not say what others it had.
    lacks_shapes: bool,
    duration: Recorder,
    /// For merged rows.
    range: RangeSum,
}

impl OpSums {
    /// `operation` has only its names.
    pub fn new(operation: Operation) -> Self {
        let [count, gpu, doubt, bytes, underfilled, pageable] = Default::default();
        let (shapes, lacks_shapes, duration, range) = Default::default();
        Self {
            operation,
            count,
            gpu,
            doubt,
            bytes,
            underfilled,
            pageable,
            shapes,
            lacks_shapes,
            duration,
            range,
        }
    }

    pub(in crate::layer) fn add(&mut self, op: &OpEvent, weight: Weight) {
        self.note(op.calibrated, &op.grid, &op.block);
        self.count.add(weight, 1);
        self.gpu.add(weight, op.gpu_ns);
        self.doubt.add(weight, op.doubt_ns);
        self.bytes.add(weight, op.bytes);
        self.underfilled.add(weight, op.underfilled.then_some(op.gpu_ns));
        self.pageable.add(
            weight,
            op.pageable.then_some(op.gpu_ns.saturating_add(op.staging_ns.unwrap_or(0))),
        );
        if !op.grid.is_empty() {
            self.add_shape([&op.grid, &op.block], weight, 1, op.gpu_ns);
        }
        self.duration.record(op.gpu_ns);
    }

    /// Counts another process's row.
    pub fn add_operation(&mut self, op: Operation) {
        self.lacks_shapes |= op.grid.is_some() && op.shapes.is_empty();
        for Shape { grid, block, count, gpu_ns } in &op.shapes {
            self.add_shape([grid, block], Weight::ONE, *count, *gpu_ns);
        }
        self.underfilled.add(Weight::ONE, op.underfilled_ns);
        self.pageable.add(Weight::ONE, op.pageable_ns);
        self.note(op.calibrated, &op.grid.unwrap_or_default(), &op.block.unwrap_or_default());
        self.count.add(Weight::ONE, op.count);
        self.gpu.add(Weight::ONE, op.gpu_ns);
        self.doubt.add(Weight::ONE, op.doubt_ns);
        self.bytes.add(Weight::ONE, op.bytes);
        self.duration.absorb(Some(&op.duration));
        let sampled = op.quality == Quality::Estimate;
        self.range.add(Some(op.gpu_ns), op.doubt_ns, op.gpu_range_ns, sampled);
        // Whether the sum is a bound depends on its own doubt.
        if sampled || op.quality.is_unknown() {
            self.operation.quality = self.operation.quality.max(op.quality);
        }
    }

    fn add_shape(&mut self, names: [&str; 2], weight: Weight, count: u64, gpu_ns: u64) {
        let place = |names| self.shapes.iter().position(|it| [&*it.grid, &*it.block] == names);
        let known = place(names);
        let is_full = known.is_none() && self.shapes.len() >= MOST_SHAPES;
        let (known, names) =
            if is_full { (place([OTHER, ""]), [OTHER, ""]) } else { (known, names) };
        let place = known.unwrap_or_else(|| {
            let ([grid, block], [count, gpu]) = (names.map(str::to_owned), Default::default());
            self.shapes.push(ShapeSums { grid, block, count, gpu });
            self.shapes.len() - 1
        });
        self.shapes[place].count.add(weight, count);
        self.shapes[place].gpu.add(weight, gpu_ns);
    }

    fn shapes(&self, scales: &Scales) -> Vec<Shape> {
        let shape = |sums: &ShapeSums| Shape {
            grid: sums.grid.clone(),
            block: sums.block.clone(),
            count: sums.count.sum(scales, By::Count),
            gpu_ns: sums.gpu.sum(scales, By::Gpu),
        };
        let mut shapes =
            Vec::from_iter(self.shapes.iter().filter(|_| !self.lacks_shapes).map(shape));
        shapes.sort_by_key(|shape| Reverse(shape.gpu_ns));
        shapes
    }

    fn note(&mut self, calibrated: bool, grid: &str, block: &str) {
        self.operation.calibrated |= calibrated;
        if self.operation.grid.is_none() && !grid.is_empty() {
            (self.operation.grid, self.operation.block) = (Some(grid.into()), Some(block.into()));
        }
    }

    /// The row, where nothing is to be scaled.
    pub fn whole(&self) -> Operation {
        self.to_operation(&Scales::NONE)
    }

    pub(in crate::layer) fn to_operation(&self, scales: &Scales) -> Operation {
        let (gpu_ns, doubt_ns) = (self.gpu.sum(scales, By::Gpu), self.doubt.sum(scales, By::Gpu));
        let count = self.count.sum(scales, By::Count);
        let gpu_range_ns = self.gpu.range(scales, doubt_ns);
        let sampled =
            count > self.count.timed() || gpu_range_ns.is_some_and(|[_, high]| high > gpu_ns);
        let quality = Quality::of(Some(gpu_ns), doubt_ns, sampled, 0);
        Operation {
            count,
            gpu_ns,
            gpu_range_ns: gpu_range_ns.filter(|_| sampled).or(self.range.finish()),
            doubt_ns,
            bytes: self.bytes.scaled(scales, By::Gpu),
            quality: quality.map_or(self.operation.quality, |own| own.max(self.operation.quality)),
            shapes: self.shapes(scales),
            underfilled_ns: self.underfilled.scaled(scales, By::Gpu),
            pageable_ns: self.pageable.scaled(scales, By::Gpu),
            duration: self.duration.distribution().unwrap_or_default(),
            ..self.operation.clone()
        }
    }
}
