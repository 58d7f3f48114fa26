//! Launches, however their builder gets to them.

use cudarc::driver::sys::CUevent_flags;
use cudarc::driver::{DriverError, LaunchArgs, LaunchConfig, PushKernelArg};
use gputime::{CallHandle, gpu_timed};

use crate::common::*;
use crate::support::*;

/// Runs `check` before and after cudarc starts to track buffers, which changes how we time.
fn with_and_without_tracking(check: impl Fn(&Gpu)) {
    let gpu = gpu();
    assert!(!gpu.context.is_managing_stream_synchronization());
    check(&gpu);
    let _stream = gpu.context.new_stream().unwrap();
    assert!(gpu.context.is_managing_stream_synchronization());
    check(&gpu);
}

#[track_caller]
fn assert_launches(name: &str, function: fn(&Gpu) -> Launched, timed: u64, unknown: u64) {
    with_and_without_tracking(|gpu| {
        let report = report_of(|| function(gpu).unwrap());
        assert_kernels_and_unknown(&report, name, timed, unknown);
    });
}

type Launched = Result<(), DriverError>;

fn push_duration(launch: &mut LaunchArgs<'_>) {
    launch.arg(&US);
}

#[test]
fn chains_are_timed_in_loops_and_closures() {
    #[gpu_timed]
    fn chains(gpu: &Gpu) -> Launched {
        let Gpu { stream, spin, .. } = gpu;
        for _ in 0..2 {
            unsafe { stream.launch_builder(spin).arg(&US).launch(ONE_THREAD)? };
        }
        unsafe { (stream.launch_builder(spin).arg(&US)).launch_cooperative(ONE_THREAD) }?;
        (0..2).try_for_each(|_| {
            unsafe { stream.launch_builder(spin).arg(&US).launch(ONE_THREAD) }.map(drop)
        })
    }
    assert_launches("chains", chains, 5, 0);
}

#[test]
fn a_builder_is_followed_through_variables_and_aliases() {
    #[gpu_timed]
    fn variables(gpu: &Gpu) -> Launched {
        let mut builder = gpu.stream.launch_builder(&gpu.spin);
        match gpu.is_simulated() {
            true => builder.arg(&US),
            false => builder.arg(&(2 * US)),
        };
        let mut launch = || unsafe { builder.launch_cooperative(ONE_THREAD) };
        launch()?;

        let mut builder = gpu.stream.launch_builder(&gpu.spin);
        let builder = builder.arg(&US);
        unsafe { builder.launch(ONE_THREAD) }?;

        let mut builder = gpu.stream.launch_builder(&gpu.spin);
        let borrowed = &mut builder;
        unsafe { borrowed.arg(&US).launch(ONE_THREAD) }?;

        let builder = gpu.stream.launch_builder(&gpu.spin);
        let mut moved = builder;
        unsafe { moved.arg(&US).launch(ONE_THREAD) }.map(drop)
    }
    assert_launches("variables", variables, 4, 0);
}

#[test]
fn a_builder_that_is_lent_out_is_still_timed() {
    trait Extension {
        fn duration(&mut self);
    }
    impl Extension for LaunchArgs<'_> {
        fn duration(&mut self) {
            self.arg(&US);
        }
    }
    fn type_of<T>(_: &T) -> &'static str {
        std::any::type_name::<T>()
    }
    #[gpu_timed]
    fn lends(gpu: &Gpu) -> Launched {
        let mut launch = gpu.stream.launch_builder(&gpu.spin);
        push_duration(&mut launch);
        let name = type_of(&launch);
        assert!(name.contains("LaunchArgs"));
        unsafe { launch.launch(ONE_THREAD) }?;

        let mut launch = gpu.stream.launch_builder(&gpu.spin);
        launch.duration();
        unsafe { launch.launch(ONE_THREAD) }.map(drop)
    }
    assert_launches("lends", lends, 2, 0);
}

#[test]
fn a_builder_is_followed_into_macros() {
    macro_rules! push {
        ($builder:ident, $value:expr) => {
            $builder.arg($value)
        };
    }
    #[gpu_timed]
    fn macros(gpu: &Gpu) -> Launched {
        let mut launch = gpu.stream.launch_builder(&gpu.spin);
        push!(launch, &US);
        assert!(unsafe { launch.launch(ONE_THREAD) }?.is_none());
        Ok(())
    }
    assert_launches("macros", macros, 1, 0);
}

