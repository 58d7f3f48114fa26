//! Subscribes to CUPTI, and turns its callbacks and records on.

use std::ffi::CStr;
use std::path::Path;
use std::ptr::null_mut;

use super::api::{DRIVER_API, Error, FATAL_ERROR, Pointer, RESOURCE, STATE, Symbols};
use super::calls::Role;
use super::find::{self, Found};
use super::graphs::{Graphs, Tracing};
use super::leak::LeakWatch;
use super::records::{CONCURRENT_KERNEL, GRAPH_TRACE, MEMCPY, MEMSET, PEER_MEMCPY};
use super::session::{ATTACHED, Cupti, Listener, attached};
use super::{callback, lending};
use crate::cuda::load;
use crate::sys;

const CALLBACK_IDS: u32 = 2048;
const HELD_BY_ANOTHER: u32 = 39;
const ON: u32 = 1;

impl Cupti {
    /// Starts recording, for the rest of the process.
    pub(crate) fn attach(
        path: Option<&Path>,
        listener: &'static dyn Listener,
        graphs: Tracing,
    ) -> Result<&'static Self, String> {
        let mut may_try_another = true;
        find::first_usable(path, |Found { symbols, path, version }| {
            if !may_try_another {
                return Err(String::new());
            }
            Self::subscribe(symbols, version, listener, graphs).map_err(|(function, code)| {
                may_try_another = code != HELD_BY_ANOTHER && attached().is_none();
                match code {
                    HELD_BY_ANOTHER => {
                        "another tool, such as a profiler or a debugger, holds CUPTI".to_owned()
                    }
                    code => format!("{function} in {path:?} failed with CUPTI error {code}"),
                }
            })
        })
    }

    fn subscribe(
        symbols: Symbols,
        version: u32,
        listener: &'static dyn Listener,
        graphs: Tracing,
    ) -> Result<&'static Self, Error> {
        let mut subscriber = null_mut();
        // SAFETY: it writes one handle, and the callback lasts as long as the process.
        unsafe { symbols.cuptiSubscribe(&mut subscriber, callback::callback, null_mut()) }?;
        let function = |id| {
            let mut name = std::ptr::null();
            // SAFETY: it writes one pointer, to a static C string.
            let name = unsafe {
                symbols.cuptiGetCallbackName(DRIVER_API, id, &mut name).ok()?;
                (!name.is_null()).then(|| CStr::from_ptr(name))?.to_str().ok()?
            };
            Some((name, Role::of(name, graphs)?))
        };
        let functions = (0..CALLBACK_IDS).map(function).collect();
        let cupti = ATTACHED.get_or_init(|| Self {
            symbols,
            listener,
            functions,
            graphs: Graphs::new(graphs, version),
            buffers: Default::default(),
            latest: 0.into(),
            leak_watch: LeakWatch::new(version),
            stopped: false.into(),
            process: std::process::id(),
        });

        let whole = (graphs == Tracing::Whole).then_some(GRAPH_TRACE);
        let kinds = [CONCURRENT_KERNEL, MEMCPY, PEER_MEMCPY, MEMSET].into_iter().chain(whole);
        // SAFETY: the subscriber is ours, and the rest are plain numbers.
        unsafe {
            let started = cupti.enable(subscriber, kinds.clone());
            if started.is_err() {
                // Records that nobody reads would still slow every launch.
                for kind in kinds {
                    let _ = cupti.symbols.cuptiActivityDisable(kind);
                }
                let _ = cupti.symbols.cuptiUnsubscribe(subscriber);
            }
            started?;
        }
        sys::on_fork(stop_in_child);
        Ok(cupti)
    }

    /// # Safety
    /// `subscriber` must be from this library's `cuptiSubscribe`.
    unsafe fn enable(
        &self,
        subscriber: Pointer,
        mut kinds: impl Iterator<Item = u32>,
    ) -> Result<(), Error> {
        let symbols = &self.symbols;
        // SAFETY: the caller vouches for the subscriber.
        let enable =
            |domain, id| unsafe { symbols.cuptiEnableCallback(ON, subscriber, domain, id) };
        for (id, function) in (0..).zip(&self.functions) {
            // CUPTI may be newer than the driver, and then refuses the functions it lacks.
            if let Some((name, _)) = function
                && let Err(error) = enable(DRIVER_API, id)
                && load::function(name).is_some()
            {
                return Err(error);
            }
        }
        self.graphs.resource_callbacks().try_for_each(|id| enable(RESOURCE, id))?;
        // CUPTI has had this domain since 12.2.
        let _ = enable(STATE, FATAL_ERROR);
        // SAFETY: the callbacks last as long as the process, and a kind is a plain number.
        unsafe {
            symbols.cuptiActivityRegisterCallbacks(lending::lend, lending::take_back)?;
            kinds.try_for_each(|kind| symbols.cuptiActivityEnable(kind))
        }
    }
}

/// CUPTI's own thread, which gives buffers back, does not survive a fork.
extern "C" fn stop_in_child() {
    if let Some(cupti) = attached() {
        cupti.note_stop();
    }
}
