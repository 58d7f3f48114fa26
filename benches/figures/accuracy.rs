//! What kernels read in the median, on one thread.

use std::time::Duration;

use cudarc::driver::{CudaStream, LaunchConfig, PushKernelArg};
use gputime::gpu_timed;
use gputime_testkit::Gpu;

use crate::readings;
use crate::support::*;

const SAMPLES: usize = 201;

/// The median reading and raw pair of `launch`, in microseconds, on a busy or an idle stream.
fn read(gpu: &Gpu, stream: &CudaStream, busy: bool, mut launch: impl FnMut()) -> (f64, f64) {
    if busy {
        bare_spin(gpu, stream, 10_000_000);
    }
    for _ in 0..SAMPLES {
        launch();
        if !busy {
            stream.synchronize().unwrap();
            busy_wait(Duration::from_micros(20));
        }
    }
    let (gpu, raw) = readings::take().iter().map(|r| (r.gpu, r.raw.unwrap_or(r.gpu))).unzip();
    (median(gpu), median(raw))
}

pub fn spins() {
    readings::keep();
    let (gpu, tracking) = (Gpu::new().unwrap(), Gpu::new().unwrap());
    let tracked = tracking.context.new_stream().unwrap();
    let plain = |busy, ns| read(&gpu, &gpu.stream, busy, || timed_spin(&gpu, &gpu.stream, ns));
    let with_tracking =
        |busy, ns| read(&gpu, &tracked, busy, || timed_spin(&tracking, &tracked, ns));

    for calibrated in [false, true] {
        heading("Median error in µs on a spin (and that of the raw event pair)");
        if calibrated {
            println!("{:?}; target: 0.5 µs or 0.1%", gputime::calibrate(&gpu.stream).unwrap());
        } else {
            println!("Not calibrated; target: 8 µs");
        }
        let states = ["idle", "busy", "tracked, idle", "tracked, busy"];
        println!("{:>7}{}", "spin", states.map(|state| format!("{state:>17}")).concat());
        for us in [2.0, 10.0, 100.0, 1000.0] {
            let ns = (us * 1e3) as u64;
            let readings = [
                plain(false, ns),
                plain(true, ns),
                with_tracking(false, ns),
                with_tracking(true, ns),
            ];
            let limit = if calibrated { f64::max(0.5, us / 1e3) } else { 8.0 };
            let met = verdict(readings.iter().all(|(gpu, _)| (gpu - us).abs() <= limit));
            let cells = readings.map(|(gpu, raw)| {
                format!("{:>17}", format!("{:+.2} ({:+.1})", gpu - us, raw - us))
            });
            println!("{us:>7}{}  {met}", cells.concat());
        }
    }
}

/// Each real kernel's name, its median on an idle and on a busy stream, and the time for each of
/// many untimed launches by the host's clock.
fn kernel_medians() -> Vec<(String, [f64; 3])> {
    readings::keep();
    let gpu = Gpu::new().unwrap();
    gputime::calibrate(&gpu.stream).unwrap();
    let buffers = [(); 3].map(|()| gpu.stream.clone_htod(&vec![0.001f32; 1 << 24]).unwrap());
    let cases = [
        ("saxpy", 1 << 16),
        ("saxpy", 1 << 20),
        ("saxpy", 1 << 24),
        ("reduce_sum", 1 << 22),
        ("matmul", 256),
        ("matmul", 1024),
        ("convolve", 512),
        ("convolve", 2048),
    ];
    let medians = cases.map(|(kernel, size)| {
        let median =
            |busy| read(&gpu, &gpu.stream, busy, || launch_real(&gpu, kernel, size, &buffers)).0;
        let (idle, busy) = (median(false), median(true));
        gputime::set_enabled(false);
        let in_a_row = each_takes(1, || {
            (0..1000).for_each(|_| launch_real(&gpu, kernel, size, &buffers));
            gpu.stream.synchronize().unwrap();
        });
        gputime::set_enabled(true);
        (format!("{kernel}/{size}"), [idle, busy, in_a_row / 1e6])
    });
    medians.into()
}

#[gpu_timed]
fn launch_real(gpu: &Gpu, kernel: &str, n: u32, [a, b, c]: &[cudarc::driver::CudaSlice<f32>; 3]) {
    let line = |blocks| LaunchConfig {
        grid_dim: (blocks, 1, 1),
        block_dim: (256, 1, 1),
        shared_mem_bytes: 0,
    };
    let tiles = |side| LaunchConfig {
        grid_dim: (n / side, n / side, 1),
        block_dim: (side, side, 1),
        shared_mem_bytes: 0,
    };
    let stream = &gpu.stream;
    let launched = unsafe {
        match kernel {
            "saxpy" => stream
                .launch_builder(&gpu.saxpy)
                .arg(&0.5f32)
                .arg(a)
                .arg(c)
                .arg(&n)
                .launch(line(n / 256)),
            "reduce_sum" => {
                stream.launch_builder(&gpu.reduce_sum).arg(a).arg(c).arg(&n).launch(line(1024))
            }
            "matmul" => {
                stream.launch_builder(&gpu.matmul).arg(a).arg(b).arg(c).arg(&n).launch(tiles(32))
            }
            _ => stream
                .launch_builder(&gpu.convolve)
                .arg(a)
                .arg(b)
                .arg(c)
                .arg(&n)
                .arg(&n)
                .arg(&3u32)
                .launch(tiles(16)),
        }
    };
    launched.unwrap();
}

pub fn print_kernel_medians() {
    kernel_medians()
        .iter()
        .for_each(|(_, [idle, busy, in_a_row])| println!("{idle} {busy} {in_a_row}"));
}

pub fn real_kernels() {
    heading("Real kernels in µs, calibrated, against CUPTI's records; target: 1.5 µs or 3%");
    let cupti = crate::part("cupti-kernels").env("GPUTIME_ENGINE", "cupti").output().unwrap();
    assert!(cupti.stderr.is_empty(), "{}", String::from_utf8_lossy(&cupti.stderr));
    let records = String::from_utf8(cupti.stdout).unwrap();
    let mut records = records.split_whitespace().map(|figure| figure.parse::<f64>().unwrap());
    let headings = ["idle", "CUPTI", "busy", "CUPTI", "in a row", "CUPTI on"];
    println!("{:<20}{}", "kernel/size", headings.map(|heading| format!("{heading:>10}")).concat());
    for (name, ours) in kernel_medians() {
        let pairs = ours.map(|ours| (ours, records.next().unwrap()));
        let met = verdict(
            pairs[..2]
                .iter()
                .all(|(ours, record)| (ours - record).abs() <= f64::max(1.5, 0.03 * record)),
        );
        println!(
            "{name:<20}{}  {met}",
            pairs.map(|(ours, record)| format!("{ours:>10.2}{record:>10.2}")).concat()
        );
    }
}
