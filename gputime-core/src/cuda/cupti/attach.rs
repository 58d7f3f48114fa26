//! Loads CUPTI, subscribes to it, and turns its callbacks on.

use std::ffi::CStr;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::SeqCst;

use super::api::{Callback, DRIVER_API, Error, FATAL_ERROR, Pointer, RESOURCE, STATE, Symbols};
use super::calls::{Function, Role};
use super::deal::Deal;
use super::find::{self, Found};
use super::graphs::{Graphs, Tracing};
use super::leak::LeakWatch;
use super::session::{ATTACHED, Cupti, DETACHED, LOADED, Listener, loaded};
use super::{callback, lending};
use crate::cuda::{self, load};
use crate::model::cost::Meter;
use crate::sys;

const CALLBACK_IDS: u32 = 2048;
const HELD_BY_ANOTHER: u32 = 39;
const ON: u32 = 1;

fn explain((function, code): Error) -> String {
    match code {
        HELD_BY_ANOTHER => "another tool, such as a profiler or a debugger, holds CUPTI".to_owned(),
        code => format!("{function} failed with CUPTI error {code}"),
    }
}

/// It blocks the program's driver calls until the device has done its work.
///
/// # Safety
/// `callback` must be made for the type of `listener`.
unsafe fn subscribe(
    symbols: &Symbols,
    callback: Callback,
    listener: &'static dyn Listener,
) -> Result<Pointer, Error> {
    let (mut subscriber, listener) = (null_mut(), std::ptr::from_ref(listener).cast_mut().cast());
    // SAFETY: it writes one handle, and the callback and its listener last as long as the process.
    unsafe { symbols.cuptiSubscribe(&mut subscriber, callback, listener) }?;
    Ok(subscriber)
}

impl Cupti {
    /// Attaches, unless that has been done, and lets wanted work be recorded. Only the first call
    /// that finds a library uses its arguments. No two threads may attach or detach at once.
    pub(crate) fn attach<L: Listener + 'static>(
        path: Option<&Path>,
        listener: impl FnOnce() -> &'static L,
        meter: &'static Meter,
        graphs: Tracing,
    ) -> Result<&'static Self, String> {
        match loaded() {
            Some(cupti) if cupti.has_stopped() => Err("CUPTI has stopped".to_owned()),
            Some(cupti) if cupti.is_attached() => {
                cupti.gate.open();
                Ok(cupti)
            }
            Some(cupti) => {
                // SAFETY: `load` has made the one for the other.
                let subscriber =
                    unsafe { subscribe(&cupti.symbols, cupti.callback, cupti.listener) };
                subscriber.and_then(|it| cupti.start(it)).map_err(explain)
            }
            None => Self::load(path, listener(), meter, graphs),
        }
    }

    /// Does now what would otherwise hold up the first launch, if this thread has a context.
    pub(crate) fn prepare_here(&'static self) {
        if let Some(context) = cuda::driver().and_then(|driver| driver.current_context()) {
            self.prepare(Some(context));
        }
    }

    fn load<L: Listener>(
        path: Option<&Path>,
        listener: &'static L,
        meter: &'static Meter,
        graphs: Tracing,
    ) -> Result<&'static Self, String> {
        let mut may_try_another = true;
        find::first_usable(path, |Found { symbols, path, version }| {
            if !may_try_another {
                return Err(String::new());
            }
            let callback: Callback = callback::callback::<L>;
            // SAFETY: the listener is an `L`.
            let started =
                unsafe { subscribe(&symbols, callback, listener) }.and_then(|subscriber| {
                    sys::on_fork(stop_in_child);
                    let cupti = LOADED.get_or_init(|| Self {
                        functions: functions(&symbols, graphs),
                        symbols,
                        listener,
                        callback,
                        meter,
                        graphs: Graphs::new(graphs, version),
                        buffers: Default::default(),
                        latest: 0.into(),
                        era: 0.into(),
                        leak_watch: LeakWatch::new(version),
                        stopped: false.into(),
                        is_unusable: false.into(),
                        process: std::process::id(),
                        state: DETACHED.into(),
                        subscriber: Default::default(),
                        gate: Default::default(),
                        sees_pools: false.into(),
                        tariff: Default::default(),
                        in_trial: Default::default(),
                    });
                    cupti.start(subscriber)
                });
            started.map_err(|error| {
                may_try_another = error.1 != HELD_BY_ANOTHER && loaded().is_none();
                match error.1 {
                    HELD_BY_ANOTHER => explain(error),
                    _ => format!("in {path:?}, {}", explain(error)),
                }
            })
        })
    }

    fn start(&'static self, subscriber: Pointer) -> Result<&'static Self, Error> {
        self.era.fetch_add(1, SeqCst);
        self.subscriber.store(subscriber, SeqCst);
        self.gate.open();
        self.state.store(ATTACHED, SeqCst);
        // SAFETY: the subscriber is ours.
        unsafe {
            self.enable(subscriber).map(|()| self).inspect_err(|_| {
                self.state.store(DETACHED, SeqCst);
                let _ = self.symbols.cuptiUnsubscribe(subscriber);
            })
        }
    }

    /// # Safety
    /// `subscriber` must be from this library's `cuptiSubscribe`.
    unsafe fn enable(&self, subscriber: Pointer) -> Result<(), Error> {
        let symbols = &self.symbols;
        // SAFETY: the callbacks last as long as the process.
        unsafe { symbols.cuptiActivityRegisterCallbacks(lending::lend, lending::take_back) }?;
        // SAFETY: the caller vouches for the subscriber.
        let enable =
            |domain, id| unsafe { symbols.cuptiEnableCallback(ON, subscriber, domain, id) };
        // These cannot be sampled. A thread that is in a call as its callback goes off loses the work of its
        // later launches.
        let wants_pools = self.listener.wants_pools();
        self.sees_pools.store(wants_pools, SeqCst);
        for (id, function) in (0..).zip(&self.functions) {
            // CUPTI may be newer than the driver, and then refuses the functions it lacks.
            if let Some(Function { name, role, deal, .. }) = function
                && (wants_pools || !deal.is_some_and(Deal::is_with_pool))
                && !matches!(role, Role::Trivial)
                && let Err(error) = enable(DRIVER_API, id)
                && load::function(name).is_some()
            {
                return Err(error);
            }
        }
        self.graphs.resource_callbacks().try_for_each(|id| enable(RESOURCE, id))?;
        // Whatever came before the callbacks has not been seen.
        if cuda::is_initialised() {
            self.gate.expect_peers(symbols)?;
        }
        // CUPTI has had this domain since 12.2.
        let _ = enable(STATE, FATAL_ERROR);
        Ok(())
    }
}

fn functions(symbols: &Symbols, graphs: Tracing) -> Vec<Option<Function>> {
    let function = |id| {
        let mut name = std::ptr::null();
        // SAFETY: it writes one pointer, to a static C string.
        let name = unsafe {
            symbols.cuptiGetCallbackName(DRIVER_API, id, &mut name).ok()?;
            (!name.is_null()).then(|| CStr::from_ptr(name))?.to_str().ok()?
        };
        Function::named(name, graphs)
    };
    (0..CALLBACK_IDS).map(function).collect()
}

/// CUPTI's own thread, which gives buffers back, does not survive a fork.
extern "C" fn stop_in_child() {
    if let Some(cupti) = loaded() {
        cupti.note_stop();
    }
}
