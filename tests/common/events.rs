//! A layer that keeps gputime's events, as a user's own layer would see them.

use std::sync::{Arc, Mutex};

use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

#[derive(Clone, Debug, Default)]
pub struct Fields(pub Map<String, Value>);

impl Fields {
    pub fn number(&self, name: &str) -> Option<u64> {
        self.0.get(name)?.as_u64()
    }

    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).and_then(Value::as_str).unwrap_or_default()
    }
}

impl Visit for Fields {
    fn record_i64(&mut self, field: &Field, value: i64) {
        self.0.insert(field.name().to_owned(), value.into());
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().to_owned(), value.into());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

/// Each event also gets the fields `target` and `level`.
#[derive(Clone, Default)]
pub struct Events(Arc<Mutex<Vec<Fields>>>);

impl Events {
    pub fn calls(&self, name: &str) -> Vec<Fields> {
        self.matching(|event| event.text("gputime") == "call" && event.text("name") == name)
    }

    /// The operations of timed calls, in the order in which they were enqueued.
    pub fn ops(&self) -> Vec<Fields> {
        let mut ops =
            self.matching(|event| event.text("gputime") == "op" && !event.text("path").is_empty());
        ops.sort_by_key(|op| op.number("enqueue_ns"));
        ops
    }

    /// Whom each kernel of a timed call went to, as in `outer/inner`, in the order of their launches.
    pub fn owners(&self) -> Vec<String> {
        let mut kernels = self.ops();
        kernels.retain(|op| op.text("kind") == "kernel");
        // The nodes of a replay are enqueued together.
        kernels.sort_by_key(|op| (op.number("enqueue_ns"), op.number("start_ns")));
        kernels.iter().map(|op| short_path(op.text("path").split(';'))).collect()
    }

    pub fn windows(&self) -> Vec<Fields> {
        self.matching(|event| event.text("gputime") == "window")
    }

    pub fn matching(&self, wanted: impl Fn(&Fields) -> bool) -> Vec<Fields> {
        self.0.lock().unwrap().iter().filter(|event| wanted(event)).cloned().collect()
    }
}

impl<S: Subscriber> Layer<S> for Events {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        fields.0.insert("target".to_owned(), event.metadata().target().into());
        fields.0.insert("level".to_owned(), event.metadata().level().as_str().into());
        self.0.lock().unwrap().push(fields);
    }
}

pub fn short_path<'a>(ids: impl Iterator<Item = &'a str>) -> String {
    ids.map(|id| id.rsplit("::").next().unwrap()).collect::<Vec<_>>().join("/")
}
