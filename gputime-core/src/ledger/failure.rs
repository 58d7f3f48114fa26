//! What is said when a device has no room.

use std::cmp::Reverse;
use std::fmt::Write;

use super::account::Account;
use crate::base::sum::total;
use crate::base::text::printable;
use crate::base::units::{Bytes, counted, percent};
use crate::base::{MILLISECOND, Nanos};
use crate::model::report::UNTIMED;
use crate::model::schema::{Blind, PATH_SEPARATOR};

const MOST_LISTED: usize = 8;
/// Some allocators fail as a matter of course, and then free their caches. After the first few failures,
/// there is one message in this long.
const PERIOD: Nanos = 10_000 * MILLISECOND;
const FIRST_FEW: u64 = 3;

#[derive(Default)]
pub(super) struct Failures {
    told: u64,
    last_told: Nanos,
}

impl Failures {
    pub(super) fn is_worth_telling(&mut self, now: Nanos) -> bool {
        let is_due = self.told < FIRST_FEW || now - self.last_told >= PERIOD;
        if is_due {
            *self = Self { told: self.told + 1, last_told: now };
        }
        is_due
    }
}

fn label(path: &str) -> String {
    let names = path.split(PATH_SEPARATOR).filter_map(|id| id.rsplit("::").next());
    if path.is_empty() { UNTIMED.to_owned() } else { printable(&Vec::from_iter(names).join(" > ")) }
}

pub(super) fn message(path: &str, device: u32, bytes: u64, account: &Account) -> String {
    let (live, peak) = (account.live, Bytes(account.peak));
    let asked = if bytes > 0 { Bytes(bytes).to_string() } else { "an array".to_owned() };
    let mut text = format!(
        "GPU {device} is out of memory: {} asked for {asked}. This process holds {} of it (at most {peak} so far):",
        label(path),
        Bytes(live),
    );
    let mut holders = Vec::from_iter(account.holders.iter().filter(|holder| holder.live > 0));
    holders.sort_by_key(|holder| Reverse(holder.live));
    let (listed, rest) = holders.split_at(holders.len().min(MOST_LISTED));
    let others = format!("{} more", rest.len());
    let others = (!rest.is_empty()).then(|| (total(rest.iter().map(|holder| holder.live)), others));
    for (held, who) in listed.iter().map(|holder| (holder.live, label(holder.path))).chain(others) {
        let _ = write!(text, "\n  {:>10} {:>5}  {who}", Bytes(held), percent(held, live));
    }
    text += "\n  Not counted: what pools keep in reserve, what came before gputime was set up, and other processes";
    match total(
        account
            .holders
            .iter()
            .flat_map(|holder| &holder.missed)
            .filter(|(why, _)| **why != Blind::Earlier)
            .map(|(_, count)| *count),
    ) {
        0 => text + ".",
        missed => {
            format!("{text}; also {} that could not be followed.", counted(missed, "allocation"))
        }
    }
}
