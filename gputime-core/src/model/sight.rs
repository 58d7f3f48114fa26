//! What each engine can see. Code outside `engine/` asks this, and never which engine it is.
//!
//! Events and reports carry only the engine's name, so this is also where those names are kept.

/// What can be concluded from an engine's figures.
#[derive(Debug, PartialEq)]
pub(crate) struct Sight {
    /// As events and reports give it.
    pub(crate) name: &'static str,
    /// It sees every launch, copy and sync by itself. So the attribute's hooks have nothing to do,
    /// and a device with no work is idle.
    pub(crate) sees_all: bool,
    /// Some figures come from pairs of CUDA events, round only the work that the attribute saw.
    pub(crate) has_pairs: bool,
}

/// The engine of a report that has figures from several.
pub const MIXED: &str = "mixed";

impl Sight {
    /// That of the default engine, and of a benchmark.
    pub(crate) const OF_PAIRS: &Self = &Self { name: "events", sees_all: false, has_pairs: true };
    pub(crate) const OF_RECORDS: &Self = &Self { name: "cupti", sees_all: true, has_pairs: false };
    const OF_SEVERAL: &Self = &Self { name: MIXED, ..*Self::OF_PAIRS };
    const UNKNOWN: &Self = &Self { name: "", has_pairs: false, ..*Self::OF_PAIRS };

    /// Nothing is assumed of an engine from a later release.
    pub(crate) fn of(name: &str) -> &'static Self {
        let known = [Self::OF_PAIRS, Self::OF_RECORDS, Self::OF_SEVERAL];
        known.into_iter().find(|sight| sight.name == name).unwrap_or(Self::UNKNOWN)
    }
}
