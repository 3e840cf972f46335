"""Networks from timm and transformers. Pretrained weights come from huggingface.co on first use."""

from functools import cache
from typing import Any

import torch
from torch import Tensor

from .errors import InputError


def timm_model(name: str, pretrained: bool = True, **options: Any) -> Any:
    import timm  # takes seconds, and the bundled models do not need it

    try:
        return timm.create_model(name, pretrained=pretrained, **options)
    except OSError as error:
        raise InputError(f"Could not download {name} from huggingface.co. Connect once and retry.") from error


def import_transformers() -> Any:
    try:
        import transformers
    except ImportError:
        raise InputError("This needs the transformers library: pip install transformers") from None
    return transformers


def from_hub(loader: Any, name: str, **options: Any) -> Any:
    try:
        return loader.from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Could not open the T5 model {name!r}. Give a folder, or a name on huggingface.co such as "
            "google/flan-t5-small, and connect once to download it."
        ) from error


@cache
def t5_tokenizer(name: str) -> Any:
    return from_hub(import_transformers().T5Tokenizer, name)


@cache
def t5_encoder(name: str, device: torch.device) -> Any:
    library = import_transformers()
    # Another kind of model would load too, but with random weights.
    if from_hub(library.AutoConfig, name, trust_remote_code=False).model_type != "t5":
        raise InputError(f"{name!r} is not a T5 model. Name one such as google/flan-t5-small.")
    model = from_hub(library.T5EncoderModel, name, use_safetensors=True)
    return model.eval().requires_grad_(False).to(device)


def imagenet_normalise(pixels: Tensor) -> Tensor:
    """From [-1, 1] to the range that ImageNet models were trained on."""
    mean, std = pixels.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return ((pixels + 1) / 2 - mean) / std
