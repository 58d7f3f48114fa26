//! A Llama of 1.2 billion parameters, made on the device from random numbers.

use candle_core::{DType, Device, Result, Shape, Tensor};
use candle_nn::var_builder::SimpleBackend;
use candle_nn::{Init, VarBuilder};
use candle_transformers::models::llama::{Cache, Config, Llama};

const VOCABULARY: usize = 128_256;

pub fn random_llama(device: &Device) -> Result<(Llama, Cache)> {
    let config = Config {
        hidden_size: 2048,
        intermediate_size: 8192,
        vocab_size: VOCABULARY,
        num_hidden_layers: 16,
        num_attention_heads: 32,
        num_key_value_heads: 8,
        tie_word_embeddings: true,
        ..Config::config_7b_v2(false)
    };
    let weights = VarBuilder::from_backend(Box::new(Random), DType::BF16, device.clone());
    Ok((Llama::load(weights, &config)?, Cache::new(true, DType::BF16, &config, device)?))
}

struct Random;

impl SimpleBackend for Random {
    fn get(&self, shape: Shape, _: &str, _: Init, dtype: DType, device: &Device) -> Result<Tensor> {
        // Only the norms have vectors.
        let mean = if shape.rank() == 1 { 1f32 } else { 0.0 };
        Tensor::randn(mean, 0.02, shape, device)?.to_dtype(dtype)
    }

    fn get_unchecked(&self, name: &str, _: DType, _: &Device) -> Result<Tensor> {
        candle_core::bail!("{name} cannot be made without its shape")
    }

    fn contains_tensor(&self, _: &str) -> bool {
        true
    }
}
