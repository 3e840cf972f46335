"""Scoring a model of either method on held-out pictures, each score beside those that give it scale."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image

from ..common.errors import InputError, check_number
from ..common.images import Size, check_output_size
from ..common.settings import parse_names
from ..controls import spelled
from ..datasets import Dataset, Example, Scenes
from ..datasets.provenance import split_for
from ..pipeline import ControlARPipeline, FridoPipeline, Pipeline
from ..pipeline.conditions import condition_of
from . import agreement, judge
from .following import Images
from .pixels import psnr, ssim
from .realism import dino_features
from .scores import Features, Reference, Score, bootstrap, distance_of, mean_of, measured, score_pictures

REFERENCE_PICTURES = 1000
TITLES = {
    "f1": "Canny F1 (higher is better)",
    "ssim": "SSIM (higher)",
    "rmse": "RMSE of the map (lower)",
    "miou": "mIoU (higher)",
    "objects": "In place, right colour, %",
    "shapes": "  and right shape, %",
    "box_ap": "Box AP at IoU 0.5",
    "colours": "Just the colours asked for, %",
    "colours_of_two": "  with two objects, %",
    "exact": "Just the objects asked for, %",
    "exact_of_two": "  with two objects, %",
    "relations": "Relations that hold, %",
    "roughness": "Roughness, down over across",
    "saturation": "Saturation, %",
    "dino_distance": "DINOv2 distance (lower)",
    "distance": "Fréchet distance (lower)",
    "crop_distance": "  of object crops (lower)",
    "class_vote": "Class recognised, %",
    "inception_style": "Inception-style score",
    "precision": "Precision, %",
    "recall": "Recall, %",
}
COLUMNS = {"_wrong_control": "wrong control", "_tokenizer": "tokenizer", "_real": "real"}


def dino(device: torch.device) -> Features:
    return lambda images: dino_features(images, device)[:, None]


def reconstruct(pipe: Pipeline, images: Images, scales: int | None = None) -> list[Image.Image]:
    """The tokenizer's copies. For Frido, `scales` leaves out the finer ones."""
    chunks = [pipe.encode(images[start : start + 32]) for start in range(0, len(images), 32)]
    return [image for tokens in chunks for image in pipe.decode(tokens[:scales], images[0].size)]


def pyramid_scores(pipe: FridoPipeline, real: Images, features: Features | None) -> dict[str, Score]:
    """With `_scale_N`: the share of that scale's codes in use, and the PSNR of the scales up to it."""
    tokens = [pipe.encode(real[start : start + 32]) for start in range(0, len(real), 32)]
    scores: dict[str, Score] = {}
    for scale, book in enumerate(pipe.tokenizer.books):
        rebuilt = reconstruct(pipe, real, scale + 1)
        used = 100 * len(torch.cat([chunk[scale] for chunk in tokens]).unique()) / len(book.vectors)
        scores[f"usage_scale_{scale}"] = mean_of([used] * len(real), 1)
        scores["psnr"] = scores[f"psnr_scale_{scale}"] = mean_of([*map(psnr, rebuilt, real)], 1)
    scores["ssim"] = mean_of([*map(ssim, rebuilt, real)], 1)
    return scores | ({"rebuilt_distance": distance_of(features(rebuilt), features(real))} if features else {})


def merit(image: Image.Image, example: Example, kind: str) -> float:
    """How well the judge thinks that a picture meets its condition."""
    found, wanted = judge.read_scene(image).layout, example.layout()
    checks = {
        "layout": agreement.in_place(found, wanted, 2),
        "graph": agreement.holds(found, example.graph()),
    }
    return agreement.overlap(found, [name for name, _ in wanted]) + sum(checks.get(kind, []))


def scorable(pipe: Pipeline, examples: Sequence[Example], kind: str) -> Sequence[Example]:
    if isinstance(pipe, FridoPipeline):
        examples = [example for example in examples if condition_of(example, kind, pipe.vocabulary)]
    if len(examples) < 2:
        raise InputError(
            f"Scoring needs 2 held-out pictures with a {kind} that the model can read, "
            "and about one in ten is held out. Add pictures."
        )
    return examples


