//! Code that is clean under pedantic clippy without the attribute, and must be with it.

#![forbid(unsafe_code)]
#![warn(rust_2018_idioms, unused_qualifications)]
#![allow(dead_code)]

use std::convert::TryFrom;
use std::future::{Future, ready};
use std::pin::Pin;
use std::sync::Arc;

use cudarc::driver::{CudaEvent, CudaSlice, CudaStream, DriverError, PinnedHostSlice};
use gputime::gpu_timed;

struct Model {
    streams: Vec<Arc<CudaStream>>,
    weights: CudaSlice<f32>,
}

#[gpu_timed(stream = self.streams)]
impl Model {
    #[gpu_timed(name = "in", level = "debug", cpu, bytes = 4 * host.len(), flops = 2.5)]
    fn load(&mut self, host: &[f32]) -> Result<(), DriverError> {
        const FIRST: usize = 0;
        self.streams[FIRST].memset_zeros(&mut self.weights)?;
        self.streams[FIRST].memcpy_htod(host, &mut self.weights)?;
        self.stream().synchronize()
    }

    #[gpu_timed(fields(length, shown = %length, debugged = ?self.streams.len()))]
    async fn zeros(&self, length: usize, _unused: u8) -> Result<Vec<f32>, DriverError> {
        let zeros = self.stream().alloc_zeros(ready(length).await)?;
        self.streams[0].clone_dtoh(&zeros)
    }

    fn duplicate(&self, pinned: &PinnedHostSlice<f32>) -> Result<Vec<f32>, DriverError> {
        let length = pinned.as_slice()?.len();
        self.streams[length - 1].alloc_zeros::<f32>(length)?;
        self.streams[length - 1].synchronize()?;
        Vec::try_from(self.weights.try_clone()?)
    }

    #[gpu_timed(stream = [self.stream().as_ref(), other])]
    fn between(&self, other: &CudaStream, events: &[CudaEvent; 2]) -> Result<f32, DriverError> {
        events[0].elapsed_ms(&events[1])
    }

    fn stream(&self) -> &Arc<CudaStream> {
        &self.streams[0]
    }

    fn settle(&self) -> Result<Vec<CudaSlice<f32>>, DriverError> {
        self.streams.iter().map(|stream| stream.clone_dtod(&self.weights)).collect()
    }
}

#[gpu_timed]
fn empty() {}

#[gpu_timed]
fn parts(stream: &CudaStream) -> Result<(), DriverError> {
    gputime::region!("closure", stream, || stream.synchronize())?;
    let _region = gputime::region!("guard", stream);
    stream.synchronize()?;
    Ok(())
}

#[gpu_timed]
#[rustfmt::skip]
async fn one_line() -> u8 { ready(1).await }

#[gpu_timed(fields(left = left))]
async fn patterns((left, _): (u8, u8), mut sum: u8, _: u8, #[expect(unused_variables)] spare: u8) {
    sum += ready(left).await;
    println!("{sum}");
}

#[gpu_timed]
async fn returns_early(stop: bool) -> Option<u8> {
    if stop {
        return None;
    }
    ready(Some(1_u8)).await?.checked_add(1)
}

#[gpu_timed]
async fn forever() -> ! {
    loop {
        ready(()).await;
    }
}

#[gpu_timed]
async fn unfinished() -> u8 {
    ready(()).await;
    unimplemented!()
}

#[gpu_timed]
fn opaque(number: u8) -> impl Future<Output = u8> {
    if number == 0 {
        return ready(1);
    }
    match number {
        1 => unimplemented!(),
        _ => panic!("too large"),
    }
}

#[gpu_timed]
fn boxed(number: u8) -> Pin<Box<dyn Future<Output = u8>>> {
    if number == 0 { Box::pin(ready(0)) } else { Box::pin(async move { number }) }
}

trait Lookalike {
    fn synchronize(&mut self);
    fn memcpy_htod(&self, from: u8, to: &mut u8);
    fn alloc_zeros(&mut self, length: u8) -> u8;
}

#[gpu_timed]
fn others(other: &mut impl Lookalike, to: &mut u8) {
    other.synchronize();
    other.memcpy_htod(1, to);
    (0..2).for_each(|from| other.memcpy_htod(from, to));
}

#[gpu_timed]
fn in_field(pair: &mut (impl Lookalike, u8)) -> u8 {
    pair.0.alloc_zeros(pair.1)
}

fn join<A, B>(first: impl FnOnce() -> A, second: impl FnOnce() -> B) -> (A, B) {
    (first(), second())
}

#[gpu_timed(parent = None)]
fn jobs(other: &mut impl Lookalike) -> (u8, usize) {
    let later = || join(|| println!("first"), || 1 + 2);
    later();
    join(
        || -> u8 { other.alloc_zeros(1) },
        || {
            const LENGTH: usize = 2;
            "a".repeat(LENGTH).len()
        },
    )
}

fn main() {}
