"""ControlAR's pipeline: a prompt and control maps in, pictures out."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from ..common.errors import InputError, check_number
from ..common.images import Picture, Size, check_output_size, open_image, read_image, resize
from ..common.prompts import COLOUR_WORDS, Label, Prompts
from ..common.settings import Sampling, parse_names
from ..controls import LINE_KINDS, ramp, read_control, spelled
from ..controls.channels import Maps, control_bytes, control_channels
from ..controls.palettes import to_labels
from ..datasets.base import Dataset, Example
from ..model import Generator, GeneratorConfig
from ..variants.blending import blend_controls, mixture, shape_strength
from ..variants.catalogue import build_generator
from ..variants.decoding import fast_sample
from ..variants.fast_linear import speed_up
from ..variants.generator import VariantConfig
from ..variants.guidance import PromptGuidance
from ..variants.painter import colour_words, with_paint
from ..vq import Tokenizer, TokenizerConfig
from .base import Images, Pipeline, choose_seeds, in_chunks, overridden
from .masks import outside, read_mask


@dataclass(frozen=True)
class Card:
    """What a model was trained on, and how it likes to be sampled."""

    classes: list[str]
    control_kinds: list[str]
    sides: tuple[int, int]  # the shortest and longest side seen in training
    seg_labels: int = 0
    defaults: Sampling = PromptGuidance()
    command: str = ""
    defaults_without_control: Sampling | None = None  # with no edges to hold it, a picture needs other noise
    training: dict[str, Any] = field(default_factory=dict)
    words: list[str] = field(default_factory=list)  # what a learned word encoder knows
    longest_prompt: int = 0  # in words
    palette: list[list[int]] = field(default_factory=list)  # each label's colour, if its masks were in colour

    @property
    def channels(self) -> dict[str, int]:
        return control_channels(self.control_kinds, self.seg_labels)

    def sampling(self, strength: float) -> PromptGuidance:
        """The defaults, for the strength of the strongest map of shape."""
        defaults = self.defaults if strength else self.defaults_without_control or self.defaults
        # A flat token is often the likeliest. So without firm edges, `min_p` would leave the picture blank.
        min_p = defaults.min_p * (strength**4 if 0 < strength < 1 else 1)
        return PromptGuidance(**asdict(replace(defaults, min_p=min_p)))


class ControlARPipeline(Pipeline):
    method = "controlar"
    card: Card
    tokens_at_once = 8192  # CUDA takes 4 times this
    check_size = staticmethod(check_output_size)

    def __init__(self, tokenizer: Tokenizer, generator: Generator, card: Card) -> None:
        self.tokenizer, self.generator, self.card = tokenizer, generator, card
        speed_up(generator)

    @classmethod
    def untrained(cls, tokenizer: Tokenizer, config: GeneratorConfig, card: Card) -> "ControlARPipeline":
        prompts = card.words if getattr(config, "text", "") else card.classes
        shape = tokenizer.config.stride, len(prompts), sum(card.channels.values())
        return cls(tokenizer, build_generator(config, tokenizer.quantizer.codebook, *shape), card)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "ControlARPipeline":
        card = config["card"] | {"sides": tuple(config["card"]["sides"])}
        card |= {key: PromptGuidance(**x) for key, x in card.items() if key.startswith("defaults") and x}
        tokenizer = Tokenizer(TokenizerConfig(**config["tokenizer"]))
        return cls.untrained(tokenizer, VariantConfig(**config["generator"]), Card(**card))

    @property
    def networks(self) -> dict[str, Any]:
        return {"tokenizer": self.tokenizer, "generator": self.generator}

    @property
    def kinds(self) -> list[str]:
        return self.card.control_kinds

    @property
    def classes(self) -> list[str]:
        return self.card.classes

    @property
    def prompts(self) -> Prompts:
        config, card = vars(self.generator.config), self.card
        colours = COLOUR_WORDS if config.get("colour_words") else ()
        paints = colour_words(card.classes) if card.sampling(1).dab else ()
        return Prompts(config.get("text", ""), card.classes, card.words, card.longest_prompt, colours, paints)

    def generate(
        self,
        prompt: str | None = None,
        control: Mapping[str, Picture] | None = None,
        size: Size | None = None,
        strength: float | Mapping[str, float] | None = None,
        guidance: float | None = None,
        seed: int | None = None,
        num_images: int = 1,
        *,
        redraw: Picture | None = None,
        mask: Picture | None = None,
        **settings: float | None,
    ) -> Images:
        """Pictures of `prompt` that follow `control`, such as {"canny": edges}.

        `settings` are those of `card.defaults`, such as temperature. Picture i uses `seed + i`, kept in its
        `info["seed"]`. Given a picture to `redraw`, only the bright part of `mask` changes.
        """
        seeds, label = choose_seeds(seed, num_images), self.label(prompt)
        size = None if size is None else self.check_size(size)
        if (redraw is None) != (mask is None):
            raise InputError("Give redraw and mask together: the picture, and which part of it may change.")
        original = None if redraw is None else read_image(redraw)
        if original:
            size = size or self.size_for(original.size)
        maps, size = self.read_controls(control, size)
        strengths = self.strengths(maps, strength)
        if "colour" in strengths:  # a page with paint but no lines is colours alone
            strengths = {k: x for k, x in strengths.items() if k not in LINE_KINDS or maps[k].getbbox()}
        settings |= {"guidance": guidance, "strength": max(strengths.values(), default=0)}
        sampling = overridden(self.card.sampling(shape_strength(strengths)), settings)

        known, (name, colour) = None, self.prompts.subject(prompt)
        if original and mask is not None:
            original, changing = resize(original, size), read_mask(mask, size)
            known = outside(self.encode([original]), changing, self.generator.stride)
            sampling, name = replace(sampling, backdrop=0), ""  # the rest of the picture sets the colours
        subjects = [(name, colour)] * num_images
        own, sampling, strengths = with_paint([maps], sampling, strengths, self.kinds, size, subjects, seeds)
        images = self.generate_batch([label] * num_images, own, size, seeds, sampling, strengths, known)
        for image in images if original else ():  # the tokenizer's copy of the rest is not exact
            image.paste(Image.composite(image, original, changing))  # type: ignore[arg-type]
        return images

    def generate_for(
        self, data: Dataset, examples: Sequence[Example], kind: str, seeds: Sequence[int], **settings: Any
    ) -> Images:
        prompts, kinds = self.prompts, parse_names(kind)
        texts = [prompts.sayable(e.caption) if prompts.text else data.classes[e.label] for e in examples]
        maps = [{kind: example.control(kind) for kind in kinds} for example in examples]
        strengths = dict.fromkeys(kinds, overridden(self.card.sampling(1), settings).strength)
        sampling = overridden(self.card.sampling(shape_strength(strengths)), settings)
        size, subjects = examples[0].image.size, [*map(prompts.subject, texts)]
        own, sampling, strengths = with_paint(maps, sampling, strengths, self.kinds, size, subjects, seeds)
        return self.generate_batch([*map(self.label, texts)], own, size, seeds, sampling, strengths)

    def generate_batch(
        self,
        labels: Sequence[Label],
        maps: Sequence[Maps],
        size: Size,
        seeds: Sequence[int],
        settings: Sampling,
        strengths: Mapping[str, float],
        known: Tensor | None = None,
    ) -> Images:
        """One picture for each label and seed. `maps` are at `size`: for each picture, or once for all."""
        rows, columns = (-(-side // self.generator.stride) for side in reversed(size))
        grid, trained = (rows, columns), (self.card.sides[1] // self.generator.stride) ** 2

        @torch.inference_mode()
        def work(part: slice) -> Images:
            control = self.control_tokens(maps if len(maps) == 1 else maps[part], strengths)
            wanted = torch.tensor(labels[part], device=self.device)
            tokens = fast_sample(self.generator, wanted, control, grid, seeds[part], settings, known, trained)
            return self.decode(tokens, size)

        at_once = self.tokens_at_once * (4 if self.device.type == "cuda" else 1)
        return in_chunks(seeds, at_once // (rows * columns), work)

    def control_tokens(self, maps: Sequence[Maps], strengths: Mapping[str, float]) -> Tensor | None:
        if not (groups := mixture(strengths)):
            return None
        stacks = [self.stack([{kind: own[kind] for kind in group} for own in maps]) for group in groups]
        weights = torch.tensor(list(groups.values())).expand(len(maps), -1)
        return blend_controls(self.generator, torch.stack(stacks, dim=1), weights)

    def stack(self, maps: Sequence[Maps]) -> Tensor:
        """Each picture's maps -> (b, channels, height, width) in [0, 1]."""
        return torch.stack([control_bytes(own, self.card.channels) for own in maps]).to(self.device) / 255

    def control_tensor(self, maps: Sequence[Image.Image], kind: str | None = None) -> Tensor:
        """`stack`, for maps of one kind: by default, the model's first."""
        return self.stack([{kind or self.kinds[0]: control} for control in maps])

    def read_controls(self, control: Mapping[str, Picture] | None, size: Size | None) -> tuple[Maps, Size]:
        """The maps as the model will see them, and the size of the result, which the first map may decide."""
        if control is not None and not isinstance(control, Mapping):
            raise InputError(f"Name the control's kind: control={{{[*self.kinds, 'canny'][0]!r}: picture}}.")
        maps = {}
        for kind, source in (control or {}).items():
            self.check_kind(kind := spelled(kind))
            image = open_image(source)
            size = size or self.size_for(image.size)
            maps[kind] = self.read_map(image, kind, size)
        size = size or self.size_for((64, 64))
        return maps or ({"ramp": ramp(size)} if "ramp" in self.kinds else {}), size

    def read_map(self, image: Image.Image, kind: str, size: Size) -> Image.Image:
        return read_control(
            to_labels(image, self.card.palette) if kind == "seg" and self.card.palette else image, kind, size
        )

    def strengths(self, maps: Maps, strength: float | Mapping[str, float] | None) -> dict[str, float]:
        """One number for each map. Those at 0 are left out."""
        default = self.card.defaults.strength
        if not isinstance(strength, Mapping):
            check_number("strength", strength := default if strength is None else strength, 0, 10)
            return dict.fromkeys(maps if strength else (), float(strength))
        strength = {spelled(kind): value for kind, value in strength.items()}
        for kind, value in strength.items():
            if kind not in maps:
                raise InputError(f"There is a strength for {kind!r}, but no such control. Give its map too.")
            check_number(f"The strength of {kind}", value, 0, 10)
        return {kind: float(strength.get(kind, default)) for kind in maps if strength.get(kind, default)}

    def check_kind(self, kind: str) -> None:
        if kind not in self.kinds:
            raise InputError(f"This model takes no {kind!r} control. Use: {', '.join(self.kinds)}.")

    def label(self, prompt: str | None) -> Label:
        return self.prompts.label(prompt)

    def size_for(self, shape: Size) -> Size:
        """`shape` scaled into the trained range. If both sides cannot fit, the shorter one does."""
        shortest, longest = self.card.sides
        scale = max(min(1, longest / max(shape)), shortest / min(shape))
        return check_output_size((round(shape[0] * scale), round(shape[1] * scale)))
