"""Scores for pictures: does it follow its control, and does it look real?"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn
from tqdm import trange

from .pretrained import imagenet_normalise, timm_model
from .tensors import to_tensor

FEATURE_SIDE = 112  # 8 x 8 patches of DINOv2; our pictures hold no more detail than that
VOTERS = 10


def edge_f1(a: Image.Image, b: Image.Image) -> float:
    """The paper's pixel-exact F1 of two edge maps, from 0 to 100. A line one pixel off is a full miss."""
    x, y = np.asarray(a) > 127, np.asarray(b) > 127
    return float(200 * (x & y).sum() / max(1, x.sum() + y.sum()))


def psnr(a: Image.Image, b: Image.Image) -> float:
    """Peak signal-to-noise ratio in dB."""
    error = np.mean((np.asarray(a, dtype=float) - np.asarray(b)) ** 2)
    return float(10 * np.log10(255**2 / error)) if error else float("inf")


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
