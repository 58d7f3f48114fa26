//! Sums that saturate, because their terms may come from a damaged log or report.

/// Adds `amount` to `sum`.
pub fn add(sum: &mut u64, amount: u64) {
    *sum = sum.saturating_add(amount);
}

/// For a sum that is `None` until it has a term.
pub fn add_some(sum: &mut Option<u64>, amount: Option<u64>) {
    if let Some(amount) = amount {
        add(sum.get_or_insert(0), amount);
    }
}

/// The sum of some figures, which stops at the largest number instead of wrapping round.
pub(crate) fn total(terms: impl IntoIterator<Item = u64>) -> u64 {
    terms.into_iter().fold(0, u64::saturating_add)
}
