//! The attribute on an `impl` block, a trait or a module.

use gputime::{Report, gpu_timed};

use crate::common::*;
use crate::support::*;

struct Encoder(u8);
struct Decoder<T>(T);

#[gpu_timed(target = "model", bytes = self.0)]
impl Encoder {
    fn new() -> Self {
        Self(Self::size())
    }

    const fn size() -> u8 {
        4
    }

    fn forward(&self) {}

    #[gpu_timed(name = "renamed", bytes = 9)]
    fn overriding(&self) {}

    #[gpu_timed(skip)]
    fn skipped(&self) {}
}

#[gpu_timed]
impl<T> Decoder<T> {
    fn forward(&self) {}
}

#[gpu_timed]
trait Layer {
    fn required(&self);

    fn provided(&self) {
        self.required();
    }
}

impl Layer for Encoder {
    fn required(&self) {}
}

#[gpu_timed(flops = 2)]
mod network {
    pub fn free() {
        fn nested() {}
        nested();
    }

    pub mod inner {
        pub struct Block;

        impl Block {
            pub async fn run(&self) {}
        }
    }

    #[gputime::gpu_timed(skip)]
    pub mod skipped {
        pub fn hidden() {}
    }
}

fn ids(report: &Report) -> Vec<&str> {
    let ids = report.functions.iter().map(|row| row.id.strip_prefix("attribute::containers::"));
    let mut ids: Vec<_> = ids.map(Option::unwrap).collect();
    ids.sort_unstable();
    ids
}

#[test]
fn an_impl_block_times_all_but_const_and_skipped_functions() {
    let report = host_report(|| {
        Encoder::new().forward();
        Encoder(1).skipped();
    });
    assert_eq!(ids(&report), ["Encoder::forward", "Encoder::new"]);
}

#[test]
fn a_function_inherits_the_arguments_that_it_does_not_give_and_can_use() {
    let (_turn, timing) = (take_turn(), Timing::new());
    timing.run(|| {
        Encoder::new().forward();
        Encoder(1).overriding();
    });
    let report = timing.report();
    for (name, bytes) in [("new", None), ("forward", Some(4)), ("renamed", Some(9))] {
        assert_eq!(row(&report, name).bytes, bytes);
        assert_eq!(timing.events.calls(name)[0].text("target"), "model");
    }
}

#[test]
fn methods_of_one_name_on_two_types_are_two_rows() {
    let report = host_report(|| {
        Encoder(1).forward();
        Decoder(1).forward();
        Decoder("text").forward();
    });
    assert_eq!(ids(&report), ["Decoder::forward", "Encoder::forward"]);
    assert_eq!(row(&report, "Decoder::forward").calls, 2);
}

#[test]
fn a_trait_times_its_default_methods() {
    assert_eq!(ids(&host_report(|| Encoder(1).provided())), ["Layer::provided"]);
}

#[test]
fn a_module_times_its_functions_impls_and_modules() {
    let report = host_report(|| {
        network::free();
        block_on(network::inner::Block.run());
        network::skipped::hidden();
    });
    assert_eq!(ids(&report), ["network::free", "network::inner::Block::run"]);
    assert_eq!(row(&report, "run").flops, Some(2));
}

struct Conditional;

#[gpu_timed(flops = 2)]
impl Conditional {
    #[cfg_attr(test, gpu_timed(skip))]
    fn skipped() {}

    #[cfg_attr(not(test), gpu_timed(skip))]
    fn not_skipped() {}

    #[cfg_attr(true, inline, gputime::gpu_timed(name = "renamed", bytes = 1))]
    fn named() {}

    #[cfg_attr(test, cfg_attr(false, gpu_timed(skip)))]
    #[cfg_attr(test, cfg_attr(any(unix, windows), gpu_timed(flops = 3)), inline)]
    fn nested() {}
}

#[gpu_timed]
mod conditional {
    #[cfg_attr(test, gputime::gpu_timed(skip))]
    impl super::Conditional {
        pub fn in_skipped_block() {}
    }
}

#[test]
fn an_attribute_inside_cfg_attr_counts_when_its_condition_holds() {
    let report = host_report(|| {
        Conditional::skipped();
        Conditional::not_skipped();
        Conditional::named();
        Conditional::nested();
        Conditional::in_skipped_block();
    });
    let mut rows: Vec<_> =
        report.functions.iter().map(|row| (&*row.name, row.calls, row.flops)).collect();
    rows.sort_unstable();
    let expected = [("nested", 1, Some(3)), ("not_skipped", 1, Some(2)), ("renamed", 1, Some(2))];
    assert_eq!(rows, expected);
}
