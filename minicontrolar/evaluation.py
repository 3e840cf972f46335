"""Scoring a model on held-out pictures, each score beside the one that gives it scale."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image

from .controls import canny
from .datasets import Dataset
from .errors import InputError, check_number
from .images import Size, check_output_size
from .metrics import dino_features, edge_f1, frechet_distance, psnr, vote
from .pipeline import Pipeline
from .sampling import Sampling

REFERENCE_PICTURES = 1000
ROW_TITLES = {
    "f1": "Canny F1 (higher is better)",
    "f1_wrong_control": "  against a wrong control",
    "psnr": "PSNR, dB",
    "dino_distance": "DINOv2 distance (lower)",
    "class_vote": "Class recognised, %",
}


def mean_edge_f1(images: Sequence[Image.Image], edges: Sequence[Image.Image]) -> float:
    return float(np.mean([edge_f1(canny(image), wanted) for image, wanted in zip(images, edges)]))


def evaluate(
    pipe: Pipeline,
    data: Dataset,
    size: Size = (64, 64),
    count: int = 500,
    seed: int = 0,
    realism: bool = True,
    settings: Sampling | None = None,
) -> dict[str, float]:
    """Make a picture from the class and control of up to `count` held-out pictures, and score them.

    `realism` needs DINOv2-S, which is downloaded once.
    """
    size = check_output_size(size)
    check_number("count", count, 2, whole=True)
    check_number("seed", seed, 0, 2**31 - 1, whole=True)
    if len(data.held_out) < 2 or len(data.train) < 2:
        raise InputError("Scoring needs 2 held-out pictures, and about one in ten is held out. Add pictures.")
    examples = data.examples(data.held_out[:count], size)
    labels = [pipe.label(data.classes[example.label]) for example in examples]
    real = [example.image for example in examples]
    if realism:
        real_features = dino_features(real, pipe.device)  # first, so that a failed download costs no time

    maps = [example.control(pipe.card.control_kinds[0]) for example in examples]
    made = pipe.draw(labels, maps, size, range(seed, seed + len(maps)), settings or pipe.card.defaults)
    rebuilt = [pipe.decode(pipe.encode([image]), size)[0] for image in real]
    edges = [canny(image) for image in real]
    scores = {
        "pictures": len(made),
        "f1": mean_edge_f1(made, edges),
        "f1_wrong_control": mean_edge_f1(made, edges[1:] + edges[:1]),
        "f1_tokenizer": mean_edge_f1(rebuilt, edges),
        "psnr_tokenizer": float(np.mean([psnr(a, b) for a, b in zip(rebuilt, real)])),
    }
    if realism:
        # Other photos than those that gave the controls, so that copying the control earns nothing.
        others = data.examples(data.train[:REFERENCE_PICTURES], size)
        reference = dino_features([example.image for example in others], pipe.device)
        known, wanted = (torch.tensor([example.label for example in group]) for group in (others, examples))
        for suffix, features in {
            "": dino_features(made, pipe.device),
            "_tokenizer": dino_features(rebuilt, pipe.device),
            "_real": real_features,
        }.items():
            scores[f"dino_distance{suffix}"] = frechet_distance(features, reference)
            scores[f"class_vote{suffix}"] = (
                100 * (vote(features, reference, known) == wanted).float().mean().item()
            )
    return scores


def table(scores: dict[str, float]) -> str:
    lines = [
        f"{scores['pictures']} held-out pictures",
        f"{'':30}{'generated':>10}{'tokenizer':>11}{'real':>9}",
    ]
    for key, title in ROW_TITLES.items():
        cells = [scores.get(key + suffix) for suffix in ("", "_tokenizer", "_real")]
        if any(cell is not None for cell in cells):
            shown = ["-" if cell is None else f"{cell:.1f}" for cell in cells]
            lines.append(f"{title:30}{shown[0]:>10}{shown[1]:>11}{shown[2]:>9}")
    return "\n".join(lines)
