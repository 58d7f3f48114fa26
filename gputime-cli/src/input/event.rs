//! From the fields of an event to its struct.

use gputime_core::internal::{
    CallEvent, CostEvent, DroppedEvent, Event, FieldRule, HeldEvent, MemoryEvent, OpEvent, Scalar,
    Schema, SkippedEvent, WindowEvent,
};

/// Turns the fields in a log back into structs.
#[derive(Default)]
pub(super) struct EventReader {
    call: CallEvent,
    op: OpEvent,
    dropped: DroppedEvent,
    skipped: SkippedEvent,
    cost: CostEvent,
    window: WindowEvent,
    held: HeldEvent,
    memory: MemoryEvent,
}

impl EventReader {
    /// The kinds of event, each with the rules for its fields.
    pub(super) const KINDS: [(&str, &[FieldRule]); 8] = [
        (CallEvent::KIND, CallEvent::RULES),
        (OpEvent::KIND, OpEvent::RULES),
        (DroppedEvent::KIND, DroppedEvent::RULES),
        (SkippedEvent::KIND, SkippedEvent::RULES),
        (CostEvent::KIND, CostEvent::RULES),
        (WindowEvent::KIND, WindowEvent::RULES),
        (HeldEvent::KIND, HeldEvent::RULES),
        (MemoryEvent::KIND, MemoryEvent::RULES),
    ];

    /// Reads an event from a log. `kind` is the value of its marker field.
    pub(super) fn read_fields<'f>(
        &mut self,
        kind: &str,
        fields: impl Iterator<Item = (&'f str, Scalar<'f>)>,
    ) -> Option<Event<'_>> {
        fn fill<'a, 'f, S: Schema>(
            target: &'a mut S,
            fields: impl Iterator<Item = (&'f str, Scalar<'f>)>,
        ) -> &'a S {
            *target = S::default();
            fields.for_each(|(name, value)| target.set(name, value));
            target
        }
        match kind {
            CallEvent::KIND => Some(Event::Call(fill(&mut self.call, fields))),
            OpEvent::KIND => Some(Event::Op(fill(&mut self.op, fields))),
            DroppedEvent::KIND => Some(Event::Dropped(fill(&mut self.dropped, fields))),
            SkippedEvent::KIND => Some(Event::Skipped(fill(&mut self.skipped, fields))),
            CostEvent::KIND => Some(Event::Cost(fill(&mut self.cost, fields))),
            WindowEvent::KIND => Some(Event::Window(fill(&mut self.window, fields))),
            HeldEvent::KIND => Some(Event::Held(fill(&mut self.held, fields))),
            MemoryEvent::KIND => Some(Event::Memory(fill(&mut self.memory, fields))),
            _ => None,
        }
    }
}
