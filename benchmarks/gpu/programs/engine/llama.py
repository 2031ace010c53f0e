"""Llama's forward pass in float32, with a cache of fixed slots. On a GPU, a decode step is one CUDA graph."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from norm import rms_norm
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import embedding, linear, scaled_dot_product_attention, silu

SLOTS = 4
CONTEXT = 512
_ROPE_BASE = 10_000
_WARM_UP_STEPS = 3

Attend = Callable[[int, Tensor, Tensor, Tensor], Tensor]  # from a layer's number, queries, keys and values


class Layer(NamedTuple):
    attention_norm: Tensor
    qkv: Tensor
    out: Tensor
    mlp_norm: Tensor
    gate_up: Tensor
    down: Tensor


def _layer(weights: dict[str, Tensor], number: int) -> Layer:
    def joined(*names: str) -> Tensor:
        return torch.cat([weights[f"model.layers.{number}.{name}.weight"] for name in names])

    return Layer(
        attention_norm=joined("input_layernorm"),
        qkv=joined("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
        out=joined("self_attn.o_proj"),
        mlp_norm=joined("post_attention_layernorm"),
        gate_up=joined("mlp.gate_proj", "mlp.up_proj"),
        down=joined("mlp.down_proj"),
    )


class Llama:
    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "config.json").read_text())
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        weights = {name: tensor.to(self.device) for name, tensor in load_file(folder / "model.safetensors").items()}
        self.layers = [_layer(weights, number) for number in range(config["num_hidden_layers"])]
        self._embeddings = weights["model.embed_tokens.weight"]
        self._final_norm = weights["model.norm.weight"]
        self._head = weights["lm_head.weight"]
        self._epsilon = config["rms_norm_eps"]
        self._heads = config["num_attention_heads"]
        self._head_size = config["hidden_size"] // self._heads

        self._all_positions = torch.arange(CONTEXT, device=self.device)
        exponents = torch.arange(0, self._head_size, 2, device=self.device) / self._head_size
        angles = (self._all_positions[:, None] / _ROPE_BASE**exponents).repeat(1, 2)
        self._cos = angles.cos()
        self._sin = angles.sin()

        cache_shape = (len(self.layers), SLOTS, self._heads, CONTEXT, self._head_size)
        self._keys = torch.zeros(cache_shape, device=self.device)
        self._values = torch.zeros(cache_shape, device=self.device)
        # A graph reads and writes the same memory at each replay: each slot's token and position, and its logprobs.
        self._inputs = torch.zeros((2, SLOTS, 1), dtype=torch.long, device=self.device)
        self._outputs = torch.empty(0)
        self.graph = self._capture() if self.device.type == "cuda" else None

    def prefill(self, slot: int, tokens: list[int]) -> Tensor:
        """Fills a slot's cache, and returns the next token's logprobs."""
        length = len(tokens)

        def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            self._keys[layer, slot, :, :length] = keys[0]
            self._values[layer, slot, :, :length] = values[0]
            return scaled_dot_product_attention(queries, keys, values, is_causal=True)

        return self._forward(torch.tensor([tokens], device=self.device), self._all_positions[None, :length], attend)[0]

    def decode(self, tokens: list[int], positions: list[int]) -> Tensor:
        """One step for every slot. The next step overwrites the logprobs that it returns."""
        self._inputs.copy_(torch.tensor([tokens, positions])[..., None])
        if self.graph is None:
            return self._step()
        self.graph.replay()
        return self._outputs

    def _capture(self) -> "torch.cuda.CUDAGraph":
        # Compiling a kernel and setting up cuBLAS cannot be captured, so they happen first, on a side stream.
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(_WARM_UP_STEPS):
                self._step()
        torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            self._outputs = self._step()
        return graph

    def _step(self) -> Tensor:
        tokens, positions = self._inputs.unbind()
        places = positions[:, :, None, None].expand(SLOTS, self._heads, 1, self._head_size)
        is_future = self._all_positions > positions
        mask = torch.zeros_like(is_future, dtype=torch.float32).masked_fill_(is_future, -torch.inf)[:, None, None]

        def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            self._keys[layer].scatter_(2, places, keys)
            self._values[layer].scatter_(2, places, values)
            return scaled_dot_product_attention(queries, self._keys[layer], self._values[layer], attn_mask=mask)

        return self._forward(tokens, positions, attend)

    def _forward(self, tokens: Tensor, positions: Tensor, attend: Attend) -> Tensor:
        batch, length = tokens.shape
        cos = embedding(positions, self._cos)[:, None]
        sin = embedding(positions, self._sin)[:, None]
        x = embedding(tokens, self._embeddings)
        for number, layer in enumerate(self.layers):
            qkv = linear(rms_norm(x, layer.attention_norm, self._epsilon), layer.qkv)
            qkv = qkv.view(batch, length, 3, self._heads, self._head_size).permute(2, 0, 3, 1, 4).contiguous()
            queries, keys = _rotate(qkv[:2], cos, sin).unbind()
            attended = attend(number, queries, keys, qkv[2])
            x = x + linear(attended.transpose(1, 2).reshape(batch, length, -1), layer.out)
            gate, up = linear(rms_norm(x, layer.mlp_norm, self._epsilon), layer.gate_up).chunk(2, dim=-1)
            x = x + linear(silu(gate) * up, layer.down)
        return linear(rms_norm(x[:, -1], self._final_norm, self._epsilon), self._head).log_softmax(-1)


def _rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    return x * cos + torch.cat((-second, first), dim=-1) * sin
