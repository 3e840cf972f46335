"""Names for the variants, beside the paper's own in the core's tables."""

from dataclasses import asdict
from functools import partial

from torch import Tensor

from ..conditional_decoding import ConditionalDecoding
from ..encoder import ENCODERS
from ..model import FUSIONS, Generator, GeneratorConfig
from .encoders import ReinitialisedViT, SurveyEncoder, WaveEncoder
from .fusions import CrossAttention, Unshifted, every_layer
from .generator import VariantConfig, VariantGenerator

ENCODERS["survey-cnn"] = SurveyEncoder
ENCODERS["waves"] = WaveEncoder
ENCODERS["dinov2-s-redrawn"] = partial(ReinitialisedViT, "vit_small_patch14_dinov2.lvd142m")
FUSIONS["cross_attention"] = CrossAttention
FUSIONS["first_layer"] = partial(ConditionalDecoding, entries=1)
FUSIONS["every_layer"] = every_layer
FUSIONS["unshifted"] = Unshifted


def build_generator(
    config: GeneratorConfig, codebook: Tensor, stride: int, classes: int, control_channels: int = 1
) -> Generator:
    """The paper's generator, unless `config` asks for one of our aids."""
    full = VariantConfig(**asdict(config))
    aided = full.text or full.canvas or full.colour_words or full.colour_path
    return (VariantGenerator if aided else Generator)(full, codebook, stride, classes, control_channels)
