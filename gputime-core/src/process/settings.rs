//! The process-wide settings, from code and from the environment.

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use tracing_subscriber::filter::Targets;

use crate::base::{warn, warn_once};
use crate::disk::Place;
use crate::engine::Engine;
use crate::runtime::Runtime;

/// Settings from one source. `None` leaves a setting as it is.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub(crate) enabled: Option<bool>,
    pub(crate) engine: Option<Engine>,
    pub(crate) sample: Option<NonZeroU32>,
    /// In percent.
    pub(crate) budget: Option<f64>,
    pub(crate) detach: Option<bool>,
    pub(crate) max_pending: Option<NonZeroU32>,
    pub(crate) group_by: Option<String>,
    pub(crate) spans: Option<String>,
    pub(crate) adopt: Option<bool>,
    pub(crate) memory: Option<bool>,
    pub(crate) cupti_path: Option<PathBuf>,
    pub(crate) split_graphs: Option<bool>,
    pub(crate) json: Option<Place>,
    pub(crate) trace: Option<Place>,
    pub(crate) slow: Option<Duration>,
}

impl Settings {
    /// They are read once, and a bad value is named then.
    pub(super) fn of_environment() -> &'static Self {
        static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
            let mut complaints = Vec::new();
            let settings = Settings::read(|name| std::env::var_os(name), &mut complaints);
            complaints.iter().for_each(|complaint| warn(format_args!("{complaint}")));
            settings
        });
        &SETTINGS
    }

    /// These settings, except where the environment speaks.
    pub(crate) fn under_environment(&self) -> Self {
        let (code, environment) = (self.clone(), Self::of_environment().clone());
        Self {
            // The variable is in force already, unless `set_enabled` has overridden it.
            enabled: code.enabled.filter(|_| environment.enabled.is_none()),
            engine: environment.engine.or(code.engine),
            sample: environment.sample.or(code.sample),
            budget: environment.budget.or(code.budget),
            detach: environment.detach.or(code.detach),
            max_pending: environment.max_pending.or(code.max_pending),
            group_by: environment.group_by.or(code.group_by),
            spans: environment.spans.or(code.spans),
            adopt: environment.adopt.or(code.adopt),
            memory: environment.memory.or(code.memory),
            cupti_path: environment.cupti_path.or(code.cupti_path),
            split_graphs: environment.split_graphs.or(code.split_graphs),
            json: environment.json.or(code.json),
            trace: environment.trace.or(code.trace),
            slow: environment.slow.or(code.slow),
        }
    }

    /// Puts these settings into force.
    pub(crate) fn store(&self, runtime: &Runtime) {
        let choice = &runtime.engines.choice;
        match self.budget {
            Some(percent) if !is_budget(percent) => {
                warn(format_args!("ignoring a budget of {percent}%: expected {BUDGETS}"))
            }
            Some(_) if choice.budget.get().is_none() && runtime.is_settled.load(Relaxed) => {
                warn(format_args!(
                    "ignoring the budget, since the engine has started: set it first, before any timed call"
                ))
            }
            percent => fix(&choice.budget, "the budget", percent.map(|it| it / 100.0).as_ref()),
        }
        match self.sample {
            Some(_) if runtime.budget().is_some() => {
                warn_once!("ignoring GPUTIME_SAMPLE: the budget decides how much is timed")
            }
            Some(sample) => runtime.sample.store(sample.get(), Relaxed),
            None => {}
        }
        runtime.hearers.has_files.fetch_or(self.json.is_some() || self.trace.is_some(), Relaxed);
        if let Some(detach) = self.detach {
            runtime.detach.store(detach, Relaxed);
        }
        if let Some(limit) = self.max_pending {
            runtime.queue.calls.set_limit(limit.get());
            runtime.queue.ops.set_limit(limit.get());
        }
        let spans = self.spans.as_deref().and_then(|text| {
            parse_targets(text).inspect_err(|complaint| warn(format_args!("{complaint}"))).ok()
        });
        fix(&runtime.spans, "the choice of spans", spans.as_ref());
        if spans.is_some() {
            runtime.engines.need_records("GPUTIME_SPANS");
        }
        if let Some(adopt) = self.adopt {
            runtime.adopts.store(adopt, Relaxed);
        }
        if self.adopt == Some(true) {
            runtime.engines.need_records("GPUTIME_ADOPT");
        }
        fix(&choice.memory, "whether memory is followed", self.memory.as_ref());
        fix(&choice.engine, "the engine", self.engine.as_ref());
        fix(&runtime.group_by, "the field to group by", self.group_by.as_ref());
        fix(&choice.cupti_path, "the path of CUPTI", self.cupti_path.as_ref());
        fix(&choice.split_graphs, "graph splitting", self.split_graphs.as_ref());
        if let Some(enabled) = self.enabled {
            runtime.set_enabled(enabled);
        }
    }

    fn read(variable: impl Fn(&str) -> Option<OsString>, complaints: &mut Vec<String>) -> Self {
        let mut source = Source { variable, complaints };
        Self {
            enabled: source.switch("GPUTIME"),
            engine: source.parsed("GPUTIME_ENGINE", Engine::WORDS, Engine::parse),
            sample: source.count("GPUTIME_SAMPLE"),
            budget: source.parsed("GPUTIME_BUDGET", BUDGETS, |text| {
                text.strip_suffix('%')?.trim().parse().ok().filter(|percent| is_budget(*percent))
            }),
            detach: source.switch("GPUTIME_DETACH"),
            max_pending: source.count("GPUTIME_MAX_PENDING"),
            group_by: source.text("GPUTIME_GROUP_BY"),
            spans: source.targets("GPUTIME_SPANS"),
            adopt: source.switch("GPUTIME_ADOPT"),
            memory: source.switch("GPUTIME_MEMORY"),
            cupti_path: source.path("GPUTIME_CUPTI"),
            split_graphs: source.switch("GPUTIME_SPLIT_GRAPHS"),
            json: source.path("GPUTIME_JSON").as_deref().map(Place::new),
            trace: source.path("GPUTIME_TRACE").as_deref().map(Place::new),
            slow: source.parsed("GPUTIME_SLOW", "a duration with its unit, as in 50ms", |text| {
                humantime::parse_duration(text).ok()
            }),
        }
    }
}

