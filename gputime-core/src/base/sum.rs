//! Sums that saturate, because their terms may come from a damaged log or report.

#[inline]
pub(crate) fn add(sum: &mut u64, amount: u64) {
    *sum = sum.saturating_add(amount);
}

/// For a sum that is `None` until it has a term.
#[inline]
pub(crate) fn add_some(sum: &mut Option<u64>, amount: Option<u64>) {
    if let Some(amount) = amount {
        add(sum.get_or_insert(0), amount);
    }
}

/// How many calls or operations a sampled one stands for.
#[derive(Clone, Copy)]
pub(crate) struct Weight(u64);

impl Weight {
    #[inline]
    pub(crate) fn new(weight: u64) -> Self {
        Self(weight.max(1))
    }

    #[inline]
    pub(crate) fn get(self) -> u64 {
        self.0
    }

    #[inline]
    pub(crate) fn add(self, sum: &mut u64, amount: u64) {
        add(sum, amount.saturating_mul(self.0));
    }

    #[inline]
    pub(crate) fn add_some(self, sum: &mut Option<u64>, amount: Option<u64>) {
        if let Some(amount) = amount {
            self.add(sum.get_or_insert(0), amount);
        }
    }
}
