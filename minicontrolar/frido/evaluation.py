"""Scoring a Frido model on held-out pictures: its tokenizer, its realism, and its agreement with a condition.

Each score is a function of picture numbers, so that the bootstrap can call it on resamples.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from .. import agreement, judge, metrics
from ..datasets import Dataset, Example, Scenes
from ..errors import InputError, check_number
from ..images import Size, check_output_size, resize
from .diffusion import Denoising
from .examples import condition_of
from .pipeline import FridoPipeline

Images = Sequence[Image.Image]
Score = Callable[[np.ndarray], float]
Features = Callable[[Images], Tensor]  # pictures -> (pictures, patches, _)
TITLES = {
    "objects": "In place, right colour, %",
    "shapes": "  and right shape, %",
    "box_ap": "Box AP at IoU 0.5",
    "exact": "Just the objects asked for, %",
    "exact_of_two": "  with two objects, %",
    "relations": "Relations that hold, %",
    "distance": "Fréchet distance (lower)",
    "crop_distance": "  of object crops (lower)",
    "inception_style": "Inception-style score",
    "precision": "Precision, %",
    "recall": "Recall, %",
    "psnr": "Tokenizer: PSNR, dB",
    "ssim": "  SSIM",
    "rebuilt_distance": "  Fréchet distance (lower)",
}


def judge_features(images: Images) -> Tensor:
    return judge.patch_features(images).unflatten(0, (len(images), -1))


def mean_of(values: Sequence[Any], scale: float = 100) -> Score:
    """`values` has a number, or a list of any length, for each picture."""
    sums, counts = (np.array([f(x) for x in values], float) for f in (np.sum, np.size))
    return lambda picks: scale * sums[picks].sum() / counts[picks].sum() if counts[picks].any() else np.nan


def distance_of(rows: Sequence[Tensor] | Tensor, reference: Tensor) -> Score:
    fitted = metrics.gaussian(reference.flatten(0, 1))
    return lambda picks: metrics.distance_between(
        metrics.gaussian(torch.cat([rows[i] for i in picks])), fitted
    )


def crops(image: Image.Image, example: Example) -> list[Image.Image]:
    boxes = [(np.array(box) * (2 * image.size)).tolist() for _, box in example.layout()]
    return [resize(image, (32, 32), tuple(box)) for box in boxes]


def agreement_scores(images: Images, examples: Sequence[Example], kind: str) -> dict[str, Score]:
    readings, layouts = [judge.read_scene(image) for image in images], [e.layout() for e in examples]
    pairs = [(reading.layout, layout) for reading, layout in zip(readings, layouts)]
    exact = [agreement.overlap(found, [name for name, _ in wanted]) == 1 for found, wanted in pairs]
    scores = {"exact": mean_of(exact)}
    scores["exact_of_two"] = mean_of([[hit] * (len(wanted) == 2) for hit, wanted in zip(exact, layouts)])
    if kind == "graph":
        scores["relations"] = mean_of(
            [agreement.holds(r.layout, e.graph()) for r, e in zip(readings, examples)]
        )
    if kind == "layout":
        for name, words in (("objects", 1), ("shapes", 2)):
            scores[name] = mean_of([agreement.in_place(*pair, words) for pair in pairs])
        found = [agreement.detections(reading, layout) for reading, layout in zip(readings, layouts)]
        scores["box_ap"] = lambda picks: agreement.box_ap(
            [found[i] for i in picks], [layouts[i] for i in picks]
        )
    return scores


def realism_scores(
    images: Images, examples: Sequence[Example], others: Sequence[Example], kind: str, features: Features
) -> dict[str, Score]:
    """Against `others`, which gave no condition, so that copying earns nothing."""
    made, reference = features(images), features([example.image for example in others])
    points, real = made.mean(1), reference.mean(1)
    scores = {
        "distance": distance_of(made, reference),
        "precision": mean_of(metrics.covered(points, real).tolist()),
    }
    recalled = metrics.covered(real, points).numpy()  # dealt out to the pictures, to be resampled with them
    scores["recall"] = mean_of(np.array_split(recalled, len(points)))
    # Inception's classes are not ours, so the class probabilities come from a fit to the true pictures.
    if 1 < len({example.label for example in others}) < len(others) / 2:
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis  # slow to import

        fit = LinearDiscriminantAnalysis("lsqr", shrinkage=0.1).fit(real, [e.label for e in others])
        chances = torch.from_numpy(fit.predict_proba(points))
        scores["inception_style"] = lambda picks: metrics.inception_style_score(chances[picks])
    if kind != "layout":
        return scores
    cut = [crops(image, example) for image, example in zip(images, examples)]
    true = [crop for example in others for crop in crops(example.image, example)]
    if all(cut) and len(true) > 1:  # the paper's SceneFID
        rows = features([crop for each in cut for crop in each]).split([len(each) for each in cut])
        scores["crop_distance"] = distance_of([each.flatten(0, 1) for each in rows], features(true))
    return scores


def tokenizer_scores(pipe: FridoPipeline, real: Images, features: Features | None) -> dict[str, Score]:
    """With `_scale_N`: the share of that scale's codes in use, and the PSNR of the scales up to it."""
    chunks = [pipe.encode(real[start : start + 32]) for start in range(0, len(real), 32)]
    scores: dict[str, Score] = {}
    for scale, book in enumerate(pipe.tokenizer.books):
        rebuilt = [
            image.crop((0, 0, *real[0].size)) for chunk in chunks for image in pipe.decode(chunk[: scale + 1])
        ]
        used = 100 * len(torch.cat([chunk[scale] for chunk in chunks]).unique()) / len(book.vectors)
        scores[f"usage_scale_{scale}"] = mean_of([used] * len(real), 1)
        scores["psnr"] = scores[f"psnr_scale_{scale}"] = mean_of([*map(metrics.psnr, rebuilt, real)], 1)
    scores["ssim"] = mean_of([*map(metrics.ssim, rebuilt, real)], 1)
    return scores | ({"rebuilt_distance": distance_of(features(rebuilt), features(real))} if features else {})


