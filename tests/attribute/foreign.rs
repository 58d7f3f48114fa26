//! Other types' methods that share a name with cudarc's compile and run as before.

use gputime::gpu_timed;

use crate::common::*;
use crate::support::*;

/// A type with every such method, taking `self` in the given way.
macro_rules! lookalike {
    ($name:ident, $this:ty) => {
        struct $name;

        impl $name {
            fn synchronize(self: $this) -> u8 {
                1
            }

            fn launch(self: $this, number: u8) -> u8 {
                number
            }

            fn launch_builder(self: $this, number: u8) -> Rocket {
                Rocket(number)
            }

            fn alloc_zeros<T: Default>(self: $this, _: &str) -> T {
                T::default()
            }

            fn try_clone(self: $this) -> u8 {
                6
            }

            fn as_mut_slice(self: $this) -> Option<u8> {
                Some(7)
            }

            fn memcpy_htod(self: $this, from: &[u8], to: &mut [u8]) {
                to.copy_from_slice(from);
            }
        }
    };
}
lookalike!(ByValue, Self);
lookalike!(Shared, &Self);
lookalike!(Unique, &mut Self);

struct Rocket(u8);

impl Rocket {
    fn arg(self, number: u8) -> Self {
        Self(self.0 + number)
    }

    fn launch(self, number: u8) -> u8 {
        self.0 + number
    }
}

#[test]
fn a_method_may_take_self_in_any_way_from_any_receiver() {
    macro_rules! check {
        ($(let $pattern:pat = $init:expr => $receiver:expr;)*) => {
            #[gpu_timed]
            fn calls(to: &mut [u8; 2]) {$(
                let $pattern = $init;
                let synchronized = $receiver.synchronize();
                let $pattern = $init;
                let launched = $receiver.launch(2);
                let $pattern = $init;
                let chained = $receiver.launch_builder(1).arg(1).launch(1);
                let $pattern = $init;
                let rocket = $receiver.launch_builder(3);
                let followed = rocket.launch(1);
                let $pattern = $init;
                let zero: u8 = $receiver.alloc_zeros(&1.to_string());
                let $pattern = $init;
                $receiver.memcpy_htod(&Vec::from([5, 6]), to);
                let $pattern = $init;
                let cloned = $receiver.try_clone();
                let $pattern = $init;
                let slice = $receiver.as_mut_slice().unwrap();
                assert_eq!([cloned, slice], [6, 7]);
                assert_eq!([zero, synchronized, launched, chained, followed, to[0]], [0, 1, 2, 3, 4, 5]);
            )*}
        };
    }
    check! {
        let it = ByValue => it;
        let it = (ByValue, 0) => it.0;
        let it = Box::new(ByValue) => it;
        let it = || ByValue => it();
        let it = &Shared => it;
        let it = [Shared] => it[it.len() - 1];
        let it = std::sync::Arc::new(Shared) => it;
        let mut it = Unique => it;
        let it = &mut Unique => it;
        let mut it = [Unique] => it[0];
        let mut it = [Unique] => it[usize::from(false)];
        let it = || (ByValue, 0) => it().0;
        let it = std::cell::RefCell::new((Unique, 0)) => it.borrow_mut().0;
        let it = std::cell::RefCell::new(Unique) => it.borrow_mut();
    }
    let report = host_report(|| calls(&mut [0; 2]));
    let calls = row(&report, "calls");
    assert_eq!((calls.gpu_ns, calls.wait_ns, calls.lost), (None, 0, 0));
}

#[test]
fn traits_two_phase_borrows_and_borrowed_results_work() {
    trait Device {
        fn synchronize(&mut self) -> &str;
        fn launch(&mut self, size: usize) -> usize;
        fn clone_htod<'a>(&self, text: &'a str) -> &'a str {
            text
        }
    }
    impl Device for String {
        fn synchronize(&mut self) -> &str {
            self
        }

        fn launch(&mut self, size: usize) -> usize {
            size
        }
    }
    #[gpu_timed]
    fn uses(generic: &mut impl Device, object: &mut dyn Device, mut owned: String) -> usize {
        let mut captures = || object.synchronize().len();
        let sum = captures() + generic.synchronize().len() + owned.launch(owned.len());
        sum + generic.clone_htod(&owned.to_uppercase()).len()
    }
    let text = || "ab".to_owned();
    host_report(|| assert_eq!(uses(&mut text(), &mut text(), text()), 8));
}

