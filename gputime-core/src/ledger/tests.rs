//! The ledger against a plain list of what is live.

use proptest::prelude::*;

use super::*;

const PATHS: [&str; 3] = ["", "a", "a;b"];

fn given(address: u64) -> Answer {
    Answer::Given { address, context: None }
}

/// Allocated, live and at the peak.
fn figures(held: &HeldEvent) -> [u64; 3] {
    [held.allocated_bytes, held.live_bytes, held.peak_bytes]
}

proptest! {
    #![proptest_config(crate::base::seeded())]

    #[test]
    fn the_news_alone_give_each_holders_figures(
        steps in prop::collection::vec((0..12u64, 0..3usize, 1..100u64, any::<bool>()), 1..80),
    ) {
        let (ledger, mut live) = (Ledger::default(), BTreeMap::new());
        let (mut expected, mut peak, mut told) = ([[0; 3]; 3], 0, [[0; 3]; 3]);
        let mut listen = || for held in ledger.holders(false, &[]) {
            told[PATHS.iter().position(|path| *path == held.path).unwrap()] = figures(&held);
        };
        for (address, holder, bytes, listens) in steps {
            if let Some((holder, bytes)) = live.remove(&address) {
                ledger.freed(address, sys::now());
                let figures: &mut [u64; 3] = &mut expected[holder];
                figures[1] -= bytes;
            } else {
                ledger.asked(PATHS[holder], 0, bytes, given(address));
                live.insert(address, (holder, bytes));
                expected[holder][..2].iter_mut().for_each(|sum| *sum += bytes);
            }
            let all = expected.iter().map(|[_, live, _]| live).sum();
            if all > peak {
                peak = all;
                expected.iter_mut().for_each(|[_, live, at_peak]| *at_peak = *live);
            }
            if listens {
                listen();
            }
        }
        listen();
        prop_assert_eq!(told, expected);
        prop_assert_eq!(ledger.levels().iter().map(|level| level.high_bytes).max(), Some(peak));
    }
}

#[test]
fn a_free_that_returns_after_its_address_was_given_out_again_spares_the_new_block() {
    let ledger = Ledger::default();
    ledger.asked("a", 0, 10, given(1));
    let began = sys::now();
    while sys::now() == began {}
    ledger.asked("b", 0, 7, given(1));
    ledger.freed(1, began);
    assert_eq!(
        Vec::from_iter(ledger.holders(true, &[]).iter().map(figures)),
        [[10, 0, 10], [7, 7, 0]]
    );
}

#[test]
fn past_the_cap_allocations_are_counted_and_marked() {
    let (ledger, most) = (Ledger::default(), MOST_BLOCKS as u64);
    (0..most + 5).for_each(|address| ledger.asked("a", 0, 2, given(address)));
    let held = &ledger.holders(true, &[])[0];
    assert_eq!((figures(held), &*held.missed), ([2 * most + 10, 2 * most, 2 * most], "overflow:5"));
    assert_eq!(lock(&ledger.books).blocks.len(), MOST_BLOCKS);
}