def draw_for(
    pipe: FridoPipeline, examples: Sequence[Example], kind: str, seed: int, how: Denoising, best_of: int = 1
) -> list[Image.Image]:
    """A picture for each example's condition. With `best_of`, the judge picks each from that many."""
    tokens = torch.stack([pipe.tokens(**{kind: condition_of(e, kind, pipe.vocabulary)}) for e in examples])
    n, size = len(examples), examples[0].image.size
    rounds = [pipe.draw(tokens, size, range(seed + i * n, seed + (i + 1) * n), how) for i in range(best_of)]

    def merit(image: Image.Image, example: Example) -> float:
        found, wanted = judge.read_scene(image).layout, example.layout()
        checks = {
            "layout": agreement.in_place(found, wanted, 2),
            "graph": agreement.holds(found, example.graph()),
        }
        return agreement.overlap(found, [name for name, _ in wanted]) + sum(checks.get(kind, []))

    return (
        rounds[0]
        if best_of == 1
        else [max(tries, key=lambda x: merit(x, e)) for e, *tries in zip(examples, *rounds)]
    )


def evaluate(
    pipe: FridoPipeline,
    data: Dataset,
    size: Size | None = None,
    count: int = 500,
    seed: int = 0,
    realism: bool = True,
    kind: str | None = None,
    best_of: int = 1,
) -> dict[str, Any]:
    """Scores under one `kind` of condition, by default the model's last. `intervals` holds their 95% ranges.

    Scenes are scored offline by the judge. For photos, `realism` downloads DINOv2-S.
    """
    size, kind = check_output_size(size or (pipe.card.side,) * 2), kind or pipe.card.kinds[-1]
    pipe.check_kind(kind)
    check_number("count", count, 2, whole=True)
    check_number("seed", seed, 0, 2**30, whole=True)
    check_number("best_of", best_of, 1, 100, whole=True)
    if best_of > 1 and not isinstance(data, Scenes):
        raise InputError("Only scenes have a judge to pick the best picture. Leave out --best-of.")
    examples = [
        e for e in data.examples(data.held_out[:count], size) if condition_of(e, kind, pipe.vocabulary)
    ]
    if len(examples) < 2:
        raise InputError(
            f"Scoring needs 2 held-out pictures with a {kind} that the model can read. Add pictures."
        )

    def dino(images: Images) -> Tensor:
        return metrics.dino_features(images, pipe.device)[:, None]

    features = None if not realism else judge_features if isinstance(data, Scenes) else dino
    real, others = [example.image for example in examples], data.examples(data.train[: 1000 * realism], size)
    scores = tokenizer_scores(pipe, real, features)
    for suffix, images in {
        "": draw_for(pipe, examples, kind, seed, pipe.card.defaults, best_of),
        "_real": real,
    }.items():
        own = agreement_scores(images, examples, kind) if isinstance(data, Scenes) else {}
        own |= realism_scores(images, examples, others, kind, features) if features else {}
        scores |= {name + suffix: score for name, score in own.items()}
    values = measured(scores, len(examples))
    intervals = {name: metrics.bootstrap(scores[name], len(examples)) for name in TITLES if name in values}
    return {"pictures": len(examples), "kind": kind, **values, "intervals": intervals}


def measured(scores: dict[str, Score], count: int) -> dict[str, float]:
    """Each score on all `count` pictures, unless none of them has what it asks about."""
    values = {name: float(score(np.arange(count))) for name, score in scores.items()}
    return {name: value for name, value in values.items() if not np.isnan(value)}


def table(scores: dict[str, Any]) -> str:
    lines = [f"{scores['pictures']} held-out pictures, from {scores['kind']}"]
    lines.append(f"{'':30}{'score':>10}{'95% interval':>20}{'real':>10}")
    for name, (low, high) in scores["intervals"].items():
        real, digits = scores.get(f"{name}_real"), 2 if "distance" in name or "style" in name else 1
        span, real = f"{low:.{digits}f} to {high:.{digits}f}", "" if real is None else f"{real:.{digits}f}"
        lines.append(f"{TITLES[name]:30}{scores[name]:10.{digits}f}{span:>20}{real:>10}".rstrip())
    for scale in range(sum(name.startswith("usage") for name in scores)):
        usage, psnr = (scores[f"{name}_scale_{scale}"] for name in ("usage", "psnr"))
        lines.append(
            f"Scale {scale}: {usage:.0f}% of its codes in use; {psnr:.1f} dB without the finer scales"
        )
    return "\n".join(lines)
