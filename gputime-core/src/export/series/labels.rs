//! The label sets in use, each built once.

use crate::base::capped::{Capped, OTHER};
use crate::base::text::printable;
use crate::model::report::UNTIMED;
use crate::model::schema::function_of;

/// Pairs of a function and a device. Later ones share one pair, labelled [`OTHER`].
const MOST_PAIRS: usize = 512;

pub(in crate::export) type Labels = Vec<(&'static str, String)>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Device {
    None,
    One(u64),
    Several,
    Other,
}

#[derive(Default)]
pub(super) struct LabelSets(Capped<Device, Labels, MOST_PAIRS>);

impl LabelSets {
    /// For the function at the end of `path`, which is empty outside any.
    pub(super) fn of(&mut self, path: &str, device: Device) -> &Labels {
        let function = if path.is_empty() { UNTIMED } else { function_of(path) };
        let index = self.0.find(function, device, Device::Other, |function, device| {
            let device = match device {
                Device::None => "none".to_owned(),
                Device::One(ordinal) => ordinal.to_string(),
                Device::Several => "several".to_owned(),
                Device::Other => OTHER.to_owned(),
            };
            vec![("function", printable(function)), ("device", device)]
        });
        &self.0.rows[index]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn label_sets_are_capped() {
        let mut sets = LabelSets::default();
        (0..5000).for_each(|n| _ = sets.of(&format!("f{}", n / 4), Device::One(n % 4)));
        assert_eq!(sets.0.rows.len(), MOST_PAIRS + 1);
        assert_eq!(sets.of("new", Device::None)[0].1, OTHER);
        assert_eq!(sets.of("f0", Device::One(1))[0].1, "f0");
    }
}
