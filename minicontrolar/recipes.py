"""Recipes: the settings that take a data set to a finished model."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from .common.errors import InputError
from .common.prompts import split_words
from .common.settings import Denoising, Sampling
from .datasets import Dataset, Photos, Scenes
from .datasets.base import random_size
from .frido.conditions import KINDS
from .frido.msvq import PyramidConfig, PyramidTokenizer
from .frido.unet import DenoiserConfig
from .model import GeneratorConfig
from .pipeline import Card, ControlARPipeline, FridoCard, FridoPipeline
from .training import Budget
from .training.denoiser import DenoiserTraining
from .training.generator import GeneratorTraining
from .training.runs import Stages, run_recipe
from .training.tokenizer import TokenizerTraining
from .variants.generator import VariantConfig
from .variants.guidance import PromptGuidance
from .variants.painter import suited
from .vq import Tokenizer, TokenizerConfig

__all__ = ["RECIPES", "FridoRecipe", "Recipe", "run_recipe"]


@dataclass(frozen=True)
class Recipe(Stages):
    """For ControlAR."""

    tokenizer: TokenizerConfig = TokenizerConfig()
    generator: Any = GeneratorConfig(width=128, depth=4)
    generator_training: GeneratorTraining = GeneratorTraining(sides=(48, 96), batch_tokens=3072)
    defaults: Sampling = PromptGuidance(min_p=0.05)
    defaults_without_control: Sampling | None = PromptGuidance()

    def __post_init__(self) -> None:
        # So that `changed` reaches the settings of our aids too.
        config, colour = VariantConfig(**asdict(self.generator)), "colour" in self.generator_training.kinds
        object.__setattr__(self, "generator", replace(config, colour_path=colour))

    def card(self, data: Dataset) -> Card:
        config = self.generator_training
        words, longest = data.vocabulary() if self.generator.text == "words" else ([], 0)
        alone = self.defaults_without_control
        return replace(
            Card(data.classes, config.kinds, config.sides, data.seg_labels),
            defaults=suited(self.defaults, data.classes),
            defaults_without_control=alone and suited(alone, data.classes),
            words=words,
            longest_prompt=longest,
            palette=[*map(list, data.palette)],
        )

    def new_tokenizer(self) -> Tokenizer:
        return Tokenizer(self.tokenizer)

    def new_pipeline(self, tokenizer: Tokenizer, card: Card) -> ControlARPipeline:
        return ControlARPipeline.untrained(tokenizer, self.generator, card)

    def suited_to(self, data: Dataset) -> "Recipe":
        if not isinstance(data, Photos):
            return self
        wishes = {
            "text=words": data.captioned and not self.generator.text,
            "colour_words=false": data.captioned,
            "outlines=0": data.paired,  # those would come from the photo, and not from its given map
            "sketches=0": data.paired,
            "kind=seg": data.masked,
            "kind=depth": bool(data.reading.depth_model),
        }
        return self.changed([setting for setting, wanted in wishes.items() if wanted])

    def rehearse(self, data: Dataset) -> None:
        config, stride = self.generator_training, self.tokenizer.stride
        size = random_size(np.random.default_rng(0), config.sides, stride, config.max_tokens * stride**2)
        for kind in config.kinds:
            data.example(data.train[0], size).control(kind)
        super().rehearse(data)

    def as_begun(self, settings: Mapping[str, Any]) -> "Recipe":
        """`flowers` and `clothes` have gained our aids. An earlier run goes on without them."""
        # `blind` and `canvas` show it, as they depend on neither the data nor the kinds of control.
        if settings.get("blind") or not (self.generator_training.blind and self.generator.canvas):
            return self
        begun = asdict(VariantConfig()) | asdict(GeneratorTraining()) | dict(settings)
        aids = ("canvas", "colour_words", "augment", "recolour", "outlines", "sketches", "colours", "blind")
        return self.changed([f"{name}={begun[name]}" for name in ("kind", *aids)])

    def like(self, start: ControlARPipeline) -> "Recipe":
        """For fine-tuning `start`: all of its settings that suit other photos too, at half the rate."""
        learned, aids = start.card.training.get("generator", {}), ("outlines", "sketches", "colours", "blind")
        kept = {name: learned[name] for name in aids} if "sketches" in learned else {}  # 0.3.0 has no such
        kept |= {"kind": ",".join(start.card.control_kinds), "sides": start.card.sides, "augment": True}
        config = replace(self.generator_training, **kept)
        parts: dict[str, Any] = {"tokenizer": start.tokenizer.config, "generator": start.generator.config}
        parts |= {"defaults": start.card.sampling(1), "defaults_without_control": start.card.sampling(0)}
        return replace(self, **parts, generator_training=replace(config, lr=config.lr / 2))


@dataclass(frozen=True)
class FridoRecipe(Stages):
    tokenizer: PyramidConfig = PyramidConfig()
    tokenizer_training: TokenizerTraining = TokenizerTraining(sides=(64, 64), batch=8, lr=3e-3, pool=4000)
    generator: DenoiserConfig = DenoiserConfig()
    generator_training: DenoiserTraining = DenoiserTraining()
    defaults: Denoising = Denoising()

    def card(self, data: Dataset) -> FridoCard:
        config, (words, longest), (objects, relations) = (
            self.generator_training,
            data.vocabulary(),
            data.things(),
        )
        words = list(dict.fromkeys([*words, *(word for name in objects for word in split_words(name))]))
        boxed = any(example.layout() for example in data.examples(data.train[:50], (config.side,) * 2))
        has = {"text": True, "labels": boxed or not data.captioned, "graph": bool(relations), "layout": boxed}
        kinds = [kind for kind in KINDS if kind in config.kinds and has[kind]]
        if not kinds:
            raise InputError(f"The data has none of these conditions: {config.kind}. Leave out --kind.")
        most = 3 if isinstance(data, Scenes) else 8 if boxed else 1
        return FridoCard(kinds, config.side, words, objects, relations, longest, most, self.defaults)

    def new_tokenizer(self) -> PyramidTokenizer:
        return PyramidTokenizer(self.tokenizer)

    def new_pipeline(self, tokenizer: PyramidTokenizer, card: FridoCard) -> FridoPipeline:
        return FridoPipeline(tokenizer, self.generator, card)


FRIDO = FridoRecipe(
    tokenizer_budget=Budget(steps=6000),
    generator=DenoiserConfig(depth=3),
    generator_training=DenoiserTraining(oblong=0.12, batch=40, finer=0.15, lr=3e-3, naming=0.15, pool=24_000),
    generator_budget=Budget(steps=18000),
    defaults=Denoising(guidance=2.5),
)
SCENES = Recipe(
    tokenizer=TokenizerConfig(encoder_kernel=1, decoder_width=64, decoder_blocks=3),
    tokenizer_training=TokenizerTraining(sides=(48, 96), batch=8, lr=3e-3),
    tokenizer_budget=Budget(steps=3000),
    generator=VariantConfig(
        width=128, depth=5, encoder="survey-cnn", text="words", canvas=True, find_words=True
    ),
    generator_training=GeneratorTraining(
        kind="canny,softedge,lineart,depth,seg",
        batch_tokens=2560,
        lr=5e-3,
        drop_control=0.5,
        outlines=0.1,
        max_tokens=768,
        pairs=0.2,
        drop_words=0.05,
        foresight=0.1,
    ),
    generator_budget=Budget(steps=12000),
    defaults=PromptGuidance(temperature=0.9),
    defaults_without_control=None,
)
RAMP = replace(
    SCENES,
    generator=VariantConfig(96, 3, 3, "raster", encoder="waves", text="words", fixed_grid=16),
    generator_training=GeneratorTraining(
        "ramp", (40, 96), 1728, lr=6e-3, drop_control=0.25, side_step=2, max_tokens=256, foresight=0.1
    ),
    generator_budget=Budget(steps=5000),
    defaults=PromptGuidance(),
)
RECIPES: dict[str, Any] = {
    "default": Recipe(),
    "flowers": Recipe(
        tokenizer=TokenizerConfig(codes=4096, encoder_width=80, encoder_blocks=3),
        tokenizer_training=TokenizerTraining(batch=8, lr=4e-3),
        tokenizer_budget=Budget(steps=7000),
        generator=VariantConfig(width=192, depth=5, heads=3, canvas=True, colour_words=True),
        generator_training=GeneratorTraining(
            "canny,colour",
            batch_tokens=3072,
            outlines=0,
            sketches=0.3,
            colours=0.45,
            blind=0.15,
            augment=True,
            recolour=0.25,
        ),
        generator_budget=Budget(steps=10000),
        decoder_training=TokenizerTraining(
            batch=6, lr=1e-3, perceptual=1.0, adversarial=0.2, decoder_only=True
        ),
        decoder_budget=Budget(steps=7000),
        defaults=PromptGuidance(
            guidance=1.5, prompt_guidance=4.0, temperature=0.95, min_p=0.15, backdrop=0.7, dab=0.45
        ),
        defaults_without_control=PromptGuidance(
            guidance=1.0, prompt_guidance=7.0, temperature=1.05, min_p=0.001, backdrop=0.6, dab=0.45
        ),
    ),
    "clothes": Recipe(
        tokenizer=TokenizerConfig(codes=2048, decoder_width=80),
        tokenizer_training=TokenizerTraining(sides=(48, 96), batch=8, lr=4e-3),
        tokenizer_budget=Budget(steps=5000),
        generator=VariantConfig(width=160, depth=5, heads=4, canvas=True),
        generator_training=GeneratorTraining(
            "canny,colour",
            sides=(48, 96),
            batch_tokens=3072,
            drop_control=0.1,
            outlines=0.3,
            sketches=0.25,
            colours=0.45,
            blind=0.15,
            augment=True,
        ),
        generator_budget=Budget(steps=9000),
        decoder_training=TokenizerTraining(
            (48, 96), 6, 1e-3, perceptual=1.0, adversarial=0.1, decoder_only=True
        ),
        decoder_budget=Budget(steps=1500),
        defaults=PromptGuidance(guidance=1.75, prompt_guidance=2.0, temperature=0.9, min_p=0.12, dab=0.4),
        defaults_without_control=PromptGuidance(dab=1),
    ),
    "photos-256": Recipe(  # for a GPU
        tokenizer=TokenizerConfig(8, 4096, encoder_width=160, encoder_blocks=3, decoder_width=192),
        tokenizer_training=TokenizerTraining((128, 256), 24, side_step=8, perceptual=0.5),
        tokenizer_budget=Budget(steps=2500),
        generator=GeneratorConfig(256, 6, 4, "raster"),
        generator_training=GeneratorTraining(
            sides=(128, 512), batch_tokens=16384, side_step=8, max_tokens=1024, augment=True
        ),
        generator_budget=Budget(steps=2500),
        defaults=PromptGuidance(guidance=1.5, prompt_guidance=2, min_p=0.03),
        defaults_without_control=None,
    ),
    "scenes-tiny": Recipe(
        tokenizer=TokenizerConfig(codes=512, encoder_kernel=1, decoder_width=48, decoder_blocks=3),
        tokenizer_training=TokenizerTraining(sides=(48, 48), batch=8, lr=3e-3),
        tokenizer_budget=Budget(steps=2000),
        generator=GeneratorConfig(width=96, depth=3, heads=3, order="raster", encoder="small-cnn"),
        generator_training=GeneratorTraining(
            sides=(48, 48), batch_tokens=12 * 144, lr=6e-3, drop_control=0.4, outlines=0
        ),
        generator_budget=Budget(steps=2400),
        defaults=PromptGuidance(guidance=1.0, prompt_guidance=2.0, temperature=0.8),
        defaults_without_control=None,
    ),
    "scenes": SCENES,
    "frido": FRIDO,
    "scenes-ramp": RAMP,
    "scenes-rows": RAMP.changed(["fixed_grid=0"]),
}
RECIPES["scenes-mamba"] = RECIPES["scenes-tiny"].changed(["backbone=mamba", "depth=6", "heads=4"])
RECIPES["flowers-ramp"] = replace(
    RECIPES["flowers"],
    generator=GeneratorConfig(128, 4, 4, "raster", encoder="waves", fixed_grid=24),
    generator_training=GeneratorTraining(
        "ramp", (40, 160), 2048, lr=5e-3, drop_control=0.15, side_step=2, max_tokens=640
    ),
    generator_budget=Budget(steps=4500),
    decoder_training=None,
    defaults=PromptGuidance(guidance=1, prompt_guidance=3),
    defaults_without_control=None,
)
