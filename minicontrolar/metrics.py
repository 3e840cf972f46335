"""Scores for pictures: does it follow its control, and does it look real?"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn
from tqdm import trange

from .controls import UNLABELLED
from .errors import InputError
from .pretrained import imagenet_normalise, timm_model
from .tensors import to_tensor

FEATURE_SIDE = 112  # 8 x 8 patches of DINOv2; our pictures hold no more detail than that
VOTERS = 10


def edge_f1(a: Image.Image, b: Image.Image) -> float:
    """The paper's pixel-exact F1 of two edge maps, from 0 to 100. A line one pixel off is a full miss."""
    x, y = np.asarray(a) > 127, np.asarray(b) > 127
    return float(200 * (x & y).sum() / max(1, x.sum() + y.sum()))


def ssim(a: Image.Image, b: Image.Image) -> float:
    """Structural similarity, up to 100. The authors' multi-scale form needs sides of over 160 pixels."""
    from skimage.metrics import structural_similarity  # slow to import

    if min(a.size) < 11:
        raise InputError("SSIM needs at least 11 pixels a side. Choose a larger size.")
    window = {"gaussian_weights": True, "use_sample_covariance": False}
    window |= {"channel_axis": 2} if a.mode == "RGB" else {}  # type: ignore[dict-item]
    return 100 * float(structural_similarity(np.asarray(a), np.asarray(b), data_range=255, **window))


def rmse(a: Image.Image, b: Image.Image) -> float:
    """On the scale of 0 to 255."""
    return float(np.mean((np.asarray(a, dtype=float) - np.asarray(b)) ** 2) ** 0.5)


def mean_iou(found: Sequence[Image.Image], wanted: Sequence[Image.Image]) -> float:
    """Overlap over union, from 0 to 100: pooled over all masks, then averaged over the labels that occur."""
    x, y = (np.concatenate([np.asarray(mask).ravel() for mask in masks]) for masks in (found, wanted))
    x, y = x[y != UNLABELLED], y[y != UNLABELLED]
    overlap = np.bincount(x[x == y], minlength=256)
    union = np.bincount(x, minlength=256) + np.bincount(y, minlength=256) - overlap
    return 100 * float((overlap[union > 0] / union[union > 0]).mean())


def box_iou(a: Sequence[float], b: Sequence[float]) -> float:
    overlap = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    return overlap / (sum((x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in (a, b)) - overlap)


def roughness(images: Sequence[Image.Image]) -> float:
    """The step between pixels going down, over that going across. About 1 when the rows line up."""
    down, across = (
        sum(np.abs(np.diff(np.asarray(image, np.int16), axis=axis)).sum() for image in images)
        for axis in (0, 1)
    )
    return float(down / max(across, 1))


def psnr(a: Image.Image, b: Image.Image) -> float:
    """Peak signal-to-noise ratio in dB."""
    error = rmse(a, b)
    return float(20 * np.log10(255 / error)) if error else float("inf")


@cache
def dinov2(device: torch.device) -> nn.Module:
    return timm_model("vit_small_patch14_dinov2.lvd142m", img_size=FEATURE_SIDE).eval().to(device)


@torch.no_grad()
def dino_features(images: Sequence[Image.Image], device: torch.device) -> Tensor:
    """DINOv2-S class tokens, (pictures, 384)."""
    features = []
    for start in trange(0, len(images), 32, desc="DINOv2", delay=2, leave=False, disable=None):
        chunk = [i.resize((FEATURE_SIDE,) * 2, Image.Resampling.BICUBIC) for i in images[start : start + 32]]
        features.append(dinov2(device)(imagenet_normalise(to_tensor(chunk).to(device))).cpu())
    return torch.cat(features)


def gaussian(features: Tensor) -> tuple[Tensor, Tensor]:
    """The mean of the rows, and a matrix x for which x.T @ x is their covariance."""
    mean = features.double().mean(0)
    x = (features - mean) / (len(features) - 1) ** 0.5
    values, vectors = torch.linalg.eigh(x.T @ x)
    return mean, values.clamp(min=0).sqrt()[:, None] * vectors.T


def distance_between(first: tuple[Tensor, Tensor], second: tuple[Tensor, Tensor]) -> float:
    (a, x), (b, y) = first, second
    overlap = torch.linalg.svdvals(x @ y.T).sum()  # the trace of the root of the covariances' product
    return float((a - b).square().sum() + x.square().sum() + y.square().sum() - 2 * overlap)


def frechet_distance(a: Tensor, b: Tensor) -> float:
    """Distance between Gaussians fitted to two sets of features. Fewer samples make it larger."""
    return distance_between(gaussian(a), gaussian(b))


def inception_style_score(probabilities: Tensor) -> float:
    """High if each row is sure of one class and the rows differ. At most the number of classes."""
    p = probabilities.double().clamp(min=1e-12)
    return float((p * (p.log() - p.mean(0).log())).sum(1).mean().exp())


def covered(points: Tensor, others: Tensor, k: int = 3) -> Tensor:
    """Which `points` lie within some other's distance to its k-th neighbour (Kynkäänniemi et al., 2019).

    Generated among real is precision; real among generated is recall.
    """
    reach = torch.cdist(others, others).kthvalue(min(k + 1, len(others)), dim=1).values
    return (torch.cdist(points, others) <= reach).any(1)


def average_precision(hits: Sequence[bool], wanted: int) -> float:
    """The area under precision against recall, for detections in falling order of confidence."""
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    return float((np.maximum.accumulate(precision[::-1])[::-1] * hits).sum() / wanted)


def bootstrap(score: Callable[[np.ndarray], float], count: int, resamples: int = 100) -> tuple[float, float]:
    """A 95% interval as in Frido's paper: score 100 resamples of `count` pictures, given by number.

    Repeated pictures inflate a distance, so the resamples' spread is laid around the true score.
    """
    scores = [score(picks) for picks in np.random.default_rng(0).integers(count, size=(resamples, count))]
    true = score(np.arange(count))
    shifted = np.nanpercentile(scores, [2.5, 97.5]) - np.nanmean(scores) + true
    low, high = shifted.clip(min(0, np.nanmin(scores)), max(true, np.nanmax(scores)))  # no 100.1%
    return float(low), float(high)


def vote(features: Tensor, reference: Tensor, labels: Tensor) -> Tensor:
    """The commonest label among each picture's nearest reference pictures, by cosine."""
    similarity = F.normalize(features, dim=1) @ F.normalize(reference, dim=1).T
    nearest = similarity.topk(min(VOTERS, len(reference)))
    weights = 1 + 1e-3 * nearest.values  # a tie goes to the closer side
    return (F.one_hot(labels[nearest.indices]) * weights[..., None]).sum(1).argmax(1)
