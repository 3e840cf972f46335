"""Do pictures look real? Features of DINOv2, and what can be measured between two sets of features."""

from collections.abc import Sequence
from functools import cache

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn
from tqdm import trange

from ..common.pretrained import imagenet_normalise, timm_model
from ..common.tensors import to_tensor

FEATURE_SIDE = 112  # 8 x 8 patches of DINOv2; our pictures hold no more detail than that
VOTERS = 10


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


def kernel_distance(a: Tensor, b: Tensor) -> float:
    """KID's formula (Bińkowski et al., 2018). Two samples of one kind score 0 on average, however small."""

    def kernel(x: Tensor, y: Tensor) -> Tensor:
        return (x.double() @ y.double().T / x.shape[1] + 1) ** 3

    def within(x: Tensor) -> Tensor:  # a picture is not compared with itself
        return kernel(x, x).fill_diagonal_(0).sum() / (len(x) * (len(x) - 1))

    return float(within(a) + within(b) - 2 * kernel(a, b).mean())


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


def vote(features: Tensor, reference: Tensor, labels: Tensor) -> Tensor:
    """The commonest label among each picture's nearest reference pictures, by cosine."""
    similarity = F.normalize(features, dim=1) @ F.normalize(reference, dim=1).T
    nearest = similarity.topk(min(VOTERS, len(reference)))
    weights = 1 + 1e-3 * nearest.values  # a tie goes to the closer side
    return (F.one_hot(labels[nearest.indices]) * weights[..., None]).sum(1).argmax(1)
