//! A stream is timed as a whole only while it is known to be alive.

use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};

use cudarc::driver::CudaStream;
use gputime::report::{Loss, OpKind};
use gputime::{AsStream, RawStream, Report, gpu_timed, region};

use crate::common::*;
use crate::support::*;

/// The only owner of a stream.
struct Owner(Arc<CudaStream>);

impl Owner {
    fn new(gpu: &Gpu) -> Self {
        Self(gpu.context.new_stream().unwrap())
    }

    fn bare(&self) -> &CudaStream {
        &self.0
    }
}

#[gpu_timed(stream = self.bare())]
impl Owner {
    fn consumes(self) {
        drop(self);
    }

    async fn consumes_later(self) {}

    fn replaces(&mut self, gpu: &Gpu) {
        *self = Self::new(gpu);
    }

    #[gpu_timed(stream = other)]
    fn elided(&self, other: &CudaStream) -> Pin<Box<dyn Future<Output = ()> + '_>> {
        Box::pin(async {})
    }
}

/// Checks how many regions each row timed, and how many it lost. CUPTI needs no stream.
#[track_caller]
fn assert_regions(report: &Report, names: &[&str], timed: u64, lost: u64) {
    for name in names {
        let expected = if is_cupti(report) { (0, 0) } else { (timed, lost) };
        let found = (count(report, name, OpKind::Region), row(report, name).lost);
        assert_eq!(found, expected, "{name} in\n{report}");
    }
    let borrowed = report.losses.get(&Loss::BorrowedStream).copied().unwrap_or(0);
    assert_eq!(borrowed, report.functions.iter().map(|row| row.lost).sum::<u64>(), "{report}");
}

#[test]
fn a_bare_stream_that_the_function_could_destroy_is_a_counted_loss() {
    #[gpu_timed(stream = *stream)]
    fn dereferenced(stream: Arc<CudaStream>) {
        drop(stream);
    }
    #[gpu_timed(stream = stream)]
    fn unwrapped(stream: CudaStream) {
        drop(stream);
    }
    #[gpu_timed(stream = Owner::new(gpu).bare())]
    fn temporary(gpu: &Gpu) {}
    #[gpu_timed(stream = shared.lock().unwrap().bare())]
    fn locked(gpu: &Gpu, shared: &Mutex<Owner>) {
        *shared.lock().unwrap() = Owner::new(gpu);
    }
    #[gpu_timed(stream = Some(owner.bare().as_stream()))]
    fn wrapped(owner: Owner) {
        drop(owner);
    }
    #[gpu_timed(stream = owner.bare())]
    async fn from_pattern((owner, _): (Owner, u8)) {
        drop(owner);
    }
    let gpu = gpu();
    let owner = || Owner::new(&gpu);
    let report = report_of(|| {
        owner().consumes();
        block_on(owner().consumes_later());
        owner().replaces(&gpu);
        dereferenced(owner().0);
        unwrapped(Arc::into_inner(owner().0).unwrap());
        temporary(&gpu);
        locked(&gpu, &Mutex::new(owner()));
        wrapped(owner());
        block_on(from_pattern((owner(), 0)));
    });
    assert_regions(&report, &["consumes", "consumes_later", "replaces", "dereferenced"], 0, 1);
    assert_regions(&report, &["unwrapped", "temporary", "locked", "wrapped", "from_pattern"], 0, 1);
    assert!(is_cupti(&report) || report.to_string().contains("Arc<CudaStream>"), "{report}");
}

#[test]
fn a_bare_stream_that_a_returned_future_could_outlive_is_a_counted_loss() {
    type BoxFuture<'a> = Pin<Box<dyn Future<Output = ()>>>;
    #[gpu_timed(stream = stream)]
    fn lone(stream: &CudaStream) -> impl Future<Output = ()> + use<> {
        async {}
    }
    #[gpu_timed(stream = stream)]
    fn aliased(stream: &CudaStream) -> BoxFuture<'_> {
        Box::pin(async {})
    }
    #[gpu_timed(stream = stream)]
    fn unrelated<'a>(stream: &CudaStream, _: &'a u8) -> Pin<Box<dyn Future<Output = ()> + 'a>> {
        Box::pin(async {})
    }
    #[gpu_timed(stream = stream)]
    fn handed_over(stream: &CudaStream) -> impl Future<Output = ()> + use<> {
        std::future::ready(())
    }
    let gpu = gpu();
    let (stays, goes) = (Owner::new(&gpu), Owner::new(&gpu));
    let report = report_of(|| {
        let stream = goes.bare();
        let opaque = (lone(stream), handed_over(stream));
        let boxed = [aliased(stream), unrelated(stream, &0), stays.elided(stream)];
        drop(goes);
        block_on(opaque.0);
        block_on(opaque.1);
        boxed.into_iter().for_each(block_on);
    });
    assert_regions(&report, &["lone", "aliased", "unrelated", "elided"], 0, 1);
    assert_regions(&report, &["handed_over"], 0, 2);
}

