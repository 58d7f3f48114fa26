//! A layer that keeps the reading of each timed operation.

use std::sync::Mutex;

use tracing::field::{Field, Visit};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

use crate::support::flush;

static READINGS: Mutex<Vec<Reading>> = Mutex::new(Vec::new());

/// Times are in microseconds.
#[derive(Default)]
pub struct Reading {
    pub gpu: f64,
    /// The time between its events, if it had any.
    pub raw: Option<f64>,
    /// The function that launched it.
    pub path: String,
    doubt: f64,
    is_timed: bool,
}

impl Reading {
    pub fn is_measured(&self) -> bool {
        self.doubt <= self.gpu / 100.0
    }
}

impl Visit for Reading {
    fn record_i64(&mut self, field: &Field, value: i64) {
        let micros = value as f64 / 1e3;
        match field.name() {
            "gpu_ns" => self.gpu = micros,
            "raw_ns" => self.raw = Some(micros),
            "doubt_ns" => self.doubt = micros,
            "call_id" => self.is_timed = true,
            _ => {}
        }
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() == "path" {
            self.path = value.to_owned();
        }
    }

    fn record_debug(&mut self, _: &Field, _: &dyn std::fmt::Debug) {}
}

struct Keep;

impl<S: tracing::Subscriber> Layer<S> for Keep {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let mut reading = Reading::default();
        event.record(&mut reading);
        READINGS.lock().unwrap().extend(reading.is_timed.then_some(reading));
    }
}

pub fn keep() {
    tracing_subscriber::registry().with(Keep).init();
}

/// Those since the last time, once all work has finished.
pub fn take() -> Vec<Reading> {
    flush();
    std::mem::take(&mut READINGS.lock().unwrap())
}
