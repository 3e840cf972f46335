"""A quicker `nn.Linear` for decoding. No copy of a weight outlives a picture, so every edit shows.

For fp32, torch calls a BLAS library that can be several times slower than oneDNN, which torch also ships.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..common.devices import has_bf16
from ..model import Generator

GUIDED_ROWS = 3  # of one token of one picture
SMALL = 2**21  # multiplications: below this, starting oneDNN costs more than it saves
WIDE, FEW_ROWS = 2**18, 32  # packing pays for a matrix of that many weights, times that few rows
HAS_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")  # a private operator
    and torch.backends.cpu.get_cpu_capability().startswith("AVX")
)
# The BLAS library is Intel's, and is quick with small products only on its CPUs. An old torch names no CPU.
CPU_NAME = torch.cpu.get_capabilities().get("cpu_name", "") if hasattr(torch.cpu, "get_capabilities") else ""
IS_INTEL = "Intel" in CPU_NAME


def blas_is_best(x: Tensor, weight: Tensor) -> bool:
    is_small = weight.numel() < WIDE or x.numel() <= GUIDED_ROWS * x.shape[-1]
    return IS_INTEL and weight.dtype == torch.float32 and is_small


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`. oneDNN's operator has no gradient, so only inference mode takes it."""
    inference = torch.is_inference_mode_enabled() and not torch.is_autocast_enabled("cpu")
    has_choice = HAS_ONEDNN and inference and x.is_cpu and x.dtype == weight.dtype == torch.float32
    if not has_choice or blas_is_best(x, weight):
        return F.linear(x, weight, bias)
    outputs, inputs = weight.shape
    if x.numel() <= GUIDED_ROWS * inputs:  # on AMD's CPUs, it is nearly twice as fast this way round
        y = torch.mm(weight, x.reshape(-1, inputs).t()).t().contiguous()
        return (y if bias is None else y + bias).view(*x.shape[:-1], outputs)
    if x.numel() * outputs >= SMALL:
        return torch.ops.mkldnn._linear_pointwise(x.contiguous(), weight, bias, "none", [], "")
    return F.linear(x, weight, bias)


class FastLinear(nn.Linear):
    packed: Tensor | None = None  # the weight in oneDNN's own layout

    def forward(self, x: Tensor) -> Tensor:
        weight, packed = self.weight, self.packed
        if packed is not None and x.numel() <= FEW_ROWS * self.in_features and not blas_is_best(x, weight):
            x_in = x.to(weight.dtype).contiguous()
            return torch.ops.mkldnn._linear_pointwise(x_in, packed, self.bias, "none", [], "").type_as(x)
        if weight.dtype == torch.bfloat16:
            return F.linear(x.bfloat16(), weight, self.bias).type_as(x)
        return linear(x, weight, self.bias)


@contextmanager
def prepacked(model: Generator) -> Iterator[None]:
    """With few rows, a product mostly reads its weights, which is quickest in oneDNN's layout."""
    layers = [x for x in model.backbone.modules() if type(x) is FastLinear and x.weight.numel() >= WIDE]
    usable = [torch.float32, torch.bfloat16][: 1 + has_bf16(torch.device("cpu"))]
    if not HAS_ONEDNN or sum(layer.weight.nbytes for layer in layers) > psutil.virtual_memory().available / 3:
        layers = []
    try:
        for layer in (layer for layer in layers if layer.weight.dtype in usable):
            layer.packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), 2)
        yield
    finally:
        for layer in layers:
            layer.packed = None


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
