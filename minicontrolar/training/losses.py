"""Losses that keep reconstructions sharp. A pixel loss alone prefers the blurry mean of all good answers."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..common.pretrained import imagenet_normalise, timm_model


def pixel_loss(fake: Tensor, real: Tensor) -> Tensor:
    """L1 on the pixels and on the steps between neighbours, which is where edges are."""
    error = fake - real
    return error.abs().mean() + error.diff(dim=-1).abs().mean() + error.diff(dim=-2).abs().mean()


class PerceptualLoss(nn.Module):
    """Distance between the early features of a frozen ImageNet ResNet-18: a light stand-in for LPIPS."""

    def __init__(self) -> None:
        super().__init__()
        self.network = timm_model("resnet18.tv_in1k", features_only=True, out_indices=(0, 1, 2))
        self.network.eval().requires_grad_(False)

    def features(self, pixels: Tensor) -> list[Tensor]:
        pixels = F.interpolate(pixels, scale_factor=2, mode="bilinear")  # its first layer halves them again
        pixels = imagenet_normalise(pixels).contiguous(memory_format=torch.channels_last)
        return [F.normalize(level.float(), dim=1, eps=1e-3) for level in self.network(pixels)]

    def forward(self, fake: Tensor, real: Tensor) -> Tensor:
        pairs = zip(self.features(fake), self.features(real))
        return torch.stack([(a - b).square().sum(1).mean() for a, b in pairs]).sum()


class AdversarialLoss(nn.Module):
    """A PatchGAN critic that learns to tell real patches from reconstructed ones, with the hinge loss."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.critic = nn.Sequential(
            nn.Conv2d(3, width, 4, stride=2, padding=1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(width, 2 * width, 4, stride=2, padding=1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(2 * width, 2 * width, 3, padding=1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(2 * width, 1, 3, padding=1),
        )

    def forward(self, fake: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        """The tokenizer's loss and the critic's. Each reaches only its own side, so they can be summed."""
        frozen = {name: weight.detach() for name, weight in self.critic.named_parameters()}
        fooling = -torch.func.functional_call(self.critic, frozen, fake).mean()
        on_real, on_fake = self.critic(torch.cat([real, fake.detach()])).chunk(2)
        return fooling, F.relu(1 - on_real).mean() + F.relu(1 + on_fake).mean()
