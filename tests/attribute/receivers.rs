//! However a stream is reached, its work is seen and the code round it means what it did.

use std::cell::{Cell, RefCell};
use std::ops::{Deref, Index};
use std::sync::{Arc, Mutex};

use cudarc::driver::{CudaFunction, CudaStream, DriverError, PushKernelArg};
use gputime::gpu_timed;
use gputime::report::OpKind;

use crate::common::*;
use crate::support::*;

#[test]
fn fields_indexes_calls_and_guards_are_all_streams() {
    #[gpu_timed]
    fn reaches(gpu: &Gpu) -> Result<(), DriverError> {
        let (spin, config) = (&gpu.spin, ONE_THREAD);
        let list = [gpu.stream.clone()];
        let (mutex, cell) = (Mutex::new(gpu.stream.clone()), RefCell::new(&*gpu.stream));
        unsafe {
            gpu.stream.launch_builder(spin).arg(&US).launch(config)?;
            list[0].launch_builder(spin).arg(&US).launch(config)?;
            list[list.len() - 1].launch_builder(spin).arg(&US).launch(config)?;
            gpu.context.default_stream().launch_builder(spin).arg(&US).launch(config)?;
            mutex.lock().unwrap().launch_builder(spin).arg(&US).launch(config)?;
            cell.borrow().launch_builder(spin).arg(&US).launch(config)?;
            (*gpu.stream).launch_builder(spin).arg(&US).launch(config)?;
        }
        mutex.lock().unwrap().alloc_zeros::<u8>(1)?;
        list[list.len() - 1].clone_htod(&[1])?;
        Ok(())
    }
    let gpu = gpu();
    let report = report_of(|| reaches(&gpu).unwrap());
    assert_kernels(&report, "reaches", 7);
    assert_eq!([OpKind::Memset, OpKind::H2d].map(|kind| count(&report, "reaches", kind)), [1, 1]);
}

struct Holder {
    stream: Arc<CudaStream>,
    _noisy: Noisy,
}

impl Holder {
    fn new(gpu: &Gpu, log: &Log) -> Self {
        log.note("made");
        Self { stream: gpu.stream.clone(), _noisy: log.noisy("holder") }
    }

    fn stream(&self) -> &Arc<CudaStream> {
        &self.stream
    }
}

fn noted<T>(log: &Log, value: T) -> T {
    log.note("evaluated");
    value
}

/// Its `Index` and its `Deref` give another stream each time.
struct Pool {
    holders: [Holder; 2],
    turn: Cell<usize>,
    log: Log,
}

impl Pool {
    fn new(gpu: &Gpu, log: &Log) -> Self {
        let holder =
            |name| Holder { stream: gpu.context.new_stream().unwrap(), _noisy: log.noisy(name) };
        Self { holders: ["first", "second"].map(holder), turn: Cell::new(0), log: log.clone() }
    }
}

impl Deref for Pool {
    type Target = Holder;

    fn deref(&self) -> &Holder {
        self.log.note("turn");
        &self.holders[self.turn.replace(1 - self.turn.get())]
    }
}

const NEXT: () = ();

impl Index<()> for Pool {
    type Output = Arc<CudaStream>;

    fn index(&self, (): ()) -> &Arc<CudaStream> {
        &self.stream
    }
}

