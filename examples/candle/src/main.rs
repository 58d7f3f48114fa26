//! Which part of a candle model takes the GPU's time?
//!
//! candle queues its kernels and returns, so a host clock gives the layers little, and blames the
//! read-back of one number. No launch is visible in this file. The events engine therefore needs
//! `stream =`; the CUPTI engine does not, and the `bare` feature leaves it out.

use std::time::{Duration, Instant};

use candle_core::{CudaDevice, DType, Device, Error, Module, Result, Tensor};
use candle_nn::{LayerNorm, Linear};
use gputime::gpu_timed;

const LAYERS: usize = 4;
const BATCH: usize = 4;
const TOKENS: usize = 1024;
const WIDTH: usize = 1024;
const HEADS: usize = 16;
const HEAD_WIDTH: usize = WIDTH / HEADS;
const PASSES: usize = 10;

struct Block {
    #[cfg_attr(feature = "bare", expect(dead_code, reason = "only `stream =` reads it"))]
    cuda: CudaDevice,
    attention_norm: LayerNorm,
    query: Linear,
    key: Linear,
    value: Linear,
    merge: Linear,
    mlp_norm: LayerNorm,
    up: Linear,
    down: Linear,
}

impl Block {
    fn random(device: &Device) -> Result<Self> {
        let norm = || -> Result<_> {
            let scale = Tensor::ones(WIDTH, DType::F32, device)?;
            Ok(LayerNorm::new(scale, Tensor::zeros(WIDTH, DType::F32, device)?, 1e-5))
        };
        let linear = |inputs: usize, outputs: usize| -> Result<_> {
            Ok(Linear::new(Tensor::randn(0f32, 0.02, (outputs, inputs), device)?, None))
        };
        Ok(Self {
            cuda: device.as_cuda_device()?.clone(),
            attention_norm: norm()?,
            query: linear(WIDTH, WIDTH)?,
            key: linear(WIDTH, WIDTH)?,
            value: linear(WIDTH, WIDTH)?,
            merge: linear(WIDTH, WIDTH)?,
            mlp_norm: norm()?,
            up: linear(WIDTH, 4 * WIDTH)?,
            down: linear(4 * WIDTH, WIDTH)?,
        })
    }

    #[cfg_attr(not(feature = "bare"), gpu_timed(stream = self.cuda.cuda_stream(), fields(layer = layer)))]
    #[cfg_attr(feature = "bare", gpu_timed(fields(layer = layer)))]
    fn forward(&self, layer: usize, x: &Tensor) -> Result<Tensor> {
        let x = (x + self.attention(&self.norm(&self.attention_norm, x)?)?)?;
        &x + self.mlp(&self.norm(&self.mlp_norm, &x)?)?
    }

    #[cfg_attr(not(feature = "bare"), gpu_timed(stream = self.cuda.cuda_stream()))]
    #[cfg_attr(feature = "bare", gpu_timed)]
    fn norm(&self, norm: &LayerNorm, x: &Tensor) -> Result<Tensor> {
        norm.forward(x)
    }

    #[cfg_attr(not(feature = "bare"), gpu_timed(stream = self.cuda.cuda_stream()))]
    #[cfg_attr(feature = "bare", gpu_timed)]
    fn attention(&self, x: &Tensor) -> Result<Tensor> {
        let heads = |projection: &Linear| {
            let split = projection.forward(x)?.reshape((BATCH, TOKENS, HEADS, HEAD_WIDTH))?;
            split.transpose(1, 2)?.contiguous()
        };
        let (query, key, value) = (heads(&self.query)?, heads(&self.key)?, heads(&self.value)?);
        let scores = (query.matmul(&key.t()?)? / (HEAD_WIDTH as f64).sqrt())?;
        let mixed = candle_nn::ops::softmax_last_dim(&scores)?.matmul(&value)?;
        self.merge.forward(&mixed.transpose(1, 2)?.reshape((BATCH, TOKENS, WIDTH))?)
    }

    #[cfg_attr(not(feature = "bare"), gpu_timed(stream = self.cuda.cuda_stream()))]
    #[cfg_attr(feature = "bare", gpu_timed)]
    fn mlp(&self, x: &Tensor) -> Result<Tensor> {
        self.down.forward(&self.up.forward(x)?.gelu()?)
    }
}

#[gpu_timed]
fn layers(blocks: &[Block], input: &Tensor) -> Result<Tensor> {
    blocks.iter().enumerate().try_fold(input.clone(), |x, (layer, block)| block.forward(layer, &x))
}

#[cfg_attr(not(feature = "bare"), gpu_timed(stream = cuda.cuda_stream()))]
#[cfg_attr(feature = "bare", gpu_timed, expect(unused_variables, reason = "it is for `stream =`"))]
fn read_back(cuda: &CudaDevice, output: &Tensor) -> Result<f32> {
    // A view would be read back with all of its storage.
    output.get(0)?.get(0)?.get(0)?.force_contiguous()?.to_scalar()
}

fn main() -> Result<()> {
    let _report = gputime::builder().group_by("layer").init();
    // Start-up can take seconds, which would dwarf the layers.
    let enabled = gputime::is_enabled();
    gputime::set_enabled(enabled && std::env::args().any(|arg| arg == "--start-up"));
    let device = Device::new_cuda(0)?;
    let cuda = device.as_cuda_device()?;
    println!("Running on {}.", cuda.cuda_stream().context().name().map_err(Error::wrap)?);
    let blocks = (0..LAYERS).map(|_| Block::random(&device)).collect::<Result<Vec<_>>>()?;
    let input = Tensor::randn(0f32, 1.0, (BATCH, TOKENS, WIDTH), &device)?;

    // The first pass loads cuBLAS and the kernels, so the host clock leaves it out.
    let expected = read_back(cuda, &layers(&blocks, &input)?)?;
    gputime::set_enabled(enabled);

    let (mut in_layers, mut in_read_back) = (Duration::ZERO, Duration::ZERO);
    for _ in 0..PASSES {
        let start = Instant::now();
        let output = layers(&blocks, &input)?;
        let queued = Instant::now();
        let found = read_back(cuda, &output)?;
        in_read_back += queued.elapsed();
        in_layers += queued - start;
        if !found.is_finite() || (found - expected).abs() > 1e-3 {
            candle_core::bail!("a later pass gave {found}, and the first {expected}");
        }
    }
    println!("A host clock gives the layers {in_layers:.1?}, the read-back {in_read_back:.1?}.");
    Ok(())
}
