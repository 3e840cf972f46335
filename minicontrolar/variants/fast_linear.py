"""A quicker `nn.Linear` for decoding. It reads the layer's own weights each time, so every edit shows.

For fp32, torch calls a BLAS library that can be several times slower than oneDNN, which torch also ships.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..model import Generator

SMALL = 2**21  # multiplications: below this, starting oneDNN costs more than it saves
HAS_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")  # a private operator
    and torch.backends.cpu.get_cpu_capability().startswith("AVX")
)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`. The operator has no gradient, so only inference mode takes it."""
    inference = torch.is_inference_mode_enabled() and not torch.is_autocast_enabled("cpu")
    large = x.numel() * len(weight) >= SMALL
    if HAS_ONEDNN and inference and large and x.is_cpu and x.dtype == weight.dtype == torch.float32:
        return torch.ops.mkldnn._linear_pointwise(x.contiguous(), weight, bias, "none", [], "")
    return F.linear(x, weight, bias)


class FastLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight
        if weight.dtype == torch.bfloat16:
            return F.linear(x.bfloat16(), weight, self.bias).type_as(x)
        return linear(x, weight, self.bias)


def speed_up(model: Generator) -> None:
    """Swap in place. Weights, their names and hooks stay as they are."""
    model.linear = linear  # type: ignore[assignment]
    for layer in model.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = FastLinear


def set_dtype(model: Generator, dtype: torch.dtype) -> None:
    """Only the backbone's matrices, which hold nearly all of the work. Norms and sums stay in fp32."""
    for layer in model.backbone.modules():
        if isinstance(layer, FastLinear):
            layer.to(dtype)
