"""An arm's scores on one seed's held-out pictures, each beside the scores that give it scale."""

import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from PIL import Image

from ..common.images import Size, resize, sheet
from ..datasets import Dataset, Example, Scenes
from ..datasets.boxes import BoxedScenes
from ..datasets.raytracer import SHAPES
from ..datasets.samples import example_photo
from ..metrics import judge
from ..metrics.evaluation import dino, pyramid_scores, reconstruct
from ..metrics.following import Images
from ..metrics.scores import Reference, measured, score_pictures
from .benchmark.measure import seconds
from .design import Arm, Scale

Scores = dict[str, float]
SHOWN, TIMED = 10, 16  # pictures in an arm's strip, and in a timed batch


@lru_cache(maxsize=8)
def reference(data: Dataset, size: Size, count: int, device: torch.device) -> Reference:
    features = judge.patch_features if isinstance(data, Scenes) else dino(device)
    return Reference(data.examples(data.train[:count], size), features)


def share_of(data: Dataset, scale: Scale, seed: int) -> Sequence[int]:
    count = min(scale.scored, len(data.held_out) // scale.seeds)
    return data.held_out[seed * count : (seed + 1) * count]


def picture_scores(
    pipe: Any, images: Images, examples: Sequence[Example], data: Dataset, scale: Scale
) -> Scores:
    others = reference(data, images[0].size, 4 * scale.scored, pipe.device)
    boxed = isinstance(data, BoxedScenes)
    kinds, described = (["layout"], True) if boxed else (pipe.kinds, bool(pipe.card.words))
    return measured(score_pictures(images, examples, kinds, described, others), len(images))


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


def generate(pipe: Any, arm: Arm, data: Dataset, examples: Sequence[Example], seed: int) -> Images:
    seeds = range(10_000 * seed, 10_000 * seed + len(examples))
    settings = asdict(arm.sampling) | ({"prompt_guidance": 1} if pipe.method == "controlar" else {})
    return pipe.generate_for(data, examples, pipe.kinds[0], seeds, **settings)


def score_at(
    pipe: Any, data: Dataset, scale: Scale, seed: int, size: Size, arm: Arm
) -> tuple[Scores, Images]:
    examples = sources = data.examples(share_of(data, scale, seed), size)
    if arm.stretched:
        sources = [Example(resize(e.image, scale.size((1, 1))), e.label, e.caption) for e in examples]
    made = [resize(image, size) for image in generate(pipe, arm, data, sources, seed)]
    scores = picture_scores(pipe, made, examples, data, scale)
    if isinstance(data, BoxedScenes):
        timed = partial(generate, pipe, arm, data, examples[:TIMED], seed)
        scores["picture_ms"] = (
            1000 * min(seconds(timed, pipe.device) for _ in range(2)) / len(examples[:TIMED])
        )
    elif pipe.card.words and isinstance(data, Scenes):
        wrong = [replace(example, caption=other_shapes(example.caption)) for example in sources]
        scores["prompt"] = asked_for(made, [example.caption for example in examples])
        scores["conflict"] = asked_for(generate(pipe, arm, data, wrong, seed), [e.caption for e in wrong])
    return scores, made


def tokenizer_at(pipe: Any, data: Dataset, scale: Scale, seed: int, size: Size) -> tuple[Scores, Images]:
    """The strip shows copies from all of Frido's scales, and then from the coarsest alone."""
    real = [example.image for example in data.examples(share_of(data, scale, seed), size)]
    drawn = isinstance(data, Scenes)  # a strip is published, so it copies no photo of the data's
    sources = real if drawn else [resize(example_photo(True, name), size) for name in ("flower", "china")]
    shown = [image for scales in (None, 1) for image in reconstruct(pipe, sources[: SHOWN // 2], scales)]
    return measured(pyramid_scores(pipe, real, judge.patch_features if drawn else None), len(real)), shown


def bounds_at(pipe: Any, data: Dataset, scale: Scale, seed: int, size: Size) -> tuple[Scores, Images]:
    """The scores of the true pictures and, where all arms share one, of the tokenizer's copies of them."""
    examples, scores = data.examples(share_of(data, scale, seed), size), Scores()
    real = [example.image for example in examples]
    shared = pipe.method == "controlar" and not isinstance(data, BoxedScenes)
    groups = {"real": real} | ({"tokenizer": reconstruct(pipe, real)} if shared else {})
    for suffix, images in groups.items():
        own = picture_scores(pipe, images, examples, data, scale)
        scores |= {f"{name}_{suffix}": value for name, value in own.items() if "wrong" not in name}
    return scores, real


def over_sizes(results: dict[Size, tuple[Scores, Images]]) -> tuple[Scores, Image.Image]:
    """The mean of each score and, if there are several sizes, each one's own. Then a strip of pictures."""
    each = {f"{width}x{height}": scores for (width, height), (scores, _) in results.items()}
    shared = [name for name in next(iter(each.values())) if all(name in x for x in each.values())]
    means = {name: float(np.mean([scores[name] for scores in each.values()])) for name in shared}
    own = {f"{name}@{size}": value for size, scores in each.items() for name, value in scores.items()}
    shown = [image for _, images in results.values() for image in images[: SHOWN // len(results)]]
    return means | (own if len(each) > 1 else {}), sheet([shown])
