"""Writes a SmolLM2 checkpoint as an F16 GGUF file, without torch."""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

Config = dict[str, Any]
Weights = NDArray[np.floating[Any]]


def convert(checkpoint: Path, output: Path, name: str) -> None:
    config = json.loads((checkpoint / "config.json").read_bytes())
    writer = gguf.GGUFWriter(output, "llama")
    writer.add_name(name)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    _add_architecture(writer, config)
    _add_tokenizer(writer, checkpoint)
    _add_weights(writer, checkpoint, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_architecture(writer: gguf.GGUFWriter, config: Config) -> None:
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(_head_size(config))


def _add_tokenizer(writer: gguf.GGUFWriter, checkpoint: Path) -> None:
    tokenizer = json.loads((checkpoint / "tokenizer.json").read_bytes())
    token_ids = tokenizer["model"]["vocab"]
    tokens = sorted(token_ids, key=token_ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")  # splits numbers into single digits
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    gguf.SpecialVocab(checkpoint, load_merges=True).add_to_gguf(writer)  # merges, special ids and the chat template


def _add_weights(writer: gguf.GGUFWriter, checkpoint: Path, config: Config) -> None:
    gguf_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in SafetensorsLocal(checkpoint / "model.safetensors").tensors.items():
        weights = _read_tensor(tensor)
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = _interleave_rotary_halves(weights, _head_size(config))
        precision = np.float16 if weights.ndim > 1 else np.float32  # llama.cpp's norms take only F32
        gguf_name = gguf_names[name.removesuffix(".weight")]
        writer.add_tensor(f"{gguf_name}.weight", weights.astype(precision))


def _head_size(config: Config) -> int:
    return int(config["hidden_size"] // config["num_attention_heads"])


def _read_tensor(tensor: LocalTensor) -> Weights:
    """numpy has no BF16, so `gguf` widens the bytes to F32."""
    return gguf.dequantize(tensor.mmap_bytes(), gguf.GGMLQuantizationType[tensor.dtype]).reshape(tensor.shape)


def _interleave_rotary_halves(weights: Weights, head_size: int) -> Weights:
    """Rotary embeddings pair a head's two halves in the checkpoint, and neighbouring rows in llama.cpp."""
    halves = weights.reshape(-1, 2, head_size // 2, weights.shape[1])  # head, half, row, column
    return halves.swapaxes(1, 2).reshape(weights.shape)
