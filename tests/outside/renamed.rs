//! The dependency is called `timing`.

#[timing::gpu_timed(crate = timing, fields(size = 1))]
fn alone() {}

#[timing::gpu_timed(crate = ::timing)]
mod all {
    pub fn inside(streams: &[cudarc::driver::CudaStream]) {
        timing::region!("part", streams, || {
            streams.iter().for_each(|stream| stream.synchronize().unwrap());
        });
    }
}

fn main() {
    let _report = timing::init();
    alone();
    all::inside(&[]);
}
