"""An arm's scores on one seed's held-out pictures, each beside the scores that give it scale."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from .. import judge, metrics
from ..datasets import Dataset, Example, Scenes
from ..datasets.raytracer import SHAPES
from ..evaluation import CONSISTENCY
from ..images import Size, resize, sheet
from ..pipeline import Pipeline
from .design import Arm, Scale

Images = Sequence[Image.Image]
Scores = dict[str, float]
SHOWN = 10  # pictures in an arm's strip


def features(images: Images, data: Dataset, device: torch.device) -> Tensor:
    return judge.patch_features(images) if isinstance(data, Scenes) else metrics.dino_features(images, device)


@lru_cache(maxsize=8)
def reference(data: Dataset, size: Size, count: int, device: torch.device) -> Tensor:
    """Features of training pictures. They gave no control, so copying a control earns nothing."""
    return features([example.image for example in data.examples(data.train[:count], size)], data, device)


@cache
def share_of(data: Dataset, scale: Scale, seed: int) -> Sequence[int]:
    count = min(scale.scored, len(data.held_out) // scale.seeds)
    return data.held_out[seed * count : (seed + 1) * count]


def picture_scores(
    images: Images, examples: Sequence[Example], kind: str, data: Dataset, scale: Scale, device: torch.device
) -> Scores:
    others = reference(data, images[0].size, 4 * scale.scored, device)
    scores = {"distance": metrics.frechet_distance(features(images, data, device), others)}
    if kind not in CONSISTENCY:
        return scores | {"roughness": metrics.roughness(images)}
    (name, read_back, compare), maps = CONSISTENCY[kind], [example.control(kind) for example in examples]
    found = [read_back(image) for image in images]
    return scores | {name: compare(found, maps), f"{name}_wrong_control": compare(found, maps[1:] + maps[:1])}


def draw(pipe: Pipeline, arm: Arm, prompts: Sequence[str], examples: Sequence[Example], seed: int) -> Images:
    kind, first = pipe.card.control_kinds[0], 10_000 * seed
    maps, labels = [{kind: e.control(kind)} for e in examples], [pipe.label(prompt) for prompt in prompts]
    return pipe.draw(labels, maps, examples[0].image.size, range(first, first + len(labels)), arm.sampling)


def other_shapes(caption: str) -> str:
    following = dict(zip(SHAPES, np.roll(list(SHAPES), -1)))
    return re.sub("|".join(SHAPES), lambda shape: following[shape[0]], caption)


def asked_for(images: Images, captions: Sequence[str]) -> float:
    """The percentage of the captions' objects that the judge finds anywhere, in colour and shape."""
    found = [dict(judge.read_scene(image).layout) for image in images]
    hits = [
        name in seen for seen, text in zip(found, captions) for name in re.findall(r"\ba (\w+ \w+)", text)
    ]
    return 100 * float(np.mean(hits))


def score_at(
    pipe: Pipeline, arm: Arm, data: Dataset, scale: Scale, seed: int, size: Size
) -> tuple[Scores, Images]:
    examples = sources = data.examples(share_of(data, scale, seed), size)
    if arm.stretched:
        sources = [Example(resize(e.image, scale.size((1, 1))), e.label, e.caption) for e in examples]
    prompts = [e.caption if pipe.card.words else data.classes[e.label] for e in examples]
    made = [resize(image, size) for image in draw(pipe, arm, prompts, sources, seed)]
    scores = picture_scores(made, examples, pipe.card.control_kinds[0], data, scale, pipe.device)
    if pipe.card.words:
        wrong = [other_shapes(prompt) for prompt in prompts]
        scores["prompt"] = asked_for(made, prompts)
        scores["conflict"] = asked_for(draw(pipe, arm, wrong, sources, seed), wrong)
    return scores, made


def bounds_at(pipe: Pipeline, data: Dataset, scale: Scale, seed: int, size: Size) -> tuple[Scores, Images]:
    """The scores of the true pictures, and of the tokenizer's copies of them."""
    examples, scores = data.examples(share_of(data, scale, seed), size), Scores()
    real = [example.image for example in examples]
    for suffix, images in {"real": real, "tokenizer": pipe.decode(pipe.encode(real))}.items():
        own = picture_scores(images, examples, pipe.card.control_kinds[0], data, scale, pipe.device)
        scores |= {f"{name}_{suffix}": value for name, value in own.items() if "wrong" not in name}
    return scores, real


def over_sizes(results: dict[Size, tuple[Scores, Images]]) -> tuple[Scores, Image.Image]:
    """The mean of each score and, if there are several sizes, each one's own. Then a strip of pictures."""
    each = {f"{width}x{height}": scores for (width, height), (scores, _) in results.items()}
    means = {
        name: float(np.mean([scores[name] for scores in each.values()])) for name in next(iter(each.values()))
    }
    own = {f"{name}@{size}": value for size, scores in each.items() for name, value in scores.items()}
    shown = [image for _, images in results.values() for image in images[: SHOWN // len(results)]]
    return means | (own if len(each) > 1 else {}), sheet([shown])