#[test]
fn a_region_needs_a_stream_that_it_can_keep_or_that_nobody_can_destroy() {
    let gpu = gpu();
    let report = report_of(|| {
        let owner = Owner::new(&gpu);
        let guard = region!("shared", owner.0);
        drop((owner, guard));
        let owner = Owner::new(&gpu);
        let guard = region!("guard", owner.bare());
        drop((owner, guard));
        let owner = Owner::new(&gpu);
        region!("closure", owner.bare(), || drop(owner));
        region!("default", *gpu.context.default_stream(), || ());
        region!("per thread", *gpu.context.per_thread_stream(), || ());
    });
    assert_regions(&report, &["guard", "closure"], 0, 1);
    assert_regions(&report, &["shared", "default", "per thread"], 1, 0);
}

#[test]
fn a_stream_that_is_shared_or_borrowed_from_the_caller_is_timed() {
    struct View<'a>(&'a Owner);
    #[gpu_timed(stream = self.0.bare())]
    impl View<'_> {
        fn through_unique(&mut self) {}

        async fn through_owned(self) {}
    }
    #[gpu_timed(stream = owner.0)]
    async fn shared(owner: Owner) {
        drop(owner);
    }
    #[gpu_timed(stream = stream)]
    fn parameter(stream: &CudaStream) {}
    #[gpu_timed(stream = _stream)]
    async fn parameter_later(_stream: &impl AsStream) {}
    #[gpu_timed(stream = owners[index].bare())]
    fn getter(owners: &[Owner], index: usize) {}
    #[gpu_timed(stream = stream)]
    fn optional(stream: Option<&CudaStream>) {}
    #[gpu_timed(stream = stream)]
    fn raw(stream: RawStream<'_>) {}
    let gpu = gpu();
    let owners = [Owner::new(&gpu)];
    let stream = owners[0].bare();
    let report = report_of(|| {
        View(&owners[0]).through_unique();
        block_on(sendable(View(&owners[0]).through_owned()));
        block_on(shared(Owner::new(&gpu)));
        parameter(stream);
        block_on(sendable(parameter_later(stream)));
        getter(&owners, 0);
        optional(Some(stream));
        raw(stream.as_stream());
    });
    assert_regions(&report, &["through_unique", "through_owned", "shared", "parameter"], 1, 0);
    assert_regions(&report, &["parameter_later", "getter", "optional", "raw"], 1, 0);
}

#[test]
fn a_returned_future_that_cannot_outlive_the_borrow_is_timed() {
    #[async_trait::async_trait]
    trait Runs {
        async fn in_trait(&self, other: &CudaStream);
    }
    #[async_trait::async_trait]
    impl Runs for Owner {
        #[gpu_timed(stream = [self.bare(), other])]
        async fn in_trait(&self, other: &CudaStream) {
            assert_ne!(self.bare(), other);
        }
    }
    #[gpu_timed(stream = stream)]
    fn bounded(stream: &CudaStream) -> impl Future<Output = ()> + '_ {
        std::future::ready(())
    }
    let gpu = gpu();
    let (owner, other) = (Owner::new(&gpu), Owner::new(&gpu));
    let report = report_of(|| {
        block_on(owner.in_trait(other.bare()));
        block_on(bounded(owner.bare()));
    });
    assert_regions(&report, &["in_trait", "bounded"], 2, 0);
}

#[test]
fn a_future_that_ends_an_older_region_leaves_none_of_its_own_open() {
    #[gpu_timed(stream = _stream)]
    async fn ends(_stream: &CudaStream, _older: gputime::CallGuard) {}
    let gpu = gpu();
    let report = report_of(|| {
        let owner = Owner::new(&gpu);
        let older = region!("older", gpu.stream);
        assert!(poll_once(pin!(ends(owner.bare(), older))).is_ready());
        drop(owner);
        probe();
    });
    assert_regions(&report, &["ends"], 1, 0);
    assert_eq!(probes_in(&report, "ends"), 0);
}
