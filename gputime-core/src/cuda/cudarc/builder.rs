//! A stand-in for `LaunchArgs`, which tells a watcher what is done with it.

use std::fmt;
use std::ops::{Deref, DerefMut};

use cudarc::driver::sys::CUevent_flags;
use cudarc::driver::{CudaEvent, DriverError, LaunchArgs, LaunchConfig, PushKernelArg};

pub type Launched = Result<Option<(CudaEvent, CudaEvent)>, DriverError>;

pub trait LaunchWatcher {
    /// The user has asked cudarc for the events round each launch.
    fn user_records(&mut self);
    /// An argument is unified memory.
    fn takes_unified(&mut self);
    /// Other code can now add arguments.
    fn is_lent(&mut self);
    /// Calls `launch` once. A cooperative launch has no count of `blocks`: it needs room for all.
    fn launch<'a>(
        &mut self,
        args: &mut LaunchArgs<'a>,
        blocks: Option<u32>,
        launch: impl FnOnce(&mut LaunchArgs<'a>) -> Launched,
    ) -> Launched;
}

pub struct Builder<'a, W> {
    pub(crate) args: LaunchArgs<'a>,
    pub(crate) watcher: W,
}

impl<W: LaunchWatcher> Builder<'_, W> {
    /// See `LaunchArgs::record_kernel_launch`.
    pub fn record_kernel_launch(&mut self, flags: CUevent_flags) -> &mut Self {
        self.args.record_kernel_launch(flags);
        self.watcher.user_records();
        self
    }

    /// # Safety
    ///
    /// See `LaunchArgs::launch`.
    pub unsafe fn launch(&mut self, config: LaunchConfig) -> Launched {
        let (x, y, z) = config.grid_dim;
        let blocks = x.saturating_mul(y).saturating_mul(z);
        // SAFETY: this is the user's own launch.
        self.watcher.launch(&mut self.args, Some(blocks), |args| unsafe { args.launch(config) })
    }

    /// # Safety
    ///
    /// See `LaunchArgs::launch_cooperative`.
    pub unsafe fn launch_cooperative(&mut self, config: LaunchConfig) -> Launched {
        // SAFETY: this is the user's own launch.
        self.watcher.launch(&mut self.args, None, |args| unsafe { args.launch_cooperative(config) })
    }
}

// SAFETY: every argument goes to cudarc's own implementation.
unsafe impl<'a, T, W: LaunchWatcher> PushKernelArg<T> for Builder<'a, W>
where
    LaunchArgs<'a>: PushKernelArg<T>,
{
    fn arg(&mut self, arg: T) -> &mut Self {
        // Its type is all that can be asked of it.
        let name = std::any::type_name::<T>();
        let name = name.strip_prefix("&mut ").or(name.strip_prefix('&')).unwrap_or(name);
        if name.starts_with("cudarc::driver::safe::unified_memory::") {
            self.watcher.takes_unified();
        }
        self.args.arg(arg);
        self
    }
}

impl<'a, W> Deref for Builder<'a, W> {
    type Target = LaunchArgs<'a>;

    fn deref(&self) -> &LaunchArgs<'a> {
        &self.args
    }
}

impl<W: LaunchWatcher> DerefMut for Builder<'_, W> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.watcher.is_lent();
        &mut self.args
    }
}

impl<W> fmt::Debug for Builder<'_, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.args.fmt(f)
    }
}
