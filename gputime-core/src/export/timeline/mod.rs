//! Streams calls and operations to a file in the Chrome trace format, which Perfetto opens.

mod file;
mod lane;
mod layout;
mod record;

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};

use tracing::Subscriber;
use tracing_subscriber::layer::{Context, Layer};

use self::file::ArrayFile;
use self::layout::Layout;
use crate::base::{lock, warn};
use crate::model::schema::Event;
use crate::sys;

/// `GPUTIME_TRACE` gives every layer the same path, and two writers would ruin the file.
static TRACES: Mutex<Vec<(PathBuf, Weak<Mutex<Trace>>)>> = Mutex::new(Vec::new());

/// The layer, still without its filter. With no file it does nothing.
#[derive(Clone)]
pub(crate) struct Timeline(Option<Arc<Mutex<Trace>>>);

impl Timeline {
    pub(crate) fn new(path: Option<PathBuf>) -> Self {
        Self(path.map(|path| {
            let path = std::path::absolute(&path).unwrap_or(path);
            let mut traces = lock(&TRACES);
            traces.retain(|(_, trace)| trace.strong_count() > 0);
            let known = traces.iter().find(|(known, _)| *known == path);
            known.and_then(|(_, trace)| trace.upgrade()).unwrap_or_else(|| {
                let trace = Arc::new(Mutex::new(Trace::new(path.clone())));
                traces.push((path, Arc::downgrade(&trace)));
                trace
            })
        }))
    }

    /// Begins the file now, so that a bad path is reported at once and no old trace is left in it.
    pub(crate) fn open(&self) {
        if let Some(mut trace) = self.0.as_deref().map(lock) {
            // Opening a pipe waits for its reader, which is for the collector to do, not the program.
            let may_block = trace.path.exists() && !trace.path.is_file();
            if !may_block && trace.file.is_none() && !trace.failed {
                trace.write();
            }
        }
    }
}

impl<S: Subscriber> Layer<S> for Timeline {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        if let Some(trace) = &self.0 {
            Event::read(event, |event| lock(trace).add(event));
        }
    }
}

struct Trace {
    path: PathBuf,
    layout: Layout,
    file: Option<ArrayFile>,
    failed: bool,
}

impl Trace {
    fn new(path: PathBuf) -> Self {
        Self { path, layout: Layout::new(sys::unix_time(sys::now())), file: None, failed: false }
    }

    fn add(&mut self, event: Event<'_>) {
        if self.failed {
            return;
        }
        match event {
            Event::Call(call) => self.layout.add_call(call),
            Event::Op(op) => self.layout.add_op(op),
            Event::Skipped(skipped) => self.layout.add_skipped(skipped),
            Event::Window(window) => self.layout.add_window(window),
            Event::Memory(memory) => self.layout.add_memory(memory),
            Event::Dropped(_) | Event::Cost(_) | Event::Held(_) => return,
        }
        self.write();
    }

    fn write(&mut self) {
        if let Err(error) = self.try_write() {
            warn(format_args!("cannot write the timeline to {:?}: {error}", self.path));
            (self.failed, self.file) = (true, None);
        }
        self.layout.records.text.clear();
    }

    fn try_write(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            unopened => unopened.insert(ArrayFile::create(&self.path)?),
        };
        file.append(&mut self.layout.records.text)
    }
}
