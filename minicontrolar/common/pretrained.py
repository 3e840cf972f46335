"""Networks from timm and transformers. Pretrained weights come from huggingface.co on first use."""

from functools import cache
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from .devices import pick_device
from .errors import InputError

EXAMPLES = {"T5": "google/flan-t5-small", "depth": "depth-anything/Depth-Anything-V2-Small-hf"}
METRIC = ("glpn", "zoedepth", "depth_pro")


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


def from_hub(loader: Any, name: str, what: str = "T5", **options: Any) -> Any:
    try:
        return loader.from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Could not open the {what} model {name!r}. Give a folder, or a name on huggingface.co such as "
            f"{EXAMPLES[what]}, and connect once to download it."
        ) from error


@cache
def t5_tokenizer(name: str) -> Any:
    return from_hub(import_transformers().T5Tokenizer, name)


@cache
def t5_width(name: str) -> int:
    config = from_hub(import_transformers().AutoConfig, name, trust_remote_code=False)
    if config.model_type != "t5":  # another kind of model would load too, but with random weights
        raise InputError(f"{name!r} is not a T5 model. Name one such as {EXAMPLES['T5']}.")
    return config.d_model


@cache
def t5_encoder(name: str, device: torch.device, dtype: torch.dtype = torch.float32) -> Any:
    t5_width(name)
    model = from_hub(import_transformers().T5EncoderModel, name, weights_only=True, dtype=dtype)
    return model.eval().requires_grad_(False).to(device)


@cache
def depth_model(name: str, device: torch.device) -> tuple[Any, Any]:
    library, safely = import_transformers(), {"trust_remote_code": False}
    model = from_hub(library.AutoModelForDepthEstimation, name, "depth", use_safetensors=True, **safely)
    return from_hub(library.AutoImageProcessor, name, "depth", **safely), model.eval().to(device)


@torch.no_grad()
def nearness(photo: Image.Image, name: str, device: str | None = None) -> Image.Image:
    """A `transformers` depth model's reading of a photo, in floats. Near is large."""
    processor, model = depth_model(name, pick_device(device))
    with torch.autocast(model.device.type, enabled=False):
        depth = model(**processor(images=photo, return_tensors="pt").to(model.device)).predicted_depth[0]
    # Relative models give inverse depth. Those that give metres have it the other way round.
    in_metres = (
        getattr(model.config, "depth_estimation_type", "") == "metric" or model.config.model_type in METRIC
    )
    return Image.fromarray((1 / depth.clamp(min=1e-3) if in_metres else depth).float().cpu().numpy())


def imagenet_normalise(pixels: Tensor) -> Tensor:
    """From [-1, 1] to the range that ImageNet models were trained on."""
    mean, std = pixels.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return ((pixels + 1) / 2 - mean) / std
