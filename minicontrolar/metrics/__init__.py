"""Measuring pictures. scores.py applies these measures to a set, and evaluation.py to a model."""

from .following import consistency
from .pixels import edge_f1, mean_iou, psnr, rmse, roughness, saturation, ssim
from .realism import dino_features, frechet_distance

__all__ = [
    "consistency", "dino_features", "edge_f1", "frechet_distance", "mean_iou", "psnr", "rmse", "roughness",
    "saturation", "ssim",
]  # fmt: skip