#[test]
fn a_closure_that_calls_through_a_mutable_reference_may_outlive_the_variable() {
    #[gpu_timed]
    fn parameter(unique: &mut Unique) -> impl FnMut() -> u8 {
        {
            let unique = Shared;
            unique.synchronize();
        }
        || unique.synchronize()
    }
    #[gpu_timed]
    fn locals(list: &mut [Unique; 2]) -> impl FnMut() -> u8 {
        let [first, second] = list;
        let borrowed = &mut *first;
        let declared: &mut Unique = second;
        || borrowed.synchronize() + declared.launch(2)
    }
    assert_eq!((parameter(&mut Unique)(), locals(&mut [Unique, Unique])()), (1, 3));
}

#[test]
fn an_argument_keeps_its_expected_type() {
    struct Pool;
    impl Pool {
        fn launch(&self, job: impl Fn(&str) -> usize) -> usize {
            job("abc")
        }

        fn memcpy_dtoh(&self, shown: Box<dyn ToString>, job: Option<fn(&str) -> usize>) -> usize {
            job.unwrap()(&shown.to_string())
        }

        #[track_caller]
        fn synchronize(&self) -> u32 {
            std::panic::Location::caller().line()
        }
    }
    #[gpu_timed]
    fn infers() -> [usize; 2] {
        let (found, expected) = (Pool.synchronize(), line!());
        assert_eq!(found, expected);
        [
            Pool.launch(|text| text.len() + 1),
            Pool.memcpy_dtoh(Box::new(10), Some(|text| text.len() + 1)),
        ]
    }
    assert_eq!(infers(), [4, 3]);
}

#[test]
fn a_call_on_a_field_keeps_its_inference_and_its_borrows() {
    struct Device(Vec<u8>);
    impl Device {
        fn alloc_zeros<T: From<u8>>(&mut self, length: usize) -> (&mut [u8], T) {
            (&mut self.0[..length], 0.into())
        }

        fn launch_builder(&mut self, job: Option<fn(&str) -> u8>) -> Borrowing<'_> {
            Borrowing(&mut self.0, job.unwrap()("ab"))
        }
    }
    struct Borrowing<'a>(&'a mut Vec<u8>, u8);
    impl Borrowing<'_> {
        fn launch(self, number: u8) {
            self.0.push(self.1 + number);
        }
    }
    #[gpu_timed]
    fn uses(pair: &mut (Device, [u8; 2])) -> (&mut [u8], u16) {
        let builder = pair.0.launch_builder(Some(|text| text.len() as u8));
        builder.launch(1);
        pair.0.alloc_zeros(pair.1.iter().map(|&side| usize::from(side)).product())
    }
    host_report(|| assert_eq!(uses(&mut (Device(Vec::new()), [1, 1])), (&mut [3][..], 0)));
}

#[test]
fn a_conversion_or_a_clone_keeps_the_types_that_closures_give_it() {
    struct Job<F>(F);
    impl<F: Clone> Job<F> {
        fn try_clone(&self) -> F {
            self.0.clone()
        }
    }
    #[gpu_timed]
    #[allow(clippy::unnecessary_fallible_conversions)]
    fn infers() -> Vec<u8> {
        let convert = |array| Vec::<u8>::try_from(array);
        let job = (Job(|| 3),).0.try_clone();
        convert([job()]).unwrap()
    }
    host_report(|| assert_eq!(infers(), [3]));
}

#[test]
fn the_standard_methods_of_these_names_are_left_alone() {
    #[gpu_timed]
    #[allow(clippy::unnecessary_fallible_conversions)]
    fn standard(file: &std::fs::File) -> (&'static [u8], Vec<u8>) {
        file.try_clone().unwrap();
        ([1, 2].as_slice(), Vec::try_from([3]).unwrap())
    }
    let file = std::fs::File::open(std::env::current_exe().unwrap()).unwrap();
    let report = host_report(|| assert_eq!(standard(&file), (&[1, 2][..], vec![3])));
    let row = row(&report, "standard");
    assert_eq!((row.gpu_ns, row.wait_ns, row.lost), (None, 0, 0));
}
