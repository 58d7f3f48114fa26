//! Asks NVML what else may have shaped the times. It only reads.

/// What NVML saw while the samples were taken.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Conditions {
    /// Why the clocks were held down, if they were.
    pub throttled_by: Vec<&'static str>,
    /// The most other compute processes on the device at one time. `None` if NVML would not say.
    pub other_processes: Option<usize>,
}

pub(super) struct Watch {
    bus_id: Option<String>,
    seen: Option<Conditions>,
}

impl Watch {
    pub(super) fn new(bus_id: Option<String>) -> Self {
        // NVML is slow to start, and the device should not sit idle for that among the samples.
        let _ = bus_id.as_deref().and_then(read);
        Self { bus_id, seen: None }
    }

    pub(super) fn look(&mut self) {
        let Some(now) = self.bus_id.as_deref().and_then(read) else {
            return;
        };
        let seen = self.seen.get_or_insert_default();
        seen.other_processes = seen.other_processes.max(now.other_processes);
        seen.throttled_by.extend(now.throttled_by);
        seen.throttled_by.sort_unstable();
        seen.throttled_by.dedup();
    }

    pub(super) fn finish(self) -> Option<Conditions> {
        self.seen
    }
}

#[cfg(feature = "nvml")]
fn read(bus_id: &str) -> Option<Conditions> {
    use std::sync::LazyLock;

    use nvml_wrapper::Nvml;
    use nvml_wrapper::bitmasks::device::ThrottleReasons as Reasons;

    static NVML: LazyLock<Option<Nvml>> = LazyLock::new(|| Nvml::init().ok());
    // Clocks that are low because the device is idle, or was told so, are not throttled.
    let causes = [
        (Reasons::SW_POWER_CAP | Reasons::HW_POWER_BRAKE_SLOWDOWN, "power"),
        (Reasons::SW_THERMAL_SLOWDOWN | Reasons::HW_THERMAL_SLOWDOWN, "heat"),
        (Reasons::HW_SLOWDOWN, "a hardware slowdown"),
    ];
    let device = NVML.as_ref()?.device_by_pci_bus_id(bus_id).ok()?;
    let reasons = device.current_throttle_reasons().ok()?;
    let active = causes.into_iter().filter(|(flags, _)| reasons.bits() & flags.bits() != 0);
    // In a container NVML's process ids are not ours, so we count, and take one off for ourselves.
    let processes = device.running_compute_processes().ok();
    Some(Conditions {
        throttled_by: active.map(|(_, cause)| cause).collect(),
        other_processes: processes.and_then(|all| all.len().checked_sub(1)),
    })
}

#[cfg(not(feature = "nvml"))]
fn read(_: &str) -> Option<Conditions> {
    None
}