def evaluate(
    pipe: Pipeline,
    data: Dataset,
    size: Size | None = None,
    count: int = 500,
    seed: int = 0,
    realism: bool = True,
    kind: str | None = None,
    best_of: int = 1,
    **settings: float | None,
) -> dict[str, Any]:
    """Make a picture for each of up to `count` held-out ones, and score them, with 95% `intervals`.

    `kind` is the control, such as "canny" or "canny,colour", or Frido's condition. `settings` are those of
    `generate`: strength 0 scores the prompt alone. `realism` downloads DINOv2-S, but not for Frido's scenes.
    """
    frido = isinstance(pipe, FridoPipeline)
    size = check_output_size(size or (pipe.card.side if frido else max(64, pipe.card.sides[0]),) * 2)
    kinds = [spelled(name) for name in parse_names(kind or pipe.kinds[-1 if frido else 0])]
    for name in [",".join(kinds)] if frido else kinds:
        pipe.check_kind(name)
    check_number("seed", seed, 0, 2**31 - 1, whole=True)
    check_number("best_of", best_of, 1, 100, whole=True)
    if best_of > 1 and not isinstance(data, Scenes):
        raise InputError("Only scenes have a judge to pick the best picture. Leave out --best-of.")
    kind = ",".join(kinds)
    check_number("count", count, 2, whole=True)
    train, held_out = split_for(data, pipe.card.training)
    examples = scorable(pipe, data.examples(held_out[:count], size), kind)
    if realism and len(train) < 2:
        raise InputError("Realism is measured against other pictures, and there are none. Add --no-realism.")
    features = judge.patch_features if frido and isinstance(data, Scenes) else dino(pipe.device)
    reference = Reference(data.examples(train[:REFERENCE_PICTURES], size), features) if realism else None

    n, real = len(examples), [example.image for example in examples]
    starts = range(seed, seed + best_of * n, n)
    made, *others = (pipe.generate_for(data, examples, kind, range(s, s + n), **settings) for s in starts)
    if others:
        made = [max(tries, key=lambda x: merit(x, e, kind)) for e, *tries in zip(examples, made, *others)]
    rebuilt = reconstruct(pipe, real)
    scores = {"psnr_tokenizer": mean_of([*map(psnr, rebuilt, real)], 1)}
    if isinstance(pipe, FridoPipeline):
        scores |= pyramid_scores(pipe, real, features if realism else None)
    described = not isinstance(pipe, ControlARPipeline) or bool(pipe.prompts.text)
    for suffix, images in {"": made, "_tokenizer": rebuilt, "_real": real}.items():
        own = score_pictures(images, examples, kinds, described, reference)
        if realism and not frido:
            own["dino_distance"] = own.pop("distance")
        scores |= {name + suffix: score for name, score in own.items() if not (suffix and "wrong" in name)}
    values = measured(scores, n)
    wanted = [name for name in (*TITLES, "psnr", "rebuilt_distance") if name in values]
    return {"pictures": n, "kind": kind, **values, "intervals": {x: bootstrap(scores[x], n) for x in wanted}}


def table(scores: dict[str, Any]) -> str:
    rows = [["", "generated", "95% interval", *COLUMNS.values()]]
    for name, title in TITLES.items():
        if f"{name}_real" in scores and name in scores:
            number = f"{{:.{2 if name == 'roughness' or scores[name + '_real'] < 10 else 1}f}}".format
            beside = [number(scores[name + suffix]) if name + suffix in scores else "-" for suffix in COLUMNS]
            rows.append(
                [title, number(scores[name]), " to ".join(map(number, scores["intervals"][name])), *beside]
            )
    lines = [f"{scores['pictures']} held-out pictures, from {scores['kind']}"]
    lines += ["{:30}{:>10}{:>18}{:>15}{:>11}{:>9}".format(*row) for row in rows]
    lines.append(f"The tokenizer's copies have a PSNR of {scores['psnr_tokenizer']:.1f} dB")
    for scale in range(sum(name.startswith("usage") for name in scores)):
        usage, quality = (scores[f"{name}_scale_{scale}"] for name in ("usage", "psnr"))
        lines.append(
            f"Scale {scale}: {usage:.0f}% of its codes in use; {quality:.1f} dB without the finer scales"
        )
    return "\n".join(lines)
