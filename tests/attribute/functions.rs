//! Every form of synchronous function.

use std::cell::RefCell;
use std::panic::{Location, catch_unwind};

use gputime::gpu_timed;

use crate::common::*;
use crate::support::*;

#[test]
fn a_generic_function_is_one_row_for_all_its_types() {
    #[gpu_timed(bytes = size_of::<T>() * N)]
    fn generic<T, const N: usize>(items: [T; N], map: impl Fn(T) -> u8) -> impl Iterator<Item = u8>
    where
        T: Copy,
    {
        items.into_iter().map(map)
    }
    let report = host_report(|| {
        assert!(generic([1u8, 2], |n| n).eq([1, 2]));
        assert!(generic(['a'], |c| c as u8).eq([97]));
    });
    assert_eq!((row(&report, "generic").calls, row(&report, "generic").bytes), (2, Some(6)));
}

#[test]
fn qualifiers_and_raw_names_are_kept() {
    #[gpu_timed]
    unsafe extern "C" fn r#match(pointer: *const u8) -> u8 {
        #![allow(unsafe_op_in_unsafe_fn)]
        *pointer
    }
    let pointer: unsafe extern "C" fn(*const u8) -> u8 = r#match;
    let report = host_report(|| assert_eq!(unsafe { pointer(&5) }, 5));
    assert_eq!(row(&report, "match").calls, 1);
}

#[test]
fn a_panic_passes_through_and_ends_the_call() {
    #[gpu_timed]
    fn gives_up() -> ! {
        std::panic::resume_unwind(Box::new(7_u8))
    }
    let report = host_report(|| {
        let payload = catch_unwind(|| gives_up()).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&7_u8));
        probe();
    });
    assert_eq!((row(&report, "gives_up").calls, probes_in(&report, "gives_up")), (1, 0));
}

#[test]
fn track_caller_names_the_caller() {
    #[gpu_timed]
    #[track_caller]
    fn line() -> u32 {
        Location::caller().line()
    }
    let (found, expected) = (line(), line!());
    assert_eq!(found, expected);
}

#[test]
fn forms_that_break_when_a_body_is_moved_compile() {
    #[gpu_timed]
    fn configured(#[cfg(any())] gone: Gone, kept: u8) -> u8 {
        kept
    }
    #[gpu_timed]
    fn tail_borrows_local() -> usize {
        let cell = RefCell::new("abc");
        cell.borrow().len()
    }
    #[gpu_timed]
    fn returns_mutable(numbers: &mut [u8]) -> &mut u8 {
        &mut numbers[0]
    }
    host_report(|| {
        assert_eq!((configured(1), tail_borrows_local()), (1, 3));
        assert_eq!(*returns_mutable(&mut [4]), 4);
    });
}

twins! {
    pub fn drops(_first: Noisy, _: Noisy, (used, _): (Noisy, Noisy)) -> usize {
        let _local = used.0.noisy("local");
        used.0.noisy("temporary").1.len()
    }
}

#[test]
fn parameters_locals_and_temporaries_drop_in_the_same_order() {
    let _turn = take_turn();
    assert_twins_agree!(|twin, log| {
        twin::drops(log.noisy("a"), log.noisy("b"), (log.noisy("c"), log.noisy("d")))
    });
}

#[test]
fn a_function_written_by_macro_rules_is_timed_with_its_work() {
    macro_rules! write_function {
        ($name:ident($gpu:ident) -> $output:ty, $label:literal, $level:expr, $stream:expr, $body:block) => {
            #[gpu_timed(name = $label, level = $level, bytes = own)]
            fn $name($gpu: &Gpu, own: usize) -> $output {
                $stream.alloc_zeros::<u8>(own).unwrap();
                $body
            }
        };
    }
    write_function!(written(gpu) -> u8, "label", "warn", gpu.stream, {
        gpu.stream.alloc_zeros::<u8>(1).unwrap();
        3
    });
    let gpu = gpu();
    let report = report_of(|| assert_eq!(written(&gpu, 8), 3));
    assert_eq!(count(&report, "label", gputime::report::OpKind::Memset), 2);
    assert_eq!(row(&report, "label").bytes, Some(8));
}

#[allow(dead_code, non_camel_case_types)]
#[no_implicit_prelude]
mod shadowed {
    mod core {}
    mod std {}
    mod tracing {}
    mod gputime {}
    struct Option;
    struct Some;
    struct None;
    struct Box;
    struct str;

    #[::gputime::gpu_timed(stream = gpu.stream, fields(one = 1, two = %2))]
    pub async fn work(gpu: &crate::common::Gpu, (entry, call): (u8, u8)) -> u8 {
        let copy = || gpu.stream.clone_htod(&[entry, call]).unwrap();
        ::gputime::region!("part", gpu.stream, copy);
        entry + call
    }
}

#[test]
fn shadowed_standard_names_do_not_matter() {
    let gpu = gpu();
    let report = report_of(|| assert_eq!(block_on(shadowed::work(&gpu, (1, 2))), 3));
    assert_eq!(count(&report, "part", gputime::report::OpKind::H2d), 1);
}