/// The sign is needed, because `0.01` could mean 1% as well as 0.01%.
const BUDGETS: &str = "a percentage from 0.001% to 100%, with its sign";

fn is_budget(percent: f64) -> bool {
    (0.001..=100.0).contains(&percent)
}

/// Sets a setting that cannot change once it is set or used.
fn fix<T: Clone + PartialEq>(cell: &OnceLock<T>, what: &str, value: Option<&T>) {
    if value.is_some_and(|value| cell.get_or_init(|| value.clone()) != value) {
        warn(format_args!("{what} is already fixed: choose it once, before the first timed call"));
    }
}

/// `Targets` would take a space for a part of a name.
fn parse_targets(text: &str) -> Result<Targets, String> {
    let bare: String = text.split_whitespace().collect();
    bare.trim_matches(',').parse().map_err(|error| {
        format!(
            "ignoring GPUTIME_SPANS={text:?}: expected targets and levels, as in \
             candle_transformers,my_app=debug ({error})"
        )
    })
}

struct Source<'a, F> {
    variable: F,
    complaints: &'a mut Vec<String>,
}

impl<F: Fn(&str) -> Option<OsString>> Source<'_, F> {
    fn text(&self, name: &str) -> Option<String> {
        let text = (self.variable)(name)?.to_string_lossy().trim().to_owned();
        (!text.is_empty()).then_some(text)
    }

    fn path(&self, name: &str) -> Option<PathBuf> {
        match (self.variable)(name)?.into_string() {
            Ok(_) => self.text(name).map(PathBuf::from),
            Err(not_unicode) => Some(not_unicode.into()),
        }
    }

    fn parsed<T>(&mut self, name: &str, allowed: &str, parse: fn(&str) -> Option<T>) -> Option<T> {
        let text = self.text(name)?;
        let value = parse(&text.to_lowercase());
        if value.is_none() {
            self.complaints.push(format!("ignoring {name}={text:?}: expected {allowed}"));
        }
        value
    }

    fn targets(&mut self, name: &str) -> Option<String> {
        let text = self.text(name)?;
        parse_targets(&text).map(|_| text).map_err(|complaint| self.complaints.push(complaint)).ok()
    }

    fn switch(&mut self, name: &str) -> Option<bool> {
        self.parsed(name, "on or off", |word| match word {
            "on" | "1" | "true" | "yes" => Some(true),
            "off" | "0" | "false" | "no" => Some(false),
            _ => None,
        })
    }

    fn count(&mut self, name: &str) -> Option<NonZeroU32> {
        self.parsed(name, "a whole number from 1 to 4294967295", |word| word.parse().ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> (Settings, Vec<String>) {
        let lookup =
            |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, v)| v.into());
        let mut complaints = Vec::new();
        (Settings::read(lookup, &mut complaints), complaints)
    }

    #[test]
    fn case_and_surrounding_spaces_do_not_matter() {
        let (settings, complaints) = read(&[
            ("GPUTIME", " OFF "),
            ("GPUTIME_ENGINE", "Cupti\n"),
            ("GPUTIME_SAMPLE", " 64"),
            ("GPUTIME_JSON", " Out File.json "),
            ("GPUTIME_TRACE", "  "),
        ]);
        assert_eq!(complaints, [""; 0]);
        assert_eq!(settings.enabled, Some(false));
        assert_eq!(settings.engine, Some(Engine::Cupti));
        assert_eq!(settings.sample, NonZeroU32::new(64));
        assert!(settings.json.unwrap().path().ends_with("Out File.json"));
        assert!(settings.trace.is_none());
    }

    #[test]
    fn a_bad_value_is_named_and_ignored() {
        let (settings, complaints) = read(&[("GPUTIME", "maybe"), ("GPUTIME_SAMPLE", "0")]);
        assert_eq!((settings.enabled, settings.sample), (None, None));
        assert_eq!(complaints[0], r#"ignoring GPUTIME="maybe": expected on or off"#);
        assert_eq!(complaints.len(), 2);
    }
}
