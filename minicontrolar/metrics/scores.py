"""The one way to score a set of pictures, for both methods and for the experiments.

A score is a function of picture numbers, so that the bootstrap can call it on resamples.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..common.images import resize
from ..controls import KINDS
from ..datasets import Example
from ..datasets.scenes import SceneExample
from . import agreement, pixels, realism
from .following import Images, agreements, read_back
from .judge import read_scene

Score = Callable[[np.ndarray], float]
Features = Callable[[Images], Tensor]  # pictures -> (pictures, patches, _)


def mean_of(values: Sequence[Any], scale: float = 100) -> Score:
    """`values` has a number, or a list of any length, for each picture."""
    sums, counts = (np.array([f(x) for x in values], float) for f in (np.sum, np.size))
    return lambda picks: scale * sums[picks].sum() / counts[picks].sum() if counts[picks].any() else np.nan


def pooled(score: Callable[..., float], *lists: Sequence[Any]) -> Score:
    """For a score that is no mean over pictures."""
    return lambda picks: score(*([values[i] for i in picks] for values in lists))


def distance_of(rows: Sequence[Tensor] | Tensor, reference: Tensor) -> Score:
    fitted = realism.gaussian(reference.flatten(0, 1))
    return lambda picks: realism.distance_between(
        realism.gaussian(torch.cat([rows[i] for i in picks])), fitted
    )


def measured(scores: dict[str, Score], count: int) -> dict[str, float]:
    """Each score on all `count` pictures, unless none of them has what it asks about."""
    values = {name: float(score(np.arange(count))) for name, score in scores.items()}
    return {name: value for name, value in values.items() if not np.isnan(value)}


def bootstrap(score: Score, count: int, resamples: int = 100) -> tuple[float, float]:
    """A 95% interval as in Frido's paper: score 100 resamples of `count` pictures, given by number.

    Repeated pictures inflate a distance, so the resamples' spread is laid around the true score.
    """
    scores = [score(picks) for picks in np.random.default_rng(0).integers(count, size=(resamples, count))]
    true = score(np.arange(count))
    shifted = np.nanpercentile(scores, [2.5, 97.5]) - np.nanmean(scores) + true
    low, high = shifted.clip(min(0, np.nanmin(scores)), max(true, np.nanmax(scores)))  # no 100.1%
    return float(low), float(high)


def control_scores(images: Images, examples: Sequence[Example], kinds: Sequence[str]) -> dict[str, Score]:
    """Canny F1 and each kind's own score, and the same against another picture's map."""
    scores = {
        "roughness": pooled(pixels.roughness, images),
        "saturation": mean_of([*map(pixels.saturation, images)], 1),
    }
    judged = isinstance(examples[0], SceneExample)  # the judge cannot read depth or masks from a photo
    for kind in dict.fromkeys(["canny", *kinds]):
        if (name := KINDS[kind].score) and name not in scores and (judged or KINDS[kind].extract):
            found = [read_back(image, kind) for image in images]
            maps = [e.control(kind) if judged else read_back(e.image, kind) for e in examples]
            for key, wanted in {name: maps, f"{name}_wrong_control": maps[1:] + maps[:1]}.items():
                is_mean = name != "miou"
                scores[key] = (
                    mean_of(agreements(found, wanted, name), 1)
                    if is_mean
                    else pooled(pixels.mean_iou, found, wanted)
                )
    return scores


def object_scores(images: Images, examples: Sequence[Example], kind: str) -> dict[str, Score]:
    """For scenes: whether the judge finds the objects that were asked for."""
    seen, layouts = [read_scene(image) for image in images], [example.layout() for example in examples]
    pairs = [(sighting.layout, layout) for sighting, layout in zip(seen, layouts)]
    hits = {
        "exact": [agreement.overlap(found, [name for name, _ in wanted]) == 1 for found, wanted in pairs],
        "colours": [agreement.colours(found) == agreement.colours(wanted) for found, wanted in pairs],
    }
    scores = {}
    for name, values in hits.items():
        scores[name] = mean_of(values)
        scores[f"{name}_of_two"] = mean_of([[hit] * (len(x) == 2) for hit, x in zip(values, layouts)])
    if kind == "graph":
        scores["relations"] = mean_of([agreement.holds(s.layout, e.graph()) for s, e in zip(seen, examples)])
    elif kind not in ("text", "labels"):  # the others tell where each object is
        for name, words in (("objects", 1), ("shapes", 2)):
            scores[name] = mean_of([agreement.in_place(*pair, words) for pair in pairs])
        scores["box_ap"] = pooled(agreement.box_ap, [*map(agreement.detections, seen, layouts)], layouts)
    return scores


def crops(image: Image.Image, example: Example) -> list[Image.Image]:
    boxes = [(np.array(box) * (2 * image.size)).tolist() for _, box in example.layout()]
    return [resize(image, (32, 32), tuple(box)) for box in boxes]


class Reference:
    """Real pictures to measure realism against. They gave no control, so copying one earns nothing."""

    def __init__(self, examples: Sequence[Example], features: Features) -> None:
        self.examples, self.features = examples, features
        self.rows = features([example.image for example in examples])
        self.labels = torch.tensor([example.label for example in examples])

    @cached_property
    def classifier(self) -> Any:
        """Inception's classes are not ours, so the class probabilities come from a fit to these pictures."""
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis  # slow to import

        return LinearDiscriminantAnalysis("lsqr", shrinkage=0.1).fit(self.rows.mean(1), self.labels)

    def scores(self, images: Images, examples: Sequence[Example], boxes: bool = False) -> dict[str, Score]:
        rows = self.features(images)
        points, real = rows.mean(1), self.rows.mean(1)
        # Dealt out to the pictures, to be resampled with them.
        recalled = realism.covered(real, points).numpy()
        scores = {
            "distance": distance_of(rows, self.rows),
            "precision": mean_of(realism.covered(points, real).tolist()),
            "recall": mean_of(np.array_split(recalled, len(points))),
        }
        if rows.shape[1] == 1:
            scores["kernel_distance"] = lambda picks: realism.kernel_distance(points[picks], real)
        if (classes := len(self.labels.unique())) > 1:
            votes = realism.vote(points, real, self.labels).tolist()
            scores["class_vote"] = mean_of([vote == e.label for vote, e in zip(votes, examples)])
        if 1 < classes < len(real) / 2:
            chances = torch.from_numpy(self.classifier.predict_proba(points))
            scores["inception_style"] = lambda picks: realism.inception_style_score(chances[picks])
        cut = [crops(image, example) for image, example in zip(images, examples) if boxes]
        true = [crop for example in self.examples if boxes for crop in crops(example.image, example)]
        if all(cut) and len(true) > 1:  # Frido's SceneFID
            parts = self.features([crop for each in cut for crop in each]).split([len(each) for each in cut])
            scores["crop_distance"] = distance_of([each.flatten(0, 1) for each in parts], self.features(true))
        return scores


def score_pictures(
    images: Images,
    examples: Sequence[Example],
    kinds: Sequence[str],
    described: bool,
    reference: Reference | None,
) -> dict[str, Score]:
    """`images` were made for `examples`, from their `kinds`. `described`: the model was told the objects."""
    scores = control_scores(images, examples, kinds) if kinds[0] in KINDS else {}
    if described and isinstance(examples[0], SceneExample):
        scores |= object_scores(images, examples, kinds[0])
    boxes = described and kinds[0] in ("layout", "seg")
    return scores | (reference.scores(images, examples, boxes) if reference else {})
