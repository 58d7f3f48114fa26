//! Names a timed function, and the paths by which it is called.

mod draws;
mod path;
mod spans;
mod trail;

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use self::draws::Draws;
pub(crate) use self::path::{Path, Paths, Steps};
pub(crate) use self::spans::{KnownSites, SpanSites};
pub(crate) use self::trail::Trail;
use crate::base::text::unqualified;
use crate::model::schema::{CallEvent, DroppedEvent, EventSite, PATH_SEPARATOR, SkippedEvent};

/// Whether a site is a whole function or a named part of one.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// Its name replaces the function's.
    Function,
    /// Its name follows the function's.
    Part,
}

/// The static data of one timed function.
pub struct Site {
    pub(crate) name: &'static str,
    module: &'static str,
    extent: Extent,
    /// The type name of an item inside the function. The attribute cannot see the `impl` round a
    /// method, but the compiler can.
    marker: fn() -> &'static str,
    id: OnceLock<String>,
    pub(crate) draws: Draws,
    /// It is a span of the program's own, round a function that has the attribute too.
    pub(crate) has_twin: AtomicBool,
    pub(crate) calls: EventSite<CallEvent>,
    pub(crate) drops: EventSite<DroppedEvent>,
    pub(crate) skips: EventSite<SkippedEvent>,
}

impl Site {
    /// Used by `site!`.
    pub const fn new(
        extent: Extent,
        name: &'static str,
        module: &'static str,
        marker: fn() -> &'static str,
    ) -> Self {
        Self {
            name,
            module,
            extent,
            marker,
            id: OnceLock::new(),
            draws: Draws::new(),
            has_twin: AtomicBool::new(false),
            calls: EventSite::new(),
            drops: EventSite::new(),
            skips: EventSite::new(),
        }
    }

    /// Module, type and name.
    pub(crate) fn id(&self) -> &str {
        self.id.get_or_init(|| id(self.extent, self.name, self.module, (self.marker)()))
    }

    /// Whether both are written in one function.
    pub(crate) fn is_beside(&self, other: &Self) -> bool {
        let function = |site: &Self| {
            let scope = (site.marker)().split("::__gputime").next();
            scope.map(|scope| scope.trim_end_matches("::{{closure}}"))
        };
        function(self) == function(other)
    }
}

fn id(extent: Extent, name: &str, module: &str, marker: &str) -> String {
    let marker = marker.replace("::{{closure}}", "");
    let function = marker.split("::__gputime").next().unwrap_or_default();
    let scope = match extent {
        Extent::Function => function.rsplit_once("::").map_or("", |(scope, _)| scope),
        Extent::Part => function,
    };
    let scope = scope.strip_prefix(module).map_or(scope, |rest| rest.trim_start_matches("::"));
    let parts = [module, &tidy(scope), name];
    let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
    parts.join("::").replace(PATH_SEPARATOR, ",")
}

/// Writes the scope of a method as `Type` or `<Type as Trait>`, wherever its `impl` stands.
fn tidy(scope: &str) -> String {
    let (head, tail) = scope.rfind('>').map_or(("", scope), |end| scope.split_at(end + 1));
    let mut head = unqualified(head);
    if let Some(inner) = head.strip_prefix("<impl ").and_then(|rest| rest.strip_suffix('>')) {
        head = match inner.split_once(" for ") {
            Some((implemented, ty)) => format!("<{ty} as {implemented}>"),
            None => inner.to_owned(),
        };
    }
    for placeholder in ["'_, ", "<_, _, _>", "<_, _>", "<_>", "<'_>"] {
        head = head.replace(placeholder, "");
    }
    head + tail
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_module_type_and_name() {
        let cases = [
            ("app::m::run", "app::m::run"),
            ("app::m::run::{{closure}}", "app::m::run"),
            ("app::m::Net<_>::run", "app::m::Net::run"),
            ("app::m::Net<f32>::run", "app::m::Net<f32>::run"),
            ("app::m::<impl app::Net>::run", "app::m::Net::run"),
            ("<app::m::Net as nn::Module>::run", "app::m::<Net as Module>::run"),
            ("app::m::<impl nn::Module for app::Net<'_>>::run", "app::m::<Net as Module>::run"),
            ("app::m::main::Local::run", "app::m::main::Local::run"),
        ];
        for (function, expected) in cases {
            let marker = format!("{function}::__gputime_marker");
            assert_eq!(id(Extent::Function, "run", "app::m", &marker), expected);
        }
        assert_eq!(id(Extent::Part, "a;b", "app", "app::f::__gputime_marker"), "app::f::a,b");
    }
}