#[test]
fn a_builder_that_cannot_be_followed_launches_and_is_counted_as_lost() {
    fn made_elsewhere(gpu: &Gpu) -> LaunchArgs<'_> {
        gpu.stream.launch_builder(&gpu.spin)
    }
    #[gpu_timed]
    fn unfollowed(gpu: &Gpu) -> Launched {
        unsafe { made_elsewhere(gpu).arg(&US).launch(ONE_THREAD) }?;

        let mut launch = gpu.stream.launch_builder(&gpu.spin);
        unsafe { launch.arg(&US).launch(ONE_THREAD) }?;
        let _kept: LaunchArgs<'_> = launch;
        Ok(())
    }
    assert_launches("unfollowed", unfollowed, 0, 2);
}

#[test]
fn a_launch_returns_events_exactly_when_the_user_asked_for_them() {
    const FLAGS: CUevent_flags = CUevent_flags::CU_EVENT_DEFAULT;
    fn ask(launch: &mut LaunchArgs<'_>) {
        launch.record_kernel_launch(FLAGS);
    }
    fn launch_elsewhere(launch: &mut LaunchArgs<'_>) -> bool {
        unsafe { launch.launch(ONE_THREAD) }.unwrap().is_some()
    }
    #[gpu_timed]
    fn asks(gpu: &Gpu) -> Launched {
        let mut launch = gpu.stream.launch_builder(&gpu.spin);
        launch.arg(&MS);
        for _ in 0..2 {
            let events = unsafe { launch.launch(ONE_THREAD) }?;
            assert!(events.is_none());
        }
        let (start, end) =
            unsafe { launch.record_kernel_launch(FLAGS).launch(ONE_THREAD) }?.unwrap();
        assert!(start.elapsed_ms(&end)? > 0.9);

        let mut lent = gpu.stream.launch_builder(&gpu.spin);
        unsafe { lent.arg(&US).launch(ONE_THREAD) }?;
        let got_events = launch_elsewhere(&mut lent);
        ask(&mut lent);
        let events = unsafe { lent.launch(ONE_THREAD) }?;
        assert!(!got_events && events.is_some());
        Ok(())
    }
    with_and_without_tracking(|gpu| {
        let report = report_of(|| asks(gpu).unwrap());
        assert_kernels(&report, "asks", if is_cupti(&report) { 6 } else { 5 });
    });
}

#[test]
fn a_refused_launch_gives_the_same_error_and_is_not_timed() {
    const TOO_WIDE: LaunchConfig = LaunchConfig { block_dim: (4096, 1, 1), ..ONE_THREAD };
    #[gpu_timed]
    fn refused(gpu: &Gpu) -> Launched {
        unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&US).launch(TOO_WIDE) }.map(drop)
    }
    with_and_without_tracking(|gpu| {
        let plain = unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&US).launch(TOO_WIDE) };
        let report = report_of(|| assert_eq!(refused(gpu), Err(plain.unwrap_err())));
        assert_kernels(&report, "refused", 0);
    });
}

#[gpu_timed]
fn on_thread(gpu: &Gpu, timing: &Timing, carry: bool) {
    let launch = || {
        unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&US).launch(ONE_THREAD) }.unwrap();
    };
    let call = CallHandle::current();
    std::thread::scope(|scope| {
        scope.spawn(|| timing.run(|| if carry { call.in_scope(launch) } else { launch() }));
    });
}

#[test]
fn a_closure_that_launches_on_another_thread_gets_a_row_of_its_own() {
    let (gpu, timing) = (gpu(), Timing::new());
    timing.run(|| on_thread(&gpu, &timing, false));
    let report = timing.report();
    assert_kernels(&report, "on_thread", 0);
    if !is_cupti(&report) {
        assert_kernels(&report, "on_thread::(outside the call)", 1);
    }
}

#[test]
fn a_handle_gives_another_thread_s_launch_to_the_call() {
    let (gpu, timing) = (gpu(), Timing::new());
    timing.run(|| on_thread(&gpu, &timing, true));
    let report = timing.report();
    assert_kernels(&report, "on_thread", 1);
    assert!(report.function("(outside the call)").is_none());
}
