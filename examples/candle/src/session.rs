//! One conversation with the model, on a stream of its own.

use std::sync::Arc;

use candle_core::cuda::cudarc::driver::sys::{self, CUgraphInstantiate_flags, CUstreamCaptureMode};
use candle_core::cuda::cudarc::driver::{CudaGraph, CudaStream};
use candle_core::{D, Device, Error, Result, Tensor};
use candle_transformers::models::llama::{Cache, Llama};
use gputime::gpu_timed;

use crate::weights::random_llama;

pub struct Session {
    device: Device,
    /// `stream =` gives the events engine a bound on each function. CUPTI does not need it.
    stream: Arc<CudaStream>,
    model: Llama,
    empty_cache: Cache,
    cache: Cache,
    position: usize,
    mode: Mode,
    captured: Option<Captured>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Eager,
    /// The first step after a prompt is captured, and every step is a replay.
    Graph,
}

struct Captured {
    graph: CudaGraph,
    input: Tensor,
    output: Tensor,
}

impl Session {
    #[gpu_timed]
    pub fn load(mode: Mode) -> Result<Self> {
        let device = open_device()?;
        let cuda = device.as_cuda_device()?;
        // SAFETY: no tensor leaves this session's stream.
        unsafe { cuda.disable_event_tracking() };
        let (stream, (model, cache)) = (cuda.cuda_stream(), random_llama(&device)?);
        let empty_cache = cache.clone();
        Ok(Self { device, stream, model, empty_cache, cache, position: 0, mode, captured: None })
    }

    pub fn gpu_name(&self) -> Result<String> {
        self.stream.context().name().map_err(Error::wrap)
    }

    /// The most that has been in use of the device's pool, by the driver's own count.
    pub fn pool_high_water(&self) -> Result<u64> {
        let (mut pool, mut bytes) = (std::ptr::null_mut(), 0u64);
        let attribute = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_USED_MEM_HIGH;
        // SAFETY: the first call writes a handle, and the second a `u64`.
        unsafe {
            let device = self.stream.context().cu_device();
            sys::cuDeviceGetMemPool(&mut pool, device).result().map_err(Error::wrap)?;
            let place = (&raw mut bytes).cast();
            sys::cuMemPoolGetAttribute(pool, attribute, place).result().map_err(Error::wrap)?;
        }
        Ok(bytes)
    }

    /// Begins anew, and returns the first token.
    #[gpu_timed(stream = self.stream)]
    pub fn prefill(&mut self, prompt: u32) -> Result<u32> {
        self.captured = None;
        (self.cache, self.position) = (self.empty_cache.clone(), prompt as usize);
        let tokens = Tensor::arange(0, prompt, &self.device)?.unsqueeze(0)?;
        read(&self.model.forward(&tokens, 0, &mut self.cache)?.argmax(D::Minus1)?)
    }

    #[gpu_timed(stream = self.stream)]
    pub fn decode(&mut self, token: u32) -> Result<u32> {
        let input = Tensor::new(&[[token]], &self.device)?;
        if self.mode == Mode::Eager {
            self.position += 1;
            let logits = self.model.forward(&input, self.position - 1, &mut self.cache)?;
            return read(&logits.argmax(D::Minus1)?);
        }
        let captured = match self.captured.take() {
            Some(captured) => captured,
            None => self.capture()?,
        };
        let Captured { graph, input: place, output } = self.captured.insert(captured);
        place.slice_set(&input, 0, 0)?;
        graph.launch().map_err(Error::wrap)?;
        read(output)
    }

    /// The model's cache grows by concatenation, so a graph cannot move on to later positions: each
    /// replay does the step after the prompt.
    fn capture(&self) -> Result<Captured> {
        let input = Tensor::new(&[[0u32]], &self.device)?;
        let output = Tensor::new(&[0u32], &self.device)?;
        let step = || {
            let logits = self.model.forward(&input, self.position, &mut self.cache.clone())?;
            output.slice_set(&logits.argmax(D::Minus1)?, 0, 0)
        };
        // A capture cannot copy from the host, so a first run leaves candle's small arguments on the device.
        let _arguments = self.device.as_cuda_device()?.enable_cuda_graph_htod_cache();
        step()?;
        let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        self.stream.begin_capture(mode).map_err(Error::wrap)?;
        step()?;
        let flags = CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
        let graph = self.stream.end_capture(flags).map_err(Error::wrap)?;
        Ok(Captured {
            graph: graph.ok_or_else(|| Error::msg("the capture is empty"))?,
            input,
            output,
        })
    }
}

/// It has a row of its own, because candle makes a cuBLAS handle here, whose workspace is not from the pool.
#[gpu_timed]
fn open_device() -> Result<Device> {
    Device::new_cuda_with_stream(0)
}

fn read(token: &Tensor) -> Result<u32> {
    token.squeeze(0)?.to_scalar()
}
