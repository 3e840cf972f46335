"""Scoring a model on held-out pictures, each score beside the one that gives it scale."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from PIL import Image

from . import metrics
from .agreement import in_place
from .controls import canny, line_art, soft_edges
from .datasets import Dataset, Example
from .datasets.scenes import Scene, SceneExample
from .errors import InputError, check_number
from .images import Size, check_output_size
from .judge import read_scene
from .pipeline import Pipeline
from .sampling import Sampling

Images = Sequence[Image.Image]
REFERENCE_PICTURES = 1000
ROW_TITLES = {
    "f1": "Canny F1 (higher is better)",
    "ssim": "SSIM (higher)",
    "rmse": "Depth RMSE (lower)",
    "miou": "mIoU (higher)",
    "objects": "In place, right colour, %",
    "shapes": "  and right shape, %",
    "colours": "Just the colours asked for, %",
    "colours_of_two": "  with two objects, %",
    "roughness": "Roughness, down over across",
    "psnr": "PSNR, dB",
    "dino_distance": "DINOv2 distance (lower)",
    "class_vote": "Class recognised, %",
}
COLUMNS = {"": "generated", "_wrong_control": "wrong control", "_tokenizer": "tokenizer", "_real": "real"}


def averaged(score: Callable[[Image.Image, Image.Image], float]) -> Callable[[Images, Images], float]:
    return lambda found, wanted: float(np.mean([score(a, b) for a, b in zip(found, wanted)]))


# For each kind: the paper's score, how the map is read back from a picture, and how maps are compared.
CONSISTENCY: dict[
    str, tuple[str, Callable[[Image.Image], Image.Image], Callable[[Images, Images], float]]
] = {
    "canny": ("f1", canny, averaged(metrics.edge_f1)),
    "softedge": ("ssim", soft_edges, averaged(metrics.ssim)),
    "lineart": ("ssim", line_art, averaged(metrics.ssim)),
    "depth": ("rmse", lambda image: read_scene(image).depth, averaged(metrics.rmse)),
    "seg": ("miou", lambda image: read_scene(image).seg, metrics.mean_iou),
}


def consistency(images: Images, maps: Images, kind: str) -> float:
    """The paper's score for how closely `images` follow their `maps`."""
    _, read_back, compare = CONSISTENCY[kind]
    return compare([read_back(image) for image in images], maps)


def object_scores(images: Images, scenes: Sequence[Scene]) -> dict[str, float]:
    """Whether the judge finds each scene's objects, in boxes that overlap by half, and no other colour."""
    hits: dict[str, list[bool]] = {"objects": [], "shapes": [], "colours": [], "colours_of_two": []}
    for image, scene in zip(images, scenes):
        found = read_scene(image).layout
        hits["objects"] += in_place(found, scene.layout, words=1)
        hits["shapes"] += in_place(found, scene.layout, words=2)
        hits["colours"].append(
            {name.split()[0] for name, _ in found} == {name.split()[0] for name in scene.names}
        )
        hits["colours_of_two"] += hits["colours"][-1:] if len(scene.names) == 2 else []
    return {name: 100 * float(np.mean(values)) for name, values in hits.items() if values}


def realism_scores(
    groups: dict[str, Images], examples: Sequence[Example], data: Dataset, device: torch.device
) -> dict[str, float]:
    # Other photos than those that gave the controls, so that copying the control earns nothing.
    others, scores = data.examples(data.train[:REFERENCE_PICTURES], examples[0].image.size), {}
    reference = metrics.dino_features([example.image for example in others], device)
    known, wanted = (torch.tensor([example.label for example in group]) for group in (others, examples))
    for suffix, images in groups.items():
        features = metrics.dino_features(images, device)
        scores[f"dino_distance{suffix}"] = metrics.frechet_distance(features, reference)
        if len(data.classes) > 1:
            votes = metrics.vote(features, reference, known)
            scores[f"class_vote{suffix}"] = 100 * (votes == wanted).float().mean().item()
    return scores


def evaluate(
    pipe: Pipeline,
    data: Dataset,
    size: Size = (64, 64),
    count: int = 500,
    seed: int = 0,
    realism: bool = True,
    settings: Sampling | None = None,
    kind: str | None = None,
    strength: float | None = None,
) -> dict[str, float]:
    """Make a picture from the prompt and control of up to `count` held-out pictures, and score them.

    `kind` is by default the model's first. Strength 0 scores the prompt alone. `realism` downloads DINOv2-S.
    """
    size, kind = check_output_size(size), kind or pipe.card.control_kinds[0]
    pipe.check_kind(kind)
    settings = settings or pipe.card.sampling(controlled=strength != 0)
    settings = settings if strength is None else replace(settings, strength=strength)
    check_number("count", count, 2, whole=True)
    check_number("seed", seed, 0, 2**31 - 1, whole=True)
    if len(data.held_out) < 2 or len(data.train) < 2:
        raise InputError("Scoring needs 2 held-out pictures, and about one in ten is held out. Add pictures.")
    examples, text = data.examples(data.held_out[:count], size), pipe.generator.config.text
    labels = [
        pipe.label(pipe.prompts.sayable(e.caption) if text else data.classes[e.label]) for e in examples
    ]
    if realism:
        metrics.dinov2(pipe.device)  # first, so that a failed download costs no time

    real = [example.image for example in examples]
    made = pipe.draw(
        labels, [{kind: e.control(kind)} for e in examples], size, range(seed, seed + len(real)), settings
    )
    rebuilt = [pipe.decode(pipe.encode([image]), size)[0] for image in real]
    groups: dict[str, Images] = {"": made, "_tokenizer": rebuilt, "_real": real}
    scores = {"pictures": len(made), "psnr_tokenizer": averaged(metrics.psnr)(rebuilt, real)}
    judged = isinstance(examples[0], SceneExample)  # the judge cannot read depth or masks from a photo
    for scored in [name for name in CONSISTENCY if name in ("canny", kind)]:
        if scored in ("depth", "seg") and not judged:
            continue
        name, read_back, _ = CONSISTENCY[scored]
        maps = [example.control(scored) if judged else read_back(example.image) for example in examples]
        scores |= {name + suffix: consistency(images, maps, scored) for suffix, images in groups.items()}
        scores[f"{name}_wrong_control"] = consistency(made, maps[1:] + maps[:1], scored)
    scenes = [example.scene for example in examples if isinstance(example, SceneExample)]
    for suffix, images in groups.items():
        if text and scenes:
            scores |= {name + suffix: value for name, value in object_scores(images, scenes).items()}
        scores[f"roughness{suffix}"] = metrics.roughness(images)
    return scores | (realism_scores(groups, examples, data, pipe.device) if realism else {})


def table(scores: dict[str, float]) -> str:
    lines = [
        f"{scores['pictures']} held-out pictures",
        " " * 30 + "".join(f"{x:>15}" for x in COLUMNS.values()),
    ]
    for key, title in ROW_TITLES.items():
        cells, digits = [scores.get(key + suffix) for suffix in COLUMNS], 2 if key == "roughness" else 1
        if any(cell is not None for cell in cells):
            lines.append(
                f"{title:30}" + "".join(f"{'-':>15}" if x is None else f"{x:15.{digits}f}" for x in cells)
            )
    return "\n".join(lines)
