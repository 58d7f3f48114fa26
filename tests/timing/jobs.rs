//! Under rayon, a thread that waits inside one timed call runs the jobs of others.

use std::sync::Barrier;

use cudarc::driver::PushKernelArg;
use gputime::{CallHandle, gpu_timed};
use rayon::prelude::*;

use crate::common::*;

fn pool(timing: &Timing, threads: usize) -> rayon::ThreadPool {
    let dispatch = timing.dispatch.clone();
    let subscribe = move |_| std::mem::forget(tracing::dispatcher::set_default(&dispatch));
    rayon::ThreadPoolBuilder::new().num_threads(threads).start_handler(subscribe).build().unwrap()
}

/// Launches once, and then runs whatever jobs there are, as rayon does when it waits.
#[gpu_timed]
fn thief(gpu: &Gpu) {
    spin(gpu, &gpu.stream, US);
    while rayon::yield_now() == Some(rayon::Yield::Executed) {}
    spin(gpu, &gpu.stream, US);
}

/// The owners of the kernels, when a thread inside `thief` takes the job that `work` gives its scope.
fn stolen(work: fn(&Gpu, &rayon::ThreadPool, &(dyn Fn() + Sync))) -> Vec<String> {
    let (gpu, timing) = (gpu(), Timing::new());
    let (gpu, pool, (busy, queued)) = (&*gpu, pool(&timing, 1), (Barrier::new(2), Barrier::new(2)));
    pool.in_place_scope(|scope| {
        scope.spawn(|_| {
            busy.wait();
            queued.wait();
            thief(gpu);
        });
        busy.wait();
        timing.run(|| work(gpu, &pool, &|| _ = queued.wait()));
    });
    timing.report();
    timing.events.owners()
}

#[test]
fn a_stolen_job_is_not_the_thiefs() {
    #[gpu_timed]
    fn owner(gpu: &Gpu, pool: &rayon::ThreadPool, queued: &(dyn Fn() + Sync)) {
        pool.in_place_scope(|scope| {
            scope.spawn(|_| spin(gpu, &gpu.stream, US));
            queued();
        });
    }
    assert_eq!(stolen(owner), ["thief/spin", "spin", "thief/spin"]);
}

#[test]
fn nor_is_a_launch_in_its_own_text() {
    #[gpu_timed]
    fn owner(gpu: &Gpu, pool: &rayon::ThreadPool, queued: &(dyn Fn() + Sync)) {
        pool.in_place_scope(|scope| {
            scope.spawn(|_| {
                unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&US).launch(ONE_THREAD) }
                    .unwrap();
            });
            queued();
        });
    }
    let mut owners = stolen(owner);
    // Under CUPTI it is untimed work.
    owners.retain(|owner| !owner.contains("outside the call"));
    assert_eq!(owners, ["thief/spin", "thief/spin"]);
}

#[test]
fn with_a_handle_it_is_its_owners() {
    #[gpu_timed]
    fn owner(gpu: &Gpu, pool: &rayon::ThreadPool, queued: &(dyn Fn() + Sync)) {
        let call = CallHandle::current();
        pool.in_place_scope(|scope| {
            scope.spawn(|_| call.in_scope(|| spin(gpu, &gpu.stream, US)));
            queued();
        });
    }
    assert_eq!(stolen(owner), ["thief/spin", "owner/spin", "thief/spin"]);
}

#[test]
fn where_the_macro_cannot_see_the_job_no_parent_keeps_it_apart() {
    #[gpu_timed(parent = None)]
    fn job(gpu: &Gpu) {
        spin(gpu, &gpu.stream, US);
    }
    fn untimed(gpu: &Gpu, pool: &rayon::ThreadPool, queued: &(dyn Fn() + Sync)) {
        pool.in_place_scope(|scope| {
            scope.spawn(|_| job(gpu));
            queued();
        });
    }
    assert_eq!(stolen(untimed), ["thief/spin", "job/spin", "thief/spin"]);
}

#[test]
fn a_job_that_its_own_thread_runs_is_its_owners_even_inside_a_callee() {
    #[gpu_timed]
    fn owner(gpu: &Gpu) {
        rayon::join(|| thief(gpu), || spin(gpu, &gpu.stream, US));
        (0..2).into_par_iter().for_each(|_| spin(gpu, &gpu.stream, US));
    }
    let (gpu, timing) = (gpu(), Timing::new());
    let gpu = &*gpu;
    pool(&timing, 1).install(|| owner(gpu));
    timing.report();
    let (own, callees) = ("owner/spin", "owner/thief/spin");
    assert_eq!(timing.events.owners(), [callees, own, callees, own, own]);
}

#[gpu_timed]
fn wrapper(work: impl FnOnce()) {
    work();
}

#[test]
fn a_job_stays_with_the_call_that_was_innermost_where_it_was_offered() {
    struct Device;
    #[gpu_timed]
    impl Device {
        fn scope(&self, work: impl FnOnce()) {
            work();
        }
    }
    #[gpu_timed]
    fn owner(gpu: &Gpu, request: &CallHandle) {
        wrapper(|| _ = rayon::join(|| spin(gpu, &gpu.stream, US), || ()));
        request.in_scope(|| rayon::scope(|_| spin(gpu, &gpu.stream, US)));
        Device.scope(|| spin(gpu, &gpu.stream, US));
    }
    let (gpu, timing) = (gpu(), Timing::new());
    let gpu = &*gpu;
    pool(&timing, 1).install(|| {
        let mut request = None;
        wrapper(|| request = Some(CallHandle::current()));
        owner(gpu, &request.unwrap());
    });
    timing.report();
    assert_eq!(timing.events.owners(), ["owner/wrapper/spin", "wrapper/spin", "owner/scope/spin"]);
}

