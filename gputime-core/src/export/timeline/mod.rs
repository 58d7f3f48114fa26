//! Streams calls and operations to a file in the Chrome trace format, which Perfetto opens.

mod file;
mod lane;
mod layout;
mod record;
mod trees;

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tracing::Subscriber;
use tracing_subscriber::layer::{Context, Layer};

use self::file::ArrayFile;
use self::layout::Layout;
use self::trees::{Held, Trees};
use crate::base::units::Bytes;
use crate::base::{lock, warn};
use crate::disk::{Claim, Files, Place};
use crate::model::schema::Event;
use crate::sys;

/// How long the set-up waits for the file to be begun.
const PATIENCE: Duration = Duration::from_secs(3);
/// The most that a file of slow calls grows to.
const MOST_SLOW_BYTES: u64 = 256 << 20;

static TRACES: Files<Trace> = Files::new();

/// The layer, still without its filter. With no file it does nothing.
#[derive(Clone)]
pub(crate) struct Timeline(Option<Arc<Mutex<Trace>>>);

impl Timeline {
    /// With `slow`, it keeps only the outermost calls that take longer, and all that is under them.
    pub(crate) fn new(place: Option<Place>, slow: Option<Duration>) -> Self {
        let trees = slow.map(|slow| Trees::new(slow.as_nanos().try_into().unwrap_or(u64::MAX)));
        Self(place.map(|place| TRACES.writer(place, |place| Trace::new(place, trees))))
    }

    pub(crate) fn is_any_open() -> bool {
        TRACES.has_any()
    }

    /// Begins the file now, so that a bad path is reported at once and no old trace is left in it.
    pub(crate) fn open(&self, is_timing: bool) {
        let Some(trace) = self.0.clone() else {
            return;
        };
        sys::apart(PATIENCE, move || {
            let mut trace = lock(&trace);
            let path = trace.claim.path();
            // A pipe's reader may come later.
            let is_due = path.is_file() || is_timing && !path.exists();
            if is_due && trace.file.is_none() && !trace.failed {
                trace.write();
            }
        });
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
    place: Place,
    claim: Claim,
    /// The process that set it up, until the first event. A fork can come only before that.
    maker: Option<u32>,
    layout: Layout,
    trees: Option<Trees>,
    /// How many more bytes the file may take.
    room: u64,
    file: Option<ArrayFile>,
    failed: bool,
}

impl Trace {
    fn new(place: Place, trees: Option<Trees>) -> Self {
        Self {
            room: if trees.is_some() { MOST_SLOW_BYTES } else { u64::MAX },
            trees,
            claim: Claim::new(place.path()),
            place,
            maker: Some(std::process::id()),
            layout: Layout::new(sys::unix_time(sys::now())),
            file: None,
            failed: false,
        }
    }

    fn add(&mut self, event: Event<'_>) {
        if self.maker.take().is_some_and(|maker| maker != std::process::id()) {
            let layout = Layout::new(self.layout.origin);
            *self =
                Self { maker: None, layout, ..Self::new(self.place.clone(), self.trees.take()) };
        }
        if self.failed {
            return;
        }
        let layout = &mut self.layout;
        match (event, &mut self.trees) {
            (Event::Op(op), Some(trees)) => return trees.add_op(op),
            (Event::Call(call), Some(trees)) => {
                let Some(tree) = trees.add_call(call) else {
                    return;
                };
                for slice in tree.slices {
                    match slice {
                        Held::Op(op) => layout.add_op(&op),
                        Held::Call(callee) => layout.add_call(&callee, false),
                    }
                }
                layout.add_call(call, tree.is_cut);
            }
            (Event::Call(call), None) => layout.add_call(call, false),
            (Event::Op(op), None) => layout.add_op(op),
            (Event::Skipped(skipped), None) => layout.add_skipped(skipped),
            (Event::Window(window), None) => layout.add_window(window),
            (Event::Memory(memory), None) => layout.add_memory(memory),
            _ => return,
        }
        self.write();
    }

    fn write(&mut self) {
        if let Err(error) = self.try_write() {
            warn(format_args!("cannot write the timeline to {:?}: {error}", self.claim.path()));
            (self.failed, self.trees) = (true, None);
            self.file = None;
        }
        self.layout.records.text.clear();
    }

    fn try_write(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            unopened => unopened.insert(ArrayFile::create(&mut self.claim)?),
        };
        let text = &mut self.layout.records.text;
        self.room = self.room.checked_sub(text.len() as u64).ok_or_else(|| {
            let most = Bytes(MOST_SLOW_BYTES);
            io::Error::other(format!(
                "it has all the slow calls that fit in {most}. Raise GPUTIME_SLOW"
            ))
        })?;
        file.append(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::schema::CallEvent;

    #[test]
    fn a_file_of_slow_calls_stops_at_its_cap_after_a_whole_tree() {
        let path = std::env::temp_dir().join("gputime-capped-%p.json");
        let mut trace =
            Trace { room: 10_000, ..Trace::new(Place::new(&path), Some(Trees::new(0))) };
        let call = CallEvent { start_ns: trace.layout.origin, total_ns: 1, ..CallEvent::default() };
        for id in 0..100 {
            let callee = CallEvent { id: 1000, parent_id: Some(id), ..call.clone() };
            (0..6).for_each(|_| trace.add(Event::Call(&callee)));
            trace.add(Event::Call(&CallEvent { id, ..call.clone() }));
        }
        let text = std::fs::read(trace.claim.path()).unwrap();
        std::fs::remove_file(trace.claim.path()).unwrap();
        let records: Vec<serde_json::Value> = serde_json::from_slice(&text).unwrap();
        assert!((8_000..10_010).contains(&text.len()) && records.len() % 7 == 1);
    }
}
