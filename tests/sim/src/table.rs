//! Objects behind opaque handles, with use after destruction caught.

use std::ops::{Index, IndexMut};

use crate::process::undefined;
use crate::status::{Result, Status, require};

/// A pointer-sized handle: a generation in the high half, and a slot in the low.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
#[repr(transparent)]
pub(crate) struct Handle(pub(crate) u64);

impl Handle {
    pub(crate) const NULL: Self = Self(0);

    fn slot(self) -> usize {
        (self.0 as u32 / ALIGNMENT) as usize
    }
}

/// Handles look like aligned pointers, and cannot be taken for the special streams 0, 1 and 2.
const ALIGNMENT: u32 = 16;
const GENERATION: u64 = 1 << 32;

/// The name by which a diagnosis refers to an object.
pub(crate) trait Kind {
    const NAME: &str;
}

pub(crate) struct Table<T> {
    slots: Vec<Option<(Handle, T)>>,
    /// The handles that the vacant slots will be given.
    vacant: Vec<Handle>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), vacant: Vec::new() }
    }
}

impl<T: Kind> Table<T> {
    pub(crate) fn insert(&mut self, value: T) -> Handle {
        let handle = self.vacant.pop().unwrap_or_else(|| {
            let slot = self.slots.len() as u64;
            self.slots.push(None);
            Handle(GENERATION + slot * u64::from(ALIGNMENT))
        });
        self.slots[handle.slot()] = Some((handle, value));
        handle
    }

    pub(crate) fn get(&self, handle: Handle) -> Option<&T> {
        match self.slots.get(handle.slot()) {
            Some(Some((owner, value))) if owner.0 == handle.0 => Some(value),
            _ => None,
        }
    }

    pub(crate) fn get_mut(&mut self, handle: Handle) -> Option<&mut T> {
        match self.slots.get_mut(handle.slot()) {
            Some(Some((owner, value))) if owner.0 == handle.0 => Some(value),
            _ => None,
        }
    }

    /// Looks up a handle that the program gave: null is an error, and a stale one is undefined.
    pub(crate) fn find(&self, handle: Handle) -> Result<&T> {
        require(handle != Handle::NULL, Status::INVALID_HANDLE)?;
        Ok(&self[handle])
    }

    /// Removes an object, and retires its handle so that any later use is caught.
    pub(crate) fn remove(&mut self, handle: Handle) -> T {
        self.vacate(handle, Handle(handle.0 + GENERATION))
    }

    /// Removes an object, and gives its handle to the next one.
    pub(crate) fn recycle(&mut self, handle: Handle) -> T {
        self.vacate(handle, handle)
    }

    pub(crate) fn remove_where(&mut self, doomed: impl Fn(&T) -> bool) {
        let handles = self.iter().filter(|(_, value)| doomed(value)).map(|(handle, _)| handle);
        for handle in handles.collect::<Vec<_>>() {
            self.remove(handle);
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Handle, &T)> {
        self.slots.iter().flatten().map(|(handle, value)| (*handle, value))
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.slots.iter_mut().flatten().map(|(_, value)| value)
    }

    pub(crate) fn len(&self) -> usize {
        self.slots.len() - self.vacant.len()
    }

    fn vacate(&mut self, handle: Handle, next: Handle) -> T {
        let slot = self.slots.get_mut(handle.slot());
        let Some((_, value)) = slot.and_then(|slot| slot.take_if(|(owner, _)| *owner == handle))
        else {
            stale::<T>(handle)
        };
        self.vacant.push(next);
        value
    }
}

impl<T: Kind> Index<Handle> for Table<T> {
    type Output = T;

    fn index(&self, handle: Handle) -> &T {
        self.get(handle).unwrap_or_else(|| stale::<T>(handle))
    }
}

impl<T: Kind> IndexMut<Handle> for Table<T> {
    fn index_mut(&mut self, handle: Handle) -> &mut T {
        self.get_mut(handle).unwrap_or_else(|| stale::<T>(handle))
    }
}

pub(crate) fn stale<T: Kind>(handle: Handle) -> ! {
    undefined(&format!(
        "{} used {} {:#x} after it, or its context, was destroyed or reset",
        crate::thread::function(),
        T::NAME,
        handle.0
    ))
}