twins! {
    pub fn takes_turns(gpu: &Gpu, log: &Log) -> Result<(), DriverError> {
        let pool = Pool::new(gpu, log);
        unsafe { pool[NEXT].launch_builder(&gpu.spin).arg(&(2 * MS)).launch(ONE_THREAD) }?;
        let mut launch = pool.stream.launch_builder(&gpu.spin);
        unsafe { launch.arg(&(2 * MS)).launch(ONE_THREAD) }?;
        let mut zeros = [pool.stream.alloc_zeros::<u8>(1)?, pool[NEXT].alloc_zeros(noted(log, 1))?];
        pool[NEXT].memcpy_htod(&[1], &mut zeros[0])?;
        zeros[noted(log, 1)].try_clone()?;
        pool.stream.synchronize()
    }

    pub fn jumps(gpu: &Gpu, log: &Log) -> Result<(), DriverError> {
        macro_rules! or_skip {
            ($option:expr) => { match $option { Some(value) => value, None => continue } };
        }
        for spin in [None, Some(&gpu.spin)] {
            unsafe { gpu.stream.launch_builder(or_skip!(spin)).arg(&US).launch(ONE_THREAD) }?;
            let list = [&gpu.stream];
            let spin = &gpu.spin;
            unsafe { list[or_skip!(Some(0))].launch_builder(spin).arg(&US).launch(ONE_THREAD) }?;
            log.note("launched");
        }
        Ok(())
    }

    pub fn side_effects(gpu: &Gpu, log: &Log) -> Result<(), DriverError> {
        let list = [&gpu.stream];
        list[noted(log, 0)].synchronize()?;
        list[noted(log, 0)].alloc_zeros::<u8>(noted(log, 1))?;
        noted(log, gpu).stream.clone_htod(noted(log, &[1]))?;
        let mut launch = list[noted(log, 0)].launch_builder(noted(log, &gpu.spin));
        unsafe { launch.arg(&US).launch(noted(log, ONE_THREAD)) }?;
        noted(log, &gpu.stream).synchronize()
    }

    pub fn temporaries(gpu: &Gpu, log: &Log) -> Result<(), DriverError> {
        let then = |()| log.note("then");
        Holder::new(gpu, log).stream.synchronize().map(then)?;
        Holder::new(gpu, log).stream().synchronize().map(then)?;
        gpu.stream.clone_htod(log.noisy("argument").1.as_bytes()).map(drop).map(then)?;
        match Holder::new(gpu, log).stream().alloc_zeros::<u8>(1) {
            Ok(_) => log.note("matched"),
            Err(error) => return Err(error),
        }
        unsafe {
            let spin = &gpu.spin;
            Holder::new(gpu, log).stream.launch_builder(spin).arg(&US).launch(ONE_THREAD).map(drop).map(then)?;
        }
        let function = || (gpu.spin.clone(), log.noisy("function"));
        unsafe { gpu.stream.launch_builder(&function().0).arg(&US).launch(ONE_THREAD).map(drop).map(then)? };
        Holder::new(gpu, log).stream.alloc_zeros::<u8>(log.noisy("length").1.len()).map(drop).map(then)?;
        let local = Mutex::new(Holder::new(gpu, log));
        local.lock().unwrap().stream.synchronize()
    }
}

#[test]
fn receivers_and_arguments_are_evaluated_once_and_in_order() {
    let gpu = gpu();
    assert_twins_agree!(|twin, log| twin::side_effects(&gpu, log).unwrap());
}

#[test]
fn an_index_or_a_deref_of_the_users_runs_once_and_its_stream_is_the_one_timed() {
    let gpu = gpu();
    assert_twins_agree!(|twin, log| twin::takes_turns(&gpu, log).unwrap());
    let report = report_of(|| timed::takes_turns(&gpu, &Log::default()).unwrap());
    assert_kernels(&report, "takes_turns", 2);
    let kinds = [OpKind::Memset, OpKind::H2d, OpKind::D2d];
    assert_eq!(kinds.map(|kind| count(&report, "takes_turns", kind)), [2, 1, 1]);
    assert_not_short(row(&report, "takes_turns").gpu_ns, 4 * MS);
}

#[test]
fn a_macro_may_jump_out_of_a_receiver_or_an_argument() {
    let gpu = gpu();
    assert_twins_agree!(|twin, log| twin::jumps(&gpu, log).unwrap());
    let report = report_of(|| timed::jumps(&gpu, &Log::default()).unwrap());
    assert_kernels_and_unknown(&report, "jumps", 1, 1);
}

#[test]
fn temporaries_drop_when_they_did() {
    let gpu = gpu();
    assert_twins_agree!(|twin, log| twin::temporaries(&gpu, log).unwrap());
}

#[test]
fn closures_keep_their_traits_and_captures() {
    fn free<F: Copy + Send + 'static>(closure: F) -> F {
        closure
    }
    struct Parts {
        stream: Arc<CudaStream>,
        not_send: std::rc::Rc<u8>,
    }
    #[gpu_timed]
    fn borrows_through(stream: &Arc<CudaStream>) -> impl Fn() + Copy + Send {
        || drop(stream.alloc_zeros::<u8>(1).unwrap())
    }
    #[gpu_timed]
    fn closures(gpu: &Gpu) {
        let pointer: fn(&CudaStream, &CudaFunction) =
            free(|stream: &CudaStream, spin: &CudaFunction| {
                unsafe { stream.launch_builder(spin).arg(&US).launch(ONE_THREAD) }.unwrap();
                stream.synchronize().unwrap();
            });
        pointer(&gpu.stream, &gpu.spin);

        let parts = Parts { stream: gpu.stream.clone(), not_send: 1.into() };
        let one_field = sendable(move || parts.stream.alloc_zeros::<u8>(1).unwrap());
        drop(parts.not_send);
        one_field();
        borrows_through(&gpu.stream)();
    }
    let gpu = gpu();
    let report = report_of(|| closures(&gpu));
    assert_kernels(&report, "closures", 1);
    assert_eq!(count(&report, "closures", OpKind::Memset), 2);
}
