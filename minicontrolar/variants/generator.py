"""The generator with our aids: prompts of words, word finding, colour words, the canvas and a colour path.

Axes as in model.py.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..common.errors import InputError
from ..common.layers import pad_to_grid
from ..common.prompts import COLOUR_WORDS
from ..model import Conditioning, Generator, GeneratorConfig
from ..orders import Plan, coordinates
from .colour import ColourPath
from .text import TextEncoder, WordFinder


@dataclass(frozen=True)
class VariantConfig(GeneratorConfig):
    text: str = ""  # "" for class prompts; for text, "words" or the name of a T5 model
    canvas: bool = False  # tell each slot where it lies in the picture, so that objects can be made to fit
    find_words: bool = False  # let each control token look up its words in the prompt
    colour_words: bool = False  # a class prompt may also name a colour
    colour_path: bool = False  # a map's last four channels are the colour control; a recipe sets this

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.find_words and not self.text:
            raise InputError("find_words needs text prompts. Set text=words too.")
        if self.colour_words and self.text:
            raise InputError("Colour words are for class prompts. With text, set colour_words=false.")


@dataclass(frozen=True)
class CanvasConditioning(Conditioning):
    canvas: Tensor  # (n, d)


def canvas_places(plan: Plan) -> Tensor:
    """(n, 4): how far down and across the picture each slot's cell lies, and how small the grid is."""
    cells = coordinates(plan.cells, plan.grid[1])
    sides = cells.new_tensor(plan.grid).expand_as(cells)
    return 2 * torch.cat([(cells + 0.5) / sides, 12 / sides.clamp(min=8)], dim=1) - 1


class VariantGenerator(Generator):
    """With text, a label is a row of word numbers padded with 0, and `classes` counts the words."""

    config: VariantConfig

    def __init__(
        self, config: VariantConfig, codebook: Tensor, stride: int, classes: int, control_channels: int = 1
    ) -> None:
        channels = max(1, control_channels - 4) if config.colour_path else control_channels
        super().__init__(config, codebook, stride, classes, channels)
        width = config.width
        if config.colour_path:
            self.colour_path = ColourPath(self.encoder.width, stride)
        if config.text:
            del self.prompts
            self.text = TextEncoder(config.text, classes, width)
            self.no_prompt = 0
        if config.find_words:
            self.finder = WordFinder(self.encoder.width, width)
        if config.colour_words:
            self.colours = nn.Parameter(torch.zeros(len(COLOUR_WORDS), 2, width))
        if config.canvas:
            self.canvas = nn.Sequential(nn.Linear(4, width), nn.GELU(), nn.Linear(width, width))
            for weight in self.canvas[-1].parameters():  # so that it can be added to a trained model
                nn.init.zeros_(weight)

    def encode_control(self, maps: Tensor) -> Tensor:
        if not self.config.colour_path:
            return super().encode_control(maps)
        maps = pad_to_grid(maps, self.stride)
        shapes = maps[:, :-4] if maps.shape[1] > 4 else 0 * maps[:, :1]
        lines = (shapes[:, :1] == 1).float()  # in a map of edges
        return super().encode_control(shapes) + self.colour_path(maps[:, -4:], lines)

    def embed_prompt(self, labels: Tensor) -> Tensor:
        if self.config.text:
            return self.text(labels)
        if self.config.colour_words:  # a label then holds a colour and a class: see `Prompts.coloured`
            colours = F.pad(self.colours, (0, 0, 0, 0, 1, 0))  # zeros for "no colour"
            return colours[labels // len(self.prompts)] + self.prompts[labels % len(self.prompts)]
        return super().embed_prompt(labels)

    def condition(
        self, labels: Tensor, control: Tensor | None, grid: tuple[int, int], strength: float | Tensor = 1.0
    ) -> Conditioning:
        if self.config.find_words and control is not None:
            control = control + self.finder(control, *self.text.read(labels))
        cond = super().condition(labels, control, grid, strength)
        if self.config.canvas:
            return CanvasConditioning(**vars(cond), canvas=self.canvas(canvas_places(cond.plan)))
        return cond

    def embed(self, tokens: Tensor, cond: Conditioning, slots: slice) -> Tensor:
        x = super().embed(tokens, cond, slots)
        return x + cond.canvas[slots] if isinstance(cond, CanvasConditioning) else x
