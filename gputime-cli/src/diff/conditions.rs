//! What, besides the code, may make two runs differ.

use std::collections::BTreeSet;

use gputime_core::internal::counted;
use gputime_core::{OpKind, Report};

use crate::input::CUT_SHORT;

pub(super) fn warnings(old: &Report, new: &Report) -> Vec<String> {
    let mut warnings = Vec::new();
    let mut compare = |what: &str, describe: fn(&Report) -> Option<String>| {
        if let Some((old, new)) = describe(old).zip(describe(new)).filter(|(old, new)| old != new) {
            warnings.push(format!("the {what} differs: {old} in the old run, {new} in the new"));
        }
    };
    compare("device", devices);
    compare("engine", |report| Some(report.engine.clone()));
    compare("calibration", calibration);
    for (which, report, other) in [("old", old, new), ("new", new, old)] {
        if report.operations.is_none() && other.operations.is_some() {
            warnings.push(format!(
                "the {which} run has no operation events, so its device and calibration are unknown"
            ));
        }
        if report.ended() == Some(false) {
            warnings.push(format!("the {which} run {CUT_SHORT}"));
        }
        if report.pending > 0 {
            let calls = counted(report.pending, "call");
            warnings.push(format!("the {which} run had {calls} pending, and not counted"));
        }
    }
    warnings
}

fn devices(report: &Report) -> Option<String> {
    let names: BTreeSet<_> = report.devices.iter().map(|device| device.name.as_str()).collect();
    (!names.is_empty()).then(|| Vec::from_iter(names).join(" and "))
}

/// Only the events engine has a bias to take off.
fn calibration(report: &Report) -> Option<String> {
    let operations = report.operations.as_ref().filter(|_| report.is_by_events())?;
    let kernels = operations.iter().filter(|op| op.kind == OpKind::Kernel);
    let calibrated = kernels.map(|op| op.calibrated).max()?;
    Some(if calibrated { "calibrated" } else { "not calibrated" }.to_owned())
}
