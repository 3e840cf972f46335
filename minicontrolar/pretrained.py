"""Networks from timm. Pretrained weights come from huggingface.co on first use and are then cached."""

from typing import Any

from torch import Tensor

from .errors import InputError


def timm_model(name: str, pretrained: bool = True, **options: Any) -> Any:
    import timm  # takes seconds, and the bundled models do not need it

    try:
        return timm.create_model(name, pretrained=pretrained, **options)
    except OSError as error:
        raise InputError(f"Could not download {name} from huggingface.co. Connect once and retry.") from error


def imagenet_normalise(pixels: Tensor) -> Tensor:
    """From [-1, 1] to the range that ImageNet models were trained on."""
    mean, std = pixels.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return ((pixels + 1) / 2 - mean) / std
