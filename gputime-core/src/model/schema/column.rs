//! Maps the fields of a struct to the fields of an event, and back.

use std::borrow::Cow;
use std::fmt::Display;

use scoped_tls::ScopedKey;
use tracing::field::Value;

use super::{OpKind, Quality};

/// The value of one field. Numbers are `i64`, because OpenTelemetry turns `u64` into text.
#[derive(Clone, Copy, Debug)]
pub enum Scalar<'a> {
    /// A count or a time.
    Number(i64),
    /// A name or a word.
    Text(&'a str),
    /// A flag.
    Flag(bool),
}

/// What a reader of a log must ask of a field.
#[derive(Clone, Copy)]
pub struct FieldRule {
    /// The field's name.
    pub name: &'static str,
    /// It is a time or a count, and so must be a whole number of zero or more.
    pub is_figure: bool,
    /// A missing field reads as zero, which for this one would give a wrong figure.
    pub is_needed: bool,
}

impl FieldRule {
    pub(super) const fn needed(self) -> Self {
        Self { is_needed: true, ..self }
    }

    /// It only tells things apart, and a log may have a field of its own by that name.
    pub(super) const fn id(self) -> Self {
        Self { is_figure: false, ..self }
    }
}

/// An event as a struct. It displays as the event's message.
pub trait Schema: Display + Default + 'static {
    /// The value of the marker field.
    const KIND: &'static str;
    /// The name in the event's metadata.
    const NAME: &'static str;
    /// The names of the event's fields, in order.
    const FIELDS: &'static [&'static str];
    /// One for each field of the struct.
    const RULES: &'static [FieldRule];

    /// The event that this thread is sending, and the address of its metadata. Our own layers read
    /// it here, because to visit its fields would double the collector's work.
    fn in_flight() -> &'static ScopedKey<(usize, Self)>;

    /// Calls `send` with a value for each of `FIELDS`.
    fn with_values(&self, send: impl FnOnce(&[Option<&dyn Value>]));
    /// Sets a field. An unknown name or a value of the wrong type is passed over.
    fn set(&mut self, field: &str, value: Scalar<'_>);
}

pub(super) trait Column {
    const IS_NUMBER: bool = false;
    /// A `None` records nothing, and so leaves the field out of the event.
    fn get(&self) -> impl Value;
    fn set(&mut self, value: Scalar<'_>);
}

/// The sender keeps every number below 2⁶³.
impl Column for Option<u64> {
    const IS_NUMBER: bool = true;

    fn get(&self) -> impl Value {
        self.map(u64::cast_signed)
    }

    fn set(&mut self, value: Scalar<'_>) {
        if let Scalar::Number(number) = value {
            *self = number.try_into().ok();
        }
    }
}

impl Column for u64 {
    const IS_NUMBER: bool = true;

    fn get(&self) -> impl Value {
        self.cast_signed()
    }

    fn set(&mut self, value: Scalar<'_>) {
        if let Scalar::Number(number) = value {
            *self = number.try_into().unwrap_or(0);
        }
    }
}

impl Column for bool {
    fn get(&self) -> impl Value {
        self.then_some(true)
    }

    fn set(&mut self, value: Scalar<'_>) {
        *self = matches!(value, Scalar::Flag(true));
    }
}

/// Borrowed on the way out, and owned on the way in.
pub(super) type Text = Cow<'static, str>;

impl Column for Text {
    fn get(&self) -> impl Value {
        (!self.is_empty()).then_some(&**self)
    }

    fn set(&mut self, value: Scalar<'_>) {
        if let Scalar::Text(text) = value {
            *self = text.to_owned().into();
        }
    }
}

macro_rules! word_column {
    ($($word:ty),*) => {$(
        impl Column for Option<$word> {
            fn get(&self) -> impl Value {
                self.map(<$word>::as_str)
            }

            fn set(&mut self, value: Scalar<'_>) {
                if let Scalar::Text(text) = value {
                    *self = Some(<$word>::parse(text));
                }
            }
        }
    )*};
}
word_column!(OpKind, Quality);

/// Defines a struct and its [`Schema`], so that the two cannot drift apart. `as` names a method of
/// [`FieldRule`].
macro_rules! schema {
    ($(#[$doc:meta])* $name:ident = $kind:literal { $($(#[$field_doc:meta])* $field:ident: $ty:ty $(as $rule:ident)?,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $ty,)*
        }

        impl Schema for $name {
            const KIND: &'static str = $kind;
            const NAME: &'static str = concat!("gputime.", $kind);
            const FIELDS: &'static [&'static str] = &["message", MARKER, $(stringify!($field)),*];
            const RULES: &'static [FieldRule] = &[$(
                FieldRule { name: stringify!($field), is_figure: <$ty>::IS_NUMBER, is_needed: false }
                    $(.$rule())?
            ),*];

            fn in_flight() -> &'static ScopedKey<(usize, Self)> {
                scoped_tls::scoped_thread_local!(static IN_FLIGHT: (usize, $name));
                &IN_FLIGHT
            }

            fn with_values(&self, send: impl FnOnce(&[Option<&dyn tracing::field::Value>])) {
                send(&[
                    Some(&format_args!("{self}")),
                    Some(&$kind),
                    $(Some(&Column::get(&self.$field)),)*
                ]);
            }

            fn set(&mut self, field: &str, value: Scalar<'_>) {
                match field {
                    $(stringify!($field) => Column::set(&mut self.$field, value),)*
                    _ => {}
                }
            }
        }
    };
}
pub(super) use schema;
