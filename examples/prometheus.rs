//! How much GPU time does each function use, across a fleet? Serves metrics for Prometheus.
//!
//! `cargo run --features prometheus --example prometheus -- [PORT]`
//!
//! It does 200 ms of GPU work, and then serves `/metrics` on loopback until it is stopped.

use std::error::Error;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::Duration;

use cudarc::driver::{DriverError, PushKernelArg};
use gputime::gpu_timed;
use gputime_testkit::{Gpu, ONE_THREAD};
use prometheus_client::registry::Registry;
use tracing_subscriber::prelude::*;

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[gpu_timed]
fn layer(gpu: &Gpu) -> Result<(), DriverError> {
    // SAFETY: the kernel takes one `u64`.
    unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&5_000_000u64).launch(ONE_THREAD) }?;
    Ok(())
}

#[gpu_timed]
fn infer(gpu: &Gpu) -> Result<(), DriverError> {
    (0..4).try_for_each(|_| layer(gpu))?;
    gpu.stream.synchronize()
}

/// A real service adds a route to the web server that it already has.
fn answer(mut client: &TcpStream, registry: &Registry) -> Result<(), Box<dyn Error>> {
    client.set_read_timeout(Some(Duration::from_secs(2)))?;
    let lines = BufReader::new(client.take(16_384)).lines().map_while(Result::ok);
    let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let (mut status, mut body) = ("404 Not Found", String::new());
    if request.first().is_some_and(|line| line.starts_with("GET /metrics ")) {
        prometheus_client::encoding::text::encode(&mut body, registry)?;
        status = "200 OK";
    }
    let headers = format!("Content-Type: {CONTENT_TYPE}\r\nContent-Length: {}", body.len());
    Ok(write!(client, "HTTP/1.1 {status}\r\n{headers}\r\nConnection: close\r\n\r\n{body}")?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let port = std::env::args().nth(1).map_or(Ok(9464), |port| port.parse())?;
    let gpu = Gpu::new()?;
    println!("{}", gpu.banner());

    let mut registry = Registry::default();
    tracing_subscriber::registry().with(gputime::prometheus_layer(&mut registry)).init();
    (0..10).try_for_each(|_| infer(&gpu))?;
    gputime::flush(Duration::from_secs(5));

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    println!("Serving http://{}/metrics", listener.local_addr()?);
    for client in listener.incoming() {
        if let Err(error) = answer(&client?, &registry) {
            eprintln!("a scrape failed: {error}");
        }
    }
    Ok(())
}
