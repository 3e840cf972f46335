"""Scores for pictures: does it follow its control, and does it look real?"""

from collections.abc import Sequence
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


def frechet_distance(a: Tensor, b: Tensor) -> float:
    """Distance between Gaussians fitted to two sets of features. Fewer samples make it larger."""
    a, b = a.double(), b.double()
    x, y = ((f - f.mean(0)) / (len(f) - 1) ** 0.5 for f in (a, b))  # x.T @ x is the covariance
    x, y = (torch.linalg.qr(f, mode="r").R for f in (x, y))  # the same covariances, from fewer rows
    overlap = torch.linalg.svdvals(x @ y.T).sum()  # the trace of the root of their product
    return float((a.mean(0) - b.mean(0)).square().sum() + x.square().sum() + y.square().sum() - 2 * overlap)


def vote(features: Tensor, reference: Tensor, labels: Tensor) -> Tensor:
    """The commonest label among each picture's nearest reference pictures, by cosine."""
    similarity = F.normalize(features, dim=1) @ F.normalize(reference, dim=1).T
    nearest = similarity.topk(min(VOTERS, len(reference)))
    weights = 1 + 1e-3 * nearest.values  # a tie goes to the closer side
    return (F.one_hot(labels[nearest.indices]) * weights[..., None]).sum(1).argmax(1)
