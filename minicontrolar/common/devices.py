"""Choosing the device and the precision."""

import torch

from .errors import InputError, look_up


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


def pick_device(name: str | torch.device | None = None) -> torch.device:
    name = best_device() if name is None else name
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError):  # torch raises each, depending on how it was built
        raise InputError(f"The device {name!r} is not available here. Use 'cpu', or leave it out.") from None


def quickest_dtype(device: torch.device, width: int) -> torch.dtype:
    """For a released model. A wide one spends its time reading weights, which bf16 halves."""
    return torch.bfloat16 if width >= 512 and has_bf16(device) else torch.float32


def pick_dtype(name: str | torch.dtype | None = None) -> torch.dtype:
    dtypes = {"float32": torch.float32, "bfloat16": torch.bfloat16}
    return look_up(dtypes, str(name or "float32").removeprefix("torch."), "dtype")


def has_bf16(device: torch.device) -> bool:
    """True where the hardware computes in bf16. Emulated, it is several times slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def mixed_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bf16(device))
