"""Who may look at whom, attention itself, and the cache that spares decoding from repeating it.

Queries, keys and values are (b sequences, heads, n slots, e one head's width).
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

CHUNK = 256  # queries


def attention_mask(steps: Tensor, cached: int, device: torch.device) -> dict[str, Any]:
    """Attention arguments that let a slot see the cache, and the slots of the same or an earlier step."""
    if len(steps) == 1 or steps[0] == steps[-1]:
        return {}
    if cached == 0 and bool((steps.diff() > 0).all()):
        return {"is_causal": True}
    steps = steps.to(device)
    return {"attn_mask": F.pad(steps[None, :] <= steps[:, None], (cached, 0), value=True)}


def attention(q: Tensor, k: Tensor, v: Tensor, mask: dict[str, Any]) -> Tensor:
    """softmax(q k^T / sqrt(e)) v, for each head."""
    if not (q.is_cpu and torch.is_autocast_enabled("cpu") and k.shape[2] <= 2048):
        return F.scaled_dot_product_attention(q, k, v, **mask)
    # For training in bf16 on a CPU, the formula as written is twice as fast as torch's kernel.
    everything = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool)
    visible = mask.get("attn_mask", everything.tril() if mask else everything)
    outputs = []
    for queries, sees in zip((q / q.shape[3] ** 0.5).split(CHUNK, dim=2), visible.split(CHUNK)):
        end = int(sees[-1].sum())  # no query of this chunk sees a later key
        scores = queries @ k[:, :, :end].mT + sees[:, :end].to(q.dtype).log()  # log 0 hides a key
        outputs.append(scores.softmax(-1) @ v[:, :, :end])
    return torch.cat(outputs, dim=2)


class KVCache:
    """One layer's keys and values so far. It belongs to one generation, never to the model."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.length = capacity, 0

    def extend(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        b, heads, n, e = keys.shape
        if self.length == 0:
            self.keys, self.values = keys.new_empty(2, b, heads, self.capacity, e)
        start, self.length = self.length, self.length + n
        self.keys[:, :, start : self.length] = keys
        self.values[:, :, start : self.length] = values
        return self.keys[:, :, : self.length], self.values[:, :, : self.length]
