//! Decodes activity records. The offsets are those of cupti_activity.h, from CUDA 12.0 to 13.5.

use crate::model::schema::OpKind;

pub(super) const MEMCPY: u32 = 1;
pub(super) const MEMSET: u32 = 2;
pub(super) const CONCURRENT_KERNEL: u32 = 10;
pub(super) const PEER_MEMCPY: u32 = 22;
pub(super) const GRAPH_TRACE: u32 = 51;
const PAGEABLE: u8 = 1;
const NO_DEVICE: u32 = i32::MAX.unsigned_abs();

/// One piece of work on a device. Times are on CUPTI's clock, and zero means "not collected".
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Activity {
    /// The same as in the callback of the driver call that enqueued it.
    pub(crate) correlation: u32,
    pub(crate) kind: OpKind,
    pub(crate) start: u64,
    pub(crate) end: u64,
    /// A graph that starts with a host node has none.
    pub(crate) device: Option<u32>,
    pub(crate) stream: u32,
    pub(crate) bytes: Option<u64>,
    /// It is a copy to or from pageable memory.
    pub(crate) is_pageable: bool,
    /// Its id as a node of a graph, or 0.
    pub(crate) node: u64,
    /// Only a graph's node has one: a launch's callback names its kernel.
    pub(crate) name: Option<&'static str>,
    /// The grid and the block.
    pub(crate) launch: Option<[[u32; 3]; 2]>,
}

/// Decodes the record that `record` begins with, unless it is cut short or is not of work on a
/// device. `name` is given a node's id, and the address of its kernel's name.
pub(super) fn decode(
    record: &[u8],
    name: impl FnOnce(u64, usize) -> Option<&'static str>,
) -> Option<Activity> {
    let u32_at = |offset: usize| Some(u32::from_ne_bytes(*record.get(offset..)?.first_chunk()?));
    let u64_at = |offset: usize| Some(u64::from_ne_bytes(*record.get(offset..)?.first_chunk()?));
    let triple_at = |offset| Some([u32_at(offset)?, u32_at(offset + 4)?, u32_at(offset + 8)?]);
    let common = |kind, correlation, start, device, stream| {
        Some(Activity {
            correlation: u32_at(correlation)?,
            kind,
            start: u64_at(start)?,
            end: u64_at(start + 8)?,
            device: Some(u32_at(device)?).filter(|device| *device < NO_DEVICE),
            stream: u32_at(stream)?,
            bytes: None,
            is_pageable: false,
            node: 0,
            name: None,
            launch: None,
        })
    };
    let transfer = |kind, correlation, node| {
        Some(Activity {
            bytes: u64_at(8),
            // A copy has the sorts of its source and its destination there.
            is_pageable: kind != OpKind::Memset && record.get(5..7)?.contains(&PAGEABLE),
            node: u64_at(node)?,
            ..common(kind, correlation, 16, 32, 40)?
        })
    };
    match u32_at(0)? {
        CONCURRENT_KERNEL => Some(Activity {
            launch: Some([triple_at(52)?, triple_at(64)?]),
            node: u64_at(144)?,
            name: match u64_at(144)? {
                0 => None,
                node => name(node, u64_at(104)? as usize),
            },
            ..common(OpKind::Kernel, 92, 16, 40, 48)?
        }),
        // Directions 3 and 4 are to and from a CUDA array, and 9 is within the host.
        MEMCPY => match record.get(4)? {
            1 | 3 => transfer(OpKind::H2d, 44, 64),
            2 | 4 => transfer(OpKind::D2h, 44, 64),
            9 => None,
            _ => transfer(OpKind::D2d, 44, 64),
        },
        PEER_MEMCPY => transfer(OpKind::D2d, 60, 72),
        MEMSET => transfer(OpKind::Memset, 44, 64),
        GRAPH_TRACE => common(OpKind::Graph, 4, 8, 24, 36),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn record(kind: u32, words: &[(usize, u32)]) -> Vec<u8> {
        let mut bytes = vec![0; 216];
        for (offset, word) in [(0, kind)].iter().chain(words) {
            bytes[*offset..offset + 4].copy_from_slice(&word.to_ne_bytes());
        }
        bytes
    }

    #[test]
    fn the_record_of_a_kernel_node_gives_its_name_and_shape() {
        let words = [
            (16, 100),
            (24, 250),
            (40, 1),
            (48, 7),
            (52, 64),
            (56, 2),
            (60, 1),
            (64, 256),
            (92, 42),
            (104, 9),
            (144, 3),
        ];
        let found = decode(&record(CONCURRENT_KERNEL, &words), |node, address| {
            ((node, address) == (3, 9)).then_some("spin")
        })
        .unwrap();
        assert_eq!(
            (found.correlation, found.start, found.end, found.device, found.stream),
            (42, 100, 250, Some(1), 7)
        );
        assert_eq!((found.name, found.launch), (Some("spin"), Some([[64, 2, 1], [256, 0, 0]])));
    }

    #[test]
    fn a_copy_record_gives_its_direction_and_size() {
        for (direction, kind) in [(1, OpKind::H2d), (2, OpKind::D2h), (8, OpKind::D2d)] {
            let found = decode(&record(MEMCPY, &[(4, direction), (8, 4096), (44, 5)]), |_, _| None)
                .unwrap();
            assert_eq!((found.kind, found.bytes, found.correlation), (kind, Some(4096), 5));
        }
    }

    proptest! {
        #![proptest_config(crate::base::seeded())]

        #[test]
        fn a_record_that_is_cut_short_is_passed_over(length in 0..152usize) {
            prop_assert_eq!(decode(&record(CONCURRENT_KERNEL, &[])[..length], |_, _| None), None);
        }
    }
}
