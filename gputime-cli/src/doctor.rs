//! `gputime doctor`: what a timed program would find on this machine.

use gputime_core::internal::{DeviceFacts, Survey, cupti_flaw, find_cupti, printable};

const HOST_ONLY: &str = "Programs are timed on the host only.";

type Findings = Vec<(String, String)>;

pub fn findings() -> String {
    let mut found = vec![("gputime".to_owned(), env!("CARGO_PKG_VERSION").to_owned())];
    match Survey::take() {
        Ok(survey) => examine(survey, &mut found),
        Err(why) => found.push((
            "driver".to_owned(),
            format!(
                "not found ({why}). {HOST_ONLY} Install NVIDIA's driver, or give the container a GPU."
            ),
        )),
    }
    let cupti = match find_cupti() {
        Ok((place, version)) => {
            let flaw = cupti_flaw(version).map(|flaw| format!(". {flaw}.")).unwrap_or_default();
            format!("API version {version}, from {place}{flaw}")
        }
        Err(why) => format!("{why}. Only GPUTIME_ENGINE=cupti needs it."),
    };
    found.push(("CUPTI".to_owned(), cupti));
    let mut settings: Vec<_> = std::env::vars_os()
        .map(|(name, value)| format!("{}={}", name.display(), value.display()))
        .filter(|set| set.starts_with("GPUTIME") || set.starts_with("CUDA_VISIBLE_DEVICES="))
        .collect();
    settings.sort();
    found.extend(settings.into_iter().map(|setting| ("setting".to_owned(), setting)));
    found.iter().map(|(topic, text)| format!("{topic:9}{}\n", printable(text))).collect()
}

fn examine(Survey { place, is_stub, version, devices }: Survey, found: &mut Findings) {
    let driver = match version {
        _ if is_stub => {
            let text = format!(
                "{place} is the toolkit's stub, which is for linking only. {HOST_ONLY} Take its \
                 folder off LD_LIBRARY_PATH."
            );
            return found.push(("driver".to_owned(), text));
        }
        Ok(version) => {
            let age = match version {
                ..12_000 => {
                    ". Before 12.0, kernels are named by source text, and a device reset cannot be \
                     detected."
                }
                _ => "",
            };
            format!("CUDA {}.{}, from {place}{age}", version / 1000, version % 1000 / 10)
        }
        Err(why) => format!("{place} gives no version: {why}"),
    };
    found.push(("driver".to_owned(), driver));
    match devices {
        Ok(devices) if devices.is_empty() => found.push((
            "devices".to_owned(),
            format!("none. {HOST_ONLY} Check CUDA_VISIBLE_DEVICES, and `nvidia-smi`."),
        )),
        Ok(devices) => found.extend(devices.into_iter().enumerate().map(|(ordinal, device)| {
            (format!("GPU {ordinal}"), device.map_or_else(|why| why, describe))
        })),
        Err(why) => found.push((
            "devices".to_owned(),
            format!("the driver did not start: {why}. Check `nvidia-smi`."),
        )),
    }
}

fn describe(DeviceFacts { name, bytes, capability: (major, minor) }: DeviceFacts) -> String {
    let gib = bytes as f64 / f64::from(1 << 30);
    format!("{name}, {gib:.1} GiB, compute capability {major}.{minor}")
}