#[test]
fn the_jobs_of_a_function_that_is_filtered_out_are_its_callers() {
    use tracing_subscriber::prelude::*;
    #[gpu_timed(level = "debug")]
    fn quiet(gpu: &Gpu) {
        (0..2).into_par_iter().for_each(|_| spin(gpu, &gpu.stream, US));
    }
    let (gpu, mut timing) = (gpu(), Timing::new());
    let (gpu, (layer, handle)) = (&*gpu, gputime::layer());
    let filter = tracing::level_filters::LevelFilter::INFO;
    timing.dispatch = tracing_subscriber::registry().with(layer).with(filter).into();
    pool(&timing, 1).install(|| wrapper(|| quiet(gpu)));
    assert_eq!(tree(&crate::threads::report(&handle)), ["wrapper 1", "wrapper/spin 2"]);
}

#[test]
fn a_pool_whose_threads_work_for_the_call_gives_it_every_job() {
    #[gpu_timed]
    fn owner(gpu: &Gpu, timing: &Timing) {
        let call = CallHandle::current();
        let in_call = |thread: rayon::ThreadBuilder| timing.run(|| call.in_scope(|| thread.run()));
        let jobs = |pool: &rayon::ThreadPool| {
            pool.in_place_scope(|scope| scope.spawn(|_| spin(gpu, &gpu.stream, US)));
        };
        rayon::ThreadPoolBuilder::new().num_threads(2).build_scoped(in_call, jobs).unwrap();
    }
    let (gpu, timing) = (gpu(), Timing::new());
    timing.run(|| owner(&gpu, &timing));
    assert_eq!(tree(&timing.report()), ["owner 1", "owner/spin 1"]);
}

#[test]
fn under_sampling_a_stolen_job_is_counted_whether_or_not_the_thief_is_timed() {
    #[gpu_timed]
    fn submit() {
        rayon::spawn(|| (0..1).for_each(|_| crate::limits::nothing()));
    }
    own_process(&[("GPUTIME_SAMPLE", "8")], || {
        let (_gpu, timing) = (gpu(), Timing::new());
        pool(&timing, 1).install(|| {
            for _ in 0..200 {
                submit();
                wrapper(|| _ = rayon::yield_now());
            }
        });
        assert_eq!(tree(&timing.report()), ["nothing 200", "submit 200", "wrapper 200"]);
    });
}

#[test]
fn a_job_may_be_any_expression() {
    unsafe fn same(x: u32) -> u32 {
        x
    }
    macro_rules! with_job {
        ($job:expr) => {{
            #[gpu_timed]
            fn run() -> u32 {
                rayon::join(|| $job, || ()).0
            }
            run()
        }};
    }
    #[gpu_timed]
    fn run(numbers: &[u32]) -> (bool, u32, Vec<u32>) {
        (
            numbers.par_iter().any(|&x| unsafe { same(x) } == 2),
            numbers.par_iter().map(|&x| if x > 1 { x.pow(2) } else { 0 } * 2).sum(),
            numbers
                .iter()
                .map(|&x| {
                    rayon::join(|| match x { 1 => [7], _ => [8] }[0], || ()).0
                })
                .collect(),
        )
    }
    assert_eq!(run(&[1, 2]), (true, 8, vec![7, 8]));
    assert_eq!(with_job!(unsafe { same(1) } + 1), 2);
}

#[test]
fn two_functions_that_share_a_pool_never_get_each_others_work() {
    #[gpu_timed]
    fn light(gpu: &Gpu) {
        (0..16).into_par_iter().for_each(|_| light_part(gpu));
    }
    #[gpu_timed]
    fn heavy(gpu: &Gpu) {
        (0..16).into_par_iter().map(|_| heavy_part(gpu)).collect::<()>();
    }
    #[gpu_timed]
    fn light_part(gpu: &Gpu) {
        spin(gpu, &gpu.stream, US);
        rayon::yield_now();
    }
    #[gpu_timed]
    fn heavy_part(gpu: &Gpu) {
        spin(gpu, &gpu.stream, 2 * US);
        rayon::yield_now();
    }
    let (gpu, timing) = (gpu(), Timing::new());
    let gpu = &*gpu;
    // The functions themselves are jobs that no macro sees, so one thread takes one at a time.
    let pool = pool(&timing, 4);
    pool.broadcast(|thread| match thread.index() {
        0 => (0..20).for_each(|_| light(gpu)),
        1 => (0..20).for_each(|_| heavy(gpu)),
        _ => {}
    });
    timing.report();
    let owners = timing.events.owners();
    assert_eq!(owners.len(), 2 * 20 * 16);
    let is_mixed = |owner: &&String| owner.contains("light") && owner.contains("heavy");
    assert_eq!(owners.iter().find(is_mixed), None);
}
